package allocator

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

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
		asked := slices.Contains(wanted, origin) && !slices.Contains(wanted, g.pool) || p.request.Invalid != nil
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
