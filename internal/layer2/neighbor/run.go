package neighbor

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
)

// kernel opens sockets on one link.
type kernel interface {
	listen(p protocol, promiscuous bool) (socket, error)
	// groupSocket returns a socket that only holds multicast memberships.
	groupSocket() (groupSocket, error)
	// allMulticast opens the adapter's multicast filter until the result is closed.
	allMulticast() (sender, error)
}

type sender interface {
	// write fails rather than wait.
	write(frame []byte) error
	io.Closer
}

// socket carries the frames of one protocol.
type socket interface {
	// read waits for a frame, also while the link is down.
	read(frame []byte) (int, error)
	sender
}

// Run answers and announces until ctx ends or a socket fails, and then closes its
// sockets. The link may go down and up meanwhile.
func (r *Responder) Run(ctx context.Context) error {
	r.opts.Metrics.add(r)
	defer r.opts.Metrics.remove(r)
	g, ctx := errgroup.WithContext(ctx)
	// A join waits for a lock in the kernel, so joins have a goroutine that nothing waits for.
	g.Go(func() error { r.groups.run(ctx); return nil })
	g.Go(func() error { return r.serve(ctx, g) })
	return g.Wait()
}

// serve keeps the right sockets open and sends announcements when they are due.
func (r *Responder) serve(ctx context.Context, g *errgroup.Group) error {
	stopARP, err := r.listen(ctx, g, protocolARP)
	if err != nil {
		return err
	}
	defer stopARP()
	var stopNDP func()
	defer func() {
		if stopNDP != nil {
			stopNDP()
		}
	}()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		// The NDP filter runs on every packet that the link receives, so it is there only when needed.
		switch needed := r.needsNDP(); {
		case needed && stopNDP == nil:
			if stopNDP, err = r.listen(ctx, g, protocolNDP); err != nil {
				return err
			}
		case !needed && stopNDP != nil:
			stopNDP()
			stopNDP = nil
		}

		if next, ok := r.announceDue(); ok {
			timer.Reset(time.Until(next))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.wake:
		case <-timer.C:
		}
	}
}

func (r *Responder) needsNDP() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ipv6 > 0
}

// listen opens a socket and receives on it in g. stop returns at once; closing a
// packet socket takes the kernel tens of milliseconds.
func (r *Responder) listen(ctx context.Context, g *errgroup.Group, p protocol) (stop func(), err error) {
	s, err := r.kernel.listen(p, r.opts.Promiscuous)
	if err != nil {
		return nil, fmt.Errorf("listen for %s on %q: %w", p, r.opts.Link.Name, err)
	}
	r.setSocket(p, s)
	ctx, cancel := context.WithCancel(ctx)
	g.Go(func() error {
		<-ctx.Done()
		return s.Close()
	})
	g.Go(func() error {
		if err := r.receive(p, s); ctx.Err() == nil {
			return fmt.Errorf("receive %s on %q: %w", p, r.opts.Link.Name, err)
		}
		return nil
	})
	return func() {
		r.setSocket(p, nil)
		cancel()
	}, nil
}

func (r *Responder) setSocket(p protocol, s socket) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sockets[p] = s
}

// announceDue sends what the schedule allows now, and returns when to call it again.
// It takes the lock for each address, so that answers get through a burst.
func (r *Responder) announceDue() (next time.Time, ok bool) {
	now := time.Now()
	for r.announceOne(now) {
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.schedule.next()
}

func (r *Responder) announceOne(now time.Time) (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ipv6 > 0 && r.sockets[protocolNDP] == nil {
		return false // serve has been woken, and opens it first
	}
	e, refresh := r.schedule.take(now)
	if e == nil {
		return false
	}
	m := message{kind: announcement, dest: everyone(e.addr), mac: e.mac, target: e.addr}
	sent := r.sendLocked(m)
	// Some routers heed only the request form of a gratuitous ARP, and some only the reply.
	if e.addr.Is4() && !refresh {
		m.kind, m.asker = reply, e.addr
		sent = r.sendLocked(m) || sent
	}
	if sent {
		e.counts[gratuitous]++
	}
	return true
}
