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

// inBatches calls handle for each batch of changes, until the context ends.
func inBatches(ctx context.Context, changed cache.Signal, handle func()) {
	batches := rate.NewLimiter(rate.Every(batchInterval), batchAfter)
	for changed.Wait(ctx) && batches.Wait(ctx) == nil {
		changed.Lower()
		handle()
	}
}
