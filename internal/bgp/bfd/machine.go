package bfd

import (
	"math/rand/v2"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
)

// slowInterval is the fastest that a session may send while it is not up (RFC 5880, 6.8.3).
const slowInterval = time.Second

// machine is one end of a session, with neither sockets nor a clock of its own.
type machine struct {
	profile route.BFDProfile
	id      uint32
	state   State
	diag    diagnostic
	remote  packet // the last one heard; myID is zero while the peer is unknown

	polling  bool      // our faster rate has not been acknowledged yet
	finalDue bool      // the peer polled and awaits a Final
	failed   bool      // the last change of state was a broken path
	changed  bool      // our state changed since the last packet
	expires  time.Time // when the peer counts as silent; zero if it already does
	lastSent time.Time
	jitter   float64 // the share of the interval to wait after lastSent
}

func newMachine(profile route.BFDProfile, id uint32) *machine {
	return &machine{
		profile: withDefaults(profile),
		id:      id,
		state:   Down,
		changed: true,
		remote:  packet{state: Down, requiredRx: time.Microsecond},
	}
}

// receive follows RFC 5880, 6.8.6.
func (m *machine) receive(p packet, now time.Time) {
	m.remote = p
	m.expires = now.Add(time.Duration(p.multiplier) * max(m.profile.ReceiveInterval, p.desiredTx))
	if p.final {
		m.polling = false
	}
	if m.state == AdminDown {
		return
	}
	m.finalDue = m.finalDue || p.poll
	switch {
	case p.state == AdminDown && m.state != Down, p.state == Down && m.state == Up:
		m.enter(Down, diagNeighborDown)
		// We hear the peer, so the path is broken only if it has stopped hearing us. FRR, for
		// one, says Down when it replaces its session just after BGP first comes up.
		m.failed = m.failed && p.state == Down && p.diag == diagTimeExpired
	case p.state == Down && m.state == Down:
		m.enter(Init, m.diag)
	case p.state == Init && m.state != Up, p.state == Up && m.state == Init:
		m.enter(Up, diagNone)
	}
}

func (m *machine) enter(state State, diag diagnostic) {
	m.failed = m.state == Up && state == Down
	m.state, m.diag, m.changed = state, diag, true
	// Coming up only ever shortens the interval, so it need not wait for the Final.
	m.polling = state == Up && m.profile.TransmitInterval < slowInterval
}

// advance applies the passing of time, and returns the packet that is due, if any.
func (m *machine) advance(now time.Time) (packet, bool) {
	if !m.expires.IsZero() && !now.Before(m.expires) {
		m.expires = time.Time{}
		m.remote = packet{state: Down, requiredRx: time.Microsecond}
		if m.state == Init || m.state == Up {
			m.enter(Down, diagTimeExpired)
		}
	}
	p := m.packet()
	if m.finalDue {
		m.finalDue, p.final, p.poll = false, true, false
		return p, true
	}
	if at, ok := m.nextSend(); !ok || now.Before(at) {
		return packet{}, false
	}
	// RFC 5880, 6.8.7 asks for 75 to 100%, and at most 90% if one lost packet is fatal.
	m.changed, m.lastSent, m.jitter = false, now, 0.75+0.15*rand.Float64()
	return p, true
}

func (m *machine) packet() packet {
	return packet{
		diag: m.diag, state: m.state, poll: m.polling, multiplier: m.profile.DetectMultiplier,
		myID: m.id, yourID: m.remote.myID, desiredTx: m.desiredTx(), requiredRx: m.profile.ReceiveInterval,
	}
}

func (m *machine) desiredTx() time.Duration {
	if m.state == Up {
		return m.profile.TransmitInterval
	}
	return max(m.profile.TransmitInterval, slowInterval)
}

// nextSend follows RFC 5880, 6.8.7.
func (m *machine) nextSend() (time.Time, bool) {
	switch {
	case m.profile.Passive && m.remote.myID == 0:
		return time.Time{}, false
	case m.changed:
		return m.lastSent, true
	case m.remote.requiredRx == 0, m.remote.demand && m.state == Up && m.remote.state == Up && !m.polling:
		return time.Time{}, false
	}
	interval := max(m.desiredTx(), m.remote.requiredRx)
	return m.lastSent.Add(time.Duration(float64(interval) * m.jitter)), true
}

// wakeAt is when advance next has something to do, if no packet arrives before.
func (m *machine) wakeAt() (time.Time, bool) {
	at, ok := m.nextSend()
	if !m.expires.IsZero() && (!ok || m.expires.Before(at)) {
		return m.expires, true
	}
	return at, ok
}
