package neighbor

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/herald-lb/herald/internal/layer2/mld"
)

const (
	// readBuffer holds a peer's burst of announcements. The kernel caps it at net.core.rmem_max.
	readBuffer = 2 << 20
	// priority is TC_PRIO_INTERACTIVE, the highest that needs no NET_ADMIN.
	priority = 6
)

// hostKernel opens real sockets on the link with this index.
type hostKernel struct{ index int }

func (k hostKernel) listen(p protocol, promiscuous bool) (socket, error) {
	program, err := bpf.Assemble(filter(p, k.index))
	if err != nil {
		return nil, err
	}
	bindTo := int(p.etherType())
	if p == protocolNDP {
		// A socket for all protocols gets a frame before the kernel's IPv6 does. One for IPv6
		// would wait while the kernel searches its list of groups, and would make it clone
		// every IPv6 packet of the node.
		bindTo = unix.ETH_P_ALL
	}
	s, err := k.open(bindTo, program)
	if err != nil {
		return nil, err
	}
	err = s.control(func(fd int) error {
		// Before Linux 4.20 this fails, and the filter drops what the node sends.
		_ = unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1)
		return errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, readBuffer),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PRIORITY, priority))
	})
	if err == nil && promiscuous {
		err = s.SetPromiscuous(true)
	}
	if err == nil && p == protocolNDP {
		// A kernel without IPv6 has not opened the adapter's filter for other hosts' announcements.
		err = s.JoinGroup(multicastMAC(netip.IPv6LinkLocalAllNodes()).HardwareAddr())
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (k hostKernel) allMulticast() (sender, error) {
	s, err := k.open(0, nil) // protocol 0 receives nothing
	if err != nil {
		return nil, err
	}
	err = s.control(func(fd int) error {
		return unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP,
			&unix.PacketMreq{Ifindex: int32(k.index), Type: unix.PACKET_MR_ALLMULTI})
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (k hostKernel) open(etherType int, program []bpf.RawInstruction) (packetSocket, error) {
	conn, err := packet.Listen(&net.Interface{Index: k.index}, packet.Raw, etherType, &packet.Config{Filter: program})
	if err != nil {
		return packetSocket{}, err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return packetSocket{}, errors.Join(err, conn.Close())
	}
	return packetSocket{conn, raw, k.index}, nil
}

// filter passes what was sent to this very link, and of IPv6 only neighbor solicitations,
// advertisements and MLD queries. Without it a VLAN's parent would hear, and answer, the
// requests of its sub-interfaces and of VLANs that it is not in, with their tags removed.
func filter(p protocol, index int) []bpf.Instruction {
	drop := bpf.RetConstant{Val: 0}
	require := func(load bpf.Instruction, cond bpf.JumpTest, val uint32) []bpf.Instruction {
		return []bpf.Instruction{load, bpf.JumpIf{Cond: cond, Val: val, SkipTrue: 1}, drop}
	}
	var program []bpf.Instruction
	if p == protocolNDP {
		// First, so that the node's own traffic leaves after a few instructions.
		etherType := bpf.LoadAbsolute{Off: ethernetHeader - 2, Size: 2}
		nextHeader := bpf.LoadAbsolute{Off: ethernetHeader + 6, Size: 1}
		icmpType := bpf.LoadAbsolute{Off: ethernetHeader + ipv6Header, Size: 1}
		afterOptions := bpf.LoadAbsolute{Off: ethernetHeader + ipv6Header, Size: 1}
		mldType := bpf.LoadAbsolute{Off: ethernetHeader + mld.TypeOffset, Size: 1}
		isNDP := slices.Concat(
			require(nextHeader, bpf.JumpEqual, ipv6ICMP),
			require(icmpType, bpf.JumpGreaterOrEqual, uint32(ipv6.ICMPTypeNeighborSolicitation)),
			require(icmpType, bpf.JumpLessOrEqual, uint32(ipv6.ICMPTypeNeighborAdvertisement)))
		isQuery := slices.Concat(
			require(afterOptions, bpf.JumpEqual, ipv6ICMP),
			require(mldType, bpf.JumpEqual, uint32(ipv6.ICMPTypeMulticastListenerQuery)),
			[]bpf.Instruction{bpf.Jump{Skip: uint32(len(isNDP))}})
		program = slices.Concat(require(etherType, bpf.JumpEqual, unix.ETH_P_IPV6),
			[]bpf.Instruction{nextHeader, bpf.JumpIf{Cond: bpf.JumpEqual, Val: ipv6HopByHop, SkipFalse: uint8(len(isQuery))}},
			isQuery, isNDP)
		// This early, a frame still has its VLAN tag. VLAN 0 only carries a priority.
		const vlanID = 0xfff
		program = append(program,
			bpf.LoadExtension{Num: bpf.ExtVLANTagPresent}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipTrue: 3})
		program = append(program, require(bpf.LoadExtension{Num: bpf.ExtVLANTag}, bpf.JumpBitsNotSet, vlanID)...)
	}
	program = append(program, require(bpf.LoadExtension{Num: bpf.ExtInterfaceIndex}, bpf.JumpEqual, uint32(index))...)
	program = append(program, require(bpf.LoadExtension{Num: bpf.ExtType}, bpf.JumpLessThan, unix.PACKET_OTHERHOST)...)
	return append(program, bpf.RetConstant{Val: maxFrame})
}

type packetSocket struct {
	*packet.Conn
	raw   syscall.RawConn
	index int
}

func (s packetSocket) read(frame []byte) (int, error) {
	for {
		// The kernel reports once that the link went down, and delivers again when it is up.
		if n, _, err := s.ReadFrom(frame); !errors.Is(err, unix.ENETDOWN) {
			return n, err
		}
	}
}

func (s packetSocket) write(frame []byte) error {
	// The kernel wants the EtherType as it lies in the frame.
	to := &unix.SockaddrLinklayer{Ifindex: s.index, Protocol: binary.NativeEndian.Uint16(frame[ethernetHeader-2:])}
	return s.control(func(fd int) error { return unix.Sendto(fd, frame, 0, to) })
}

func (s packetSocket) control(f func(fd int) error) error {
	var err error
	if closed := s.raw.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

// udpSocket is never bound, so it takes no port and receives nothing.
type udpSocket struct{ fd, index int }

func (k hostKernel) groupSocket() (groupSocket, error) {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	return udpSocket{fd: fd, index: k.index}, nil
}

func (s udpSocket) join(group netip.Addr) error  { return s.set(unix.IPV6_JOIN_GROUP, group) }
func (s udpSocket) leave(group netip.Addr) error { return s.set(unix.IPV6_LEAVE_GROUP, group) }
func (s udpSocket) Close() error                 { return unix.Close(s.fd) }

func (s udpSocket) set(option int, group netip.Addr) error {
	request := &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(s.index)}
	return os.NewSyscallError("setsockopt", unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, option, request))
}
