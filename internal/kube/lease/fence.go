package lease

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/herald-lb/herald/internal/kube/client"
)

var errNotLeading = errors.New("this replica is not the leader")

// fence keeps a replica from writing while it does not lead.
//
// Cancelling a context is not enough. A process that is paused and resumed runs its
// goroutines in any order, so a request could leave before the timer that ends its
// leadership has fired. The fence looks at the clock as each write reaches the socket.
type fence struct {
	mu       sync.Mutex
	deadline time.Time // zero on a standby
	conns    map[*fencedConn]struct{}
}

// openUntil allows writes up to a deadline. It may extend one that has just passed:
// a renewal succeeds only if no other replica has led meanwhile.
func (f *fence) openUntil(deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = deadline
}

// shut stops all writes. Closing the connections keeps what is queued on them from leaving when this replica next leads.
func (f *fence) shut() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deadline = time.Time{}
	for c := range f.conns {
		_ = c.Conn.Close() // its requests report the failure
	}
	f.conns = nil
}

func (f *fence) isOpen() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	// The monotonic clock stands still while a machine is suspended; the wall clock does not.
	return now.Before(f.deadline) && now.Round(0).Before(f.deadline.Round(0))
}

func (f *fence) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !f.isOpen() {
		return nil, errNotLeading
	}
	conn, err := client.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c := &fencedConn{conn, f}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.conns == nil {
		f.conns = map[*fencedConn]struct{}{}
	}
	f.conns[c] = struct{}{}
	return c, nil
}

type fencedConn struct {
	net.Conn
	fence *fence
}

func (c *fencedConn) Write(b []byte) (int, error) {
	if !c.fence.isOpen() {
		return 0, errNotLeading
	}
	return c.Conn.Write(b)
}

func (c *fencedConn) Close() error {
	c.fence.mu.Lock()
	delete(c.fence.conns, c)
	c.fence.mu.Unlock()
	return c.Conn.Close()
}
