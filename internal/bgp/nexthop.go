package bgp

import (
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/link"
)

// owns reports whether addr is one of l's own addresses.
func owns(l link.Link, addr netip.Addr) bool {
	return slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Addr() == addr.WithZone("") })
}

// linkOf finds the link that has a session's local address. Several may have the same
// link-local one, so the peer's interface comes first.
func linkOf(links []link.Link, p Peer, local netip.Addr) link.Link {
	for _, l := range links {
		if l.Name == p.Interface || p.Interface == "" && owns(l, local) {
			return l
		}
	}
	return link.Link{}
}

// addressOn picks an address of l by which a router can reach the node. A host address
// is the last choice: it may be a virtual IP that moves to another node.
func addressOn(l link.Link, f family) netip.Addr {
	var host netip.Addr
	for _, p := range l.Addrs {
		switch {
		case familyOf(p.Addr()) != f || !p.Addr().IsGlobalUnicast():
		case !p.IsSingleIP():
			return p.Addr()
		case !host.IsValid():
			host = p.Addr()
		}
	}
	return host
}

// nextHops chooses an address for each agreed family, or none if the node has no usable one.
func (t terms) nextHops(local netip.Addr, l link.Link) perFamily[netip.Addr] {
	local = local.WithZone("")
	hops := perFamily[netip.Addr]{addressOn(l, ipv4), addressOn(l, ipv6)}
	hops[familyOf(local)] = local
	// On an unnumbered link, an IPv4 address that the node happens to have is of no use to the router.
	if t.extendedNextHop && (!hops[ipv4].IsValid() || local.IsLinkLocalUnicast()) {
		hops[ipv4] = local
	}
	for _, f := range families {
		if !t.families[f] {
			hops[f] = netip.Addr{}
		}
	}
	return hops
}

// routerID derives the same identifier as MetalLB, so that a router sees no change.
func routerID(p Peer, node string, local netip.Addr, l link.Link) netip.Addr {
	for _, id := range []netip.Addr{p.RouterID, local, addressOn(l, ipv4)} {
		if id.Is4() {
			return id
		}
	}
	var id [4]byte
	binary.LittleEndian.PutUint32(id[:], max(1, crc32.ChecksumIEEE([]byte(node))))
	return netip.AddrFrom4(id)
}

// adjacent reports whether addr is on a subnet of this node.
func adjacent(links []link.Link, addr netip.Addr) bool {
	return addr.IsLinkLocalUnicast() || slices.ContainsFunc(links, func(l link.Link) bool {
		return slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Contains(addr) })
	})
}
