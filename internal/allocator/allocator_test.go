package allocator

import (
	"slices"
	"testing"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

func TestFamilies(t *testing.T) {
	const v4, v6 = "10.0.0.1", "fd00::1"
	policies := []edit{only4, only6, prefer4, prefer46, prefer64, require46, require64}
	const both, reversed = v4 + " " + v6, v6 + " " + v4
	for name, c := range map[string]struct {
		pools []string
		want  []string // for each policy
	}{
		"IPv4":  {[]string{v4}, []string{v4, "", v4, v4, v4, "", ""}},
		"IPv6":  {[]string{v6}, []string{"", v6, "", v6, v6, "", ""}},
		"split": {[]string{v4, v6}, []string{v4, v6, v4, both, reversed, both, reversed}},
		"dual":  {[]string{both}, []string{v4, v6, v4, both, reversed, both, reversed}},
	} {
		t.Run(name, func(t *testing.T) {
			for i, policy := range policies {
				w := newWorld(t)
				for j, addresses := range c.pools {
					w.pool("ab"[j:j+1], addresses)
				}
				w.put("s", policy)
				reason := NoPool
				if len(addrs(c.want[i])) == len(w.stored[keyOf("s")].Families) {
					reason = Assigned
				}
				w.want("s", c.want[i], reason)
			}
		})
	}
}

func TestChangeOfFamiliesKeepsWhatStays(t *testing.T) {
	w := newWorld(t)
	w.pool("v6", "fd00::1-fd00::9")
	w.put("s", prefer46)
	w.want("s", "fd00::1", NoPool)
	w.pool("v4", "10.0.0.1-10.0.0.9")
	w.want("s", "fd00::1 10.0.0.1", Assigned) // never reordered
	w.put("s", only4)
	w.want("s", "10.0.0.1", Assigned)
	w.disable("v6", true)
	w.put("s", require46)
	w.want("s", "10.0.0.1", PoolDisabled)
	w.disable("v6", false)
	w.want("s", "10.0.0.1 fd00::2", Assigned)
	w.put("s", pin("10.0.0.7"))
	w.want("s", "10.0.0.7 fd00::2", Assigned) // a replacement keeps its place
}

func TestEditedRequests(t *testing.T) {
	w := newWorld(t)
	w.pool("a", "10.0.0.1-10.0.0.9")
	w.pool("b", "10.0.1.1", "autoAssign: false")
	w.put("other", from("b"))
	w.put("s")
	w.want("s", "10.0.0.1", Assigned)

	w.put("s", pin("ten"))
	w.want("s", "10.0.0.1", InvalidRequest)
	w.put("s", pin("10.0.0.5, 10.0.1.1"))
	w.want("s", "10.0.0.1", AddressInUse, "default/other")
	w.put("s", pin("10.0.0.5, 10.0.0.1"))
	w.want("s", "10.0.0.1 10.0.0.5", Assigned)
	w.put("s", pin(""))
	w.want("s", "10.0.0.1 10.0.0.5", Assigned)
	w.put("s", renumber("10.0.0.1"))
	w.want("s", "10.0.0.5", Assigned)
	w.put("s", from("b"))
	w.want("s", "10.0.0.5", PoolExhausted)
	w.wantQuietRestart()
	w.delete("other")
	w.want("s", "10.0.1.1", Assigned)
}

func TestRenumbering(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1 fd00::1")
	w.put("s", require46)
	w.settle()
	w.put("s", renumber("10.0.0.1"))
	w.want("s", "10.0.0.1 fd00::1", PoolExhausted) // not before there is another
	w.pool("p", "10.0.0.1-10.0.0.2 fd00::1")
	w.want("s", "10.0.0.2 fd00::1", Assigned)
	w.wantQuietRestart() // the annotation may stay

	w.delete("s")
	w.settle()
	w.put("taker", pin("10.0.0.2"))
	w.put("s", renumber("10.0.0.1"))
	w.put("next")
	w.want("s", "", PoolExhausted)
	w.want("next", "10.0.0.1", Assigned)
}

func TestEveryReleaseWakesAWaiter(t *testing.T) {
	for name, free := range map[string]func(*world){
		"deletion":       func(w *world) { w.delete("holder") },
		"another pin":    func(w *world) { w.put("holder", pin("10.0.1.1")) },
		"another pool":   func(w *world) { w.put("holder", from("manual")) },
		"another family": func(w *world) { w.put("holder", only6) },
		"replacement": func(w *world) {
			delete(w.stored, keyOf("holder")) // a relist shows no deletion
			w.put("holder", from("manual"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1")
			w.pool("manual", "10.0.1.1", "autoAssign: false")
			w.put("holder")
			w.put("waiter")
			w.want("waiter", "", PoolExhausted)
			free(w)
			w.want("waiter", "10.0.0.1", Assigned)
		})
	}
}

func TestPinsGoFirst(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.2 fd00::1-fd00::2")
	w.put("auto")
	w.put("half4", require46, pin("10.0.0.1"))
	w.put("half6", require46, pin("fd00::1"))
	w.want("half4", "10.0.0.1 fd00::2", Assigned)
	w.want("half6", "10.0.0.2 fd00::1", Assigned)
	w.want("auto", "", PoolExhausted)

	// This holds even while the pin's last write is still out.
	w.put("pin", pin("10.0.0.1"))
	w.see(1)
	waiting, _ := w.allocator.Next()
	w.delete("half4")
	w.see(1)
	if d, ok := w.allocator.Next(); ok {
		t.Fatalf("%s gets %v", d.Service.Key, d.Addresses)
	}
	w.land(waiting)
	w.want("pin", "10.0.0.1", Assigned)
}

func TestAFailedWriteKeepsItsAddress(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1")
	w.put("first")
	w.put("second")
	w.see(2)
	lost, _ := w.allocator.Next()
	w.allocator.Retry(lost.Service)
	again, _ := w.allocator.Next()
	if !slices.Equal(again.Addresses, lost.Addresses) {
		t.Fatalf("the second attempt names %v, the first %v", again.Addresses, lost.Addresses)
	}
	w.want("second", "", PoolExhausted)
	w.put("first", only6) // now neither attempt can land
	w.want("second", "10.0.0.1", Assigned)
}

func TestStatusOfAnotherLoadBalancer(t *testing.T) {
	w := newWorld(t)
	w.put("foreign", status("192.168.0.1 192.168.0.2 192.168.0.3"))
	w.put("twin", status("192.168.0.1 192.168.0.2 192.168.0.3"))
	w.put("metallb", require64, status("10.0.0.1 fd00::1"), annotate(AnnotationFromPool, "p"))
	w.put("mixed", status("192.168.0.1 10.0.0.5"), func(s *model.Service) { s.ForeignIngress = true })
	w.want("metallb", "10.0.0.1 fd00::1", NoPool) // left alone, since the pools may come later

	w.pool("p", "10.0.0.1-10.0.0.9 fd00::/64")
	w.want("metallb", "10.0.0.1 fd00::1", Assigned)
	w.want("foreign", "10.0.0.2", Assigned)
	w.want("twin", "10.0.0.3", Assigned)
	w.want("mixed", "10.0.0.5", Assigned)

	w.put("foreign", status("192.168.0.1"))
	w.delete("metallb")
	w.restart()
	w.want("foreign", "10.0.0.2", Assigned) // its own again, not the lowest
}

func TestAddressesOutliveUnreadableConfiguration(t *testing.T) {
	w := newWorld(t)
	w.pool("good", "10.0.1.0/24")
	w.pool("typo", "10.0.0.1-10.0.0.259")
	w.put("metallb", status("10.0.0.7"), annotate(AnnotationFromPool, "typo"))
	w.put("ours")
	w.want("metallb", "10.0.0.7", AddressOutsidePools)
	w.want("ours", "10.0.1.0", Assigned)

	delete(w.pools, "good")
	w.config = &config.Config{} // herald-pools is gone too
	w.pool("new", "10.0.2.0/24")
	w.restart()
	w.want("ours", "10.0.1.0", AddressRetired)
	w.want("metallb", "10.0.0.7", AddressOutsidePools, "not announced") // only an annotation ever spoke for it
}

func TestClasses(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.put("foreign", class("example.com/lb"), status("10.0.0.1"), share("k"))
	w.put("classless")
	w.put("own", class(api.Class))
	w.put("pinned", pin("10.0.0.1"), share("k"), ports(81))
	w.want("foreign", "10.0.0.1", "")
	w.want("classless", "10.0.0.2", Assigned)
	w.want("own", "10.0.0.3", Assigned)
	w.want("pinned", "", AddressInUse, "default/foreign", "class")
	w.delete("foreign")
	w.want("pinned", "10.0.0.1", Assigned)
}

func TestPreviewLeavesSettledServicesAlone(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.2")
	w.put("a")
	w.put("b")
	w.settle()
	w.pool("p", "10.0.0.1")
	live := w.all()
	after, _ := Preview(w.config, Cluster{Classes: model.DefaultClasses(), Services: live}, w.now())
	if after[0] != live[0] || after[1].Assigned.Reason != string(AddressRetired) || live[1].Assigned.Reason != string(Assigned) {
		t.Errorf("preview: %+v, %+v", after[0].Assigned, after[1].Assigned)
	}
}
