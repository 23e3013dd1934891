package speaker

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/herald-lb/herald/internal/kube/cache"
)

const (
	// A change is handed on at once, until batchAfter have come in a row. Then they are
	// gathered for batchInterval, and so share their beacons, MLD reports and BGP updates.
	batchAfter    = 20
	batchInterval = 50 * time.Millisecond
)

// pacer decides when the loop hands changes on.
type pacer struct {
	wake    cache.Signal
	batches *rate.Limiter
}

func newPacer() *pacer {
	return &pacer{
		wake:    cache.NewSignal(),
		batches: rate.NewLimiter(rate.Every(batchInterval), batchAfter),
	}
}

// changed says that there is something to hand on.
func (p *pacer) changed() { p.wake.Raise() }

// wait returns when changes are due, or false when the context ends.
func (p *pacer) wait(ctx context.Context) bool {
	if !p.wake.Wait(ctx) || p.batches.Wait(ctx) != nil {
		return false
	}
	p.wake.Lower()
	return true
}
