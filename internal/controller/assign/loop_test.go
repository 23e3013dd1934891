package assign

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitIdle(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		// After a break of gap, assigning is busy from time zero until busy. WaitIdle is called at call.
		gap, busy, call, want time.Duration
	}{
		"during a write":         {time.Second, 10 * ms, 5 * ms, 5*ms + headStart},
		"just after a write":     {time.Second, 10 * ms, 15 * ms, headStart - 5*ms},
		"long after a write":     {time.Second, 10 * ms, time.Second, 0},
		"in a stream":            {streamGap / 2, 10 * ms, 5 * ms, 5 * ms},
		"during a burst":         {time.Second, time.Minute, time.Second, maxYield},
		"in a burst without end": {time.Second, time.Hour, maxBurst, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, term := &Loop{}, &term{idle: make(chan struct{}), busySince: time.Now(), idleSince: time.Now().Add(-tc.gap)}
				l.current.Store(term)
				defer time.AfterFunc(tc.busy, func() {
					term.mu.Lock()
					defer term.mu.Unlock()
					term.markIdle(true)
				}).Stop()
				time.Sleep(tc.call)
				start := time.Now()
				l.WaitIdle(t.Context())
				if got := time.Since(start); got != tc.want {
					t.Errorf("waited %v, want %v", got, tc.want)
				}
			})
		})
	}
}
