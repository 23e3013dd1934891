// Package sockopt sets the socket options that routing protocols need and that
// package net lacks. None of them takes more privilege than NET_RAW.
package sockopt

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// ErrMD5 marks a failure to set a TCP MD5 key.
var ErrMD5 = errors.New("the kernel refused the TCP MD5 key")

// Options are applied before a socket is bound or connected. Every socket is also
// marked as network control traffic (DSCP CS6), as routers mark theirs.
type Options struct {
	// Transparent lets the socket send from an address that the node does not have. It needs NET_RAW.
	Transparent bool
	// Device, if not empty, is the VRF or interface to bind to.
	Device string
	// TTL, if not zero, is the TTL or hop limit of outgoing packets.
	TTL int
	// ReceiveTTL asks for the control message that ReceivedTTL reads.
	ReceiveTTL bool
	// MD5Key, if not empty, signs all TCP segments exchanged with MD5Peer (RFC 2385).
	MD5Key  string
	MD5Peer netip.Addr
}

// Control fits net.Dialer and net.ListenConfig.
func (o Options) Control(network, _ string, conn syscall.RawConn) error {
	var failed error
	err := conn.Control(func(fd uintptr) { failed = o.apply(int(fd), strings.HasSuffix(network, "6")) })
	return errors.Join(err, failed)
}

const networkControl = 0xc0

func (o Options) apply(fd int, is6 bool) error {
	level, class, ttl, receiveTTL := unix.IPPROTO_IP, unix.IP_TOS, unix.IP_TTL, unix.IP_RECVTTL
	if is6 {
		level, class, ttl, receiveTTL = unix.IPPROTO_IPV6, unix.IPV6_TCLASS, unix.IPV6_UNICAST_HOPS, unix.IPV6_RECVHOPLIMIT
	}
	if err := unix.SetsockoptInt(fd, level, class, networkControl); err != nil {
		return fmt.Errorf("set the traffic class: %w", err)
	}
	if o.TTL != 0 {
		if err := unix.SetsockoptInt(fd, level, ttl, o.TTL); err != nil {
			return fmt.Errorf("set the TTL: %w", err)
		}
	}
	if o.ReceiveTTL {
		if err := unix.SetsockoptInt(fd, level, receiveTTL, 1); err != nil {
			return fmt.Errorf("ask for the TTL: %w", err)
		}
	}
	if o.Transparent {
		if err := unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TRANSPARENT, 1); err != nil {
			return fmt.Errorf("allow a foreign source address: %w", err)
		}
	}
	if o.Device != "" {
		if err := unix.BindToDevice(fd, o.Device); err != nil {
			return fmt.Errorf("bind to device %q: %w", o.Device, err)
		}
	}
	if o.MD5Key != "" {
		if err := o.setMD5(fd); err != nil {
			return fmt.Errorf("%w: %w", ErrMD5, err)
		}
	}
	return nil
}

func (o Options) setMD5(fd int) error {
	var sig unix.TCPMD5Sig
	if len(o.MD5Key) > len(sig.Key) {
		return fmt.Errorf("it is longer than %d bytes", len(sig.Key))
	}
	sig.Keylen = uint16(copy(sig.Key[:], o.MD5Key))
	// Data is what follows the family in a sockaddr: the port, for IPv6 a flow label, the address.
	if o.MD5Peer.Is4() {
		sig.Addr.Family = unix.AF_INET
		copy(sig.Addr.Data[2:], o.MD5Peer.AsSlice())
	} else {
		sig.Addr.Family = unix.AF_INET6
		copy(sig.Addr.Data[6:], o.MD5Peer.AsSlice())
	}
	return unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &sig)
}

// ReceivedTTL reads a packet's TTL or hop limit from its control message, or returns zero.
func ReceivedTTL(control []byte) int {
	v4, v6 := ipv4.ControlMessage{}, ipv6.ControlMessage{}
	_, _ = v4.Parse(control), v6.Parse(control) // each skips the other's message
	return max(v4.TTL, v6.HopLimit)
}
