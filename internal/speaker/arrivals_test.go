package speaker

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

func TestANewEndpointWaitsOnlyWhileAnotherServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		revisits := make(chan netip.Addr, 8)
		a := arrivals{revisit: func(addr netip.Addr) { revisits <- addr }, hosts: map[netip.Addr][]host{}}
		ready := func(node string) model.NodeEndpoints { return model.NodeEndpoints{Node: node, Ready: 1} }
		draining := model.NodeEndpoints{Node: "a", Terminating: 1}
		check := func(step string, endpoints model.Endpoints, want ...model.NodeEndpoints) {
			t.Helper()
			users := []placement.User{{Service: localService("a", "web", 1), Endpoints: endpoints}}
			if a.filter(address(1), users); !slices.Equal(users[0].Endpoints, want) {
				t.Errorf("%s: got %v, want %v", step, users[0].Endpoints, want)
			}
		}
		check("the first counts at once", model.Endpoints{ready("a")}, ready("a"))
		start := time.Now()
		check("the second waits", model.Endpoints{ready("a"), ready("b")}, ready("a"))
		check("also behind a terminating one", model.Endpoints{draining, ready("b")}, draining)
		if <-revisits; time.Since(start) != arrivalTime {
			t.Errorf("revisited after %s, want %s", time.Since(start), arrivalTime)
		}
		check("then it counts", model.Endpoints{draining, ready("b")}, draining, ready("b"))
		check("a third waits", model.Endpoints{ready("b"), ready("c")}, ready("b"))
		check("but not once it is alone", model.Endpoints{ready("c")}, ready("c"))
		check("and then never again", model.Endpoints{ready("c"), ready("d")}, ready("c"))
		if check("none", nil); len(a.hosts) > 0 {
			t.Errorf("left behind: %v", a.hosts)
		}
	})
}

func TestARollingUpdateMakesTheNewRouteBeforeItBreaksTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		placer := newTestPlacer(t, 1)
		endpoints := model.Endpoints{{Node: "a", Ready: 1}}
		service := localService("a", "web", 1)
		tables, nets := map[string]*table{}, map[string]*network{}
		for _, node := range []string{"a", "b"} {
			tables[node], nets[node] = newTestTable()
			tables[node].grace.node, tables[node].endpoints = node, func(model.Key) model.Endpoints { return endpoints }
			tables[node].replaceService(nil, service)
			tables[node].flush(placer, false)
			tables[node].touchAll()
		}
		endpoints = model.Endpoints{{Node: "a", Terminating: 1}, {Node: "b", Ready: 1}}
		for _, step := range []struct {
			wait time.Duration
			a, b bool
		}{{0, true, false}, {arrivalTime, true, true}, {overlapTime, false, true}} {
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
