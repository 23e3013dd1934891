package cache

import (
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

func TestSubscribersSeeEachChangeOnce(t *testing.T) {
	m := NewNamespaces(nil)
	key := func(name string) model.Key { return model.Key{Name: name} }
	value := func(name string) *model.Namespace { return &model.Namespace{Name: name} }
	m.replace(map[model.Key]*model.Namespace{key("a"): value("1"), key("left out"): nil})
	if !IsSynced(m) {
		t.Error("not synced after a list")
	}

	var seen []string
	cancel := m.Subscribe(func(key model.Key, before, after *model.Namespace) {
		seen = append(seen, fmt.Sprint(key, before, after))
	})
	m.set(key("a"), value("1"))
	m.set(key("a"), value("2"))
	m.replace(map[model.Key]*model.Namespace{key("b"): value("3")})
	cancel()
	m.set(key("b"), nil)

	want := []string{"a <nil> &{1 []}", "a &{1 []} &{2 []}", "b <nil> &{3 []}", "a &{2 []} <nil>"}
	if !slices.Equal(seen, want) {
		t.Errorf("saw %q, want %q", seen, want)
	}
	if all := m.All(); len(all) > 0 {
		t.Errorf("still holds %v", all)
	}
}

func TestEndpointsFollowASliceToAnotherService(t *testing.T) {
	e := NewEndpoints(nil)
	web, dns := model.Key{Name: "web"}, model.Key{Name: "dns"}
	on := func(node string) model.Endpoints { return model.Endpoints{{Node: node, Ready: 1}} }
	e.set(model.Key{Name: "1"}, &model.Slice{Service: web, Endpoints: on("a")})
	e.set(model.Key{Name: "2"}, &model.Slice{Service: web, Endpoints: on("b")})

	var changed []model.Key
	e.SubscribeServices(func(service model.Key) { changed = append(changed, service) })
	changed = nil
	e.set(model.Key{Name: "2"}, &model.Slice{Service: dns, Endpoints: on("b")})
	if !slices.Equal(changed, []model.Key{web, dns}) {
		t.Errorf("told of %v, want both Services", changed)
	}
	if !reflect.DeepEqual(e.Of(web), on("a")) || !reflect.DeepEqual(e.Of(dns), on("b")) {
		t.Errorf("web has %v and dns has %v", e.Of(web), e.Of(dns))
	}
}

func TestALastSliceCountsUntilItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told atomic.Int32
		e, web := NewEndpoints(nil), model.Key{Name: "web"}
		e.SubscribeServices(func(model.Key) { told.Add(1) })
		set := func(name string, endpoints model.Endpoints) {
			e.set(model.Key{Name: name}, &model.Slice{Service: web, Endpoints: endpoints})
		}
		want := func(when string, nodes int) {
			if got := e.Of(web); len(got) != nodes {
				t.Errorf("%s: endpoints %v, want %d nodes", when, got, nodes)
			}
		}
		set("1", model.Endpoints{{Node: "a", Ready: 1}})
		e.set(model.Key{Name: "1"}, nil)
		want("just deleted", 1)
		set("2", nil)
		want("replaced by an empty slice", 0)

		set("2", model.Endpoints{{Node: "a", Ready: 1}})
		e.set(model.Key{Name: "2"}, nil)
		told.Store(0)
		time.Sleep(EditGrace)
		synctest.Wait()
		want("deleted for good", 0)
		if got := told.Load(); got != 1 {
			t.Errorf("told %d times when the grace ended, want once", got)
		}
	})
}
