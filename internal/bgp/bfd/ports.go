package bfd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"github.com/herald-lb/herald/internal/bgp/sockopt"
)

const (
	singleHopPort = 3784
	multihopPort  = 4784
	// Packets come from one port in this range (RFC 5881, 4).
	firstSourcePort = 49152
	sourcePorts     = 16384
	maxTTL          = 255
)

func (p Path) port() uint16 {
	if p.Multihop {
		return multihopPort
	}
	return singleHopPort
}

// Ports shares the well-known ports among a process's sessions. A port is held only
// while a session needs it, and only on that session's own address. The zero value is ready.
type Ports struct {
	mu        sync.Mutex         // covers listeners and their sessions
	listeners map[Path]*listener // keyed with no Peer
}

type listener struct {
	conn     *net.UDPConn
	sessions map[netip.Addr]*Session // by the peer's address, with no zone
	done     chan struct{}
}

// join delivers the packets of s to it until leave is called.
func (ps *Ports) join(ctx context.Context, s *Session) (leave func(), err error) {
	key, peer := s.path, s.path.Peer.WithZone("")
	key.Peer = netip.Addr{}

	ps.mu.Lock()
	defer ps.mu.Unlock()
	l := ps.listeners[key]
	if l == nil {
		// No SO_REUSEADDR: with it we would silently take another daemon's packets.
		conn, err := listen(ctx, key, key.port(), sockopt.Options{Device: key.Device, ReceiveTTL: true})
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("another program on this node holds UDP port %d", key.port())
		} else if err != nil {
			return nil, err
		}
		l = &listener{conn: conn, sessions: map[netip.Addr]*Session{}, done: make(chan struct{})}
		if ps.listeners == nil {
			ps.listeners = map[Path]*listener{}
		}
		ps.listeners[key] = l
		go ps.read(l)
	}
	if l.sessions[peer] != nil {
		return nil, fmt.Errorf("another peer already has the one BFD session between %s and %s", key.Local, peer)
	}
	l.sessions[peer] = s
	return func() {
		ps.mu.Lock()
		delete(l.sessions, peer)
		last := len(l.sessions) == 0
		if last {
			delete(ps.listeners, key)
			_ = l.conn.Close()
		}
		ps.mu.Unlock()
		if last {
			<-l.done
		}
	}, nil
}

func (ps *Ports) read(l *listener) {
	defer close(l.done)
	buf, control := make([]byte, 256), make([]byte, 64)
	for {
		n, controlLen, _, from, err := l.conn.ReadMsgUDPAddrPort(buf, control)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		p, err := parsePacket(buf[:n])
		s := ps.find(l, p.yourID, from.Addr().Unmap().WithZone(""))
		switch ttl := sockopt.ReceivedTTL(control[:controlLen]); {
		case s == nil:
		case ttl < s.minimumTTL():
			if err == nil {
				s.dropForTTL(ttl)
			}
		case errors.Is(err, errAuthenticated):
			s.setErr(err)
		case err == nil:
			select {
			case s.inbox <- p:
			default:
			}
		}
	}
}

// find goes by our discriminator once the peer knows it, and by address until then.
func (ps *Ports) find(l *listener, id uint32, from netip.Addr) *Session {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if id == 0 {
		return l.sessions[from]
	}
	for _, s := range l.sessions {
		if s.id == id {
			return s
		}
	}
	return nil
}

// minimumTTL keeps out packets from beyond the link (RFC 5881, 5).
func (s *Session) minimumTTL() int {
	if s.path.Multihop {
		return int(s.profile.MinimumTTL)
	}
	return maxTTL
}

// dropForTTL names the lowest TTL seen, so that paths of unequal length give one message.
func (s *Session) dropForTTL(ttl int) {
	s.lowestTTL = min(s.lowestTTL, ttl)
	advice := "a single-hop session needs 255; make BFD multihop at both ends, or at neither"
	if s.path.Multihop {
		advice = fmt.Sprintf("minimumTtl is %d; lower it in the BFDProfile, or remove it", s.profile.MinimumTTL)
	}
	s.setErr(fmt.Errorf("the router's packets are dropped, since they arrive with TTL %d and %s", s.lowestTTL, advice))
}

func listenSource(ctx context.Context, path Path) (conn *net.UDPConn, err error) {
	for range 64 {
		port := uint16(firstSourcePort + rand.N(sourcePorts))
		conn, err = listen(ctx, path, port, sockopt.Options{Device: path.Device, TTL: maxTTL})
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return conn, err
}

func listen(ctx context.Context, path Path, port uint16, options sockopt.Options) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: options.Control}
	conn, err := config.ListenPacket(ctx, "udp", netip.AddrPortFrom(path.Local, port).String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil //nolint:forcetypeassert // The network is "udp".
}
