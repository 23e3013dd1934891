package allocator

import (
	"net/netip"
	"reflect"
	"slices"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// Allocator knows which Service has which address. Tell it of every Service before the first call to Next,
// and of each later version in order. It is not safe for concurrent use.
//
// It believes only what it is told the API server shows. An address is in use from
// the moment a Decision names it until a version of the Service arrives that does not
// list it. Since a write applies only to the version that it was decided on, any later
// version settles it, whether or not the writer ever got a reply.
type Allocator struct {
	// StartGrace, if set, is called when an edit makes a Service clash with those that it shares an
	// address with. The Service keeps the address until end is called, so that their edits can follow.
	// The caller must guard end as it does the Allocator's methods.
	StartGrace func(end func())

	classes model.Classes

	config       *config.Config
	pools        map[string]*pool
	ranked       []*pool  // in the order of automatic assignment
	setAside     []string // pools that have errors
	namespaces   map[string]model.Pairs
	reservations map[netip.Addr][]counted

	services  map[string]map[string]*entry // by namespace and name
	addresses map[netip.Addr]*address      // every address in use

	// Indexes, so that no change needs a pass over all Services.
	strays         map[netip.Addr]struct{} // in use, but in no present pool
	shareable      shareable
	pinned         map[netip.Addr]int // how many Services ask for each
	servicesByPool map[string]int
	freed          map[netip.Addr]*freedAddress
	lastOwned      map[ownership]netip.Addr
	leaving        map[string]*queue // by pool, the Services that have an address of it and ask for another

	exchanges map[ownership]*exchange // by member

	dirty   queue // Services to decide on again
	waiting map[trigger]*queue
	vacant  map[*rangeSet]struct{} // range sets that may have both a free address and a waiter
}

// entry is the newest known version of a Service, and what is under way for it.
type entry struct {
	*model.Service
	served    bool // false for another class, whose addresses are only kept clear of
	queueRank int8
	// recorded is set if the Assigned condition vouches for the addresses and sharingDigest.
	recorded bool
	// writing is set from a Decision until the next version or Retry.
	writing bool

	pins   []netip.Addr
	leaves []string // the pools under which it is in Allocator.leaving
	// reserved is claimed, but not in the status. It is the union of the next two.
	reserved []netip.Addr
	named    []netip.Addr // by a Decision on this version, whose write may land
	owed     []grant      // those of known that were wiped from the status or handed over

	known   []grant      // see knownGrants
	dropped []netip.Addr // given up by a Decision on this version
	grace   *grace
	decided []netip.Addr // by the last Decision that named any, on whichever version
	waits   []trigger
}

// address is an address in use.
type address struct {
	listing   []*entry  // Services that have it in their status
	reserving []*entry  // Services that may be about to
	set       *rangeSet // nil if it is in no present pool
}

func (u *address) claimants() []*entry { return slices.Concat(u.listing, u.reserving) }

// New makes an Allocator for Services of the given classes. It has no pools yet.
func New(classes model.Classes) *Allocator {
	return &Allocator{
		classes:        classes,
		config:         &config.Config{},
		namespaces:     map[string]model.Pairs{},
		reservations:   map[netip.Addr][]counted{},
		leaving:        map[string]*queue{},
		exchanges:      map[ownership]*exchange{},
		services:       map[string]map[string]*entry{},
		addresses:      map[netip.Addr]*address{},
		strays:         map[netip.Addr]struct{}{},
		shareable:      shareable{},
		pinned:         map[netip.Addr]int{},
		servicesByPool: map[string]int{},
		freed:          map[netip.Addr]*freedAddress{},
		lastOwned:      map[ownership]netip.Addr{},
		waiting:        map[trigger]*queue{},
		vacant:         map[*rangeSet]struct{}{},
	}
}

// Next returns the next status to write, and reserves its addresses. It returns no other
// for that Service until it is told of a newer version, or until Retry.
func (a *Allocator) Next() (Decision, bool) {
	for e := a.next(); e != nil; e = a.next() {
		a.dequeue(e)
		d, needed := a.decide(e)
		if !needed {
			continue
		}
		// A Service whose last write is still out takes its turn all the same,
		// so that nobody overtakes it.
		for _, addr := range without(d.Gained, e.reserved) {
			a.reserve(e, addr)
		}
		e.named = append(e.named, without(d.Gained, e.named)...)
		e.dropped = append(e.dropped, without(d.dropped, e.dropped)...)
		if len(d.Addresses) > 0 {
			e.decided = d.Addresses
		}
		if !e.writing {
			e.writing = true
			return d, true
		}
	}
	return Decision{}, false
}

// Retry has a Service decided on again after a write failed. The addresses stay
// reserved, since the write may yet have happened. It does nothing if s is no longer
// the newest version.
func (a *Allocator) Retry(s *model.Service) {
	if e := a.services[s.Namespace][s.Name]; e != nil && e.Service == s {
		e.writing = false
		a.enqueue(e)
	}
}

// SetService notes a new version of a Service. It is nil if the Service was deleted
// or is no longer of type LoadBalancer.
func (a *Allocator) SetService(key model.Key, s *model.Service) {
	before := a.services[key.Namespace][key.Name]
	if before != nil && s != nil && before.UID != s.UID {
		a.SetService(key, nil)
		before = nil
	}
	if before != nil && s != nil && s.ResourceVersion != "" && before.ResourceVersion == s.ResourceVersion && reflect.DeepEqual(before.Service, s) {
		return // the same version settles no write; after a restore of etcd, its number alone does not tell
	}
	var after *entry
	if s != nil {
		after = a.newEntry(s, before)
		a.Reserve(nil, ExternalReservations(key, s.ExternalIPs))
	}
	if before != nil {
		a.unlink(before)
	}
	if after != nil {
		a.link(after)
	}
	if before != nil {
		a.Reserve(ExternalReservations(key, before.ExternalIPs), nil)
		a.supersede(before, after)
	}
	if after != nil {
		for _, addr := range after.Addresses {
			a.checkHolders(addr, after)
		}
	}
}

func (a *Allocator) newEntry(s *model.Service, before *entry) *entry {
	e := &entry{Service: s, served: a.classes.Serves(s), queueRank: 2}
	if !e.served {
		return e
	}
	r := readRecord(s)
	e.recorded = r.digest == sharingDigest(s) && len(without(s.Addresses, r.addresses())) == 0
	request := ParseRequest(s)
	e.pins = slices.Concat(request.IPv4.Addresses, request.IPv6.Addresses)
	if len(e.pins) > 0 {
		e.queueRank = 0
		if slices.ContainsFunc(s.Families, func(f model.Family) bool { return request.Family(f).Addresses == nil }) {
			e.queueRank = 1
		}
	}
	if len(r.handedOver) > 0 {
		e.queueRank -= 3 // what its partners free is meant for it
	}
	e.known, e.leaves = knownGrants(s, r, before), poolsToLeave(r, &request)
	for _, g := range e.known {
		if !slices.Contains(s.Addresses, g.addr) && indexOf(e.owed, g.addr) < 0 {
			e.owed = append(e.owed, g)
		}
	}
	return e
}

// knownGrants returns what a Service has been granted and has not given up. If its record has been
// wiped or overwritten, only the previous version can tell.
func knownGrants(s *model.Service, r record, before *entry) []grant {
	if grants := slices.Concat(r.grants, r.handedOver); len(grants) > 0 && !s.AssignedWrite.Foreign {
		return grants
	}
	if before == nil {
		return nil
	}
	return filter(before.known, func(g grant) bool { return !slices.Contains(before.dropped, g.addr) })
}

// enqueue queues a Service to be decided on again.
func (a *Allocator) enqueue(e *entry) {
	if e.served {
		a.dirty.add(e)
	}
}

func (a *Allocator) link(e *entry) {
	if a.services[e.Namespace] == nil {
		a.services[e.Namespace] = map[string]*entry{}
	}
	a.services[e.Namespace][e.Name] = e
	for _, addr := range e.Addresses {
		use := a.use(addr)
		use.listing = append(use.listing, e)
		a.shareable.count(e.Service, addr, +1)
	}
	for _, g := range e.owed {
		a.reserve(e, g.addr)
	}
	for _, pool := range e.leaves {
		addTo(a.leaving, pool, e)
	}
	a.count(e, +1)
	a.enqueue(e)
}

// unlink drops a version's claims, but frees no address: the next version may keep it.
func (a *Allocator) unlink(e *entry) {
	a.dequeue(e)
	if delete(a.services[e.Namespace], e.Name); len(a.services[e.Namespace]) == 0 {
		delete(a.services, e.Namespace)
	}
	is := func(other *entry) bool { return other == e }
	for _, addr := range slices.Concat(e.Addresses, e.reserved) {
		use := a.addresses[addr]
		use.listing, use.reserving = slices.DeleteFunc(use.listing, is), slices.DeleteFunc(use.reserving, is)
		a.shareable.count(e.Service, addr, -1)
	}
	for _, pool := range e.leaves {
		removeFrom(a.leaving, pool, e)
	}
	a.count(e, -1)
}

func (a *Allocator) count(e *entry, delta int) {
	for _, addr := range e.pins {
		add(a.pinned, addr, delta)
	}
	var pools []string
	for _, g := range readRecord(e.Service).grants {
		if !slices.Contains(pools, g.pool) {
			pools = append(pools, g.pool)
			add(a.servicesByPool, g.pool, delta)
		}
	}
}

func add[K comparable](counts map[K]int, key K, delta int) {
	if counts[key] += delta; counts[key] == 0 {
		delete(counts, key)
	}
}

// use returns the record of an address, and takes the address into use if it was not.
func (a *Allocator) use(addr netip.Addr) *address {
	use := a.addresses[addr]
	if use == nil {
		use = &address{}
		a.addresses[addr] = use
		a.forgetFreed(addr)
		a.settle(addr, use)
	}
	return use
}

func (a *Allocator) reserve(e *entry, addr netip.Addr) {
	use := a.use(addr)
	use.reserving = append(use.reserving, e)
	e.reserved = append(e.reserved, addr)
	a.shareable.count(e.Service, addr, +1)
	if len(use.listing)+len(use.reserving) == 1 {
		a.wakeSharers(use)
	}
}

// supersede acts on what differs between two versions. after is nil for a deletion.
func (a *Allocator) supersede(before, after *entry) {
	var kept []netip.Addr
	var deleted model.Key
	if after == nil {
		deleted = before.Key
		a.dissolve(a.exchanges[ownership{deleted, model.IPv4}])
		a.dissolve(a.exchanges[ownership{deleted, model.IPv6}])
	} else {
		kept, after.decided, after.grace = after.Addresses, before.decided, before.grace
	}
	edited := after == nil || before.recorded != after.recorded || sharingDigest(before.Service) != sharingDigest(after.Service)
	for _, addr := range slices.Concat(before.Addresses, before.reserved) {
		use, listed, stays := a.addresses[addr], slices.Contains(before.Addresses, addr), slices.Contains(kept, addr)
		if !listed || !stays || edited {
			a.wake(trigger{addr: addr})
		}
		if !stays || edited && listed {
			a.wakeSharers(use)
		}
		switch {
		case stays:
		case len(use.listing)+len(use.reserving) > 0:
			a.checkHolders(addr, before)
		default:
			a.release(addr, use, listed || indexOf(before.owed, addr) >= 0, deleted)
		}
	}
}

// wakeSharers wakes the Services that could join those on an address.
func (a *Allocator) wakeSharers(use *address) {
	for _, claims := range [][]*entry{use.listing, use.reserving} {
		if len(claims) > 0 {
			if key := SharingKey(claims[0].Service); key != "" {
				a.wake(trigger{key: key})
			}
		}
	}
}

func (a *Allocator) release(addr netip.Addr, use *address, wasListed bool, owner model.Key) {
	delete(a.addresses, addr)
	a.unsettle(addr, use)
	s := use.set
	if s == nil {
		return
	}
	if wasListed {
		a.noteFreed(s, addr, owner)
	} else {
		s.rewind(addr)
	}
	a.offer(s)
}

// checkHolders queues all Services on an address if, after a change to one, they may not all have it.
func (a *Allocator) checkHolders(addr netip.Addr, changed *entry) {
	use := a.addresses[addr]
	if len(use.listing) < 2 {
		return
	}
	// Some load balancers put the same node addresses on every Service. Those are not ours to settle.
	if _, ours := a.config.Locate(addr); !ours && !readRecord(changed.Service).holds(addr) {
		return
	}
	if !mayAllShare(servicesOf(use.listing)) {
		for _, e := range use.listing {
			a.enqueue(e)
		}
	}
}

// servicesOf leaves out Services of other classes.
func servicesOf(entries []*entry) []*model.Service {
	out := make([]*model.Service, 0, len(entries))
	for _, e := range entries {
		if e.served {
			out = append(out, e.Service)
		}
	}
	return out
}
