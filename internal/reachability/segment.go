package reachability

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
)

// clients says where the clients of an address are. A claim counts only there.
type clients struct {
	addr netip.Addr
	// evidence is how subnets was found.
	evidence evidence
	subnets  model.Subnets
	// askedFor are the addresses of the same pool that hosts have asked for.
	askedFor []netip.Addr
}

type evidence int

const (
	noEvidence   evidence = iota
	firstAddress          // some node has the subnet of the Service's first address
	requests              // hosts have asked for an address of the pool
	ownSubnet             // some node has the address's subnet
)

func (s *Speakers) indexSegments(speaker *Speaker) {
	if speaker.State == StateNodeGone {
		return
	}
	for _, p := range speaker.interfaces {
		s.segments.Add(model.SubnetsOf(p.subnets))
		for _, addr := range p.asked {
			s.asked[addr] = model.SubnetsOf(s.asked[addr], p.segment)
		}
	}
}

func (e Evaluator) clients(addr, first netip.Addr) clients {
	s := e.Speakers
	c := clients{addr: addr, evidence: ownSubnet, subnets: s.segments.Of(addr)}
	if c.subnets != nil {
		return c
	}
	for asked, subnets := range s.asked {
		if e.Config.SamePool(asked, addr) {
			c.askedFor, c.subnets = append(c.askedFor, asked), model.SubnetsOf(c.subnets, subnets)
		}
	}
	if c.askedFor != nil {
		c.evidence = requests
	} else if c.evidence, c.subnets = firstAddress, s.segments.Of(first); c.subnets == nil {
		c.evidence = noEvidence
	}
	return c
}

func (c clients) askedAt(p *iface) bool {
	return slices.ContainsFunc(p.asked, func(a netip.Addr) bool { return slices.Contains(c.askedFor, a) })
}

// reach reports whether the clients can be on the segment of a candidate's interface.
func (c clients) reach(candidate election.Candidate, p *iface) bool {
	switch {
	case c.evidence == noEvidence || p.segment.Meets(c.subnets):
		return true
	case c.evidence == ownSubnet:
		// A speaker that reports its neighbors would have heard the node that has the subnet.
		return p.NeighborSubnets == nil && p.segment.MayMeet(c.subnets)
	default:
		return len(candidate.Interfaces) > 0 || c.askedAt(p) || p.segment == nil || c.subnets != nil && p.segment.MayMeet(c.subnets)
	}
}

// likeliestFirst orders the claims on different segments by where the clients most likely are.
func (c clients) likeliestFirst(holdings []holding) {
	rank := func(h holding) int {
		return slices.Index([]bool{c.askedAt(h.iface), h.iface.segment.Meets(c.subnets), len(h.iface.Gateways) > 0, h.iface.segment != nil, true}, true)
	}
	slices.SortStableFunc(holdings, func(a, b holding) int { return cmp.Compare(rank(a), rank(b)) })
}

// elsewhere says that none of a candidate's interfaces is where the clients are.
func (c clients) elsewhere(candidate election.Candidate, interfaces []*iface) Finding {
	var has []string
	for _, p := range interfaces {
		if own := model.SubnetsOf(p.subnets); own != nil {
			has = append(has, plain(p.Name)+" is on "+listSubnets(own))
		} else {
			has = append(has, plain(p.Name)+" has no subnet")
		}
	}
	network := "the network where hosts ask for it"
	if c.evidence != requests {
		network = "its network"
	}
	if c.subnets != nil {
		network += " (" + listSubnets(c.subnets) + ")"
	}
	if len(candidate.Interfaces) > 0 {
		return findingf(OffSubnet, "the L2Advertisement names no interface of node %s that is on %s: %s. Correct spec.interfaces", candidate.Node, network, list(has))
	}
	return findingf(OffSubnet, "node %s is not on %s: %s. Connect the node to that network; under externalTrafficPolicy Local, run a pod on a node that is",
		candidate.Node, network, list(has))
}

// unconfirmed warns of an address that is answered where nothing shows that its clients are.
func (s *Speakers) unconfirmed(c clients, candidates []election.Candidate, holders []Holder) []Finding {
	named := func(candidate election.Candidate) bool {
		return len(candidate.Interfaces) > 0 && slices.ContainsFunc(holders, func(h Holder) bool { return h.Node == candidate.Node })
	}
	if c.evidence >= requests || len(holders) == 0 || slices.ContainsFunc(candidates, named) {
		return nil
	}
	subnets := slices.DeleteFunc(slices.SortedFunc(maps.Keys(s.segments), netip.Prefix.Compare), func(p netip.Prefix) bool { return p.Addr().Is4() != c.addr.Is4() })
	return []Finding{findingf(NoNodeInSubnet, "it is in no node's subnet (the nodes' %s subnets: %s), and no host has asked for an address of its pool. "+
		"Correct the pool, or if it is meant, name the interface in the L2Advertisement's spec.interfaces", model.FamilyOf(c.addr), listSubnets(subnets))}
}

func listSubnets(subnets []netip.Prefix) string {
	items := make([]string, len(subnets))
	for i, p := range subnets {
		items[i] = p.String()
	}
	return list(items)
}
