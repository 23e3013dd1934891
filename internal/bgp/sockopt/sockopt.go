// Package sockopt sets the socket options that routing protocols need and that
// package net lacks. None of them takes more privilege than NET_RAW.
package sockopt

import (
	"errors"
	"net/netip"
	"strings"
	"syscall"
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
