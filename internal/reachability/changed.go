package reachability

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/config"
)

// Change says which verdicts may differ between two states of the speakers.
type Change struct {
	// Addresses may have another verdict, whatever theirs was.
	Addresses *netipx.IPSet
	// Obstacles is set if any verdict that NeedsSpeakers may differ too.
	Obstacles bool
}

// Changed compares two states of the speakers. A report that only gained or lost
// some addresses concerns those addresses alone, and the aggregates that it begins or ceases to send.
func Changed(cfg *config.Config, before, after *Speakers) Change {
	var (
		addrs     netipx.IPSetBuilder
		obstacles bool
	)
	nodes := maps.Clone(before.byNode)
	maps.Copy(nodes, after.byNode)
	// These concern the addresses of every node.
	remapped := !before.segments.Equal(after.segments) || !maps.EqualFunc(before.asked, after.asked, slices.Equal)
	clusterWide := remapped || !maps.Equal(before.clusterWide, after.clusterWide)
	aggregating := cfg.Aggregating()
	for node := range nodes {
		old, now := before.byNode[node], after.byNode[node]
		if old == nil || now == nil || old.Report != now.Report || old.State != now.State {
			for _, a := range aggregating {
				addDifference(&addrs, old.aggregates(a), now.aggregates(a))
			}
		}
		switch {
		case old == nil || now == nil || !sameState(old, now):
			obstacles = true
			for _, s := range []*Speaker{old, now} {
				if s != nil {
					addrs.AddSet(s.held)
					addrs.AddSet(s.routed)
				}
			}
		case old.Report != now.Report:
			addDifference(&addrs, old.routed, now.routed)
			for i := range now.interfaces {
				addClaimDifference(&addrs, old.interfaces[i].claims, now.interfaces[i].claims)
			}
			addrs.AddSet(after.contested(now)) // which claim wins depends on when it was written
		}
		if clusterWide && now != nil {
			addrs.AddSet(now.held)
		}
	}
	for _, conflicts := range []map[netip.Addr]nodeProblem{before.conflicts, after.conflicts} {
		for addr := range conflicts {
			if before.conflicts[addr] != after.conflicts[addr] {
				addrs.Add(addr)
			}
		}
	}
	return Change{Addresses: built(&addrs), Obstacles: obstacles || remapped}
}

// sameState compares all that a verdict reads of a speaker, but for its addresses.
func sameState(a, b *Speaker) bool {
	if a.State != b.State || a.routesExpired != b.routesExpired || !slices.Equal(a.Lost, b.Lost) {
		return false
	}
	if a.Report == b.Report {
		return true
	}
	return a.Status.Pod == b.Status.Pod &&
		slices.Equal(nodeProblems(a.Report), nodeProblems(b.Report)) &&
		slices.EqualFunc(a.interfaces, b.interfaces, func(p, q iface) bool {
			return p.Name == q.Name && p.Carrier == q.Carrier && slices.Equal(p.subnets, q.subnets) &&
				slices.Equal(p.segment, q.segment) && (p.NeighborSubnets == nil) == (q.NeighborSubnets == nil) &&
				slices.Equal(p.asked, q.asked) && slices.Equal(p.Gateways, q.Gateways)
		}) &&
		slices.EqualFunc(a.Status.Peers, b.Status.Peers, func(p, q heraldv1.Peer) bool {
			established := p.State == heraldv1.PeerEstablished
			return p.Name == q.Name && p.Address == q.Address && established == (q.State == heraldv1.PeerEstablished) &&
				p.LastError == q.LastError && p.BFD == q.BFD && slices.Equal(p.Families, q.Families) && slices.Equal(p.Notes, q.Notes)
		})
}

func nodeProblems(r *Report) []heraldv1.Problem {
	return slices.DeleteFunc(slices.Clone(r.Status.Problems), func(p heraldv1.Problem) bool { return p.Reason == heraldv1.ProblemAddressConflict })
}

// contested returns the addresses that a speaker and some other both claim.
func (s *Speakers) contested(speaker *Speaker) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, other := range s.all {
		if other != speaker {
			b.AddSet(other.held)
		}
	}
	b.Intersect(speaker.held)
	return built(&b)
}

func addClaimDifference(b *netipx.IPSetBuilder, before, after []claim) {
	withTerm := func(claims []claim, term int64) *netipx.IPSet {
		var b netipx.IPSetBuilder
		for _, c := range claims {
			if c.term == term {
				b.AddSet(c.addrs)
			}
		}
		return built(&b)
	}
	done := map[int64]bool{}
	for _, c := range slices.Concat(before, after) {
		if !done[c.term] {
			done[c.term] = true
			addDifference(b, withTerm(before, c.term), withTerm(after, c.term))
		}
	}
}

// addDifference adds the addresses that are in one of the sets but not in both.
func addDifference(b *netipx.IPSetBuilder, x, y *netipx.IPSet) {
	for _, pair := range [][2]*netipx.IPSet{{x, y}, {y, x}} {
		var only netipx.IPSetBuilder
		only.AddSet(pair[0])
		only.RemoveSet(pair[1])
		b.AddSet(built(&only))
	}
}

func built(b *netipx.IPSetBuilder) *netipx.IPSet {
	set, _ := b.IPSet() // it fails only on invalid values, and sets hold none
	return set
}
