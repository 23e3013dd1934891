package neighbor

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/ethernet"

	"github.com/herald-lb/herald/internal/layer2/afpacket"
	"github.com/herald-lb/herald/internal/model"
)

const ethernetHeader = afpacket.HeaderLen

var (
	broadcast = model.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

	errShort     = errors.New("frame is cut short")
	errSource    = errors.New("source is not one host")
	errEtherType = errors.New("neither ARP nor IPv6")
)

// protocol is ARP or NDP.
type protocol uint8

const (
	protocolARP protocol = iota
	protocolNDP
	protocols
)

func protocolOf(addr netip.Addr) protocol {
	if addr.Is4() {
		return protocolARP
	}
	return protocolNDP
}

func (p protocol) String() string { return [protocols]string{"ARP", "NDP"}[p] }

// Kind is what an ARP or NDP frame says.
type Kind uint8

const (
	// Request asks who has an address.
	Request Kind = iota + 1
	// Reply is an answer that is sent to the asker.
	Reply
	// Announcement tells the segment, unasked, who has an address.
	Announcement
)

// message is what ARP and NDP have in common.
type message struct {
	kind         Kind
	source, dest model.MAC // from the Ethernet header
	mac          model.MAC // the asker's in a request, and else the target's
	target       netip.Addr
	// asker is unspecified when a host checks that target is free, and unset in an announcement.
	asker netip.Addr
}

func parse(frame []byte) (message, error) {
	if len(frame) < ethernetHeader {
		return message{}, errShort
	}
	m := message{dest: model.MAC(frame), source: model.MAC(frame[6:])}
	if !m.source.IsUnicast() {
		return message{}, errSource
	}
	var err error
	switch payload := frame[ethernetHeader:]; ethernet.EtherType(binary.BigEndian.Uint16(frame[12:])) {
	case ethernet.EtherTypeARP:
		err = m.parseARP(payload)
	case ethernet.EtherTypeIPv6:
		err = m.parseNDP(payload)
	default:
		err = errEtherType
	}
	if err != nil {
		return message{}, err
	}
	if m.kind == Reply && !m.dest.IsUnicast() {
		m.kind, m.asker = Announcement, netip.Addr{}
	}
	return m, nil
}

func (m message) marshal() ([]byte, error) {
	marshal, etherType := m.marshalNDP, ethernet.EtherTypeIPv6
	if m.target.Is4() {
		marshal, etherType = m.marshalARP, ethernet.EtherTypeARP
	}
	payload, err := marshal()
	return afpacket.Frame(m.dest, m.source, etherType, payload), err
}

// answer returns the response to the request m, which says that its target is at mac.
func (m message) answer(mac model.MAC) message {
	// Duplicate address detection has no address to answer to (RFC 4861, 7.2.4).
	if m.asker == netip.IPv6Unspecified() {
		return message{kind: Announcement, dest: announcementDest(m.target), mac: mac, target: m.target}
	}
	dest := m.mac
	if !dest.IsUnicast() {
		dest = m.source
	}
	return message{kind: Reply, dest: dest, mac: mac, target: m.target, asker: m.asker}
}

// announcementDest returns where an announcement of addr goes.
func announcementDest(addr netip.Addr) model.MAC {
	if addr.Is4() {
		return broadcast
	}
	return multicastMAC(netip.IPv6LinkLocalAllNodes())
}

// requestDest returns where a request for addr goes when its owner is not known.
func requestDest(addr netip.Addr) model.MAC {
	if addr.Is4() {
		return broadcast
	}
	return multicastMAC(groupOf(addr).addr())
}
