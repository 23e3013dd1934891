package bgp

import (
	"net/netip"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/herald-lb/herald/internal/bgp/route"
)

// family is IPv4 or IPv6 unicast. It indexes perFamily.
type family uint8

const (
	ipv4 family = iota
	ipv6
)

type perFamily[T any] [2]T

var families = perFamily[family]{ipv4, ipv6}

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

func familyFromWire(afi uint16, safi uint8) (family, bool) {
	for _, f := range families {
		if f.wire() == wire.AfiSafiToRouteFamily(afi, safi) {
			return f, true
		}
	}
	return 0, false
}

func (f family) String() string { return perFamily[string]{"IPv4", "IPv6"}[f] }

func (f family) wire() wire.RouteFamily {
	return perFamily[wire.RouteFamily]{wire.RF_IPv4_UC, wire.RF_IPv6_UC}[f]
}

func offersFamily(p route.Peer, f family) bool {
	return p.Offers(perFamily[netip.Addr]{netip.IPv4Unspecified(), netip.IPv6Unspecified()}[f])
}
