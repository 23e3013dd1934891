package neighbor

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/ethernet"

	"github.com/herald-lb/herald/internal/model"
)

const (
	ethernetHeader = 14
	maxFrame       = ethernetHeader + 1500
)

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

func (p protocol) etherType() ethernet.EtherType {
	return [protocols]ethernet.EtherType{ethernet.EtherTypeARP, ethernet.EtherTypeIPv6}[p]
}

type messageKind uint8

const (
	request      messageKind = iota + 1 // who has target? tell asker, at mac
	reply                               // asker, target is at mac
	announcement                        // everyone, target is at mac
)

// message is what ARP and NDP have in common.
type message struct {
	kind         messageKind
	source, dest model.MAC // from the Ethernet header
	mac          model.MAC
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
	case protocolARP.etherType():
		err = m.parseARP(payload)
	case protocolNDP.etherType():
		err = m.parseNDP(payload)
	default:
		err = errEtherType
	}
	if err != nil {
		return message{}, err
	}
	if m.kind == reply && !m.dest.IsUnicast() {
		m.kind, m.asker = announcement, netip.Addr{}
	}
	return m, nil
}

func (m message) marshal() ([]byte, error) {
	marshal := m.marshalNDP
	if m.target.Is4() {
		marshal = m.marshalARP
	}
	payload, err := marshal()
	if err != nil {
		return nil, err
	}
	return marshalFrame(m.dest, m.source, protocolOf(m.target).etherType(), payload)
}

func marshalFrame(dest, source model.MAC, etherType ethernet.EtherType, payload []byte) ([]byte, error) {
	frame := ethernet.Frame{Destination: dest[:], Source: source[:], EtherType: etherType, Payload: payload}
	return frame.MarshalBinary()
}

// answer returns the response to the request m, which says that its target is at mac.
func (m message) answer(mac model.MAC) message {
	// Duplicate address detection has no address to answer to (RFC 4861, 7.2.4).
	if m.asker == netip.IPv6Unspecified() {
		return message{kind: announcement, dest: everyone(m.target), mac: mac, target: m.target}
	}
	dest := m.mac
	if !dest.IsUnicast() {
		dest = m.source
	}
	return message{kind: reply, dest: dest, mac: mac, target: m.target, asker: m.asker}
}

// everyone returns where an announcement of addr goes.
func everyone(addr netip.Addr) model.MAC {
	if addr.Is4() {
		return broadcast
	}
	return multicastMAC(netip.IPv6LinkLocalAllNodes())
}

// askAt returns where a request for addr goes when its owner is not known.
func askAt(addr netip.Addr) model.MAC {
	if addr.Is4() {
		return broadcast
	}
	return multicastMAC(groupOf(addr).addr())
}
