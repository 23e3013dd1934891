package bgp

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/bgp/sockopt"
	"github.com/herald-lb/herald/internal/link"
)

// addrPair is the two addresses of a session. A link-local one has its interface's index as its
// zone, since package net remembers names for a minute after a link is made anew.
type addrPair struct{ local, router netip.Addr }

func zoneOf(l link.Link) string { return strconv.Itoa(l.Index) }

// owns reports whether addr is one of l's own addresses.
func owns(l link.Link, addr netip.Addr) bool {
	return (addr.Zone() == "" || addr.Zone() == zoneOf(l)) &&
		slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr.WithZone("") })
}

// adjacent reports whether addr is on a subnet of this node.
func adjacent(links []link.Link, addr netip.Addr) bool {
	return addr.IsLinkLocalUnicast() || slices.ContainsFunc(links, func(l link.Link) bool { return l.Covers(addr) })
}

// attachedTo reports whether the router is on the link l.
func attachedTo(p route.Peer, l link.Link) bool {
	if p.Interface != "" || p.LinkLocal() {
		return l.Name == p.Device()
	}
	return l.Covers(p.Address)
}

// concerns reports whether a change of l may open or close the way to the router.
func concerns(p route.Peer, l link.Link) bool {
	return attachedTo(p, l) || len(l.Gateways) > 0 || owns(l, p.Source)
}

// findLink returns the first match, or the zero Link.
func findLink(links []link.Link, match func(link.Link) bool) link.Link {
	if i := slices.IndexFunc(links, match); i >= 0 {
		return links[i]
	}
	return link.Link{}
}

// uplinkOf finds the link that has a session's local address. If several have it, one
// that works comes first, and then the router's.
func (s *session) uplinkOf(e addrPair) uplink {
	u := uplink{router: e.router, isService: s.IsService}
	for _, l := range s.Links.Links() {
		if owns(l, e.local) && (!u.Carrier || l.Carrier && attachedTo(s.peer, l)) {
			u.Link = l
		}
	}
	return u
}

// linkError says why nothing can be sent to the router from an address on l, or returns nil. Having that
// address is not enough: l must be the router's link, or have a default route while no working link is the router's.
func linkError(p route.Peer, l link.Link, all []link.Link) error {
	direct := slices.ContainsFunc(all, func(o link.Link) bool { return o.Carrier && attachedTo(p, o) })
	if l.Carrier || !attachedTo(p, l) && (direct || len(l.Gateways) == 0) {
		return nil
	}
	return noCarrier(l)
}

func noCarrier(l link.Link) error {
	if !l.Up {
		return unreachableError(fmt.Sprintf("interface %q is down", l.Name))
	}
	return unreachableError(fmt.Sprintf("interface %q has no carrier: check its cable and the switch's port", l.Name))
}

// locate finds the two ends of the next connection.
func (s *session) locate(ctx context.Context) (addrPair, error) {
	p := s.peer
	if p.Interface != "" || p.LinkLocal() {
		l := findLink(s.Links.Links(), func(l link.Link) bool { return attachedTo(p, l) })
		// A VRF has no link-local address of its own, so there the kernel has to find the link.
		if p.Interface != "" || l.Index != 0 && l.Kind != "vrf" {
			return s.locateOn(ctx, l)
		}
	}
	if p.Source.IsValid() {
		return addrPair{p.Source, p.Address}, nil
	}
	// A UDP connect sends nothing, and shows which address the kernel would use.
	dialer := net.Dialer{Control: sockopt.Options{Device: p.Device()}.Control}
	udp, err := dialer.DialContext(ctx, "udp", netip.AddrPortFrom(p.Address, p.RouterPort()).String())
	if err != nil {
		return addrPair{}, s.explainDial(err, addrPair{router: p.Address})
	}
	defer udp.Close()
	local, err := netip.ParseAddrPort(udp.LocalAddr().String())
	e := addrPair{local.Addr().Unmap().WithZone(""), p.Address}
	e.local = s.uplinkOf(e).stable(e.local, netip.Addr{})
	return e, err
}

// locateOn finds the ends of a session between link-local addresses.
func (s *session) locateOn(ctx context.Context, l link.Link) (addrPair, error) {
	local, ok := l.LinkLocal()
	if f := s.discovery; f != nil && (f.index != l.Index || f.local != local || f.mac != l.MAC) {
		s.stopDiscovery()
	}
	switch {
	case l.Index == 0:
		return addrPair{}, unreachableError(fmt.Sprintf("this node has no interface %q", s.peer.Interface))
	case !l.Carrier:
		return addrPair{}, noCarrier(l)
	case !ok:
		return addrPair{}, unreachableError(fmt.Sprintf("interface %q has no IPv6 link-local address: enable IPv6 on it", l.Name))
	}
	router := s.peer.Address
	if !router.IsValid() {
		var err error
		if router, err = s.findRouter(ctx, l, local); err != nil {
			return addrPair{}, err
		}
	} else if s.peer.Source.IsValid() {
		local = s.peer.Source
	}
	if local.IsLinkLocalUnicast() {
		local = local.WithZone(zoneOf(l))
	}
	return addrPair{local, router.WithZone(zoneOf(l))}, nil
}

// refreshLink reads the connection's interface again. While that has no carrier, c.linkError says
// so and the connection is kept, so that a short loss costs no route. It ends with its address.
func (c *conn) refreshLink() error {
	s := c.session
	// An address that no interface ever had is one that a local route gives the node.
	if now := s.uplinkOf(c.addrPair); now.Index != 0 || c.uplink.Index == 0 {
		c.uplink, c.linkError = now, linkError(s.peer, now.Link, s.Links.Links())
		return nil
	}
	// Only a NOTIFICATION keeps the router from using the lost address until its hold timer expires.
	// It has to come from that address, whose route may have gone with it. IPv6 does not check the source.
	options := sockopt.Options{Transparent: true}
	if attachedTo(s.peer, c.uplink.Link) {
		options.Device = c.uplink.Name
	}
	if tcp, ok := c.tcp.(*net.TCPConn); ok && c.local.Is4() {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = options.Control("tcp4", "", raw) // without it, the router is left to its timers
		}
	}
	return newNotification(ceaseReconfigured, nil, fmt.Sprintf("the address %s has left interface %q", c.local.WithZone(""), c.uplink.Name))
}
