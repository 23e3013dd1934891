package sockopt

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"
)

const networkControl = 0xc0

func (o Options) apply(fd int, ipv6 bool) error {
	level, class, ttl, receiveTTL := unix.IPPROTO_IP, unix.IP_TOS, unix.IP_TTL, unix.IP_RECVTTL
	if ipv6 {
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
	if len(control) < unix.CmsgLen(4) {
		return 0
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(control)
	isTTL := header.Level == unix.IPPROTO_IP && header.Type == unix.IP_TTL ||
		header.Level == unix.IPPROTO_IPV6 && header.Type == unix.IPV6_HOPLIMIT
	if err != nil || !isTTL || len(data) < 4 {
		return 0
	}
	return int(binary.NativeEndian.Uint32(data))
}
