package lab

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Consecutive returns n addresses from first on.
func Consecutive(first netip.Addr, n int) []netip.Addr {
	addrs := make([]netip.Addr, n)
	for i := range addrs {
		addrs[i], first = first, first.Next()
	}
	return addrs
}

// Pin creates as few Services as can ask for all of addrs, which are of one family. It is
// the quick way to many addresses, where the number of Services is not the point.
func (l *Lab) Pin(addrs []netip.Addr) error {
	const perService = 16
	var g errgroup.Group
	g.SetLimit(8)
	for chunk := range slices.Chunk(addrs, perService) {
		families, annotation := IPv4, "herald.lb/ipv4"
		if chunk[0].Is6() {
			families, annotation = IPv6, "herald.lb/ipv6"
		}
		var list []string
		for _, addr := range chunk {
			list = append(list, addr.String())
		}
		g.Go(func() error {
			return l.CreateService(Service{
				Name: "pinned-" + hex.EncodeToString(chunk[0].AsSlice()), Families: families,
				Annotations: map[string]string{annotation: strings.Join(list, ",")},
			})
		})
	}
	return g.Wait()
}
