package speaker

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/kube/cache"
)

func TestBatches(t *testing.T) {
	const ms = time.Millisecond
	changed := cache.Signal.Raise
	for name, tc := range map[string]struct {
		flood, one func(cache.Signal)
		// passes is how many a second the flood causes, and wait the longest that one more change waits in it.
		passes int
		wait   time.Duration
	}{
		"a change alone":         {func(cache.Signal) {}, changed, 0, 0},
		"a change among changes": {changed, changed, 20, 50 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := cache.NewSignal()
				passes := make(chan time.Time, 10_000)
				go inBatches(t.Context(), p, func() { passes <- time.Now() })
				flood := func(d time.Duration) (n int) {
					for range d / ms {
						tc.flood(p)
						time.Sleep(ms)
					}
					for synctest.Wait(); len(passes) > 0; n++ {
						<-passes
					}
					return n
				}
				flood(3*time.Second + 10*ms)
				if got := flood(time.Second); got != tc.passes {
					t.Errorf("%d passes in a second, want %d", got, tc.passes)
				}
				start := time.Now()
				tc.one(p)
				if got := (<-passes).Sub(start); got > tc.wait {
					t.Errorf("waited %v, want at most %v", got, tc.wait)
				}
			})
		})
	}
}
