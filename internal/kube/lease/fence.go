package lease

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/connrotation"

	"github.com/herald-lb/herald/internal/kube/client"
)

var errNotLeading = errors.New("this replica is not the leader")

// fence keeps a replica from writing while it does not lead.
//
// Cancelling a context is not enough. A process that is paused and resumed runs its
// goroutines in any order, so a request could leave before the timer that ends its
// leadership has fired. The fence looks at the clock as each write reaches the socket.
type fence struct {
	deadline atomic.Pointer[time.Time] // nil on a standby
	conns    *connrotation.ConnectionTracker
}

func newFence() *fence { return &fence{conns: connrotation.NewConnectionTracker()} }

// openUntil allows writes up to a deadline. It may extend one that has just passed:
// a renewal succeeds only if no other replica has led meanwhile.
func (f *fence) openUntil(deadline time.Time) { f.deadline.Store(&deadline) }

// shut stops all writes. Closing the connections keeps what is queued on them from leaving when this replica next leads.
func (f *fence) shut() {
	f.deadline.Store(nil)
	f.conns.CloseAll()
}

func (f *fence) isOpen() bool {
	now, deadline := time.Now(), f.deadline.Load()
	// The monotonic clock stands still while a machine is suspended; the wall clock does not.
	return deadline != nil && now.Before(*deadline) && now.Round(0).Before(deadline.Round(0))
}

func (f *fence) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !f.isOpen() {
		return nil, errNotLeading
	}
	conn, err := client.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return f.conns.Track(&fencedConn{conn, f}), nil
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
