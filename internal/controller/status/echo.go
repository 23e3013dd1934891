package status

import (
	"context"
	"sync"
	"time"
)

// echoTimeout is how long a write may take to come back through a watch.
const echoTimeout = 5 * time.Second

// echo lets a worker wait until a mirror shows its write. Without that, the next look
// at the same Service could see the state before the write, and repeat it.
type echo struct {
	mu   sync.Mutex
	next chan struct{} // closed at the next change; nil if nobody waits
}

// changed is called after each change to a mirror.
func (e *echo) changed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.next != nil {
		close(e.next)
		e.next = nil
	}
}

func (e *echo) wait(ctx context.Context, shown func() bool) {
	ctx, cancel := context.WithTimeout(ctx, echoTimeout)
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
