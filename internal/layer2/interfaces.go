package layer2

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

// retryInterval is the wait before an interface that failed is tried again.
const retryInterval = 2 * time.Second

// iface is an interface that could carry announcements, with or without carrier.
type iface struct {
	link link.Link
	// uplink is false for a link that seems to lead to pods, and is used only because an
	// advertisement names it or its subnet holds a Service's address.
	uplink bool
	// addrs and their subnets outlast a loss of carrier, which may take the addresses along.
	// Otherwise the addresses that belong here would be claimed on every other interface.
	addrs   []netip.Prefix
	subnets model.Subnets
	// neighbors and asked are as in Interface.
	neighbors  model.Subnets
	asked      []netip.Addr
	unreported []model.MAC // speakers that were heard here before their reports came

	wanted   bool // some address has been placed here
	instance *instance
	flaps    int

	failure error
	retryAt time.Time
}

func (s *state) usable(l link.Link) bool { return l.CanAnnounce() && !s.excluded(l) }

// watched includes a bridge's ports, whose carrier the bridge's own does not show.
func (s *state) watched(l link.Link) bool {
	return s.usable(l) || (l.MasterKind == "bridge" && (l.Kind != "veth" || !s.excluded(l)))
}

func (s *state) excluded(l link.Link) bool {
	return slices.ContainsFunc(*s.exclude.Load(), func(r *regexp.Regexp) bool { return r.MatchString(l.Name) })
}

// needsInstance is true for an interface with an address of its own even before it has a
// Service address, so that the first one waits for no listening.
func (n *iface) needsInstance() bool {
	return n.link.Carrier && (n.wanted || slices.ContainsFunc(n.link.Addrs, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() }))
}

// requested reports whether an advertisement has named the link, or its subnet holds one of the addresses.
func (s *state) requested(l link.Link, wants map[netip.Addr]*Want) bool {
	if s.named[l.Name] {
		return true
	}
	if subnets := model.SubnetsOf(l.Addrs); subnets != nil {
		for addr := range wants {
			if subnets.Contains(addr) {
				return true
			}
		}
	}
	return false
}

// setLinks follows the kernel's interfaces.
func (s *state) setLinks(now time.Time, links []link.Link) {
	old := make(map[int]*iface, len(s.ifaces))
	for _, n := range s.ifaces {
		old[n.link.Index] = n
	}
	var ifaces []*iface
	s.links, s.uplinks, s.podLinks = links, link.Uplinks(links, s.uplinks), nil
	for _, l := range links {
		if !s.usable(l) {
			continue
		}
		n := old[l.Index]
		delete(old, l.Index)
		if n == nil {
			if !s.uplinks[l.Index] && !s.requested(l, s.wants) {
				s.podLinks = append(s.podLinks, l)
				continue
			}
			n = &iface{}
		}
		ifaces = append(ifaces, n)
		if n.uplink != s.uplinks[l.Index] {
			n.uplink, s.needsPlacing = true, true
		}
		if !n.link.Equal(l) {
			s.setLink(now, n, l)
		}
	}
	for _, n := range old {
		s.closeInstance(now, n)
		s.needsPlacing, s.changed = true, true
	}
	slices.SortFunc(ifaces, func(a, b *iface) int { return strings.Compare(a.link.Name, b.link.Name) })
	s.ifaces = ifaces
	for p := range s.instances {
		p.follow(now)
	}
}

// placeAll places every address again if they may belong elsewhere now.
func (s *state) placeAll(now time.Time) {
	if !s.needsPlacing {
		return
	}
	s.needsPlacing = false
	for addr, want := range s.wants {
		s.place(now, addr, want)
	}
}

func (s *state) setLink(now time.Time, n *iface, l link.Link) {
	if !l.Carrier || l.MAC != n.link.MAC {
		s.closeInstance(now, n)
		n.failure = nil
	}
	if l.Carrier || len(l.Addrs) >= len(n.addrs) {
		n.addrs = l.Addrs
	}
	subnets := model.SubnetsOf(n.addrs)
	s.needsPlacing = s.needsPlacing || l.Name != n.link.Name || !slices.Equal(subnets, n.subnets)
	// An interface that is plugged in again, or gives up a subnet, may be on another segment now.
	if l.Carrier && !n.link.Carrier || slices.ContainsFunc(n.subnets, func(p netip.Prefix) bool { return !slices.Contains(subnets, p) }) {
		s.needsPlacing = s.needsPlacing || n.neighbors != nil
		n.neighbors = nil
	}
	n.neighbors = slices.DeleteFunc(slices.Clone(n.neighbors), func(p netip.Prefix) bool { return slices.Contains(subnets, p) })
	n.link, n.subnets, s.changed = l, subnets, true
}

// place tells each election about an address, or that it is not its concern.
func (s *state) place(now time.Time, addr netip.Addr, want *Want) {
	where := s.placement(addr, want)
	for _, n := range s.ifaces {
		included := where.includes(n)
		n.wanted = n.wanted || included
		switch {
		case n.instance == nil:
		case included, want != nil && !where.me.Allows(n.link.Name) && n.instance.election.Holds(addr): // to hand it over
			n.instance.set(now, addr, want)
		default:
			n.instance.election.Set(now, addr, nil)
		}
	}
}

func (s *state) openInstances(ctx context.Context, now time.Time) {
	for _, n := range s.ifaces {
		if n.instance != nil || !n.needsInstance() || (n.failure != nil && now.Before(n.retryAt)) {
			continue
		}
		p, err := newInstance(ctx, now, s, n)
		if err != nil {
			s.fail(now, n, err)
			continue
		}
		n.instance, s.changed = p, true
		for addr, want := range s.wants {
			if s.placement(addr, want).includes(n) {
				p.set(now, addr, want)
			}
		}
		if s.synced {
			p.start(now)
		}
	}
}

// closeInstance gives up the interface's addresses, and tells the peers if it still can.
func (s *state) closeInstance(now time.Time, n *iface) {
	p := n.instance
	if p == nil {
		return
	}
	p.log.Info("stopped using interface", zap.Int("addresses", p.election.Summary().Held))
	p.election.Resign(now)
	p.stop()
	s.metrics.held.DeleteLabelValues(p.self.Interface)
	n.instance, n.flaps, s.changed = nil, p.election.Summary().Flaps, true
}

func (s *state) fail(now time.Time, n *iface, err error) {
	if n.failure == nil || n.failure.Error() != err.Error() {
		s.opts.Log.Warn("cannot use interface", zap.String("interface", n.link.Name), zap.Error(err))
		s.changed = true
	}
	n.failure, n.retryAt = err, now.Add(retryInterval)
}

// interfaces describes this node as its report does, without claims.
func (s *state) interfaces() []Interface {
	out := make([]Interface, len(s.ifaces))
	for i, n := range s.ifaces {
		out[i] = Interface{
			Name: n.link.Name, MAC: n.link.MAC, Carrier: n.link.Carrier, Addrs: n.addrs, Gateways: n.link.Gateways,
			NeighborSubnets: n.neighbors, Asked: n.asked,
		}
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
