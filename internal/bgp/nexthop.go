package bgp

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

// nextHop is where a router sends the traffic of one family.
type nextHop struct {
	addr netip.Addr // unset if the family cannot be sent
	// linkLocal goes beside an IPv6 addr to a router on the same link (RFC 2545, 3).
	linkLocal netip.Addr
}

// uplink is the interface that has a session's local address.
type uplink struct {
	link.Link
	router    netip.Addr
	isService func(netip.Addr) bool
}

// suitability orders an interface's addresses as next hops, the best first.
type suitability uint8

const (
	subnetAddress suitability = iota
	// hostAddress, a /32 or /128, may be a virtual IP that moves to another node.
	hostAddress
	// expiringAddress is deprecated or temporary.
	expiringAddress
	// serviceAddress leads to whichever node serves it, unless it is the node's only address.
	serviceAddress
	unsuitable
)

func (u uplink) suitability(p netip.Prefix) suitability {
	switch service := u.isService(p.Addr()); {
	case !p.Addr().IsGlobalUnicast() || service && p.IsSingleIP():
		return unsuitable
	case service:
		return serviceAddress
	case !u.Preferred(p.Addr()):
		return expiringAddress
	case p.IsSingleIP():
		return hostAddress
	default:
		return subnetAddress
	}
}

// best picks the address of a family by which the router is surest to reach the node. Among
// equals, that is one in the router's subnet, then one in a gateway's, then the one in use.
func (u uplink) best(f family, inUse netip.Addr) (netip.Addr, suitability) {
	candidates := slices.DeleteFunc(slices.Clone(u.Addrs), func(p netip.Prefix) bool {
		return familyOf(p.Addr()) != f || u.suitability(p) == unsuitable
	})
	if len(candidates) == 0 {
		return netip.Addr{}, unsuitable
	}
	rank := func(p netip.Prefix) int {
		return slices.Index([]bool{p.Contains(u.router), slices.ContainsFunc(u.Gateways, p.Contains), p.Addr() == inUse, true}, true)
	}
	p := slices.MinFunc(candidates, func(a, b netip.Prefix) int {
		return cmp.Or(cmp.Compare(u.suitability(a), u.suitability(b)), cmp.Compare(rank(a), rank(b)))
	})
	return p.Addr(), u.suitability(p)
}

// stable replaces an address that the kernel chose, if it is deprecated, temporary or a
// Service's and the interface has a better one. For IPv4 the kernel takes the one that the route names.
func (u uplink) stable(addr, inUse netip.Addr) netip.Addr {
	if addr.Is4() || !addr.IsGlobalUnicast() || u.Preferred(addr) && !u.isService(addr) {
		return addr
	}
	if other, s := u.best(ipv6, inUse); s <= hostAddress {
		return other
	}
	return addr
}

// nextHops chooses one for each agreed family, or none if the node has no usable address.
func (t negotiated) nextHops(p route.Peer, local netip.Addr, u uplink, inUse perFamily[nextHop]) (hops perFamily[nextHop]) {
	local = local.WithZone("")
	if !p.Source.IsValid() {
		local = u.stable(local, inUse[ipv6].addr)
	}
	for _, f := range families {
		if !t.families[f] {
			continue
		}
		addr := local
		if f != familyOf(local) {
			addr, _ = u.best(f, inUse[f].addr)
		}
		// On an unnumbered link, an IPv4 address that the node happens to have is of no use to the router.
		if f == ipv4 && t.extendedNextHop && (!addr.IsValid() || local.IsLinkLocalUnicast()) {
			addr = local
		}
		hops[f].addr = addr
		switch {
		case !addr.Is6():
		case addr.IsLinkLocalUnicast(): // RFC 2545 has no form without a global address, so it stands in for one
			hops[f].linkLocal = addr
		case u.Covers(u.router):
			hops[f].linkLocal, _ = u.LinkLocal()
		}
	}
	return hops
}

// routerID derives the same identifier as MetalLB, so that a router sees no change.
func routerID(p route.Peer, node string, local netip.Addr, u uplink) netip.Addr {
	onLink, _ := u.best(ipv4, netip.Addr{})
	for _, id := range []netip.Addr{p.RouterID, local, onLink} {
		if id.Is4() {
			return id
		}
	}
	var id [4]byte
	binary.LittleEndian.PutUint32(id[:], crc32.ChecksumIEEE([]byte(node)))
	if id[0] == 0 || id[0] >= 224 { // routers refuse what is no unicast address (RFC 4271, 6.2)
		id[0] ^= 0xc0
	}
	return netip.AddrFrom4(id)
}
