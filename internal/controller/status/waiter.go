package status

import (
	"context"
	"sync"
	"time"
)

// watchTimeout is how long a write may take to come back through a watch.
const watchTimeout = 5 * time.Second

// cacheWaiter lets a worker wait until a cache shows its write. Without that, the next look
// at the same Service could see the state before the write, and repeat it.
type cacheWaiter struct {
	mu   sync.Mutex
	next chan struct{} // closed at the next change; nil if nobody waits
}

// changed is called after each change to a cache.
func (e *cacheWaiter) changed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.next != nil {
		close(e.next)
		e.next = nil
	}
}

func (e *cacheWaiter) wait(ctx context.Context, shown func() bool) {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	for ctx.Err() == nil {
		e.mu.Lock()
		if e.next == nil {
			e.next = make(chan struct{})
		}
		next := e.next
		e.mu.Unlock()
		if shown() {
			return
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}
