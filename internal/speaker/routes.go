package speaker

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/placement"
)

// router is the part of the BGP speaker that takes routes.
type router interface {
	SetRoute(peer string, prefix netip.Prefix, attributes route.Attributes)
	Withdraw(peer string, prefix netip.Prefix)
}

// routes turns the routes that each address asks for into one route per peer and
// prefix. An aggregate lasts while any address in it asks for it, and carries the
// attributes of them all.
type routes struct {
	router   router
	onChange func() // some address asks for other routes than before

	mu        sync.Mutex // covers the maps; the report and the metrics read byAddress
	byAddress map[netip.Addr][]placement.Route
	// aggregates counts the addresses that ask for each set of attributes. A host
	// route has only one address, and needs no entry.
	aggregates map[destination]map[route.Attributes]int
}

type destination struct {
	peer   string
	prefix netip.Prefix
}

func destinationOf(r placement.Route) destination { return destination{r.Peer, r.Prefix} }

func newRoutes(r router, onChange func()) *routes {
	return &routes{router: r, onChange: onChange, byAddress: map[netip.Addr][]placement.Route{}, aggregates: map[destination]map[route.Attributes]int{}}
}

// replace sets the routes that an address asks for. A route that only changes its
// attributes is never withdrawn on the way.
func (r *routes) replace(addr netip.Addr, after []placement.Route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.byAddress[addr]
	if slices.Equal(before, after) {
		return
	}
	defer r.onChange()
	if r.byAddress[addr] = after; len(after) == 0 {
		delete(r.byAddress, addr)
	}
	for _, one := range after {
		if one.Prefix.IsSingleIP() {
			r.router.SetRoute(one.Peer, one.Prefix, one.Attributes)
		} else {
			r.count(one, +1)
		}
	}
	for _, one := range before {
		if !one.Prefix.IsSingleIP() {
			r.count(one, -1)
		} else if !slices.ContainsFunc(after, func(a placement.Route) bool { return destinationOf(a) == destinationOf(one) }) {
			r.router.Withdraw(one.Peer, one.Prefix)
		}
	}
}

// count adds an address to an aggregate, or takes one from it.
func (r *routes) count(one placement.Route, change int) {
	to := destinationOf(one)
	counts := r.aggregates[to]
	if counts == nil {
		counts = map[route.Attributes]int{}
		r.aggregates[to] = counts
	}
	if counts[one.Attributes] += change; counts[one.Attributes] == 0 {
		delete(counts, one.Attributes)
	}
	if len(counts) == 0 {
		delete(r.aggregates, to)
		r.router.Withdraw(to.peer, to.prefix)
		return
	}
	var merged route.Attributes
	for attributes := range counts {
		merged = merged.Merge(attributes)
	}
	r.router.SetRoute(to.peer, to.prefix, merged)
}

// addresses returns those that ask for a route.
func (r *routes) addresses() []netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.byAddress))
}
