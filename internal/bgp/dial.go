package bgp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/herald-lb/herald/internal/sockopt"
)

// dialTimeout is short so that a new SYN, not a late retransmission, meets a router that returns.
const dialTimeout = 2 * time.Second

// unreachableError says why there is no connection. Its text is the same at every attempt,
// so that a peer that stays down causes no new report.
type unreachableError string

func (e unreachableError) Error() string { return string(e) }

// ends are the addresses of a session.
type ends struct{ local, router netip.Addr }

func (p Peer) device() string { return cmp.Or(p.Interface, p.VRF) }

// sourceFor asks the kernel which address it would use. A UDP connect sends nothing.
func (p Peer) sourceFor(ctx context.Context, router netip.Addr) (netip.Addr, error) {
	if p.Source.IsValid() {
		if p.Source.Is6() && p.Source.IsLinkLocalUnicast() {
			return p.Source.WithZone(router.Zone()), nil
		}
		return p.Source, nil
	}
	dialer := net.Dialer{Control: sockopt.Options{Device: p.device()}.Control}
	udp, err := dialer.DialContext(ctx, "udp", netip.AddrPortFrom(router, p.port()).String())
	if err != nil {
		return netip.Addr{}, err
	}
	defer udp.Close()
	local, err := netip.ParseAddrPort(udp.LocalAddr().String())
	return local.Addr().Unmap().WithZone(router.Zone()), err
}

func dialTCP(ctx context.Context, p Peer, e ends) (net.Conn, error) {
	// eBGP is not held to one hop, since MetalLB's native mode reaches a distant router unasked.
	// The highest TTL is also what a router that checks it expects (RFC 5082).
	options := sockopt.Options{Device: p.device(), TTL: 255, MD5Key: string(p.Password), MD5Peer: e.router}
	dialer := net.Dialer{
		Timeout:   dialTimeout,
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.local, 0)),
		Control:   options.Control,
	}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(e.router, p.port()).String())
}

// explainDial puts a failure to connect into plain words.
func (p Peer) explainDial(err error, adjacent bool) error {
	var text string
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, sockopt.ErrMD5):
		text = "the node's kernel refused the TCP MD5 password (is CONFIG_TCP_MD5SIG set?), and the session is never opened without it"
	case errors.Is(err, syscall.ENODEV):
		text = fmt.Sprintf("this node has no device %q", p.device())
	case errors.Is(err, syscall.EADDRNOTAVAIL) && p.Source.IsValid():
		text = fmt.Sprintf("sourceAddress %s is not an address of this node: give the peer a nodeSelector for the node that has it", p.Source)
	case errors.Is(err, syscall.ECONNREFUSED):
		text = fmt.Sprintf("connection refused: no BGP daemon listens on the router's port %d", p.port())
	case errors.Is(err, syscall.ECONNRESET):
		return errHungUp
	case errors.Is(err, syscall.ENETUNREACH):
		text = "this node has no route to the router"
	case !errors.Is(err, syscall.EHOSTUNREACH) && (timeout == nil || !timeout.Timeout()):
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		text = "cannot connect: " + err.Error()
	case !adjacent && !p.internal():
		text = "no answer from the router, which is on none of this node's subnets: it must allow multihop eBGP, and agree on the MD5 password"
	case p.Password != "":
		text = "no answer from the router with an MD5 password set: a router is silent if its password differs or it has none"
	default:
		text = "no answer from the router: it is down or filtered, or expects an MD5 password"
	}
	return unreachableError(text)
}
