package bgp

import (
	"net/netip"
	"sync"

	"github.com/herald-lb/herald/internal/bgp/route"
)

// table is the Adj-RIB-Out of one peer: the routes that it should have, and which of them its connection
// has yet to be told. Its size depends on the routes alone, not on how often they change
// or how slowly the router reads.
type table struct {
	wake chan struct{} // room for one, so a burst of changes costs one pass

	mu     sync.Mutex // covers what follows; never held while writing to the router
	routes perFamily[map[netip.Prefix]route.Attributes]
	// advertised has, for each prefix changed since the last take, what the router knows of it.
	// It is nil while no connection carries the family.
	advertised perFamily[map[netip.Prefix]entry]
}

// entry is a prefix's attributes, or its absence.
type entry struct {
	attrs   route.Attributes
	present bool
}

// delta is what a router must be told about one family.
type delta struct {
	announce map[route.Attributes][]netip.Prefix
	withdraw []netip.Prefix
	total    int // the routes that the router has afterwards
}

func newTable() *table {
	return &table{wake: make(chan struct{}, 1), routes: perFamily[map[netip.Prefix]route.Attributes]{{}, {}}}
}

func (t *table) set(prefix netip.Prefix, r entry) {
	f := familyOf(prefix.Addr())
	t.mu.Lock()
	defer t.mu.Unlock()
	var old entry
	if old.attrs, old.present = t.routes[f][prefix]; old == r {
		return
	}
	if r.present {
		t.routes[f][prefix] = r.attrs
	} else {
		delete(t.routes[f], prefix)
	}
	if t.advertised[f] == nil {
		return
	}
	if advertised, changed := t.advertised[f][prefix]; !changed {
		t.advertised[f][prefix] = old
	} else if advertised == r {
		delete(t.advertised[f], prefix)
	}
	signal(t.wake)
}

// take returns the changes since the last call, and with all, the unchanged routes too.
// The first call, and the first after untrack, must ask for all.
func (t *table) take(f family, all bool) delta {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := delta{announce: map[route.Attributes][]netip.Prefix{}, total: len(t.routes[f])}
	for prefix := range t.advertised[f] {
		if attrs, present := t.routes[f][prefix]; !present {
			d.withdraw = append(d.withdraw, prefix)
		} else if !all {
			d.announce[attrs] = append(d.announce[attrs], prefix)
		}
	}
	if all {
		for prefix, attrs := range t.routes[f] {
			d.announce[attrs] = append(d.announce[attrs], prefix)
		}
	}
	t.advertised[f] = map[netip.Prefix]entry{}
	return d
}

// untrack stops the recording of changes.
func (t *table) untrack(f family) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advertised[f] = nil
}

func (t *table) size() perFamily[int] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return perFamily[int]{len(t.routes[ipv4]), len(t.routes[ipv6])}
}

// signal fills a channel with room for one, unless it is full already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
