package bgp

import (
	"maps"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func TestTableBringsARouterInStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tbl, want, router := newTable(), map[netip.Prefix]route.Attributes{}, map[netip.Prefix]route.Attributes{}
		tbl.take(ipv4, true)
		pick := func(t *rapid.T) netip.Prefix { return nth("10.0.0.0", rapid.IntRange(0, 3).Draw(t, "prefix")) }
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				p := pick(t)
				want[p] = route.Attributes{}.WithWeight(rapid.Uint32Range(0, 1).Draw(t, "weight"))
				tbl.set(p, entry{want[p], true})
			},
			"withdraw": func(t *rapid.T) {
				p := pick(t)
				delete(want, p)
				tbl.set(p, entry{})
			},
			"send": func(t *rapid.T) {
				all := rapid.Bool().Draw(t, "all")
				d := tbl.take(ipv4, all)
				for attrs, prefixes := range d.announce {
					for _, p := range prefixes {
						if old, had := router[p]; had && old == attrs && !all {
							t.Fatalf("%s was sent again unchanged", p)
						}
						router[p] = attrs
					}
				}
				for _, p := range d.withdraw {
					if _, had := router[p]; !had {
						t.Fatalf("%s was withdrawn but never sent", p)
					}
					delete(router, p)
				}
				if !maps.Equal(router, want) || d.total != len(want) {
					t.Fatalf("the router has %v (%d), want %v", router, d.total, want)
				}
			},
		})
	})
}
