package bgp

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/bgp/bfd"
	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

const (
	// minBFDWait and maxBFDWait bound the wait for BFD before the first connection. A router
	// whose BFD session is down sends one packet a second.
	minBFDWait = 2 * time.Second
	maxBFDWait = 5 * time.Second
	// bfdSettleTime lets a router act on BFD coming up before we connect. FRR resets
	// a session that it establishes at the same moment.
	bfdSettleTime = 500 * time.Millisecond
)

// shared is what all sessions of a Speaker have in common.
type shared struct {
	Options
	synced    chan struct{}
	bfdPorts  bfd.Ports
	dial      func(context.Context, route.Peer, addrPair) (net.Conn, error)
	neighbors func(index int) ([]link.Neighbor, error)
}

// session keeps a connection to one peer for as long as the peer's settings stay the same.
type session struct {
	*shared
	peer     route.Peer
	table    *table
	log      *zap.Logger
	counters counters
	cancel   context.CancelCauseFunc // nil until the session runs
	done     chan struct{}

	// These belong to the goroutine of run.
	establishedAt time.Time // zero until the first connection is established
	discovery     *routerDiscovery
	bfdPath       bfd.Path
	stopBFD       func()

	mu     sync.Mutex // covers what follows
	report report
	bfd    *bfd.Session
	abort  context.CancelCauseFunc // ends the established connection, if there is one
}

func (s *session) run(ctx context.Context) {
	if s.peer.Unusable != "" {
		s.log.Warn("BGP peer is not dialled", zap.String("reason", s.peer.Unusable))
		return
	}
	// A router drops what we do not send again before End-of-RIB, so a partial table must never go out.
	for _, ready := range []<-chan struct{}{s.synced, s.Links.Synced()} {
		select {
		case <-ready:
		case <-ctx.Done():
			return
		}
	}
	defer s.stopDiscovery()
	// BFD says AdminDown after the connection has closed. Many releases of FRR take
	// AdminDown for a failure, and end with a NOTIFICATION a session that is still up.
	defer func() { s.stopBFD() }()
	linkChanged, unsubscribe := s.Links.Subscribe(func(l link.Link) bool { return concerns(s.peer, l) })
	defer unsubscribe()
	s.reportConnecting()
	var retry backoff
	for ctx.Err() == nil {
		started := time.Now()
		err := s.attempt(ctx)
		established, lasted := s.reportDown(err, ctx.Err() != nil)
		if lasted >= stableAfter {
			retry = backoff{}
		}
		delay := retry.next(classify(err), established)
		if s.peer.ConnectTime != 0 && delay != 0 {
			delay = s.peer.ConnectTime
		}
		if classify(err) == unreachable {
			pause(ctx, delay-time.Since(started), linkChanged)
		} else {
			pause(ctx, delay, nil)
		}
	}
}

func (s *session) attempt(ctx context.Context) error {
	e, err := s.locate(ctx)
	if err != nil {
		return err
	}
	if s.peer.BFD != nil {
		// Both ends must agree on the number of hops. This is FRR's rule.
		multihop := s.peer.Multihop || s.peer.IBGP() && !adjacent(s.Links.Links(), e.router)
		s.runBFD(ctx, bfd.Path{Local: e.local, Peer: e.router, Device: s.peer.Device(), Multihop: multihop})
	}
	if u := s.uplinkOf(e); attachedTo(s.peer, u.Link) && !u.Carrier {
		return noCarrier(u.Link)
	}
	tcp, err := s.dial(ctx, s.peer, e)
	if err != nil {
		return s.explainDial(err, e)
	}
	return s.serve(ctx, tcp, e)
}

// runBFD makes sure that BFD watches path. It outlives single connections.
func (s *session) runBFD(ctx context.Context, path bfd.Path) {
	if path == s.bfdPath {
		return
	}
	s.stopBFD()
	settled, done := make(chan struct{}, 1), make(chan struct{})
	var bfdSession *bfd.Session
	bfdSession = bfd.NewSession(&s.bfdPorts, path, *s.peer.BFD, func(failed bool) {
		status := bfdSession.Status()
		if status.State == bfd.Up || status.Err != nil {
			signal(settled)
		}
		s.bfdChanged(status, failed)
	})
	bfdCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.bfdPath, s.stopBFD = path, func() { cancel(); <-done }
	s.mu.Lock()
	s.bfd = bfdSession
	s.mu.Unlock()
	go func() {
		defer close(done)
		bfdSession.Run(bfdCtx)
	}()
	if s.peer.GracefulRestart {
		// If our predecessor was killed, the router's BFD session may still be up. It has to go
		// down first, or it would take the new BGP session and the kept routes with it.
		pause(ctx, min(minBFDWait+bfdSession.DetectionTime(), maxBFDWait), settled)
		pause(ctx, bfdSettleTime, nil)
	}
}

// pause waits for d to pass, ctx to end, or early to receive.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(d):
	}
}

func (s *session) bfdChanged(status bfd.Status, failed bool) {
	switch {
	case status.Err != nil:
		s.log.Warn("BGP runs without BFD", zap.Error(status.Err))
	case failed:
		s.log.Warn("BFD session failed")
		s.mu.Lock()
		if s.abort != nil {
			s.abort(newNotification(ceaseBFDDown, nil, "BFD lost contact with the router"))
		}
		s.mu.Unlock()
	case status.State == bfd.Up:
		s.log.Info("BFD session is up")
	}
	s.OnChange()
}

// closeCause is the cause with which s ends when next takes its place. The router keeps our
// routes meanwhile only if the new session is sure to be the one that refreshes them.
func (s *session) closeCause(next route.Peer) error {
	p := s.peer
	if next.GracefulRestart && next.Unusable == "" && next.Endpoint() == p.Endpoint() && next.Source == p.Source && next.VRF == p.VRF {
		return errRestarting
	}
	return newNotification(ceaseReconfigured, nil, errRestarting.Error())
}

var errNoSession = errors.New("the router closed the connection without opening a session: add this node's address as a neighbor there")
