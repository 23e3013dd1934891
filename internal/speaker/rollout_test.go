package speaker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

func TestARollingUpdateMakesTheNewRouteBeforeItBreaksTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		placer := newTestPlacer(t, 1)
		endpoints := model.Endpoints{{Node: "a", Ready: 1}}
		service := localService("a", "web", 1)
		tables, nets := map[string]*table{}, map[string]*network{}
		for _, node := range []string{"a", "b"} {
			tables[node], nets[node] = newTestTable()
			tables[node].tracker.Node, tables[node].endpoints = node, func(model.Key) model.Endpoints { return endpoints }
			tables[node].replaceService(nil, service)
			tables[node].flush(placer, false)
			tables[node].mark(service.Addresses)
		}
		endpoints = model.Endpoints{{Node: "a", Terminating: 1}, {Node: "b", Ready: 1}}
		for _, step := range []struct {
			wait time.Duration
			a, b bool
		}{{0, true, false}, {placement.EndpointWarmup, true, true}, {placement.RouteOverlap, false, true}} {
			time.Sleep(step.wait)
			synctest.Wait()
			for node, want := range map[string]bool{"a": step.a, "b": step.b} {
				tables[node].flush(placer, false)
				if got := len(nets[node].routes) > 0; got != want {
					t.Errorf("step %+v: %s has routes: %t", step, node, got)
				}
			}
		}
	})
}
