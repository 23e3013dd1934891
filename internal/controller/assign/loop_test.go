package assign

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitIdle(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		// Assigning is busy from time zero until busy. WaitIdle is called at call.
		busy, call, want time.Duration
	}{
		"during a write":         {10 * ms, 5 * ms, 5 * ms},
		"after a write":          {10 * ms, 15 * ms, 0},
		"during a burst":         {time.Minute, time.Second, maxYield},
		"in a burst without end": {time.Hour, maxBurst, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, leader := &Loop{}, &leader{idle: make(chan struct{}), busySince: time.Now()}
				l.current.Store(leader)
				defer time.AfterFunc(tc.busy, func() {
					leader.mu.Lock()
					defer leader.mu.Unlock()
					leader.markIdle(true)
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
