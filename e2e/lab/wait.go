package lab

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Patience is how long Eventually waits. It is generous so that a busy machine fails nothing.
const Patience = 90 * time.Second

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks an error that waiting will not mend, so that Eventually gives up at once.
func Permanent(err error) error { return permanentError{err} }

// Eventually calls check until it passes, for at most Patience, and else returns its last error.
func (l *Lab) Eventually(check func() error) error { return Within(l.ctx, Patience, check) }

// Within calls check until it passes or the time is up, and then returns its last error.
func Within(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		err := check()
		if err == nil || errors.As(err, new(permanentError)) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", limit, err)
		}
		if ended := Sleep(ctx, pause); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

// Consistently calls check again and again for a time, and returns its first error.
func Consistently(ctx context.Context, period time.Duration, check func() error) error {
	for start := time.Now(); ; {
		if err := check(); err != nil {
			return fmt.Errorf("after %v: %w", time.Since(start).Round(time.Millisecond), err)
		}
		if time.Since(start) >= period {
			return nil
		}
		if err := Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Sleep sleeps, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
