package allocator

import (
	"cmp"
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
	Evicted *Problem
	Request Request
	// Problem is nil if the Service gets all that it asks for.
	Problem *Problem
}

// Apply returns the Service as it is once the Decision is written, but for its resource version.
func (d Decision) Apply(now time.Time) *model.Service {
	s := *d.Service
	s.ResourceVersion = ""
	if s.Assigned = d.Condition; s.Assigned.Since.IsZero() {
		s.Assigned.Since = now
	}
	if d.KeepIngress {
		return &s
	}
	s.Addresses, s.ForeignIngress = d.Addresses, false
	annotations := map[string]string{}
	for key, value := range s.Annotations.All() {
		annotations[key] = value
	}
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

	held     []netip.Addr // what it has and may keep
	evicted  *Problem
	problems []*Problem
	// postponed is set if the answer depends on a write for another Service that is under way.
	postponed bool
}

// decide works out a Service's status, and reports whether it needs writing.
func (a *Allocator) decide(e *entry) (Decision, bool) {
	p := &plan{Allocator: a, entry: e, request: ParseRequest(e.Service), record: readRecord(e.Service)}
	p.findHeld()
	addresses := p.held
	switch {
	case p.request.Problem != nil:
		p.report(p.request.Problem)
	case len(e.Families) == 0:
		p.report(problemf(NoClusterIP, "The Service has no cluster IP, so its address family is unknown."))
	case e.FamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(e.Families) < 2:
		p.report(problemf(NoClusterIP, "The Service requires dual stack but has one cluster IP; use PreferDualStack or SingleStack."))
	default:
		addresses = p.chooseAll()
	}
	for _, addr := range addresses {
		p.report(p.flag(addr))
	}
	if p.postponed || len(p.problems) > 0 {
		a.wait(e, trigger{})
	}
	// A Service that must give an address up, or has a write to settle, waits for nobody:
	// others may be waiting for it.
	if p.postponed && p.evicted == nil && len(e.reserved) == 0 {
		return Decision{}, false
	}
	return p.decision(addresses)
}

func (p *plan) report(problem *Problem) {
	if problem != nil && !slices.ContainsFunc(p.problems, func(o *Problem) bool { return *o == *problem }) {
		p.problems = append(p.problems, problem)
	}
}

func (p *plan) postpone(addr netip.Addr) {
	p.postponed = true
	p.wait(p.entry, trigger{addr: addr})
}

// findHeld picks from the status the addresses that are Herald's and rightfully this Service's.
func (p *plan) findHeld() {
	for _, addr := range p.Addresses {
		if !p.ours(addr) {
			continue
		}
		use := p.addresses[addr]
		if len(use.listing) > 1 {
			listing := servicesOf(use.listing)
			holders := Holders(addr, listing)
			if !slices.Contains(holders, p.Service) {
				p.evicted = refusal(addr, p.Service, holders)
				continue
			}
			if len(holders) < len(listing) {
				p.postpone(addr) // a write now could change who is senior
			}
		}
		if refusal(addr, p.Service, servicesOf(use.reserving)) != nil {
			p.postpone(addr) // whether this edit clashes depends on whether that write lands
		}
		if len(ofFamily(p.held, model.FamilyOf(addr))) < MaxAddresses {
			p.held = append(p.held, addr)
		}
	}
}

// ours tells an address to keep from one that another load balancer left behind.
func (p *plan) ours(addr netip.Addr) bool {
	if p.record.holds(addr) {
		return true
	}
	if _, located := p.config.Locate(addr); located {
		return !p.strayNodeAddress(addr)
	}
	// The range that has it may be one that cannot be read just now.
	origin := p.originOf(addr)
	return origin != "" && (p.config.PoolSetAside(origin) || p.config.MemoryUnreadable())
}

// strayNodeAddress recognises the work of a load balancer that publishes the nodes' own
// addresses, in a pool that happens to cover them. Announcing one would cut its node off.
// MetalLB, whose assignments must stay, lists one address a family and precedes any record.
func (p *plan) strayNodeAddress(addr netip.Addr) bool {
	return p.nodeAddresses[addr] > 0 && !slices.Contains(p.pins, addr) &&
		(len(p.record.grants) > 0 || len(ofFamily(p.Addresses, model.FamilyOf(addr))) > 1)
}

// originOf names the pool that a held address was given from, as far as is known.
func (p *plan) originOf(addr netip.Addr) string {
	if g, ok := p.record.find(addr); ok {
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
	g, _ := p.record.find(addr)
	return cmp.Or(g.pool, p.originOf(addr))
}

// chooseAll returns the addresses of all families. Those that stay keep their order, a
// replacement takes the place of its family, and a new family goes last.
func (p *plan) chooseAll() []netip.Addr {
	var chosen []netip.Addr
	complete := true
	for _, f := range p.Families {
		addrs := p.choose(f)
		chosen, complete = append(chosen, addrs...), complete && len(addrs) > 0
	}
	if !complete && p.FamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(p.held) == 0 {
		return nil
	}
	var out []netip.Addr
	for _, addr := range p.Addresses {
		if slices.Contains(chosen, addr) {
			out = append(out, addr)
		} else if slices.Contains(p.held, addr) || p.record.holds(addr) {
			out = append(out, without(ofFamily(chosen, model.FamilyOf(addr)), slices.Concat(out, p.Addresses))...)
		}
	}
	return append(out, without(chosen, out)...)
}

// choose returns the addresses of one family. What the Service holds stays
// unless its owner asks for something else and that is to be had.
func (p *plan) choose(f model.Family) []netip.Addr {
	want, held := p.request.Family(f), ofFamily(p.held, f)
	if len(want.Addresses) > 0 {
		if !p.pinsObtainable(want) {
			return held
		}
		return want.Addresses
	}
	wanted := filter(without(held, p.request.Renumber), func(addr netip.Addr) bool { return p.fromWantedPool(addr, want) })
	if len(wanted) > 0 {
		return wanted
	}
	if addr, ok := p.pick(f, want); ok {
		return []netip.Addr{addr}
	}
	return held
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
		Condition: model.Condition{Status: metav1.ConditionFalse, Reason: string(Assigned)},
	}
	var sentences []string
	if len(addresses) > 0 {
		d.Pool, d.Condition.Status = p.poolOf(addresses[0]), metav1.ConditionTrue
		sentences = append(sentences, p.newRecord(addresses).String())
	} else if len(p.held) == 0 && p.evicted == nil && (len(s.Addresses) > 0 || s.ForeignIngress) {
		d.KeepIngress, d.Lost = true, nil
	}
	if len(p.problems) > 0 {
		d.Problem = joinProblems(p.problems)
		d.Condition.Reason = string(d.Problem.Reason)
		sentences = append(sentences, d.Problem.Message)
	}
	d.Condition.Message = strings.Join(append(sentences, p.request.Notes...), " ")

	// The time of transition doubles as seniority, so it starts anew with each address granted.
	if d.Condition.Status == s.Assigned.Status && len(without(addresses, p.record.addresses()))+len(d.Gained) == 0 {
		d.Condition.Since = s.Assigned.Since
	}
	same := d.Condition.Status == s.Assigned.Status && d.Condition.Reason == s.Assigned.Reason && d.Condition.Message == s.Assigned.Message &&
		(d.KeepIngress || slices.Equal(addresses, s.Addresses) && !s.ForeignIngress && d.Pool == s.Annotations.Get(AnnotationFromPool))
	if same && len(p.reserved) > 0 {
		// An earlier write may still land. Only a new version rules that out and frees its addresses.
		d.Condition.Since = s.Assigned.Since.Add(-time.Second)
		return d, true
	}
	return d, !same
}

func (p *plan) newRecord(addresses []netip.Addr) record {
	r := record{key: shorten(SharingKey(p.Service)), terms: termsDigest(p.Service)}
	for _, addr := range addresses {
		g := grant{addr: addr, pool: p.poolOf(addr)}
		wanted, origin := p.request.Family(model.FamilyOf(addr)).Pools, p.originOf(addr)
		// A request that cannot be read just now may well be the old one with a typo elsewhere.
		asked := slices.Contains(wanted, origin) && !slices.Contains(wanted, g.pool) || p.request.Problem != nil
		if asked && origin != g.pool && slices.Contains(p.held, addr) {
			g.formerly = origin
		}
		r.grants = append(r.grants, g)
	}
	return r
}

// joinProblems gives the reason of the first problem, and the messages of the first few.
func joinProblems(problems []*Problem) *Problem {
	const shown = 4
	var messages []string
	for _, problem := range problems[:min(len(problems), shown)] {
		messages = append(messages, problem.Message)
	}
	return &Problem{problems[0].Reason, strings.Join(messages, " ")}
}

func isPoolName(text string) bool {
	const longest = 253
	foreign := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '.' }
	return text != "" && len(text) <= longest && !strings.ContainsFunc(text, foreign)
}
