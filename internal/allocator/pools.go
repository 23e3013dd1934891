package allocator

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"reflect"
	"slices"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// pool is a configured pool and the state of its addresses.
type pool struct {
	*config.Pool
	unrecorded bool
	v4, v6     rangeSet
}

func newPool(c *config.Pool, unrecorded bool) *pool {
	p := &pool{}
	for _, s := range p.rangeSets() {
		s.pool, s.used = p, map[netip.Addr]struct{}{}
	}
	p.configure(c, unrecorded)
	return p
}

func (p *pool) configure(c *config.Pool, unrecorded bool) {
	p.Pool, p.unrecorded = c, unrecorded
	for _, s := range p.rangeSets() {
		s.ranges, s.span = nil, netipx.IPRange{}
	}
	for _, r := range c.Ranges {
		p.rangeSet(model.FamilyOf(r.From())).add(r)
	}
	for _, s := range p.rangeSets() {
		s.restart()
	}
}

// sameRestrictions reports whether two versions of a pool think alike of a Service that holds an address of both.
func sameRestrictions(a, b *config.Pool) bool {
	return a.AvoidBuggyIPs == b.AvoidBuggyIPs && slices.Equal(a.Namespaces, b.Namespaces) &&
		reflect.DeepEqual(a.NamespaceSelectors, b.NamespaceSelectors) && reflect.DeepEqual(a.ServiceSelectors, b.ServiceSelectors)
}

// dropped returns the ranges that the next version of a pool no longer has.
func dropped(before, after *config.Pool) []netipx.IPRange {
	var b netipx.IPSetBuilder
	for _, r := range before.Ranges {
		b.AddRange(r)
	}
	for _, r := range after.Ranges {
		b.RemoveRange(r)
	}
	set, _ := b.IPSet() // it fails only on invalid ranges, and pools have none
	return set.Ranges()
}

func (p *pool) rangeSets() []*rangeSet { return []*rangeSet{&p.v4, &p.v6} }

func (p *pool) rangeSet(f model.Family) *rangeSet {
	if f == model.IPv4 {
		return &p.v4
	}
	return &p.v6
}

// rank orders pools for automatic assignment; equal ones go by name.
func (p *pool) rank() int {
	switch {
	case !p.HasAllocation:
		return math.MaxInt
	case p.Priority == 0:
		return math.MaxInt - 1
	default:
		return p.Priority
	}
}

// SetConfig replaces the pools. Nothing is handed out from those named as unrecorded.
// It costs work only for waiting Services, for those whose address has left its pool, and
// for those in a pool whose terms have changed.
func (a *Allocator) SetConfig(c *config.Config, unrecorded ...string) {
	old, oldConfig := a.pools, a.config
	a.config, a.pools, a.ranked = c, make(map[string]*pool, len(c.Pools)), nil
	changed, shrunk := false, map[*pool][]netipx.IPRange{}
	for _, next := range c.Pools {
		p, withheld := old[next.Name], slices.Contains(unrecorded, next.Name)
		switch {
		case p == nil || !sameRestrictions(p.Pool, next):
			p, changed = newPool(next, withheld), true
		case p.unrecorded != withheld || !reflect.DeepEqual(p.Pool, next):
			shrunk[p], changed = dropped(p.Pool, next), true
			p.configure(next, withheld)
			fallthrough
		default:
			delete(old, next.Name)
		}
		a.pools[p.Name] = p
		a.ranked = append(a.ranked, p)
	}
	slices.SortStableFunc(a.ranked, func(x, y *pool) int { return cmp.Compare(x.rank(), y.rank()) })

	if changed {
		a.countReserved()
	}

	a.rehome(slices.Collect(maps.Keys(a.strays)))
	for p, ranges := range shrunk {
		for _, r := range ranges {
			s := p.rangeSet(model.FamilyOf(r.From()))
			a.rehome(s.usedIn(r))
			a.moveFreed(s, r)
		}
	}
	for _, p := range old {
		for _, s := range p.rangeSets() {
			a.rehome(s.usedIn(s.span))
			a.moveFreed(s, s.span)
			delete(a.vacant, s)
		}
	}
	a.touchInherited(oldConfig, c)
	if setAside := poolsSetAside(c); changed || len(old) > 0 || !slices.Equal(setAside, a.setAside) {
		a.setAside = setAside
		a.wake(trigger{})
	}
}

// touchInherited queues the Services in ranges that have begun or ceased to be announced as part of an earlier pool.
func (a *Allocator) touchInherited(before, after *config.Config) {
	for _, pair := range [][2]*config.Config{{before, after}, {after, before}} {
		for _, o := range pair[0].Origins {
			ids := o.AdvertisedAs()
			if ids == nil {
				continue
			}
			other, _ := pair[1].Locate(o.Range.From())
			if s := a.rangeSetOf(o.Range.From()); s != nil && (other.Range != o.Range || !reflect.DeepEqual(ids, other.AdvertisedAs())) {
				a.rehome(s.usedIn(o.Range))
			}
		}
	}
}

func poolsSetAside(c *config.Config) []string {
	var names []string
	for _, f := range c.Faults {
		if f.Kind == config.KindPool && f.Severity == config.Error {
			names = append(names, f.Name)
		}
	}
	return slices.Compact(names)
}

// rehome counts addresses against the range sets that have them now, and queues their Services.
func (a *Allocator) rehome(addrs []netip.Addr) {
	for _, addr := range addrs {
		use := a.addresses[addr]
		a.unsettle(addr, use)
		a.settle(addr, use)
		for _, e := range use.claimants() {
			a.enqueue(e)
		}
	}
}

// moveFreed hands the freed addresses of a range that a range set has lost to the range sets that have them now.
func (a *Allocator) moveFreed(from *rangeSet, lost netipx.IPRange) {
	for el := from.freed.Front(); el != nil; {
		f := freedAt(el)
		if el = el.Next(); !lost.Contains(f.addr) {
			continue
		}
		a.forgetFreed(f.addr)
		if to := a.rangeSetOf(f.addr); to != nil {
			a.noteFreed(to, f.addr, f.owner)
		}
	}
}

// rangeSetOf returns nil for an address that is in no present pool.
func (a *Allocator) rangeSetOf(addr netip.Addr) *rangeSet {
	origin, ok := a.config.Locate(addr)
	if !ok || origin.Retired {
		return nil
	}
	return a.pools[origin.Pool].rangeSet(model.FamilyOf(addr))
}

// settle counts an address in use against its range set.
func (a *Allocator) settle(addr netip.Addr, use *address) {
	if use.set = a.rangeSetOf(addr); use.set == nil {
		a.strays[addr] = struct{}{}
		return
	}
	use.set.used[addr] = struct{}{}
	if use.set.pool.avoids(addr) {
		use.set.avoidedInUse++
	}
}

// unsettle undoes settle.
func (a *Allocator) unsettle(addr netip.Addr, use *address) {
	if use.set == nil {
		delete(a.strays, addr)
		return
	}
	delete(use.set.used, addr)
	if use.set.pool.avoids(addr) {
		use.set.avoidedInUse--
	}
}

// InUse reports whether a Service has, or may be about to have, an address in one of
// the ranges of the configuration's Origins.
func (a *Allocator) InUse(r netipx.IPRange) bool {
	addrs := a.strays
	if s := a.rangeSetOf(r.From()); s != nil {
		addrs = s.used
	}
	for addr := range addrs {
		if r.Contains(addr) {
			return true
		}
	}
	return false
}

// Usage is how full a pool is.
type Usage struct {
	Pool       string
	IPv4, IPv6 FamilyUsage
	// Services counts the Services that have an address of the pool.
	Services int
}

// FamilyUsage counts addresses. A shared one counts once. Available leaves out those
// that are skipped: those with a Reservation, and those ruled out by avoidBuggyIPs.
type FamilyUsage struct{ Assigned, Available int64 }

// Total is the number of usable addresses, up to math.MaxInt64.
func (u FamilyUsage) Total() int64 { return u.Assigned + u.Available }

// Usage returns the usage of each pool, sorted by name.
func (a *Allocator) Usage() []Usage {
	skipped := map[*rangeSet]int64{}
	for addr := range a.reservations {
		if s := a.rangeSetOf(addr); s != nil && a.addresses[addr] == nil && !s.pool.avoids(addr) {
			skipped[s]++
		}
	}
	of := func(s *rangeSet) FamilyUsage {
		assigned := int64(len(s.used))
		return FamilyUsage{assigned, s.size() - (assigned - s.avoidedInUse) - skipped[s]}
	}
	out := make([]Usage, len(a.config.Pools))
	for i, c := range a.config.Pools {
		p := a.pools[c.Name]
		out[i] = Usage{p.Name, of(&p.v4), of(&p.v6), a.servicesByPool[p.Name]}
	}
	return out
}

// SetNamespace notes a namespace's labels, which are nil once it is deleted.
func (a *Allocator) SetNamespace(name string, labels model.Pairs) {
	old := a.namespaces[name]
	if a.namespaces[name] = labels; labels == nil {
		delete(a.namespaces, name)
	}
	differs := func(p *pool) bool { return p.AdmitsNamespace(name, old) != p.AdmitsNamespace(name, labels) }
	if slices.ContainsFunc(a.ranked, differs) {
		for _, e := range a.services[name] {
			a.enqueue(e)
		}
	}
}
