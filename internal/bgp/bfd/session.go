package bfd

import (
	"context"
	"math"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
)

const (
	reopenInterval = 2 * time.Second
	// A session that ends says so several times, since nothing acknowledges it.
	adminDownPackets = 3
	adminDownSpacing = 10 * time.Millisecond
)

// Path names the two ends of a session.
type Path struct {
	Local, Peer netip.Addr
	// Device is the VRF or interface that the sockets are bound to, if any.
	Device   string
	Multihop bool
}

// Status is what a session shows of itself.
type Status struct {
	State State
	// Err says why the session cannot run, such as a port that another daemon holds.
	Err error
	// The counters run from the start of the session.
	Received, Sent, Ups, Downs uint64
}

// Session watches one Path.
type Session struct {
	ports    *Ports
	path     Path
	profile  route.BFDProfile
	id       uint32
	onChange func(failed bool)
	inbox    chan packet

	received, sent atomic.Uint64
	lowestTTL      int // of the packets dropped for theirs; only the listener's goroutine uses it

	mu     sync.Mutex // covers status
	status Status
}

// NewSession returns a session that calls onChange whenever its State or Err changes.
// failed is true if the path was up and broke, as opposed to being shut down on purpose
// at either end (RFC 5882, 3.2). onChange must not block.
func NewSession(ports *Ports, path Path, profile route.BFDProfile, onChange func(failed bool)) *Session {
	return &Session{
		ports: ports, path: path, profile: withDefaults(profile), onChange: onChange,
		id:        1 + rand.Uint32N(math.MaxUint32),
		inbox:     make(chan packet, 16),
		status:    Status{State: Down},
		lowestTTL: maxTTL,
	}
}

// Status may be called from any goroutine.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Received, status.Sent = s.received.Load(), s.sent.Load()
	return status
}

// DetectionTime is how long a router that accepts our rate takes to notice our silence.
func (s *Session) DetectionTime() time.Duration {
	return time.Duration(s.profile.DetectMultiplier) * s.profile.TransmitInterval
}

// Run keeps the session going until ctx ends, then tells the peer AdminDown. While it
// cannot have its sockets, it says why in Status and keeps trying.
func (s *Session) Run(ctx context.Context) {
	for {
		err := s.open(ctx)
		if err == nil {
			return
		}
		s.setErr(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(reopenInterval):
		}
	}
}

func (s *Session) open(ctx context.Context) error {
	leave, err := s.ports.join(ctx, s)
	if err != nil {
		return err
	}
	defer leave()
	conn, err := listenSource(ctx, s.path)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.setErr(nil)
	to := netip.AddrPortFrom(s.path.Peer, s.path.port())
	s.exchange(ctx, func(p packet) {
		// A packet that cannot leave is a lost packet, which is what the peer is there to notice.
		if _, err := conn.WriteToUDPAddrPort(p.marshal(), to); err == nil {
			s.sent.Add(1)
		}
	})
	return nil
}

func (s *Session) exchange(ctx context.Context, send func(packet)) {
	m := newMachine(s.profile, s.id)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			s.sendAdminDown(m, send)
			return
		case p := <-s.inbox:
			s.receive(m, p)
		case <-timer.C:
			// What arrived while we were not scheduled is not the peer's silence.
			for range len(s.inbox) {
				s.receive(m, <-s.inbox)
			}
		}
		if p, due := m.advance(time.Now()); due {
			send(p)
		}
		s.publish(m)
		if at, ok := m.wakeAt(); ok {
			timer.Reset(max(0, time.Until(at)))
		}
	}
}

func (s *Session) receive(m *machine, p packet) {
	s.received.Add(1)
	m.receive(p, time.Now())
	s.publish(m)
}

func (s *Session) sendAdminDown(m *machine, send func(packet)) {
	m.enter(AdminDown, diagAdminDown)
	s.publish(m)
	if m.remote.myID == 0 {
		return
	}
	for range adminDownPackets {
		send(m.packet())
		time.Sleep(adminDownSpacing)
	}
}

func (s *Session) publish(m *machine) {
	s.mu.Lock()
	was := s.status.State
	if was == m.state {
		s.mu.Unlock()
		return
	}
	s.status.State, s.status.Err = m.state, nil
	if m.state == Up {
		s.status.Ups++
	} else if was == Up {
		s.status.Downs++
	}
	s.mu.Unlock()
	s.onChange(m.failed)
}

func (s *Session) setErr(err error) {
	s.mu.Lock()
	old := s.status.Err
	same := old == nil && err == nil || old != nil && err != nil && old.Error() == err.Error()
	if err != nil && s.status.State == Up {
		same = true // a stray packet says nothing about a session that works
	} else {
		s.status.Err = err
	}
	s.mu.Unlock()
	if !same {
		s.onChange(false)
	}
}
