package speaker

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/layer2"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

// segments is the part of the layer 2 engine that takes addresses.
type segments interface {
	Set(netip.Addr, layer2.Want)
	Remove(netip.Addr)
}

// table knows which Services list each address, and passes each address's
// placement on to layer 2 and BGP when something that it depends on has changed.
type table struct {
	endpoints func(service model.Key) model.Endpoints
	segments  segments
	routes    *routes
	wake      func()

	// Only flush uses these.
	arrivals arrivals
	grace    grace
	placer   *placement.Placer // of the last flush

	mu      sync.Mutex // covers the rest; mirrors' subscribers take it
	listing map[netip.Addr][]*model.Service
	stale   map[netip.Addr]struct{}
	// relabelled has the labels at the last flush of each Service whose labels have changed since.
	relabelled map[model.Key]model.Pairs
}

// newTable makes a table that calls wake when it needs a flush although nothing has changed.
func newTable(node string, endpoints func(model.Key) model.Endpoints, s segments, r *routes, wake func()) *table {
	t := &table{
		endpoints: endpoints, segments: s, routes: r, wake: wake,
		grace:      grace{node: node, session: func(peer string) string { return peer }, kept: map[netip.Addr][]earlier{}},
		relabelled: map[model.Key]model.Pairs{},
		listing:    map[netip.Addr][]*model.Service{},
		stale:      map[netip.Addr]struct{}{},
	}
	t.arrivals = arrivals{hosts: map[netip.Addr][]host{}, revisit: func(addr netip.Addr) {
		t.touch([]netip.Addr{addr})
		wake()
	}}
	return t
}

// replaceService records a change of a Service; either version may be nil.
func (t *table) replaceService(before, after *model.Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if before != nil && after != nil && !slices.Equal(before.Labels, after.Labels) {
		if _, known := t.relabelled[before.Key]; !known {
			t.relabelled[before.Key] = before.Labels
		}
	}
	if before != nil {
		for _, addr := range before.Addresses {
			// A copy, since readers keep the old list after they unlock.
			rest := slices.DeleteFunc(slices.Clone(t.listing[addr]), func(s *model.Service) bool { return s.Key == before.Key })
			if t.listing[addr] = rest; len(rest) == 0 {
				delete(t.listing, addr)
			}
			t.stale[addr] = struct{}{}
		}
	}
	if after != nil {
		for _, addr := range after.Addresses {
			t.listing[addr] = append(t.listing[addr], after)
			t.stale[addr] = struct{}{}
		}
	}
}

// touch marks addresses for the next flush.
func (t *table) touch(addrs []netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, addr := range addrs {
		t.stale[addr] = struct{}{}
	}
}

// touchSet marks the addresses in use that lie in a set. It walks the set if that
// is small, and the addresses in use otherwise.
func (t *table) touchSet(set *netipx.IPSet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	addrs, whole := expand(set, len(t.listing))
	if !whole {
		addrs = slices.Collect(maps.Keys(t.listing))
	}
	for _, addr := range addrs {
		if t.listing[addr] != nil && set.Contains(addr) {
			t.stale[addr] = struct{}{}
		}
	}
}

// touchAll marks every address in use.
func (t *table) touchAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for addr := range t.listing {
		t.stale[addr] = struct{}{}
	}
}

// flush places the marked addresses, and returns how many there were.
func (t *table) flush(p *placement.Placer, holdLayer2 bool) int {
	t.mu.Lock()
	stale, relabelled := t.stale, t.relabelled
	t.stale, t.relabelled = map[netip.Addr]struct{}{}, map[model.Key]model.Pairs{}
	t.mu.Unlock()

	edited := t.placer != nil && (t.placer != p || len(relabelled) > 0)
	var kept []netip.Addr
	for addr := range stale {
		var users []placement.User
		for _, s := range t.holders(addr) {
			users = append(users, placement.User{Service: s, Endpoints: t.endpoints(s.Key)})
		}
		t.arrivals.filter(addr, users)
		u := use{addr, users, slices.Clone(users)}
		t.arrivals.overlap(addr, u.bgp, t.grace.node)
		if edited && t.grace.edited(t.placer, p, relabelled, u) {
			kept = append(kept, addr)
		}
		out := t.grace.outcome(p, u)
		if l2 := out.layer2; l2.Reason == placement.Placed && !holdLayer2 {
			t.segments.Set(addr, layer2.Want{First: l2.First, Candidates: l2.Candidates})
		} else {
			t.segments.Remove(addr)
		}
		t.routes.replace(addr, out.routes)
	}
	if t.placer = p; len(kept) > 0 {
		time.AfterFunc(cache.EditGrace, func() { t.touch(kept); t.wake() })
	}
	return len(stale)
}

// holders returns the Services for which an address is announced. One that lists
// it without a right to it has no say in where it goes.
func (t *table) holders(addr netip.Addr) []*model.Service {
	t.mu.Lock()
	listing := t.listing[addr]
	t.mu.Unlock()
	return allocator.Holders(addr, listing)
}

// expand lists a set's addresses up to a limit, and reports whether that was all.
func expand(set *netipx.IPSet, limit int) (addrs []netip.Addr, whole bool) {
	for _, r := range set.Ranges() {
		for addr := r.From(); r.Contains(addr); addr = addr.Next() {
			if len(addrs) == limit {
				return addrs, false
			}
			addrs = append(addrs, addr)
		}
	}
	return addrs, true
}
