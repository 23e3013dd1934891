package neighbor

import (
	"errors"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"

	"github.com/herald-lb/herald/internal/model"
)

// Hardware types with 6-byte addresses. Linux takes both on Ethernet, as RFC 1042 has it.
const (
	hardwareEthernet = 1
	hardwareIEEE802  = 6
)

var (
	errARPTypes     = errors.New("ARP is not for IPv4 over Ethernet")
	errARPOperation = errors.New("ARP is neither a request nor a reply")
)

func (m *message) parseARP(payload []byte) error {
	var p arp.Packet
	if err := p.UnmarshalBinary(payload); err != nil {
		return err
	}
	if (p.HardwareType != hardwareEthernet && p.HardwareType != hardwareIEEE802) ||
		p.ProtocolType != uint16(ethernet.EtherTypeIPv4) ||
		len(p.SenderHardwareAddr) != len(m.mac) || !p.SenderIP.Is4() {
		return errARPTypes
	}
	m.mac = model.MAC(p.SenderHardwareAddr)
	switch {
	case p.Operation == arp.OperationReply:
		m.kind, m.target, m.asker = Reply, p.SenderIP, p.TargetIP
	case p.Operation != arp.OperationRequest:
		return errARPOperation
	case p.SenderIP == p.TargetIP: // RFC 5227, 2.3; it is no question, and gets no answer
		m.kind, m.target = Announcement, p.SenderIP
	default:
		m.kind, m.target, m.asker = Request, p.TargetIP, p.SenderIP
	}
	return nil
}

func (m message) marshalARP() ([]byte, error) {
	op, senderIP, targetIP := arp.OperationRequest, m.target, m.target
	var targetMAC model.MAC
	switch m.kind {
	case Request:
		senderIP = m.asker
	case Reply:
		op, targetIP, targetMAC = arp.OperationReply, m.asker, m.dest
		// Linux takes a reply as gratuitous, and lets it replace a fresh entry, only in this form.
		if m.dest == broadcast {
			targetMAC = m.mac
		}
	case Announcement:
	}
	p, err := arp.NewPacket(op, m.mac[:], senderIP, targetMAC[:], targetIP)
	if err != nil {
		return nil, err
	}
	return p.MarshalBinary()
}
