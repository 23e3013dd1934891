package layer2

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/election"
	"github.com/herald-lb/herald/internal/link"
)

// retryGap is the wait before an interface that failed is tried again.
const retryGap = 2 * time.Second

// nic is an interface that could carry announcements, with or without carrier.
type nic struct {
	link link.Link
	// subnets outlast a loss of carrier, which may take the addresses along. Otherwise
	// the addresses that belong here would be claimed on every other interface.
	subnets []netip.Prefix
	wanted  bool // some address has been placed here
	port    *port
	flaps   int

	failure error
	retryAt time.Time
}

func (s *state) usable(l link.Link) bool {
	return l.CanAnnounce() && !slices.ContainsFunc(*s.exclude.Load(), func(r *regexp.Regexp) bool { return r.MatchString(l.Name) })
}

// needsPort is true for an interface with an address of its own even before it has a
// Service address, so that the first one waits for no listening.
func (n *nic) needsPort() bool {
	return n.link.Carrier && (n.wanted || slices.ContainsFunc(n.link.Addrs, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() }))
}

func (n *nic) covers(addr netip.Addr) bool {
	return slices.ContainsFunc(n.subnets, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// setLinks follows the kernel's interfaces.
func (s *state) setLinks(now time.Time, links []link.Link) {
	old := make(map[int]*nic, len(s.nics))
	for _, n := range s.nics {
		old[n.link.Index] = n
	}
	var nics []*nic
	moved := false // addresses may belong elsewhere now
	for _, l := range links {
		if !s.usable(l) {
			continue
		}
		n := old[l.Index]
		delete(old, l.Index)
		if n == nil {
			n = &nic{}
		}
		nics = append(nics, n)
		if !n.link.Equal(l) {
			moved = s.setLink(now, n, l) || moved
		}
	}
	for _, n := range old {
		s.closePort(now, n)
		moved, s.changed = true, true
	}
	slices.SortFunc(nics, func(a, b *nic) int { return strings.Compare(a.link.Name, b.link.Name) })
	s.nics = nics
	for p := range s.ports {
		p.follow(now)
	}
	if moved {
		for addr, want := range s.wants {
			s.place(now, addr, want)
		}
	}
}

func (s *state) setLink(now time.Time, n *nic, l link.Link) (moved bool) {
	if !l.Carrier || l.MAC != n.link.MAC {
		s.closePort(now, n)
		n.failure = nil
	}
	subnets := l.Addrs
	if !l.Carrier && len(subnets) < len(n.subnets) {
		subnets = n.subnets
	}
	moved = l.Name != n.link.Name || !slices.Equal(subnets, n.subnets)
	n.link, n.subnets, s.changed = l, subnets, true
	return moved
}

// placement says on which of this node's interfaces an address belongs.
type placement struct {
	want *Want
	me   *Candidate
	// near is the address whose subnet decides: this one, or failing that the Service's first.
	// It is zero if neither lies in a subnet of this node.
	near netip.Addr
}

func (s *state) placement(addr netip.Addr, want *Want) placement {
	if want == nil {
		return placement{}
	}
	p := placement{want: want, me: want.Candidate(s.opts.Node)}
	for _, a := range [...]netip.Addr{addr, want.First} {
		if slices.ContainsFunc(s.nics, func(n *nic) bool { return n.covers(a) }) {
			p.near = a
			break
		}
	}
	return p
}

// includes is also true where this node is no candidate but may meet those that are:
// there it hands the address over, and stands in for a holder that restarts.
func (p placement) includes(n *nic) bool {
	switch {
	case p.want == nil:
		return false
	case p.me != nil && len(p.me.Interfaces) > 0:
		return p.me.Allows(n.link.Name)
	case !p.near.IsValid() || n.covers(p.near):
		return true
	}
	return p.me == nil && slices.ContainsFunc(p.want.Candidates, func(c Candidate) bool { return slices.Contains(c.Interfaces, n.link.Name) })
}

// place tells each election about an address, or that it is not its concern.
func (s *state) place(now time.Time, addr netip.Addr, want *Want) {
	where := s.placement(addr, want)
	for _, n := range s.nics {
		included := where.includes(n)
		n.wanted = n.wanted || included
		switch {
		case n.port == nil:
		case included, want != nil && !where.me.Allows(n.link.Name) && n.port.election.Holds(addr): // to hand it over
			n.port.election.Set(now, addr, want)
		default:
			n.port.election.Remove(now, addr)
		}
	}
}

func (s *state) openPorts(ctx context.Context, now time.Time) {
	for _, n := range s.nics {
		if n.port != nil || !n.needsPort() || (n.failure != nil && now.Before(n.retryAt)) {
			continue
		}
		p, err := openPort(ctx, now, s, n)
		if err != nil {
			s.fail(now, n, err)
			continue
		}
		n.port, s.changed = p, true
		for addr, want := range s.wants {
			if s.placement(addr, want).includes(n) {
				p.election.Set(now, addr, want)
			}
		}
		if s.synced {
			p.start(now)
		}
	}
}

// closePort gives up the interface's addresses, and tells the peers if it still can.
func (s *state) closePort(now time.Time, n *nic) {
	p := n.port
	if p == nil {
		return
	}
	p.log.Info("stopped using interface", zap.Int("addresses", p.election.Holding()))
	for addr := range s.wants {
		p.election.Remove(now, addr)
	}
	p.election.Leave(now)
	p.stop()
	s.metrics.held.DeleteLabelValues(p.self.Interface)
	n.port, n.flaps, s.changed = nil, p.election.Flaps(), true
}

func (s *state) fail(now time.Time, n *nic, err error) {
	if n.failure == nil || n.failure.Error() != err.Error() {
		s.opts.Log.Warn("cannot use interface", zap.String("interface", n.link.Name), zap.Error(err))
		s.changed = true
	}
	n.failure, n.retryAt = err, now.Add(retryGap)
}

// interfaces describes this node as its report does, without claims.
func (s *state) interfaces() []Interface {
	out := make([]Interface, len(s.nics))
	for i, n := range s.nics {
		out[i] = Interface{Name: n.link.Name, MAC: n.link.MAC, Carrier: n.link.Carrier, Addrs: n.link.Addrs, Gateways: n.link.Gateways}
	}
	return out
}

// member describes one of a node's interfaces to an election.
func member(node string, i Interface, all []Interface) election.Member {
	var v4, linkLocal, v6 []netip.Prefix
	for _, p := range i.Addrs {
		switch {
		case p.Addr().Is4():
			v4 = append(v4, p)
		case p.Addr().IsLinkLocalUnicast():
			linkLocal = []netip.Prefix{p}
		default:
			v6 = append(v6, p)
		}
	}
	// By default Linux answers ARP for any of its addresses on any interface.
	for _, other := range all {
		if j := slices.IndexFunc(other.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() }); j >= 0 && v4 == nil {
			v4 = []netip.Prefix{netip.PrefixFrom(other.Addrs[j].Addr(), 32)}
		}
	}
	addrs := slices.Concat(v4[:min(len(v4), election.MaxAddrs/2)], linkLocal, v6)
	return election.Member{Node: node, Interface: i.Name, MAC: i.MAC, Addrs: addrs[:min(len(addrs), election.MaxAddrs)]}
}
