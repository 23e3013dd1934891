package allocator

import (
	"iter"
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/model"
)

// shareable finds the addresses that a Service might join, without a pass over all
// that are held under its sharing key. Each list is sorted by address.
type shareable map[sharingGroup][]claimed

// sharingGroup names the Services that agree in key and backends: those that
// have one port, or all of them for the zero port.
type sharingGroup struct {
	key, backends string
	port          model.Port
}

// claimed is an address, and how many Services of a group list or reserve it.
type claimed struct {
	addr   netip.Addr
	claims int
}

func findClaimed(list []claimed, addr netip.Addr) (int, bool) {
	return slices.BinarySearchFunc(list, addr, func(c claimed, addr netip.Addr) int { return c.addr.Compare(addr) })
}

// count adds a Service's claim on an address, or takes it back.
func (x shareable) count(s *model.Service, addr netip.Addr, delta int) {
	g := sharingGroup{key: SharingKey(s), backends: backends(s)}
	if g.key == "" {
		return
	}
	x.countIn(g, addr, delta)
	for _, port := range s.Ports {
		g.port = port
		x.countIn(g, addr, delta)
	}
}

func (x shareable) countIn(g sharingGroup, addr netip.Addr, delta int) {
	list := x[g]
	i, found := findClaimed(list, addr)
	if !found {
		list = slices.Insert(list, i, claimed{addr: addr})
	}
	if list[i].claims += delta; list[i].claims == 0 {
		list = slices.Delete(list, i, i+1)
	}
	if x[g] = list; len(list) == 0 {
		delete(x, g)
	}
}

// withRoom yields, lowest first, the addresses in a range that a Service's group holds and on which
// it uses none of the Service's ports. Services outside the group may be there too.
func (x shareable) withRoom(s *model.Service, within netipx.IPRange) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		g := sharingGroup{key: SharingKey(s), backends: backends(s)}
		first, _ := findClaimed(x[g], within.From())
		for rest := x[g][first:]; len(rest) > 0 && within.Contains(rest[0].addr); {
			skip := 0
			for _, port := range s.Ports {
				g.port = port
				skip = max(skip, leadingIn(rest, x[g]))
			}
			if skip == 0 && !yield(rest[0].addr) {
				return
			}
			rest = rest[max(skip, 1):]
		}
	}
}

// leadingIn counts the addresses at the start of all that are in part too. From there on part
// is a subset of all, so the two lists agree up to the first one missing, and nowhere after it.
func leadingIn(all, part []claimed) int {
	from, _ := findClaimed(part, all[0].addr)
	part = part[from:]
	return sort.Search(len(part), func(i int) bool { return part[i].addr != all[i].addr })
}
