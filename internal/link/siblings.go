package link

import (
	"net/netip"
	"slices"
)

// SharesSegment reports whether two of the node's interfaces are known to be on one segment
// without hearing each other: they have a subnet in common, or are macvlans on one device, or that device.
func (l Link) SharesSegment(o Link) bool {
	if l.Master != o.Master { // each VRF has routes of its own
		return false
	}
	return l.device() == o.device() || slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool {
		return p.Addr().IsGlobalUnicast() && !p.IsSingleIP() &&
			slices.ContainsFunc(o.Addrs, func(q netip.Prefix) bool { return q.Masked() == p.Masked() })
	})
}

// device is an interface in any network namespace.
type device struct {
	namespace Namespace
	index     int
}

// device returns what puts the interface's frames on the wire.
func (l Link) device() device {
	if l.Kind == "macvlan" && l.Parent != 0 {
		return device{l.Peer, l.Parent}
	}
	return device{index: l.Index}
}

// OtherHost returns an address in the subnet that none of the links has, to look up the subnet's route with.
func OtherHost(subnet netip.Prefix, links []Link) netip.Addr {
	addr := subnet.Masked().Addr().Next()
	is := func(p netip.Prefix) bool { return p.Addr() == addr }
	for slices.ContainsFunc(links, func(l Link) bool { return slices.ContainsFunc(l.Addrs, is) }) {
		addr = addr.Next()
	}
	return addr
}
