package speaker

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/herald-lb/herald/internal/kube/cache"
)

const (
	// A change is handed on at once, until batchAfter have come in a row. Then they are
	// gathered for batchInterval, and so share their beacons, MLD reports and BGP updates.
	batchAfter    = 20
	batchInterval = 50 * time.Millisecond
	// Services that get their first address are gathered for longer: no connection waits for them.
	newcomerInterval = 200 * time.Millisecond
)

// pacer decides when the loop hands changes on.
type pacer struct {
	wake      cache.Signal
	batches   *rate.Limiter
	newcomers *rate.Limiter
	gathering atomic.Bool // a timer will raise wake
}

func newPacer(failover time.Duration) *pacer {
	// A speaker that held a new address back for the failover time would lose it to the next in rank.
	interval := min(newcomerInterval, failover*2/3)
	return &pacer{
		wake:      cache.NewSignal(),
		batches:   rate.NewLimiter(rate.Every(batchInterval), batchAfter),
		newcomers: rate.NewLimiter(rate.Every(interval), batchAfter),
	}
}

// changed says that there is something to hand on.
func (p *pacer) changed() { p.wake.Raise() }

// newcomer is changed for a Service's first address.
func (p *pacer) newcomer() {
	if !p.gathering.CompareAndSwap(false, true) {
		return
	}
	done := func() {
		p.gathering.Store(false)
		p.changed()
	}
	if delay := p.newcomers.Reserve().Delay(); delay > 0 {
		time.AfterFunc(delay, done)
	} else {
		done()
	}
}

// wait returns when changes are due, or false when the context ends.
func (p *pacer) wait(ctx context.Context) bool {
	if !p.wake.Wait(ctx) || p.batches.Wait(ctx) != nil {
		return false
	}
	p.wake.Lower()
	return true
}
