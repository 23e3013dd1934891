package lab

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Prober sends ARP requests and neighbour solicitations from a port, past the kernel's
// cache, and reads the answers and announcements that arrive there.
type Prober struct {
	port   *Port
	conn   *packet.Conn
	buffer [1514]byte
}

// Answer is an ARP reply, a gratuitous ARP packet or a neighbour advertisement.
type Answer struct {
	// Addr is said to be at MAC, by a frame from Source.
	Addr        netip.Addr
	MAC, Source net.HardwareAddr
	// Announcement is true if it was sent to all, and so is no reply to a question.
	Announcement bool
	At           time.Time
}

const (
	ethernetHeader = 14
	ipv6Header     = 40
)

// NewProber opens a prober on the port. The caller must Close it.
func (p *Port) NewProber() (*Prober, error) {
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 12, Size: 2},
		bpf.JumpIf{Val: unix.ETH_P_ARP, SkipTrue: 5},
		bpf.JumpIf{Val: unix.ETH_P_IPV6, SkipFalse: 5},
		bpf.LoadAbsolute{Off: ethernetHeader + 6, Size: 1},
		bpf.JumpIf{Val: unix.IPPROTO_ICMPV6, SkipFalse: 3},
		bpf.LoadAbsolute{Off: ethernetHeader + ipv6Header, Size: 1},
		bpf.JumpIf{Val: 136, SkipFalse: 1}, // a neighbour advertisement
		bpf.RetConstant{Val: 1514},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}
	prober := &Prober{port: p}
	if err := p.host.Do(func() error {
		ifi, err := net.InterfaceByName(p.Interface)
		if err == nil {
			prober.conn, err = packet.Listen(ifi, packet.Raw, unix.ETH_P_ALL, &packet.Config{Filter: filter})
		}
		return err
	}); err != nil {
		return nil, err
	}
	raw, err := prober.conn.SyscallConn()
	if err == nil {
		var errs [3]error
		errs[0] = raw.Control(func(fd uintptr) {
			errs[1] = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20)
			errs[2] = unix.SetsockoptInt(int(fd), unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
		})
		err = errors.Join(errs[:]...)
	}
	if err != nil {
		return nil, errors.Join(err, prober.Close())
	}
	return prober, nil
}

// Close closes the socket.
func (p *Prober) Close() error { return p.conn.Close() }

// Ask asks everybody who has an address.
func (p *Prober) Ask(addr netip.Addr) error {
	if addr.Is4() {
		return p.AskAt(addr, ethernet.Broadcast)
	}
	group, err := ndp.SolicitedNodeMulticast(addr)
	if err != nil {
		return err
	}
	return p.solicit(addr, group, append(net.HardwareAddr{0x33, 0x33}, group.AsSlice()[12:]...))
}

// AskAt asks one MAC whether it has an address, as a kernel does to confirm a cached entry.
func (p *Prober) AskAt(addr netip.Addr, mac net.HardwareAddr) error {
	if addr.Is6() {
		return p.solicit(addr, addr, mac)
	}
	request, err := arp.NewPacket(arp.OperationRequest, p.port.MAC, p.port.V4, make(net.HardwareAddr, 6), addr)
	if err != nil {
		return err
	}
	payload, err := request.MarshalBinary()
	if err != nil {
		return err
	}
	return p.Send(mac, ethernet.EtherTypeARP, payload)
}

func (p *Prober) solicit(target, destination netip.Addr, mac net.HardwareAddr) error {
	message, err := ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{
		TargetAddress: target, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: p.port.MAC}},
	}, p.port.V6, destination)
	if err != nil {
		return err
	}
	header := []byte{0x60, 0, 0, 0, 0, byte(len(message)), unix.IPPROTO_ICMPV6, 255}
	return p.Send(mac, ethernet.EtherTypeIPv6, slices.Concat(header, p.port.V6.AsSlice(), destination.AsSlice(), message))
}

// Send sends any frame from the port's MAC.
func (p *Prober) Send(to net.HardwareAddr, etherType ethernet.EtherType, payload []byte) error {
	frame, err := (&ethernet.Frame{Destination: to, Source: p.port.MAC, EtherType: etherType, Payload: payload}).MarshalBinary()
	if err == nil {
		_, err = p.conn.WriteTo(frame, &packet.Addr{HardwareAddr: to})
	}
	return err
}

// Next returns the next answer, or os.ErrDeadlineExceeded.
func (p *Prober) Next(deadline time.Time) (Answer, error) {
	if err := p.conn.SetReadDeadline(deadline); err != nil {
		return Answer{}, err
	}
	for {
		n, _, err := p.conn.ReadFrom(p.buffer[:])
		if err != nil {
			return Answer{}, err
		}
		if a, ok := parseAnswer(p.buffer[:n]); ok {
			return a, nil
		}
	}
}

func parseAnswer(frame []byte) (Answer, bool) {
	a := Answer{At: time.Now(), Source: slices.Clone(frame[6:12]), Announcement: frame[0]&1 == 1}
	if binary.BigEndian.Uint16(frame[12:]) == unix.ETH_P_ARP {
		var p arp.Packet
		if p.UnmarshalBinary(frame[ethernetHeader:]) != nil {
			return a, false
		}
		a.Addr, a.MAC = p.SenderIP, p.SenderHardwareAddr
		return a, p.Operation == arp.OperationReply || p.SenderIP == p.TargetIP
	}
	message, _ := ndp.ParseMessage(frame[ethernetHeader+ipv6Header:])
	advertisement, ok := message.(*ndp.NeighborAdvertisement)
	if !ok {
		return a, false
	}
	a.Addr, a.MAC = advertisement.TargetAddress, a.Source
	for _, o := range advertisement.Options {
		if link, ok := o.(*ndp.LinkLayerAddress); ok {
			a.MAC = slices.Clone(link.Addr)
		}
	}
	return a, true
}
