package allocator

import (
	"iter"
	"net/netip"
	"sort"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/model"
)

// shareable finds the addresses that a Service might join, without a pass over all
// that are held under its sharing key. Each list is sorted by address.
type shareable multisets[sharingGroup, netip.Addr]

// sharingGroup names the Services that agree in key and backends: those that
// have one port, or all of them for the zero port.
type sharingGroup struct {
	key, backends string
	port          model.Port
}

// count adds a Service's claim on an address, or takes it back.
func (x shareable) count(s *model.Service, addr netip.Addr, delta int) {
	g := sharingGroup{key: SharingKey(s), backends: backends(s)}
	if g.key == "" {
		return
	}
	for _, port := range append([]model.Port{{}}, s.Ports...) {
		g.port = port
		multisets[sharingGroup, netip.Addr](x).add(g, addr, delta)
	}
}

// withRoom yields, lowest first, the addresses in a range that a Service's group holds and on which
// it uses none of the Service's ports. Services outside the group may be there too.
func (x shareable) withRoom(s *model.Service, within netipx.IPRange) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		g := sharingGroup{key: SharingKey(s), backends: backends(s)}
		first, _ := findCounted(x[g], within.From())
		for rest := x[g][first:]; len(rest) > 0 && within.Contains(rest[0].item); {
			skip := 0
			for _, port := range s.Ports {
				g.port = port
				skip = max(skip, leadingIn(rest, x[g]))
			}
			if skip == 0 && !yield(rest[0].item) {
				return
			}
			rest = rest[max(skip, 1):]
		}
	}
}

// leadingIn counts the addresses at the start of all that are in part too. From there on part
// is a subset of all, so the two lists agree up to the first one missing, and nowhere after it.
func leadingIn(all, part []counted[netip.Addr]) int {
	from, _ := findCounted(part, all[0].item)
	part = part[from:]
	return sort.Search(len(part), func(i int) bool { return part[i].item != all[i].item })
}
