package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Consecutive returns n addresses from first on.
func Consecutive(first netip.Addr, n int) []netip.Addr {
	addrs := make([]netip.Addr, n)
	for i := range addrs {
		addrs[i], first = first, first.Next()
	}
	return addrs
}

// Pinned returns as few Services as can ask for all of addrs, which are of one family.
// It is the quick way to many addresses, where the number of Services is not the point.
func Pinned(prefix string, addrs []netip.Addr) (services []Service) {
	const most = 16
	for chunk := range slices.Chunk(addrs, most) {
		families, annotation := IPv4, "herald.lb/ipv4"
		if chunk[0].Is6() {
			families, annotation = IPv6, "herald.lb/ipv6"
		}
		var list []string
		for _, addr := range chunk {
			list = append(list, addr.String())
		}
		services = append(services, Service{
			Name: fmt.Sprintf("%s-%d", prefix, len(services)), Families: families,
			Annotations: map[string]string{annotation: strings.Join(list, ",")},
		})
	}
	return services
}
