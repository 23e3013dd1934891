package neighbor

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"github.com/herald-lb/herald/internal/model"
)

const (
	ipv6Header   = 40
	ipv6ICMP     = 58
	ipv6HopByHop = 0
	// ndpFixed is a solicitation or advertisement without its options.
	ndpFixed = 24
)

var (
	errNDPHeader   = errors.New("not ICMPv6 with hop limit 255 and code 0")
	errNDPChecksum = errors.New("wrong ICMPv6 checksum")
	errNDPType     = errors.New("neither a neighbor solicitation nor an advertisement")
	errNDPOption   = errors.New("NDP option has a wrong length")
	errNDPAddress  = errors.New("NDP addresses do not fit the message")
)

// parseNDP makes the checks of RFC 4861, 7.1.1 and 7.1.2, which no kernel has made for us.
func (m *message) parseNDP(packet []byte) error {
	src, dst, icmp, err := splitICMPv6(packet)
	if err != nil {
		return err
	}
	if t := ipv6.ICMPType(icmp[0]); t != ipv6.ICMPTypeNeighborSolicitation && t != ipv6.ICMPTypeNeighborAdvertisement {
		return errNDPType
	}
	// The codec gets no options: it would decode those of other messages, which the RFC says to ignore.
	parsed, err := ndp.ParseMessage(icmp[:ndpFixed])
	if err != nil {
		return err
	}
	options := icmp[ndpFixed:]
	switch msg := parsed.(type) {
	case *ndp.NeighborSolicitation:
		m.kind, m.target, m.asker = Request, msg.TargetAddress, src
		m.mac, err = linkLayerOption(options, ndp.Source)
		if src.IsUnspecified() && (dst != groupOf(m.target).addr() || !m.mac.IsZero()) {
			return errNDPAddress
		}
	case *ndp.NeighborAdvertisement:
		m.kind, m.target = Announcement, msg.TargetAddress
		m.mac, err = linkLayerOption(options, ndp.Target)
		if msg.Solicited {
			m.kind, m.asker = Reply, dst
		}
		if msg.Solicited && dst.IsMulticast() {
			return errNDPAddress
		}
	}
	if m.target.IsMulticast() || src.IsMulticast() {
		return errNDPAddress
	}
	// Unicast solicitations and their answers may leave the option out.
	if m.mac.IsZero() {
		m.mac = m.source
	}
	return err
}

func splitICMPv6(packet []byte) (src, dst netip.Addr, icmp []byte, err error) {
	if len(packet) < ipv6Header {
		return src, dst, nil, errShort
	}
	size := int(binary.BigEndian.Uint16(packet[4:]))
	if size < ndpFixed || size > len(packet)-ipv6Header {
		return src, dst, nil, errShort
	}
	icmp = packet[ipv6Header : ipv6Header+size]
	if packet[0]>>4 != 6 || packet[6] != ipv6ICMP || packet[7] != ndp.HopLimit || icmp[1] != 0 {
		return src, dst, nil, errNDPHeader
	}
	if checksum(packet[8:ipv6Header+size]) != 0 {
		return src, dst, nil, errNDPChecksum
	}
	return netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])), icmp, nil
}

// checksum is that of RFC 4443, 2.3, over both addresses and the message. It is zero for a sound one.
func checksum(b []byte) uint16 {
	const addresses = 32
	sum := ipv6ICMP + len(b) - addresses
	for ; len(b) >= 2; b = b[2:] {
		sum += int(binary.BigEndian.Uint16(b))
	}
	if len(b) == 1 {
		sum += int(b[0]) << 8
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

// linkLayerOption returns the MAC in the option of the given direction, or zero.
func linkLayerOption(options []byte, direction ndp.Direction) (model.MAC, error) {
	const unit = 8
	var mac model.MAC
	for len(options) > 0 {
		if len(options) < unit || options[1] == 0 || int(options[1])*unit > len(options) {
			return model.MAC{}, errNDPOption
		}
		if ndp.Direction(options[0]) == direction {
			if options[1] != 1 {
				return model.MAC{}, errNDPOption
			}
			mac = model.MAC(options[2:])
		}
		options = options[int(options[1])*unit:]
	}
	return mac, nil
}

func (m message) marshalNDP() ([]byte, error) {
	var msg ndp.Message
	var src, dst netip.Addr
	if m.kind == Request {
		src, dst = m.asker, m.target
		if !m.dest.IsUnicast() {
			dst = groupOf(m.target).addr()
		}
		msg = &ndp.NeighborSolicitation{
			TargetAddress: m.target,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: m.mac[:]}},
		}
	} else {
		// The source is the target, as in the kernel's own advertisements. Were it the node's
		// address, hosts that route through the node could take the Router flag as news of it.
		src, dst = m.target, m.asker
		if m.kind == Announcement {
			dst = netip.IPv6LinkLocalAllNodes()
		}
		msg = &ndp.NeighborAdvertisement{
			Solicited:     m.kind == Reply,
			Override:      true, // or a cached MAC of the last holder would stay
			TargetAddress: m.target,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: m.mac[:]}},
		}
	}
	icmp, err := ndp.MarshalMessageChecksum(msg, src, dst)
	if err != nil {
		return nil, err
	}
	packet := make([]byte, ipv6Header, ipv6Header+len(icmp))
	packet[0], packet[6], packet[7] = 6<<4, ipv6ICMP, ndp.HopLimit
	binary.BigEndian.PutUint16(packet[4:], uint16(len(icmp)))
	copy(packet[8:], src.AsSlice())
	copy(packet[24:], dst.AsSlice())
	return append(packet, icmp...), nil
}

// group is a solicited-node multicast group, named by the last bytes of its addresses (RFC 4291, 2.7.1).
type group [3]byte

func groupOf(addr netip.Addr) group {
	b := addr.As16()
	return group(b[13:])
}

func (g group) addr() netip.Addr {
	return netip.AddrFrom16([16]byte{0xff, 0x02, 11: 0x01, 0xff, g[0], g[1], g[2]})
}

// multicastMAC maps an IPv6 group to Ethernet (RFC 2464, 7).
func multicastMAC(addr netip.Addr) model.MAC {
	b := addr.As16()
	return model.MAC{0x33, 0x33, b[12], b[13], b[14], b[15]}
}

// linkLocalFor returns the address that belongs to mac (RFC 4291, appendix A), to probe
// from where the link has none.
func linkLocalFor(mac model.MAC) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: mac[0] ^ 0x02, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]})
}
