package cache

import (
	"context"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// Signal wakes a loop. It has room for one call, so a burst of changes costs one pass.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for the signal and lowers it. It returns false if the context ended instead.
func (s Signal) Wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// Lower reports whether the signal was raised.
func (s Signal) Lower() bool {
	select {
	case <-s:
		return true
	default:
		return false
	}
}

// Notify raises the signals, in order, at each change in a cache.
func Notify[T any](c *Cache[T], signals ...Signal) (cancel func()) {
	return c.Subscribe(func(model.Key, *T, *T) {
		for _, s := range signals {
			s.Raise()
		}
	})
}

// Sleep waits, and reports whether the context is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
