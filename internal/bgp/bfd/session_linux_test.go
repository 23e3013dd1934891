package bfd

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/bgp/sockopt"
)

// patient keeps a busy machine from breaking a session.
var patient = route.BFDProfile{ReceiveInterval: 50 * time.Millisecond, TransmitInterval: 50 * time.Millisecond, DetectMultiplier: 255}

// loopbackPath has addresses of its own, so that tests can use the well-known ports side by side.
func loopbackPath(multihop bool) Path {
	local := netip.AddrFrom4([4]byte{127, byte(1 + rand.N(250)), byte(rand.N(256)), byte(1 + rand.N(250))})
	return Path{Local: local, Peer: local.Next(), Multihop: multihop}
}

func (p Path) reversed() Path {
	p.Local, p.Peer = p.Peer, p.Local
	return p
}

type running struct {
	*Session
	failures atomic.Int32
	stop     func()
}

func start(t *testing.T, ports *Ports, path Path, profile route.BFDProfile) *running {
	r := &running{}
	r.Session = NewSession(ports, path, profile, func(failed bool) {
		if failed {
			r.failures.Add(1)
		}
	})
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { r.Run(ctx) })
	r.stop = func() { cancel(); wg.Wait() }
	t.Cleanup(r.stop)
	return r
}

func (r *running) await(t *testing.T, what string, ok func(Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(r.Status()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("status = %+v, want %s", r.Status(), what)
		}
	}
}

func (r *running) awaitState(t *testing.T, want State) {
	t.Helper()
	r.await(t, want.String(), func(s Status) bool { return s.State == want })
}

// inject sends one packet as the peer of path would, and with the given TTL.
func inject(t *testing.T, path Path, ttl int, p packet) {
	t.Helper()
	conn, err := listen(t.Context(), path.reversed(), 0, sockopt.Options{TTL: ttl})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.WriteToUDPAddrPort(p.marshal(), netip.AddrPortFrom(path.Local, path.port())); err != nil {
		t.Fatal(err)
	}
}

func TestAdminDownIsNoFailure(t *testing.T) {
	t.Parallel()
	for _, multihop := range []bool{false, true} {
		path, ports := loopbackPath(multihop), &Ports{}
		a, b := start(t, ports, path, patient), start(t, ports, path.reversed(), patient)
		a.awaitState(t, Up)
		b.awaitState(t, Up)
		b.stop()
		a.awaitState(t, Down)
		a.stop()
		if s := a.Status(); a.failures.Load() != 0 || s.Ups != 1 || s.Downs != 1 || len(ports.listeners) != 0 {
			t.Errorf("%d failures, status %+v, %d ports still held", a.failures.Load(), s, len(ports.listeners))
		}
	}
}

func TestLowTTLIsDroppedAndSilenceFails(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		multihop bool
		lowest   int
	}{{false, 255}, {true, 250}} {
		path := loopbackPath(tc.multihop)
		s := start(t, &Ports{}, path, route.BFDProfile{MinimumTTL: 250, ReceiveInterval: 10 * time.Millisecond})
		s.await(t, "a packet sent", func(s Status) bool { return s.Sent > 0 })
		hello := packet{state: Init, multiplier: 3, myID: 9, yourID: s.id, desiredTx: 10 * time.Millisecond}
		inject(t, path, tc.lowest-1, hello)
		s.await(t, "the TTL named", func(s Status) bool {
			return s.Err != nil && strings.Contains(s.Err.Error(), "arrive with TTL "+strconv.Itoa(tc.lowest-1))
		})
		inject(t, path, tc.lowest, hello)
		s.await(t, "a failure", func(Status) bool { return s.failures.Load() == 1 })
		if got := s.Status(); got.Received != 1 || got.Err != nil {
			t.Errorf("%+v: status = %+v, want one packet accepted", tc, got)
		}
	}
}

func TestMultihopAcceptsAnyTTLByDefault(t *testing.T) {
	t.Parallel()
	path := loopbackPath(true)
	s := start(t, &Ports{}, path, patient)
	s.await(t, "a packet sent", func(s Status) bool { return s.Sent > 0 })
	inject(t, path, 1, packet{state: Init, multiplier: 3, myID: 9, yourID: s.id, desiredTx: time.Minute})
	s.awaitState(t, Up)
}

func TestPortHeldByAnotherDaemon(t *testing.T) {
	t.Parallel()
	path := loopbackPath(false)
	other, err := listen(t.Context(), path, singleHopPort, sockopt.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := start(t, &Ports{}, path, patient)
	s.await(t, "the port named", func(s Status) bool { return s.Err != nil && strings.Contains(s.Err.Error(), "holds UDP port 3784") })
	other.Close()
	start(t, &Ports{}, path.reversed(), patient)
	s.await(t, "Up with no error", func(s Status) bool { return s.State == Up && s.Err == nil })
}
