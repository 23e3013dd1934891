package bgp

import (
	"errors"
	"math/rand/v2"
	"time"
)

// failure sorts errors by how soon another attempt is worth while.
type failure uint8

const (
	// unreachable costs the router nothing, and ends at an instant that we cannot foresee.
	unreachable failure = iota + 1
	// dropped is what a router does while it starts, and for good if it does not know us.
	dropped
	// refused is a disagreement that lasts until someone changes a setting.
	refused
)

func classify(err error) failure {
	if n, ok := errors.AsType[*notification](err); ok && n.lasting() {
		return refused
	}
	if errors.As(err, new(unreachableError)) {
		return unreachable
	}
	return dropped
}

const (
	// stableAfter is how long a session must last to earn an immediate redial.
	stableAfter = 10 * time.Second
	firstDelay  = 100 * time.Millisecond
	eagerDelay  = time.Second
	// eagerDrops is how many dropped connections in a row are put down to a starting router.
	eagerDrops   = 30
	droppedDelay = 5 * time.Second
	refusedDelay = 30 * time.Second
)

// backoff spaces the starts of attempts. The zero value is ready.
type backoff struct {
	last     failure
	streak   int // failures like last, in a row
	refusals int // these outlive other failures, since routers drop connections for a while after refusing one
}

// next is the gap after an attempt that failed so. The first failure of all has none.
func (b *backoff) next(f failure) time.Duration {
	first := b.last == 0
	if f != b.last {
		b.last, b.streak = f, 0
	}
	b.streak++
	delay := min(firstDelay<<min(b.streak-1, 8), eagerDelay)
	switch {
	case first:
		return 0
	case f == refused:
		delay = min(time.Second<<min(b.refusals, 8), refusedDelay)
		b.refusals++
	case f == dropped && b.streak > eagerDrops:
		delay = droppedDelay
	}
	// Nodes that lost a router together should not return together (RFC 4271, 10).
	return delay - rand.N(delay/4) //nolint:gosec // Jitter is no secret.
}
