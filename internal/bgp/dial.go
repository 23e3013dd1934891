package bgp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/bgp/sockopt"
	"github.com/herald-lb/herald/internal/link"
)

// dialTimeout is short so that a new SYN, not a late retransmission, meets a router that returns.
const dialTimeout = 2 * time.Second

// unreachableError says why there is no connection. Its text is the same at every attempt,
// so that a peer that stays down causes no new report.
type unreachableError string

func (e unreachableError) Error() string { return string(e) }

func dialTCP(ctx context.Context, p route.Peer, e addrPair) (net.Conn, error) {
	// eBGP is not held to one hop, since MetalLB's native mode reaches a distant router unasked.
	// The highest TTL is also what a router that checks it expects (RFC 5082).
	options := sockopt.Options{Device: p.Device(), TTL: 255, MD5Key: string(p.Password), MD5Peer: e.router}
	dialer := net.Dialer{
		Timeout:   dialTimeout,
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.local, 0)),
		Control:   options.Control,
	}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(e.router, p.RouterPort()).String())
}

// explainDial puts a failure to connect into plain words.
func (s *session) explainDial(err error, e addrPair) error {
	p, links := s.peer, s.Links.Links()
	egress := s.uplinkOf(e).Link
	// The source may be on loopback, or on the link of the default route while the router's is down.
	if l := findLink(links, func(l link.Link) bool { return attachedTo(p, l) }); l.Index != 0 && !attachedTo(p, egress) {
		egress = l
	}
	var text string
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, sockopt.ErrMD5):
		text = "the node's kernel refused the TCP MD5 password (is CONFIG_TCP_MD5SIG set?), and the session is never opened without it"
	case errors.Is(err, syscall.ENODEV):
		text = fmt.Sprintf("this node has no device %q", p.Device())
	case errors.Is(err, syscall.ECONNREFUSED):
		text = fmt.Sprintf("connection refused: no BGP daemon listens on the router's port %d", p.RouterPort())
	case errors.Is(err, syscall.ECONNRESET):
		return errHungUp
	case egress.Index != 0 && !egress.Carrier:
		return noCarrier(egress)
	case errors.Is(err, syscall.EADDRNOTAVAIL) && p.Source.IsValid():
		text = fmt.Sprintf("sourceAddress %s is not an address of this node: give the peer a nodeSelector for the node that has it", p.Source)
	case errors.Is(err, syscall.ENETUNREACH):
		text = "this node has no route to the router"
	case !errors.Is(err, syscall.EHOSTUNREACH) && (timeout == nil || !timeout.Timeout()):
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		text = "cannot connect: " + err.Error()
	default:
		text = s.explainSilence(egress, e.router.WithZone(""), adjacent(links, e.router))
	}
	return unreachableError(text)
}

// explainSilence speaks of a password only once the first hop is known to be there. The
// kernel's own error cannot tell: whether it gives up on ARP before the dial ends is chance.
func (s *session) explainSilence(egress link.Link, router netip.Addr, adjacent bool) string {
	p, resolution := s.peer, perFamily[string]{"ARP", "NDP"}[familyOf(router)]
	neighbors, err := s.neighbors(egress.Index)
	resolved := func(addr netip.Addr) bool {
		return err != nil || !egress.Ethernet || slices.ContainsFunc(neighbors, func(n link.Neighbor) bool { return n.Addr == addr })
	}
	gateways := slices.DeleteFunc(slices.Clone(egress.Gateways), func(g netip.Addr) bool { return familyOf(g) != familyOf(router) })
	switch {
	case attachedTo(p, egress) && !resolved(router):
		return fmt.Sprintf("no answer to %s for %s on interface %q: the router is down, has another address, or is not on that link", resolution, router, egress.Name)
	case !adjacent && len(gateways) > 0 && !slices.ContainsFunc(gateways, resolved):
		return fmt.Sprintf("no answer from the router, nor to %s for the gateway %s on interface %q: check that link and the route", resolution, gateways[0], egress.Name)
	case !adjacent:
		return "no answer from the router, which is on none of this node's subnets: it is down or out of reach, does not allow multihop, or has another MD5 password"
	case p.Password != "":
		return "no answer from the router with an MD5 password set: it is down or filtered, or its password differs or it has none"
	default:
		return "no answer from the router: it is down or filtered, or expects an MD5 password"
	}
}
