package bfd

import (
	"encoding/binary"
	"errors"
	"time"
)

// State is the state of one end of a session, numbered as on the wire.
type State uint8

// The states of RFC 5880, 4.1.
const (
	AdminDown State = iota
	Down
	Init
	Up
)

func (s State) String() string { return [...]string{"AdminDown", "Down", "Init", "Up"}[s&3] }

// diagnostic says why the sender last changed state.
type diagnostic uint8

const (
	diagNone         diagnostic = 0
	diagTimeExpired  diagnostic = 1
	diagNeighborDown diagnostic = 3
	diagAdminDown    diagnostic = 7
)

const (
	version    = 1
	packetSize = 24

	// The Control Plane Independent bit (0x08) stays clear: the node goes on forwarding
	// without this process, so a router must not take our silence during a graceful
	// restart for a forwarding failure (RFC 5882, 4.3.2).
	flagPoll       = 0x20
	flagFinal      = 0x10
	flagAuth       = 0x04
	flagDemand     = 0x02
	flagMultipoint = 0x01
)

var (
	errMalformed     = errors.New("malformed control packet")
	errAuthenticated = errors.New("the router uses BFD authentication, which Herald lacks: turn it off there")
)

// packet is a control packet (RFC 5880, 4.1).
type packet struct {
	diag                diagnostic
	state               State
	poll, final, demand bool
	multiplier          uint8
	myID, yourID        uint32
	desiredTx           time.Duration
	requiredRx          time.Duration
}

func (p packet) marshal() []byte {
	flags := byte(p.state) << 6
	if p.poll {
		flags |= flagPoll
	}
	if p.final {
		flags |= flagFinal
	}
	if p.demand {
		flags |= flagDemand
	}
	b := append(make([]byte, 0, packetSize), version<<5|byte(p.diag), flags, p.multiplier, packetSize)
	b = binary.BigEndian.AppendUint32(b, p.myID)
	b = binary.BigEndian.AppendUint32(b, p.yourID)
	b = binary.BigEndian.AppendUint32(b, uint32(p.desiredTx.Microseconds()))
	b = binary.BigEndian.AppendUint32(b, uint32(p.requiredRx.Microseconds()))
	return binary.BigEndian.AppendUint32(b, 0) // no echo packets, please
}

// parsePacket applies the checks of RFC 5880, 6.8.6 that need no session.
func parsePacket(b []byte) (packet, error) {
	if len(b) < packetSize || b[0]>>5 != version || b[3] < packetSize || int(b[3]) > len(b) {
		return packet{}, errMalformed
	}
	p := packet{
		diag:       diagnostic(b[0] & 0x1f),
		state:      State(b[1] >> 6),
		poll:       b[1]&flagPoll != 0,
		final:      b[1]&flagFinal != 0,
		demand:     b[1]&flagDemand != 0,
		multiplier: b[2],
		myID:       binary.BigEndian.Uint32(b[4:]),
		yourID:     binary.BigEndian.Uint32(b[8:]),
		desiredTx:  time.Duration(binary.BigEndian.Uint32(b[12:])) * time.Microsecond,
		requiredRx: time.Duration(binary.BigEndian.Uint32(b[16:])) * time.Microsecond,
	}
	switch {
	case p.multiplier == 0, b[1]&flagMultipoint != 0, p.myID == 0, p.yourID == 0 && p.state > Down:
		return packet{}, errMalformed
	case b[1]&flagAuth != 0:
		return packet{}, errAuthenticated
	}
	return p, nil
}
