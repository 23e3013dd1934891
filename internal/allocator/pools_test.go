package allocator

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
)

func TestOrderOfPools(t *testing.T) {
	w := newWorld(t)
	w.pool("plain-b", "10.0.5.1")
	w.pool("plain-a", "10.0.4.2 10.0.4.1")
	w.pool("manual", "10.0.0.1", "autoAssign: false")
	w.pool("unranked", "10.0.3.1", "serviceAllocation: {}")
	w.pool("second", "10.0.2.1", "serviceAllocation: {priority: 20}")
	w.pool("first", "10.0.1.1", "serviceAllocation: {priority: 3}")
	for i, addr := range []string{"10.0.1.1", "10.0.2.1", "10.0.3.1", "10.0.4.2", "10.0.4.1", "10.0.5.1"} {
		w.put(strconv.Itoa(i))
		w.want(strconv.Itoa(i), addr, Assigned)
	}
	w.put("late")
	w.want("late", "", PoolExhausted, `"first"`)
	w.put("late", annotate(AnnotationIPv4Pool, "nowhere, first, manual"))
	w.want("late", "10.0.0.1", Assigned)
	w.wantQuietRestart()
}

func TestWhyNoPoolServes(t *testing.T) {
	w := newWorld(t)
	w.put("auto")
	w.want("auto", "", NoPool, "create an IPAddressPool")
	w.pool("public", "10.0.0.9-10.0.0.1")
	w.want("auto", "", NoPool, `errors in pool "public"`)
	w.pool("public", "10.0.0.0/24", "autoAssign: false", "avoidBuggyIPs: true")
	w.want("auto", "", NoPool, "autoAssign")

	for _, c := range []struct {
		edits  []edit
		reason Reason
		says   string
	}{
		{[]edit{from("pubic")}, PoolNotFound, `did you mean "public"?`},
		{[]edit{from("public"), only6}, PoolLacksFamily, "no IPv6 range"},
		{[]edit{pin("10.0.1.1")}, AddressOutsidePools, "10.0.1.1"},
		{[]edit{pin("10.0.0.255")}, AddressAvoided, "avoidBuggyIPs"},
		{[]edit{pin("10.0.0.1"), from("other")}, ConflictingRequest, `pool "public", but metallb.io/address-pool asks for pool "other"`},
		{[]edit{families("SingleStack")}, NoClusterIP, "no cluster IP"},
		{[]edit{families("RequireDualStack", 4)}, NoClusterIP, "one cluster IP"},
	} {
		w.put("s", c.edits...)
		w.want("s", "", c.reason, c.says)
		w.delete("s")
	}
}

func TestRestrictionsBindEveryKindOfRequest(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9", `serviceAllocation: {namespaces: [named],
		namespaceSelectors: [{matchLabels: {team: red}}], serviceSelectors: [{matchLabels: {tier: gold}}]}`)
	w.put("x/auto", label("gold"))
	w.put("x/pool", label("gold"), from("p"))
	w.put("x/pin", label("gold"), pin("10.0.0.9"))
	w.put("named/s")
	for _, name := range []string{"x/auto", "x/pool", "x/pin"} {
		w.want(name, "", PoolRestricted, "namespace x")
	}
	w.want("named/s", "", PoolRestricted, "serviceSelectors")

	w.namespace("x", map[string]string{"team": "red"})
	w.put("named/s", label("gold"))
	w.want("x/auto", "10.0.0.1", Assigned)
	w.want("x/pool", "10.0.0.2", Assigned)
	w.want("x/pin", "10.0.0.9", Assigned)
	w.want("named/s", "10.0.0.3", Assigned)

	w.namespace("x", nil)
	w.want("x/auto", "10.0.0.1", PoolRestricted, "herald.lb/renumber=10.0.0.1")
}

func TestClosedPoolsKeepTheirServices(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.put("old")
	w.settle()
	w.disable("p", true)
	w.put("new")
	w.put("pinned", pin("10.0.0.9"))
	w.want("old", "10.0.0.1", Assigned)
	w.want("new", "", PoolDisabled)
	w.want("pinned", "", PoolDisabled)

	w.disable("p", false)
	w.allocator.SetConfig(w.config, "p")
	w.want("old", "10.0.0.1", Assigned)
	w.want("new", "", PoolNotRecorded)
	w.configure()
	w.want("new", "10.0.0.2", Assigned)
}

func TestAPoolEditConcernsOnlyAffectedServices(t *testing.T) {
	for _, c := range []struct {
		name, addresses, field string
		queued                 int
	}{
		{"grown", "10.0.0.1-10.0.0.9 10.0.1.0/24 fd00::/64", "", 0},
		{"shrunk by unused addresses", "10.0.0.1-10.0.0.5", "", 0},
		{"shrunk by a few used ones", "10.0.0.3-10.0.0.9", "", 2},
		{"shrunk by more than are used", "10.0.0.1-10.0.0.2", "", 3},
		{"closed to automatic assignment", "10.0.0.1-10.0.0.9", "autoAssign: false", 0},
		{"given a priority", "10.0.0.1-10.0.0.9", "serviceAllocation: {priority: 1}", 0},
		{"restricted", "10.0.0.1-10.0.0.9", "serviceAllocation: {namespaces: [other]}", 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.9")
			for i := range 5 {
				w.put(strconv.Itoa(i))
			}
			w.settle()
			w.pool("p", c.addresses, c.field)
			if queued := len(w.allocator.dirty); queued != c.queued {
				t.Errorf("%d Services are to be decided on again, want %d", queued, c.queued)
			}
			w.wantQuietRestart()
		})
	}
}

func TestNodeAddressesAreSkippedUnlessPinned(t *testing.T) {
	w := newWorld(t)
	w.node("n1", "10.0.0.1")
	w.node("n2", "10.0.0.2")
	w.pool("p", "10.0.0.1-10.0.0.3")
	w.put("a")
	w.put("b")
	w.want("a", "10.0.0.3", Assigned)
	w.want("b", "", PoolExhausted)
	w.put("pinned", pin("10.0.0.2"))
	w.want("pinned", "10.0.0.2", Assigned)
	w.node("n1", "192.168.0.1")
	w.want("b", "10.0.0.1", Assigned)
}

func TestAWaiterIsToldOfSkippedNodeAddresses(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1")
	w.put("holder")
	w.put("waiter")
	w.want("waiter", "", PoolExhausted)
	w.node("n1", "10.0.0.1")
	w.want("waiter", "", PoolExhausted, "A node's own address", AnnotationAddresses)
	w.wantQuietRestart()
	w.node("n1", "192.168.0.1")
	w.settle()
	if message := w.stored[keyOf("waiter")].Assigned.Message; strings.Contains(message, "node") {
		t.Errorf("the hint outlives its cause: %s", message)
	}
}

func TestNodeAddressesLeftInAStatus(t *testing.T) {
	const nodes = "10.0.0.1 10.0.0.2"
	w := newWorld(t)
	w.node("n1", "10.0.0.1")
	w.node("n2", "10.0.0.2")
	w.node("n3", "10.0.0.3")
	w.pool("lan", "10.0.0.1-10.0.0.9")
	w.put("first", status(nodes))
	w.put("second", status(nodes))
	w.put("metallb", status("10.0.0.3"))
	w.want("first", "10.0.0.4", Assigned)
	w.want("second", "10.0.0.5", Assigned)
	w.want("metallb", "10.0.0.3", AddressReserved, "node n3")

	w.put("first", status("10.0.0.1")) // by a rival
	w.want("first", "10.0.0.4", Assigned)
	w.put("pinned", pin(nodes), status(nodes))
	w.want("pinned", nodes, Assigned)
	w.wantQuietRestart()
}

func TestFreedAddressesGoLast(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.4")
	for _, name := range []string{"a", "b", "c"} {
		w.put(name)
	}
	w.settle()
	for _, name := range []string{"c", "a", "b"} {
		w.delete(name)
	}
	w.settle()
	w.pool("p", "10.0.0.1-10.0.0.5") // the order outlives an edit
	w.put("b")
	w.want("b", "10.0.0.2", Assigned)
	for i, addr := range []string{"10.0.0.4", "10.0.0.5", "10.0.0.3", "10.0.0.1"} {
		w.put(strconv.Itoa(i))
		w.want(strconv.Itoa(i), addr, Assigned)
	}
}

func TestForgottenFreedAddressesAreStillFound(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.39.26") // maxFreed + 10 addresses
	for round := range 2 {
		for i := range maxFreed + 10 {
			w.put(fmt.Sprint(round, "-", i))
		}
		w.settle()
		if u := w.allocator.Usage()[0].IPv4; u != (FamilyUsage{maxFreed + 10, 0}) {
			t.Fatalf("round %d: usage = %+v", round, u)
		}
		for _, s := range w.all() {
			w.delete(s.Name)
		}
		if w.settle(); len(w.allocator.freed.byAddr) != maxFreed {
			t.Fatalf("round %d: %d freed addresses are remembered", round, len(w.allocator.freed.byAddr))
		}
	}
}

func TestUsage(t *testing.T) {
	for _, c := range []struct {
		addresses, fields string
		want              Usage
	}{
		{"10.0.0.0/8 fd00::/64", "", Usage{"p", FamilyUsage{1, 1<<24 - 1}, FamilyUsage{1, math.MaxInt64 - 1}, 1}},
		{"10.0.0.0/8 fd00::/67", "avoidBuggyIPs: true", Usage{"p", FamilyUsage{1, 254<<16 - 1}, FamilyUsage{1, 1<<61 - 1}, 1}},
		{"10.0.0.254-10.0.1.1 fd00::ffff:ffff:ffff:ffff-fd00:0:0:1::1", "avoidBuggyIPs: true", Usage{"p", FamilyUsage{1, 1}, FamilyUsage{1, 2}, 1}},
		{"255.255.255.255 fc00::/7", "", Usage{"p", FamilyUsage{1, 0}, FamilyUsage{1, math.MaxInt64 - 1}, 1}},
	} {
		w := newWorld(t)
		w.pool("p", c.addresses, c.fields)
		w.put("s", require46)
		w.settle()
		if got := w.allocator.Usage()[0]; got != c.want {
			t.Errorf("%s: usage = %+v, want %+v", c.addresses, got, c.want)
		}
	}
}

func TestPoolEditsRenumberNobody(t *testing.T) {
	w := newWorld(t)
	w.pool("old", "10.0.0.1-10.0.0.9")
	w.pool("spare", "10.0.1.1-10.0.1.9")
	w.put("auto")
	w.put("named", annotate(AnnotationIPv4Pool, "old,spare"))
	w.put("pinned", pin("10.0.0.3"))
	check := func(auto, named Reason) {
		t.Helper()
		w.wantQuietRestart()
		w.want("auto", "10.0.0.1", auto)
		w.want("named", "10.0.0.2", named)
		w.want("pinned", "10.0.0.3", auto)
	}
	check(Assigned, Assigned)
	w.pool("old", "10.0.0.5-10.0.0.9") // shrunk
	check(AddressRetired, AddressRetired)
	w.pool("low", "10.0.0.1-10.0.0.4") // split
	check(Assigned, AddressRetired)
	w.deletePool("old")
	w.deletePool("low")
	check(AddressRetired, AddressRetired)
	w.pool("new", "10.0.0.1-10.0.0.9") // renamed
	check(Assigned, AddressRetired)
	if got := w.stored[keyOf("named")].Annotations.Get(AnnotationFromPool); got != "new" {
		t.Errorf("the pool annotation is %q after a rename", got)
	}
	w.pool("new", "10.0.0.1-10.0.0.999") // broken
	check(AddressRetired, AddressRetired)
	w.deletePool("new")
	w.pool("old", "10.0.0.1-10.0.0.9") // as at first
	check(Assigned, Assigned)
}

func TestWorkIsForTheAffectedOnly(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.0/24")
	for i := range 300 {
		w.put(fmt.Sprintf("s%03d", i))
	}
	w.settle()
	w.pool("other", "10.0.1.0/24", "autoAssign: false")
	if n := len(w.allocator.dirty); n != 300-256 {
		t.Errorf("a new pool queued %d Services, want only the waiting ones", n)
	}
	w.settle()

	w.configure()
	w.node("n", "192.168.0.1")
	w.namespace("default", map[string]string{"team": "red"})
	w.delete("s007")
	w.see(1)
	if n := len(w.allocator.dirty); n != 0 {
		t.Errorf("unrelated changes and a deletion queued %d Services", n)
	}
	if n := w.settle(); n != 1 {
		t.Errorf("a deletion caused %d writes, want 1", n)
	}
	w.want("s256", "10.0.0.7", Assigned)
}

func BenchmarkAssign(b *testing.B) {
	for name, edits := range map[string]func(i int) []edit{
		"dual-stack":        func(int) []edit { return []edit{require46} },
		"one-key-one-port":  func(int) []edit { return []edit{share("k")} },
		"one-key-100-ports": func(i int) []edit { return []edit{share("k"), ports(uint16(1 + i%100))} },
	} {
		for _, n := range []int{1000, 10000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					w := newWorld(b)
					w.pool("p", "10.0.0.0/8 fd00::/64")
					for i := range n {
						w.put(strconv.Itoa(i), edits(i)...)
					}
					w.settle()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/Service")
			})
		}
	}
}
