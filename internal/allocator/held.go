package allocator

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/herald-lb/herald/internal/model"
)

// grace is the time for which a Service keeps an address that an edit has made it unfit to share.
type grace struct{ over bool }

// inGrace reports whether the Service may go on listing an address that it has no right to: it was
// admitted together with a holder and has since been edited, which may be half of an edit to both.
func (p *plan) inGrace(addr netip.Addr, holders []*model.Service) bool {
	together := func(s *model.Service) bool { return readRecord(s).key == p.record.key }
	return p.StartGrace != nil && (p.grace == nil || !p.grace.over) && !p.recorded &&
		p.record.holds(addr) && p.record.key != "" && slices.ContainsFunc(holders, together)
}

func (p *plan) startGrace() {
	if p.grace != nil {
		return
	}
	a, key, g := p.Allocator, p.Key, &grace{}
	p.grace = g
	a.StartGrace(func() {
		if e := a.services[key]; e != nil && e.grace == g {
			g.over = true
			a.enqueue(e)
		}
	})
}

// findHeld picks from the status the addresses that are Herald's and rightfully this Service's.
func (p *plan) findHeld() {
	for _, addr := range p.Addresses {
		if !p.ours(addr) {
			continue
		}
		use := p.addresses[addr]
		if len(use.listing)+len(use.reserving) > 1 {
			listing := servicesOf(use.listing)
			holders, grantees := use.holders(addr)
			if !slices.Contains(holders, p.Service) {
				if !p.inGrace(addr, holders) {
					p.evicted = cmp.Or(refusal(addr, p.Service, holders), refusal(addr, p.Service, grantees))
					continue
				}
				p.contested = append(p.contested, addr)
			}
			if len(holders) < len(listing) {
				p.postpone(addr) // a write now could change who has precedence
				p.disputed = append(p.disputed, addr)
			}
		}
		if slices.ContainsFunc(use.reserving, func(e *entry) bool { return slices.Contains(e.named, addr) && p.clashes(e) }) {
			p.postpone(addr) // whether this edit clashes depends on whether that write lands
		}
		if len(ofFamily(p.held, model.FamilyOf(addr))) < MaxAddresses {
			p.held = append(p.held, addr)
		}
	}
}

// holders is Holders with what only the leader knows: who was granted the address, even if their
// status has been wiped or overwritten since. Nobody else may stand in the way of those grantees.
func (u *address) holders(addr netip.Addr) (holders, grantees []*model.Service) {
	grantees = servicesOf(filter(u.claimants(), func(e *entry) bool { return e.granted(addr) }))
	admissible := func(e *entry) bool { return e.granted(addr) || refusal(addr, e.Service, grantees) == nil }
	return Holders(addr, servicesOf(filter(u.listing, admissible))), grantees
}

// findOwed adds to held what is missing from the status and has not been granted to another Service since.
// It takes the place of whatever another program wrote there instead.
func (p *plan) findOwed() {
	for _, g := range p.owed() {
		use := p.addresses[g.addr]
		intruders := filter(use.listing, p.clashes)
		rivals := filter(use.reserving, func(e *entry) bool {
			return !e.deleted && p.clashes(e) && (slices.Contains(e.named, g.addr) || !slices.Contains(p.named, g.addr) && servingOrder(e, p.entry) < 0)
		})
		switch {
		case len(rivals) > 0 || slices.ContainsFunc(intruders, func(e *entry) bool { return !e.served || e.granted(g.addr) }):
		case len(intruders) > 0:
			p.handing = append(p.handing, g.addr)
			p.report(causef(AddressInUse, "%s was written to the status of Service %s, and comes back once it has been taken from there.", g.addr, intruders[0].Key))
			p.postpone(g.addr)
		default:
			p.held = slices.DeleteFunc(p.held, func(addr netip.Addr) bool {
				return addr.Is4() == g.addr.Is4() && slices.Contains(p.Addresses, addr) && !p.granted(addr)
			})
			p.held = append(p.held, g.addr)
		}
	}
}

// ours tells an address to keep from one that another load balancer left behind.
func (p *plan) ours(addr netip.Addr) bool {
	if p.record.holds(addr) {
		return true
	}
	if _, located := p.config.Locate(addr); located {
		return !p.publishedNodeAddress(addr)
	}
	// The range that has it may be one that cannot be read just now.
	origin := p.originOf(addr)
	return origin != "" && (p.config.PoolSetAside(origin) || p.config.MemoryUnreadable())
}

// publishedNodeAddress recognises the work of a load balancer that publishes the nodes' own
// addresses, in a pool that happens to cover them. Announcing one would cut its node off.
// MetalLB, whose assignments must stay, lists one address a family and precedes any record.
func (p *plan) publishedNodeAddress(addr netip.Addr) bool {
	return slices.ContainsFunc(p.reservations[addr], func(c counted[Reservation]) bool { return c.item.use == useNode }) && !slices.Contains(p.request.pins(), addr) &&
		(len(p.record.grants) > 0 || len(ofFamily(p.Addresses, model.FamilyOf(addr))) > 1)
}

// originOf names the pool that a held address was given from, as far as is known.
func (p *plan) originOf(addr netip.Addr) string {
	if g := find(append(p.record.claims(), p.owed()...), addr); g.addr.IsValid() {
		return g.origin()
	}
	// MetalLB's annotation. A tenant can edit it, so it is believed only if it is a plain name.
	if name := p.Annotations.Get(AnnotationFromPool); isPoolName(name) && len(p.record.grants) == 0 {
		return name
	}
	return ""
}

// poolOf names the pool that an address is in or was last in.
func (p *plan) poolOf(addr netip.Addr) string {
	if origin, ok := p.config.Locate(addr); ok {
		return origin.Pool
	}
	return cmp.Or(find(p.record.claims(), addr).pool, p.originOf(addr))
}

func isPoolName(text string) bool {
	const longest = 253
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	return text != "" && len(text) <= longest && !strings.ContainsFunc(text, foreign)
}
