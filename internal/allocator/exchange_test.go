package allocator

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/herald-lb/herald/internal/model"
)

// member is a Service before and after an edit that concerns several.
type member struct {
	name          string
	before, edits []edit
	want          string
}

// TestExchanges makes each edit under random timing, with failed writes and new leaders,
// while older Services wait for every address of the full pools.
func TestExchanges(t *testing.T) {
	const a, b, c, a6, b6 = "10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "fd00::2"
	e := func(edits ...edit) []edit { return edits }
	for name, members := range map[string][]member{
		"two pins":            {{"x", e(pin(a)), e(pin(b)), b}, {"y", e(pin(b)), e(pin(a)), a}},
		"spec.loadBalancerIP": {{"x", e(specIP(a)), e(specIP(b)), b}, {"y", e(specIP(b)), e(specIP(a)), a}},
		"three pins":          {{"x", e(pin(a)), e(pin(b)), b}, {"y", e(pin(b)), e(pin(c)), c}, {"z", e(pin(c)), e(pin(a)), a}},
		"two for one":         {{"x", e(pin(a + "," + c)), e(pin(b)), b}, {"y", e(pin(b)), e(pin(a + "," + c)), a + " " + c}},
		"both families": {
			{"x", e(require46, pin(a+","+a6)), e(pin(b + "," + b6)), b + " " + b6},
			{"y", e(require64, pin(b+","+b6)), e(pin(a + "," + a6)), a6 + " " + a},
		},
		"one family of two": {
			{"x", e(require46, pin(a+","+a6)), e(pin(b + "," + a6)), b + " " + a6},
			{"y", e(require46, pin(b+","+b6)), e(pin(a + "," + b6)), a + " " + b6},
		},
		"two pools":    {{"x", e(from("a")), e(from("b")), b}, {"y", e(from("b")), e(from("a")), a}},
		"three pools":  {{"x", e(from("a")), e(from("b")), b}, {"y", e(from("b")), e(from("c")), c}, {"z", e(from("c")), e(from("a")), a}},
		"pool and pin": {{"x", e(from("a")), e(from("b")), b}, {"y", e(pin(b)), e(pin(a)), a}},
		"a group and one": {
			{"x1", e(share("x"), pin(a)), e(pin(b)), b}, {"x2", e(share("x"), ports(81), pin(a)), e(pin(b)), b},
			{"y", e(pin(b)), e(pin(a)), a},
		},
		"two groups by pool": {
			{"x1", e(share("x"), from("a")), e(from("b")), b}, {"x2", e(share("x"), ports(81), from("a")), e(from("b")), b},
			{"y1", e(share("y"), from("b")), e(from("a")), a}, {"y2", e(share("y"), ports(81), from("b")), e(from("a")), a},
		},
		"members of two groups": {
			{"x1", e(share("k"), pin(a)), e(pin(b)), b}, {"x2", e(share("k"), ports(81), pin(a)), nil, a},
			{"y1", e(share("k"), pin(b)), e(pin(a)), a}, {"y2", e(share("k"), ports(81), pin(b)), nil, b},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 40 {
				m := &history{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), world: newWorld(seeded{t, seed}), seen: map[string]int{}}
				m.playExchange(members, map[string]string{"a": a + " " + a6, "b": b + " " + b6, "c": c})
			}
		})
	}
}

func (m *history) playExchange(members []member, pools map[string]string) {
	for name, addresses := range pools {
		m.pool(name, addresses)
	}
	for i := range 8 {
		m.put(fmt.Sprint("waiter", i), pin("not yet"))
	}
	for _, member := range members {
		m.put(member.name, member.before...)
	}
	m.settle()
	for i, member := range members {
		addr := m.stored[keyOf(member.name)].Addresses[0]
		family := families("SingleStack", model.FamilyOf(addr))
		m.put(fmt.Sprint("waiter", 2*i), family, pin(addr.String()))
		m.put(fmt.Sprint("waiter", 2*i+1), family, pin(""), from(m.stored[keyOf(member.name)].Annotations.Get(AnnotationFromPool)))
	}
	m.settle()

	m.landed = func(d Decision) {
		for _, addr := range d.Gained {
			if slices.ContainsFunc(m.others(d.Service, addr), func(o *model.Service) bool { return !mayShare(d.Service, o) }) {
				m.t.Fatalf("%s is given %s, which another has:\n%s", d.Service.Key, addr, m.world)
			}
		}
	}
	edited := filter(members, func(one member) bool { return one.edits != nil })
	for n, i := range m.Perm(len(edited)) {
		m.put(edited[i].name, edited[i].edits...)
		if n < len(edited)-1 && m.IntN(2) == 0 {
			m.wantNoMove()
		}
	}
	for range 150 {
		switch n := m.IntN(20); {
		case n < 6:
			m.see(1)
		case n < 13:
			if d, ok := m.allocator.Next(); ok {
				m.out = append(m.out, &write{Decision: d})
			}
		case n < 19:
			m.resolveWrite()
		default:
			m.drain()
			m.restart()
		}
	}
	m.drain()
	for _, member := range members {
		m.want(member.name, member.want, Assigned)
	}
	m.wantQuietRestart()
}

// wantNoMove settles, and checks that no write changes a Service's addresses.
func (w *world) wantNoMove() {
	w.t.Helper()
	defer func(landed func(Decision)) { w.landed = landed }(w.landed)
	w.landed = func(d Decision) {
		if len(d.Gained)+len(d.Lost) > 0 {
			w.t.Fatalf("%s gains %v and loses %v:\n%s", d.Service.Key, d.Gained, d.Lost, w)
		}
	}
	w.settle()
}

func TestAChainNeedsNoGap(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.4")
	names := []string{"x", "y", "z"}
	for _, name := range names {
		w.put(name)
	}
	w.settle()
	w.landed = func(d Decision) {
		if len(d.Addresses) == 0 {
			t.Errorf("%s is left without an address", d.Service.Key)
		}
	}
	for i, name := range names {
		w.put(name, pin(fmt.Sprint("10.0.0.", i+2)))
	}
	for i, name := range names {
		w.want(name, fmt.Sprint("10.0.0.", i+2), Assigned)
	}
}

func TestAnExchangeThatCannotBeFinishedIsNotBegun(t *testing.T) {
	for name, obstacle := range map[string]func(*world){
		"a sharer stays":     func(w *world) { w.put("sharer", share("k"), ports(81), pin("10.0.0.1")) },
		"a pool is disabled": func(w *world) { w.disable("b", true) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("a", "10.0.0.1")
			w.pool("b", "10.0.0.2")
			w.put("x", share("k"))
			w.put("y")
			w.settle()
			obstacle(w)
			w.settle()
			w.put("x", from("b"))
			w.put("y", from("a"))
			w.wantNoMove()
			w.delete("sharer")
			w.disable("b", false)
			w.want("x", "10.0.0.2", Assigned)
			w.want("y", "10.0.0.1", Assigned)
		})
	}
}

func TestAnExchangeThatIsCalledOffGivesTheAddressBack(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newWorld(t)
		w.pool("p", "10.0.0.1-10.0.0.2")
		w.put("waiter", pin("not yet"))
		w.put("x")
		w.put("y")
		w.settle()
		w.put("waiter", pin("10.0.0.1"))
		w.settle()
		w.put("x", pin("10.0.0.2"))
		w.put("y", pin("10.0.0.1"))
		w.see(2)
		d, _ := w.allocator.Next()
		if w.land(d); d.Service.Name != "x" || d.Condition.Reason != string(AddressExchange) {
			t.Fatalf("the first write is %+v", d)
		}
		w.put("y", pin(""))
		if restart {
			w.restart()
		}
		w.want("x", "10.0.0.1", AddressInUse)
		w.want("y", "10.0.0.2", Assigned)
	}
}

func TestFullPoolsExchangeAsManyAsTheyCan(t *testing.T) {
	const size = 50
	w := newWorld(t)
	w.pool("a", fmt.Sprint("10.0.0.1-10.0.0.", size))
	w.pool("b", fmt.Sprint("10.0.1.1-10.0.1.", size))
	for i := range size {
		w.put(fmt.Sprint("x", i), from("a"))
		w.put(fmt.Sprint("y", i), from("b"))
	}
	w.settle()
	for i := range size {
		w.put(fmt.Sprint("x", i), from("b"))
		if i >= 10 {
			w.put(fmt.Sprint("y", i), from("a"))
		}
	}
	if writes, want := w.settle(), 2*2*(size-10)+10; writes != want {
		t.Errorf("%d writes, want %d: two for each move and one for each refusal", writes, want)
	}
	for _, s := range w.all() {
		if len(s.Addresses) != 1 || s.Name[0] == 'y' && s.Assigned.Reason != string(Assigned) {
			t.Errorf("%s has %v: %s", s.Key, s.Addresses, s.Assigned.Message)
		}
	}
}

func TestSharersMayBeEditedOneAfterAnother(t *testing.T) {
	for name, edits := range map[string][3]edit{
		"key":    {share("new"), share("new"), share("new")},
		"ports":  {ports(81), ports(82), ports(80)},
		"policy": {local("app=a"), local("app=a"), local("app=a")},
	} {
		for _, request := range []edit{pin(""), pin("10.0.0.1")} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t)
				w.pool("p", "10.0.0.1-10.0.0.9")
				for i := range edits {
					w.put(fmt.Sprint("s", i), share("old"), ports(uint16(80+i)), request)
				}
				w.settle()
				w.put("waiter", pin("10.0.0.1"))
				w.settle()
				w.hurried = true
				for i, change := range edits {
					w.put(fmt.Sprint("s", i), change)
					if w.wantNoMove(); i == 1 {
						w.restart()
						w.wantNoMove()
					}
				}
				w.hurried = false
				w.wantNoMove()
				w.wantHolders("10.0.0.1", "s0 s1 s2")
				w.wantQuietRestart()
			})
		}
	}
}

func TestASharerThatMovesAwayNeedsNoGrace(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.put("stays", share("k"))
	w.put("moves", share("k"), ports(81))
	w.settle()
	w.hurried = true
	w.put("moves", share(""), pin("10.0.0.5"))
	w.want("moves", "10.0.0.5", Assigned)
}
