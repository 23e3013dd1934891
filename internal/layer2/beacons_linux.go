package layer2

import (
	"encoding/binary"
	"errors"
	"net"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// readBuffer holds all peers' answers to a newcomer. The kernel caps it at net.core.rmem_max.
	readBuffer = 2 << 20
	// priority is TC_PRIO_INTERACTIVE, the highest that needs no NET_ADMIN.
	priority = 6
)

// beaconSocket sends and receives frames on one link. It needs NET_RAW.
type beaconSocket struct {
	conn  *packet.Conn
	raw   syscall.RawConn
	index int
}

// listenForBeacons opens a beaconSocket on the link with the given index.
func listenForBeacons(index int) (*beaconSocket, error) {
	// A VLAN's parent also gets the frames of every VLAN, with their tags removed.
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtInterfaceIndex},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(index), SkipFalse: 3},
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: unix.PACKET_OTHERHOST, SkipFalse: 1},
		bpf.RetConstant{Val: beacon.MaxFrame},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return nil, err
	}
	conn, err := packet.Listen(&net.Interface{Index: index}, packet.Datagram, beacon.EtherType, &packet.Config{Filter: filter})
	if err != nil {
		return nil, err
	}
	s := &beaconSocket{conn: conn, index: index}
	if s.raw, err = conn.SyscallConn(); err == nil {
		err = errors.Join(conn.JoinGroup(beacon.Group().HardwareAddr()), s.control(func(fd int) error {
			return errors.Join(
				unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, readBuffer),
				unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PRIORITY, priority))
		}))
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return s, nil
}

// Read waits for a frame, also while the link is down.
func (s *beaconSocket) Read(b []byte) (int, error) {
	for {
		if n, _, err := s.conn.ReadFrom(b); !errors.Is(err, unix.ENETDOWN) {
			return n, err
		}
	}
}

// Send fails rather than wait for room.
func (s *beaconSocket) Send(to model.MAC, b []byte) error {
	addr := &unix.SockaddrLinklayer{
		Ifindex:  s.index,
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, beacon.EtherType)),
		Halen:    uint8(len(to)),
	}
	copy(addr.Addr[:], to[:])
	return s.control(func(fd int) error { return unix.Sendto(fd, b, 0, addr) })
}

// Close ends any Read. It takes the kernel tens of milliseconds.
func (s *beaconSocket) Close() error { return s.conn.Close() }

func (s *beaconSocket) control(f func(fd int) error) error {
	var err error
	if closed := s.raw.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
