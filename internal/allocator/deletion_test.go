package allocator

import "testing"

// newFullWorld has a pool with no address to spare, and Services that wait for those of "web".
func newFullWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.pool("p", "10.0.0.1 fd00::1")
	w.pool("manual", "10.0.1.1", "autoAssign: false")
	w.put("web", require46)
	w.settle()
	w.put("waiter")
	w.put("pinned", only6, pin("fd00::1"))
	w.settle()
	w.hurried = true
	return w
}

func TestARecreatedServiceGetsItsAddressesBack(t *testing.T) {
	for name, c := range map[string]struct {
		remove func(*world)
		edit   edit
		reason Reason
	}{
		"unchanged":            {func(w *world) { w.delete("web") }, require46, Assigned},
		"pinning what it had":  {func(w *world) { w.delete("web") }, pin("10.0.0.1, fd00::1"), Assigned},
		"with other ports":     {func(w *world) { w.delete("web") }, ports(443), Assigned},
		"seen only by a list":  {func(w *world) { delete(w.stored, keyOf("web")) }, require46, Assigned},
		"in a retired range":   {func(w *world) { w.deletePool("p"); w.delete("web"); w.settle(); w.configure() }, require46, AddressRetired},
		"twice within a grace": {func(w *world) { w.delete("web"); w.put("web", require46); w.delete("web") }, require46, Assigned},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFullWorld(t)
			c.remove(w)
			w.settle()
			w.put("web", require46, c.edit)
			w.want("web", "10.0.0.1 fd00::1", c.reason)
			w.hurried = false
			w.want("web", "10.0.0.1 fd00::1", c.reason)
			w.wantQuietRestart()
		})
	}
}

func TestADeletionFreesAddressesAfterTheGrace(t *testing.T) {
	w := newFullWorld(t)
	w.delete("web")
	if n := w.settle(); n != 0 {
		t.Errorf("%d writes within the grace:\n%s", n, w)
	}
	w.endGrace()
	w.want("waiter", "10.0.0.1", Assigned)
	w.want("pinned", "fd00::1", Assigned)
	if n := len(w.allocator.services); n != 2 {
		t.Errorf("%d Services are remembered, want 2", n)
	}
}

func TestARecreatedServiceGetsOnlyWhatItAsksFor(t *testing.T) {
	for name, c := range map[string]struct {
		edit      edit
		addresses string
		reason    Reason
	}{
		"another pool":     {from("manual"), "10.0.1.1", Assigned},
		"a missing pool":   {from("private"), "", PoolNotFound},
		"a pin in no pool": {pin("10.9.9.9"), "", AddressOutsidePools},
		"another class":    {class("example.com/lb"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFullWorld(t)
			w.delete("web")
			w.put("web", c.edit)
			w.want("web", c.addresses, c.reason)
			w.want("waiter", "10.0.0.1", Assigned)
			w.want("pinned", "fd00::1", Assigned)
		})
	}
}

func TestSharersThatAreRecreatedTogetherStayTogether(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.put("a", share("old"), ports(80))
	w.put("b", share("old"), ports(81))
	w.want("b", "10.0.0.1", Assigned)
	w.hurried = true
	w.delete("a")
	w.delete("b")
	w.put("b", share("new"), ports(80))
	w.want("b", "10.0.0.1", Assigned)
	w.put("a", share("new"), ports(81))
	w.want("a", "10.0.0.1", Assigned)
}
