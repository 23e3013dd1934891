package layer2

import (
	"maps"
	"net/netip"
	"slices"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/layer2/neighbor"
	"github.com/herald-lb/herald/internal/model"
)

// maxNeighborSubnets bounds what one interface learns, and so its report.
const maxNeighborSubnets = 32

// placement says on which of this node's interfaces an address belongs.
type placement struct {
	want *election.Want
	me   *election.Candidate
	// suits is nil if no node has the subnet of the address, or of the Service's first.
	suits func(*iface) bool
}

func (s *state) placement(addr netip.Addr, want *election.Want) placement {
	if want == nil {
		return placement{}
	}
	p := placement{want: want, me: want.Candidate(s.opts.Node), suits: s.suitable(addr)}
	if p.suits == nil && want.First != addr {
		p.suits = s.suitable(want.First)
	}
	return p
}

// suitable returns the strictest test for being on addr's segment that some interface
// passes, with or without carrier. It returns nil if no node has addr's subnet.
func (s *state) suitable(addr netip.Addr) func(*iface) bool {
	if covers := func(n *iface) bool { return n.subnets.Contains(addr) }; slices.ContainsFunc(s.ifaces, covers) {
		return covers
	}
	there := s.segments.Of(addr)
	if there == nil {
		return nil
	}
	if meets := func(n *iface) bool { return n.subnets.Meets(there) || n.neighbors.Meets(there) }; slices.ContainsFunc(s.ifaces, meets) {
		return meets
	}
	// An interface without an address may be there although it has heard nobody.
	return func(n *iface) bool { return n.uplink && n.subnets.MayMeet(there) && n.neighbors.MayMeet(there) }
}

// includes is also true where this node is no candidate but may meet those that are:
// there it hands the address over, and stands in for a holder that restarts.
func (p placement) includes(n *iface) bool {
	switch {
	case p.want == nil:
		return false
	case p.me != nil && len(p.me.Interfaces) > 0:
		return p.me.Allows(n.link.Name)
	case p.suits == nil && n.uplink, p.suits != nil && p.suits(n):
		return true
	}
	return p.me == nil && slices.ContainsFunc(p.want.Candidates, func(c election.Candidate) bool { return slices.Contains(c.Interfaces, n.link.Name) })
}

// placedOn returns the addresses that belong on an interface, sorted.
func (s *state) placedOn(n *iface) []netip.Addr {
	all := slices.SortedFunc(maps.Keys(s.wants), netip.Addr.Compare)
	return slices.DeleteFunc(all, func(addr netip.Addr) bool { return !s.placement(addr, s.wants[addr]).includes(n) })
}

// updateSegments follows the subnets in the other speakers' reports.
func (s *state) updateSegments() {
	next := model.Map{}
	for _, r := range s.peers {
		for _, m := range r.members {
			next.Add(model.SubnetsOf(m.Addrs))
		}
	}
	if next.Equal(s.segments) {
		return
	}
	for _, n := range s.ifaces {
		n.neighbors = slices.DeleteFunc(slices.Clone(n.neighbors), func(p netip.Prefix) bool { return s.segments[p] != nil && next[p] == nil })
	}
	s.segments, s.needsPlacing, s.changed = next, true, true
}

// learn records that other hosts on the interface's segment have these addresses.
func (s *state) learn(n *iface, addrs []netip.Prefix) {
	for _, p := range addrs {
		if p = p.Masked(); slices.Contains(n.subnets, p) || slices.Contains(n.neighbors, p) || len(n.neighbors) >= maxNeighborSubnets {
			continue
		}
		if subnet := model.SubnetsOf([]netip.Prefix{p}); subnet != nil {
			n.neighbors, s.needsPlacing, s.changed = model.SubnetsOf(n.neighbors, subnet), true, true
		}
	}
}

// learnFromRequest notes that a host has asked for a Service's address, which shows where
// its clients are. What speakers and their nodes ask shows nothing.
func (s *state) learnFromRequest(n *iface, ev neighbor.Event) {
	addr := ev.Target
	if s.wants[addr] == nil || n.subnets.Contains(addr) || ev.Addr.IsUnspecified() ||
		s.speakers[ev.Source] != nil || n.instance.session.Knows(ev.Source) || s.isOwn(ev.Source) {
		return
	}
	known := s.segments.Of(addr)
	for _, own := range s.ifaces {
		known = slices.Concat(known, own.subnets)
	}
	if known.Contains(addr) {
		// Some node has the subnet, so only a host in it shows that it is here too.
		s.learn(n, slices.DeleteFunc(known, func(p netip.Prefix) bool { return !p.Contains(addr) || !p.Contains(ev.Addr) }))
	} else if !slices.ContainsFunc(n.asked, func(a netip.Addr) bool { return s.opts.SamePool(a, addr) }) {
		n.asked = slices.DeleteFunc(slices.Clone(n.asked), func(a netip.Addr) bool { return !s.opts.SamePool(a, a) }) // in no pool any more
		n.asked, s.changed = append(n.asked, addr), true
	}
}

// recall takes from this node's last report what its interfaces had found out about their segments.
func (s *state) recall(last lastReport) {
	for _, n := range s.ifaces {
		at := slices.IndexFunc(last.interfaces, n.is)
		if at < 0 {
			continue
		}
		i := last.interfaces[at]
		if addrs := heraldv1.ParseAll(i.Subnets, netip.ParsePrefix); !n.link.Carrier && len(n.addrs) < len(addrs) {
			n.addrs, n.subnets = addrs, model.SubnetsOf(addrs)
		}
		if !last.rebooted { // else it may have been plugged in elsewhere
			s.learn(n, heraldv1.ParseAll(i.NeighborSubnets, netip.ParsePrefix))
		}
		n.asked, s.needsPlacing = heraldv1.ParseAll(i.Asked, netip.ParseAddr), true
	}
}
