package link

import (
	"fmt"
	"net/netip"

	"github.com/jsimonetti/rtnetlink/v2"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// RouteTo asks the kernel for the index of the interface by which it sends to addr.
func RouteTo(addr netip.Addr) (int, error) {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return 0, fmt.Errorf("look up the route to %s: %w", addr, err)
	}
	defer func() { _ = conn.Close() }()
	request := &rtnetlink.RouteMessage{Family: unix.AF_INET6, DstLength: uint8(addr.BitLen()), Attributes: rtnetlink.RouteAttributes{Dst: addr.AsSlice()}}
	if addr.Is4() {
		request.Family = unix.AF_INET
	}
	answers, err := conn.Execute(request, unix.RTM_GETROUTE, netlink.Request)
	if err != nil {
		return 0, fmt.Errorf("look up the route to %s: %w", addr, err)
	}
	for _, answer := range answers {
		if route, ok := answer.(*rtnetlink.RouteMessage); ok {
			return int(route.Attributes.OutIface), nil
		}
	}
	return 0, fmt.Errorf("look up the route to %s: the kernel gave none", addr)
}
