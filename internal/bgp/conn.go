package bgp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

const (
	// openTimeout is far below the 4 minutes that RFC 4271 suggests, since a router that
	// hangs here would keep the node out of service for as long.
	openTimeout = 30 * time.Second
	// minSendHold is the least time that a router may leave a message unread (RFC 9687).
	minSendHold = 30 * time.Second
	// drainTime is how long routers get to move traffic away before we go.
	drainTime = time.Second
	// closeTime bounds each of the last steps: a blocked write, and the router's own close.
	closeTime = 500 * time.Millisecond
)

// The causes that end a session from our side without a fault. Others are *notification.
var (
	errStopping   = errors.New("the speaker is stopping")
	errRestarting = errors.New("the session restarts with new settings")
)

var errHungUp = errors.New("the router closed the connection")

// conn is one TCP connection to a router. One goroutine writes, and once the session is
// established a second one reads.
type conn struct {
	addrPair
	session    *session
	tcp        net.Conn
	uplink     uplink // as it last was with the session's address
	linkError  error  // why nothing can be sent for now
	frames     frameReader
	negotiated negotiated
	refresh    perFamily[chan struct{}]
	// fail ends the connection. A *notification of our own is sent to the router first.
	fail context.CancelCauseFunc
}

// serve runs the protocol on tcp, closes it, and returns why it ended.
func (s *session) serve(ctx context.Context, tcp net.Conn, e addrPair) error {
	ctx, fail := context.WithCancelCause(ctx)
	c := &conn{
		addrPair: e, session: s, tcp: tcp, uplink: s.uplinkOf(e), frames: newFrameReader(tcp), fail: fail,
		refresh: perFamily[chan struct{}]{make(chan struct{}, 1), make(chan struct{}, 1)},
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	defer tcp.Close()

	// Whatever the router does, no read or write outlasts the end by long.
	stopReading := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	err := c.handshake()
	stopReading()
	if err != nil {
		fail(err)
		_ = tcp.SetDeadline(time.Now().Add(closeTime))
		c.notify(context.Cause(ctx))
		c.closeWrite()
		_, _ = io.Copy(io.Discard, tcp)
		return context.Cause(ctx)
	}
	context.AfterFunc(ctx, func() { _ = tcp.SetWriteDeadline(time.Now().Add(drainTime + closeTime)) })

	readerDone := make(chan struct{})
	reader.Go(func() {
		defer close(readerDone)
		fail(c.readLoop())
	})
	out := newSender(c)
	defer out.stop()
	s.established(fail)
	fail(c.writeLoop(ctx, out))
	cause := context.Cause(ctx)
	c.finish(cause, out, readerDone)

	// Closing with unread data would send a reset, which can overtake our last message. And a
	// router that has closed its side has begun the graceful restart, so BFD may now go down.
	c.closeWrite()
	select {
	case <-readerDone:
	case <-time.After(closeTime):
	}
	return cause
}

// handshake covers the states OpenSent and OpenConfirm.
func (c *conn) handshake() error {
	s := c.session
	ours := open{
		asn:             s.peer.EffectiveASN(),
		id:              routerID(s.peer, s.Node, c.local, c.uplink),
		hold:            min(s.peer.HoldTime, route.MaxHoldTime).Truncate(time.Second),
		families:        perFamily[bool]{offersFamily(s.peer, ipv4), offersFamily(s.peer, ipv6)},
		extendedNextHop: c.local.Is6() && offersFamily(s.peer, ipv4),
		gracefulRestart: s.peer.GracefulRestart,
	}
	if err := c.send(ours.message(s.establishedAt.IsZero())); err != nil {
		return err
	}
	body, err := c.expect(wire.BGP_MSG_OPEN, errInOpenSent)
	if err != nil {
		return err
	}
	theirs, err := parseOpen(body)
	if err != nil {
		return err
	}
	if c.negotiated, err = negotiate(s.peer, ours, theirs); err != nil {
		return err
	}
	if err := c.send(wire.NewBGPKeepAliveMessage()); err != nil {
		// A router that refuses our OPEN may have closed already, with its reason still unread.
		if _, reason := c.read(closeTime); errors.As(reason, new(*notification)) {
			return reason
		}
		return err
	}
	_, err = c.expect(wire.BGP_MSG_KEEPALIVE, errInOpenConfirm)
	return err
}

func (c *conn) expect(kind uint8, otherwise errorCode) ([]byte, error) {
	timeout := openTimeout
	if c.negotiated.hold != 0 {
		timeout = min(timeout, c.negotiated.hold)
	}
	f, err := c.read(timeout)
	if err == nil && f.kind != kind {
		err = newNotification(otherwise, []byte{f.kind}, fmt.Sprintf("the router sent a message of type %d before the session was open", f.kind))
	}
	return f.body, err
}

// read returns a NOTIFICATION as an error. A zero hold time waits for ever.
func (c *conn) read(hold time.Duration) (frame, error) {
	var deadline time.Time
	if hold != 0 {
		deadline = time.Now().Add(hold)
	}
	_ = c.tcp.SetReadDeadline(deadline) // fails only if the read will
	f, err := c.frames.next()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return frame{}, newNotification(errHoldTimer, nil, fmt.Sprintf("the hold timer expired: nothing came from the router for %s", hold))
	case errors.As(err, new(*notification)):
		return frame{}, err
	case err != nil:
		return frame{}, errHungUp
	}
	c.session.counters.received[f.kind].Add(1)
	if f.kind == wire.BGP_MSG_NOTIFICATION {
		return frame{}, parseNotification(f.body)
	}
	return f, nil
}

// readLoop reads an established session. Routes are skipped: they only show that the router lives.
func (c *conn) readLoop() error {
	for {
		f, err := c.read(c.negotiated.hold)
		if err != nil {
			return err
		}
		switch f.kind {
		case wire.BGP_MSG_OPEN:
			return newNotification(errInEstablished, []byte{f.kind}, "the router sent a second OPEN")
		case wire.BGP_MSG_ROUTE_REFRESH:
			// The middle byte is not zero in the markers of RFC 7313, which ask for nothing.
			if family, ok := familyFromWire(binary.BigEndian.Uint16(f.body), f.body[3]); ok && f.body[2] == 0 {
				signal(c.refresh[family])
			}
		}
	}
}

// writeLoop writes to an established session until ctx ends or a write fails.
func (c *conn) writeLoop(ctx context.Context, out *sender) error {
	index := c.uplink.Index
	linkChanged, unsubscribe := c.session.Links.Subscribe(func(l link.Link) bool { return l.Index == index || owns(l, c.local) })
	defer unsubscribe()
	var keepalive <-chan time.Time
	if c.negotiated.keepalive != 0 {
		ticker := time.NewTicker(c.negotiated.keepalive)
		defer ticker.Stop()
		keepalive = ticker.C
	}
	err := c.refreshLink()
	if err == nil {
		err = out.start()
	}
	for err == nil {
		if c.linkError != nil {
			err = c.awaitLink(ctx, out, linkChanged)
			continue
		}
		out.publish()
		select {
		case <-ctx.Done():
			return nil
		case <-keepalive:
			err = c.send(wire.NewBGPKeepAliveMessage())
		case <-c.session.table.wake:
			err = out.update()
		case <-c.refresh[ipv4]:
			err = out.flush(ipv4, true)
		case <-c.refresh[ipv6]:
			err = out.flush(ipv6, true)
		case <-linkChanged:
			if err = c.refreshLink(); err == nil && c.linkError == nil {
				err = out.update()
			}
		}
	}
	return err
}

// awaitLink sends nothing while the link is down, since TCP would repeat a lost segment only long
// after the link is back. Then a KEEPALIVE shows at once whether the router still has the session.
func (c *conn) awaitLink(ctx context.Context, out *sender, linkChanged <-chan struct{}) error {
	for c.linkError != nil {
		c.session.reportInterrupted(c.linkError)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-linkChanged:
		}
		if err := c.refreshLink(); err != nil {
			return err
		}
	}
	c.session.log.Info("BGP session is resumed")
	return errors.Join(c.send(wire.NewBGPKeepAliveMessage()), out.update())
}

// finish sends the last messages of an established session. Under graceful restart there
// are none, since a NOTIFICATION would make the router drop our routes (RFC 4724, 4).
func (c *conn) finish(cause error, out *sender, routerGone <-chan struct{}) {
	stopping, restarting := errors.Is(cause, errStopping), errors.Is(cause, errRestarting)
	switch {
	case (stopping || restarting) && c.negotiated.gracefulRestart:
		// The router is about to freeze what it has, so that had better be current.
		_ = errors.Join(out.flush(ipv4, false), out.flush(ipv6, false))
	case stopping:
		if out.drain() {
			select {
			case <-time.After(drainTime):
			case <-routerGone:
			}
		}
		c.notify(shutdown("Herald's speaker is stopping"))
	case restarting:
		c.notify(newNotification(ceaseReconfigured, nil, cause.Error()))
	default:
		c.notify(cause)
	}
}

// notify sends cause if it is a NOTIFICATION of ours. The connection ends whether or not that works.
func (c *conn) notify(cause error) {
	if n, ok := errors.AsType[*notification](cause); ok && !n.received {
		_ = c.send(n.message())
	}
}

func (c *conn) closeWrite() {
	if tcp, ok := c.tcp.(interface{ CloseWrite() error }); ok {
		_ = tcp.CloseWrite()
	}
}

func (c *conn) send(messages ...*wire.BGPMessage) error {
	if len(messages) == 0 {
		return nil
	}
	limit := max(minSendHold, 2*c.negotiated.hold)
	stuck := time.AfterFunc(limit, func() {
		c.fail(fmt.Errorf("the router read nothing of what we sent for %s", limit))
		_ = c.tcp.Close()
	})
	defer stuck.Stop()
	for _, m := range messages {
		b, err := m.Serialize()
		if err != nil {
			return fmt.Errorf("encode a message: %w", err)
		}
		if _, err := c.tcp.Write(b); err != nil {
			return errHungUp
		}
		c.session.counters.sent[m.Header.Type].Add(1)
		stuck.Reset(limit)
	}
	return nil
}
