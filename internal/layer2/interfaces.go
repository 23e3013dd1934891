package layer2

import (
	"context"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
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
	// neighbors and asked are NeighborSubnets and Asked in the report.
	neighbors model.Subnets
	asked     []netip.Addr

	wanted   bool // some address has been placed here
	instance *instance
	flaps    int

	failure error
	retryAt time.Time
}

// is reports whether an interface in one of this node's reports is this one.
func (n *iface) is(i heraldv1.Interface) bool {
	return i.Name == n.link.Name && i.MAC == n.link.MAC.String()
}

func (s *state) isOwn(mac model.MAC) bool {
	return slices.ContainsFunc(s.ifaces, func(n *iface) bool { return n.link.MAC == mac })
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
func (s *state) requested(l link.Link, wants map[netip.Addr]*election.Want) bool {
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
		p.followLinks(now)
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
func (s *state) place(now time.Time, addr netip.Addr, want *election.Want) {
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
		for _, addr := range s.placedOn(n) {
			p.set(now, addr, s.wants[addr])
		}
		if s.synced {
			p.start(now, nil)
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

// members describes this node's interfaces as a report does.
func (s *state) members() []election.Member {
	out := make([]election.Member, len(s.ifaces))
	for i, n := range s.ifaces {
		out[i] = election.Member{Node: s.opts.Node, Interface: n.link.Name, MAC: n.link.MAC, Addrs: n.addrs}
	}
	return out
}
