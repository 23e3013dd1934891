package allocator

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/model"
)

// Decision is the status that a Service should have and does not.
type Decision struct {
	// Service is the version that was decided on. The write must apply to no other.
	Service *model.Service

	// KeepIngress is set while there is nothing to replace another load balancer's
	// status with. Only the condition is to be written then.
	KeepIngress bool
	Addresses   []netip.Addr
	Pool        string // that of the first address
	// Condition is herald.lb/Assigned. Its Since is zero if it is to be the time of the write.
	Condition model.Condition

	Gained, Lost []netip.Addr
	// Evicted says why an address is lost, if another Service has the better right to it.
	Evicted *Cause
	Request Request
	// Cause is nil if the Service gets all that it asks for.
	Cause *Cause
	// Warnings are sentences about pins that are unwise, but work.
	Warnings []string

	// dropped is what the Service neither has nor claims afterwards.
	dropped []netip.Addr
}

// Apply returns the Service as it is once the Decision is written, but for its resource version.
func (d Decision) Apply(now time.Time) *model.Service {
	s := *d.Service
	s.ResourceVersion = ""
	if s.Assigned = d.Condition; s.Assigned.Since.IsZero() {
		s.Assigned.Since = now
	}
	if s.Assigned.Message != d.Service.Assigned.Message {
		s.AssignedWrite = model.Write{Time: now}
	}
	if d.KeepIngress {
		return &s
	}
	s.Addresses, s.ForeignIngress = d.Addresses, false
	s.Follow(d.Service, math.MaxUint64)
	annotations := maps.Collect(s.Annotations.All())
	if annotations[AnnotationFromPool] = d.Pool; d.Pool == "" {
		delete(annotations, AnnotationFromPool)
	}
	s.Annotations = model.NewPairs(annotations)
	return &s
}

// plan is one Service's Decision in the making.
type plan struct {
	*Allocator
	*entry
	request Request
	record  record

	held    []netip.Addr // what it has and may keep
	evicted *Cause
	causes  []*Cause
	// postponed is set if the answer depends on a write for another Service that is under way.
	postponed bool
	// tentative is set if the plan is made only to learn what another Service's partner wants.
	tentative bool

	disputed  []netip.Addr // those of held that Services list which may not all share them
	contested []netip.Addr // those of held that it has only for the grace after an edit
	handing   []netip.Addr // what it goes on claiming, while or so that another Service lists it
	warnings  []string
}

// grace is the time for which a Service keeps an address that an edit has made it unfit to share.
type grace struct{ over bool }

func (a *Allocator) newPlan(e *entry, tentative bool) *plan {
	p := &plan{Allocator: a, entry: e, request: ParseRequest(e.Service), record: readRecord(e.Service), tentative: tentative}
	p.findHeld()
	p.findOwed()
	return p
}

// decide works out a Service's status, and reports whether it needs writing.
func (a *Allocator) decide(e *entry) (Decision, bool) {
	p := a.newPlan(e, false)
	p.reviewExchanges()
	addresses := p.held
	switch {
	case p.request.Problem != nil:
		p.report(p.request.Problem)
	case len(e.Families) == 0:
		p.report(causef(NoClusterIP, "The Service has no cluster IP, so its address family is unknown."))
	case e.lacksClusterIP():
		p.report(causef(NoClusterIP, "The Service requires dual stack but has one cluster IP; use PreferDualStack or SingleStack."))
	default:
		addresses = p.chooseAll()
	}
	for _, addr := range addresses {
		p.report(p.flag(addr))
	}
	if p.postponed || len(p.causes) > 0 {
		a.wait(e, trigger{})
	}
	if len(without(p.contested, addresses)) < len(p.contested) {
		p.startGrace()
		return Decision{}, false
	}
	if p.evicted == nil {
		e.grace = nil
	}
	// A Service that must give an address up, or has a write to settle, waits for nobody:
	// others may be waiting for it.
	if p.postponed && p.evicted == nil && len(p.contested)+len(e.reserved())+len(p.handing) == 0 {
		return Decision{}, false
	}
	d, needed := p.decision(addresses)
	if !needed && e.AssignedWrite.Foreign { // a restored record that has been found right
		e.remembered = slices.Concat(p.record.grants, e.owed())
	}
	return d, needed
}

func (e *entry) lacksClusterIP() bool {
	return e.FamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(e.Families) < 2
}

func (p *plan) report(cause *Cause) {
	if cause != nil && !slices.ContainsFunc(p.causes, func(o *Cause) bool { return *o == *cause }) {
		p.causes = append(p.causes, cause)
	}
}

func (p *plan) postpone(addr netip.Addr) {
	p.postponed = true
	p.await(trigger{addr: addr})
}

func (p *plan) await(t trigger) {
	if !p.tentative {
		p.wait(p.entry, t)
	}
}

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

// chooseAll returns the addresses of all families. Those that stay keep their order, a
// replacement takes the place of its family, and a new family goes last.
func (p *plan) chooseAll() []netip.Addr {
	var chosen []netip.Addr
	complete := true
	for _, f := range p.Families {
		addrs := p.chooseOrExchange(f)
		chosen, complete = append(chosen, addrs...), complete && len(addrs) > 0
	}
	if !complete && p.FamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(p.held) == 0 {
		return nil
	}
	var out []netip.Addr
	// The record has the order of a status that was wiped.
	previous := p.Addresses
	if recorded := p.record.addresses(); len(without(previous, recorded)) == 0 && len(previous) < len(recorded) {
		previous = recorded
	}
	for _, addr := range previous {
		if slices.Contains(chosen, addr) {
			out = append(out, addr)
		} else if slices.Contains(p.held, addr) || p.record.holds(addr) {
			out = append(out, without(ofFamily(chosen, model.FamilyOf(addr)), slices.Concat(out, previous))...)
		}
	}
	out = append(out, without(chosen, out)...)
	if len(p.record.handedOver) > 0 { // its place in the list is not recorded, and is most likely that of its family
		slices.SortStableFunc(out, func(a, b netip.Addr) int {
			return slices.Index(p.Families, model.FamilyOf(a)) - slices.Index(p.Families, model.FamilyOf(b))
		})
	}
	return out
}

// choose returns the addresses of one family. What the Service holds stays
// unless its owner asks for something else and that is to be had.
func (p *plan) choose(f model.Family) (addrs []netip.Addr, met bool) {
	want, held := p.request.Family(f), ofFamily(p.held, f)
	if len(want.Addresses) > 0 {
		if !p.pinsObtainable(want) {
			return held, false
		}
		return want.Addresses, true
	}
	if wanted := p.wanted(f); len(wanted) > 0 {
		return wanted, true
	}
	if addr, ok := p.pick(f, want); ok {
		return []netip.Addr{addr}, true
	}
	return held, false
}

// wanted returns the held addresses that meet a request without pins.
func (p *plan) wanted(f model.Family) []netip.Addr {
	return filter(without(ofFamily(p.held, f), p.request.Renumber), func(addr netip.Addr) bool { return p.fromWantedPool(addr, p.request.Family(f)) })
}

// fromWantedPool reports whether a held address answers the request for pools, or
// did before the pools were edited.
func (p *plan) fromWantedPool(addr netip.Addr, want *FamilyRequest) bool {
	return len(want.Pools) == 0 || slices.Contains(want.Pools, p.poolOf(addr)) || slices.Contains(want.Pools, p.originOf(addr))
}

func (p *plan) decision(addresses []netip.Addr) (Decision, bool) {
	s := p.Service
	d := Decision{
		Service:   s,
		Addresses: addresses,
		Gained:    without(addresses, s.Addresses),
		Lost:      without(s.Addresses, addresses),
		Evicted:   p.evicted,
		Request:   p.request,
		Warnings:  p.warnings,
		Condition: model.Condition{Status: metav1.ConditionFalse, Reason: string(Assigned)},
	}
	d.dropped = without(addressesOf(p.knownGrants()), slices.Concat(addresses, p.handing))
	var sentences []string
	if len(addresses)+len(p.handing) > 0 {
		sentences = append(sentences, p.newRecord(addresses).String())
	}
	if len(addresses) > 0 {
		d.Pool, d.Condition.Status = p.poolOf(addresses[0]), metav1.ConditionTrue
	} else if len(p.held) == 0 && p.evicted == nil && (len(s.Addresses) > 0 || s.ForeignIngress) {
		d.KeepIngress, d.Lost = true, nil
	}
	if len(p.causes) > 0 {
		d.Cause = joinCauses(p.causes)
		d.Condition.Reason = string(d.Cause.Reason)
		sentences = append(sentences, d.Cause.Message)
	}
	d.Condition.Message = strings.Join(slices.Concat(sentences, p.warnings, p.request.Notes), " ")

	// The time of transition also decides precedence, so it starts anew with each address granted.
	if d.Condition.Status == s.Assigned.Status && len(without(addresses, p.record.addresses()))+len(d.Gained) == 0 {
		d.Condition.Since = s.Assigned.Since
	}
	same := d.Condition.Status == s.Assigned.Status && d.Condition.Reason == s.Assigned.Reason && d.Condition.Message == s.Assigned.Message &&
		(d.KeepIngress || slices.Equal(addresses, s.Addresses) && !s.ForeignIngress && d.Pool == s.Annotations.Get(AnnotationFromPool))
	if same && len(p.named)+len(without(p.reserved(), p.handing)) > 0 {
		// An earlier write may still land. Only a new version rules that out and frees its addresses.
		d.Condition.Since = s.Assigned.Since.Add(-time.Second)
		return d, true
	}
	return d, !same
}

func (p *plan) newRecord(addresses []netip.Addr) record {
	r := record{key: shorten(SharingKey(p.Service)), digest: sharingDigest(p.Service)}
	if p.record.key != "" && len(without(p.disputed, addresses)) < len(p.disputed) {
		r.key, r.digest = p.record.key, p.record.digest // the edit has not been found to fit yet
	}
	for _, addr := range addresses {
		g := grant{addr: addr, pool: p.poolOf(addr)}
		wanted, origin := p.request.Family(model.FamilyOf(addr)).Pools, p.originOf(addr)
		// A request that cannot be read just now may well be the old one with a typo elsewhere.
		asked := slices.Contains(wanted, origin) && !slices.Contains(wanted, g.pool) || p.request.Problem != nil
		if asked && origin != g.pool && slices.Contains(p.held, addr) {
			g.formerly = origin
		}
		if origin, located := p.config.Locate(addr); located {
			g.advertisedAs = origin.AdvertisedAs()
		}
		r.grants = append(r.grants, g)
	}
	for _, addr := range p.handing {
		r.handedOver = append(r.handedOver, grant{addr: addr, pool: p.poolOf(addr)})
	}
	return r
}

// joinCauses gives the reason of the first cause, and the messages of the first few.
func joinCauses(causes []*Cause) *Cause {
	const shown = 4
	var messages []string
	for i, cause := range causes {
		if i < shown || strings.Contains(cause.Message, unlocatedSuffix) { // grant.proven looks for that
			messages = append(messages, cause.Message)
		}
	}
	return &Cause{causes[0].Reason, strings.Join(messages, " ")}
}

func isPoolName(text string) bool {
	const longest = 253
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	return text != "" && len(text) <= longest && !strings.ContainsFunc(text, foreign)
}
