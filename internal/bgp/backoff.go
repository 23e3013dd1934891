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
	if n, ok := errors.AsType[*notification](err); ok && n.persistent() {
		return refused
	}
	if errors.As(err, new(unreachableError)) {
		return unreachable
	}
	return dropped
}

const (
	// stableAfter is how long a session must last to earn an immediate redial.
	stableAfter      = 10 * time.Second
	firstDelay       = 100 * time.Millisecond
	unreachableDelay = 500 * time.Millisecond
	// The first startupDrops dropped connections in a row are put down to a starting router.
	startupDrops = 40
	startupDelay = 250 * time.Millisecond
	droppedDelay = 2 * time.Second
	longestDelay = 30 * time.Second
)

// backoff spaces attempts. The zero value is ready.
type backoff struct {
	last   failure
	streak int // failures like last, in a row
	// These outlive dropped connections, which routers follow a refusal or a reset with.
	refusals, flaps int
}

// next is the gap after an attempt that failed so, having been established or not. The
// first failure of all has none.
func (b *backoff) next(f failure, established bool) time.Duration {
	first := b.last == 0
	if f != b.last || established {
		b.last, b.streak = f, 0
	}
	b.streak++
	var delay time.Duration
	switch {
	case first:
		return 0
	case f == refused:
		b.refusals++
		delay = doubled(time.Second, b.refusals, longestDelay)
	case established:
		b.flaps++
		delay = doubled(firstDelay, b.flaps, longestDelay)
	case f == unreachable:
		b.flaps = 0 // the router went away, so it was not we that it turned down
		delay = doubled(firstDelay, b.streak, unreachableDelay)
	case b.streak <= startupDrops:
		delay = doubled(firstDelay, b.streak, startupDelay)
	default:
		delay = droppedDelay
	}
	// Nodes that lost a router together should not return together (RFC 4271, 10).
	return delay - rand.N(delay/4)
}

// doubled is the nth of first, twice that and so on, up to limit.
func doubled(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(n-1, 16), limit)
}
