package neighbor

import (
	"slices"
	"time"
)

const (
	// A burst sends batchSize addresses every batchInterval: 5,000 a second, in pieces that
	// fit the receive queues of the hosts that must all hear them.
	batchSize     = 25
	batchInterval = 5 * time.Millisecond
	// minRefreshInterval bounds how often the refresh wakes an idle speaker.
	minRefreshInterval = 250 * time.Millisecond
	// ipv6Rounds is MAX_NEIGHBOR_ADVERTISEMENT (RFC 4861, 7.2.6).
	ipv6Rounds = 3
)

// roundDelays is the wait before each round of an announcement. Each repeat comes more
// than a second later: Linux may ignore a new MAC for that long, and RFC 4861 demands it.
var roundDelays = [...]time.Duration{0, 1100 * time.Millisecond, 2 * time.Second, 4 * time.Second}

// schedule decides which address is announced when. It reads no clock and sends nothing.
type schedule struct {
	refresh time.Duration
	quiet   bool // no repeats and no refresh

	// rounds are queues. All in one have waited equally long, so each is in order of time.
	rounds    [len(roundDelays)][]queued
	batchEnd  time.Time
	batchLeft int

	held        []*entry // what the refresh goes round
	cursor      int
	refreshAt   time.Time
	refreshLeft int
}

// slot is an entry's place in the schedule.
type slot struct {
	index      int    // in held
	generation uint32 // raised to void the entry's queued rounds
	waiting    bool   // its first round is still to come
}

type queued struct {
	entry      *entry
	generation uint32
	due        time.Time
}

// add includes e in the refresh, and reports whether that starts it.
func (s *schedule) add(e *entry, now time.Time) (first bool) {
	e.index = len(s.held)
	s.held = append(s.held, e)
	if e.index == 0 {
		s.refreshAt, s.refreshLeft = now.Add(s.refresh), 0
	}
	return e.index == 0
}

// remove ends all announcements of e.
func (s *schedule) remove(e *entry) {
	e.cancel()
	last := len(s.held) - 1
	s.held[e.index] = s.held[last]
	s.held[e.index].index = e.index
	s.held = slices.Delete(s.held, last, last+1)
}

func (s *slot) cancel() {
	s.generation++
	s.waiting = false
}

// announce starts the rounds of e afresh, unless they are yet to start.
func (s *schedule) announce(e *entry) {
	if e.waiting {
		return
	}
	e.cancel()
	e.waiting = true
	s.rounds[0] = append(s.rounds[0], queued{entry: e, generation: e.generation})
}

func (s *schedule) setQuiet(quiet bool) {
	if s.quiet = quiet; quiet {
		for _, e := range s.held {
			e.cancel()
		}
	}
}

// take returns an address to announce now, or nil. A first round goes before any repeat.
func (s *schedule) take(now time.Time) (e *entry, refresh bool) {
	if !now.Before(s.batchEnd) {
		s.batchLeft = batchSize
	}
	if s.batchLeft == 0 {
		return nil, false
	}
	if e = s.takeRound(now); e == nil {
		if e, refresh = s.takeRefresh(now), true; e == nil {
			return nil, false
		}
	}
	if s.batchLeft == batchSize {
		s.batchEnd = now.Add(batchInterval)
	}
	s.batchLeft--
	return e, refresh
}

func (s *schedule) takeRound(now time.Time) *entry {
	for round := range s.rounds {
		t, ok := s.head(round)
		if !ok || t.due.After(now) {
			continue
		}
		s.rounds[round] = s.rounds[round][1:]
		t.entry.waiting = false
		if next := round + 1; !s.quiet && next < len(s.rounds) && (t.entry.addr.Is4() || next < ipv6Rounds) {
			t.due = now.Add(roundDelays[next])
			s.rounds[next] = append(s.rounds[next], t)
		}
		return t.entry
	}
	return nil
}

// head returns the first in a round's queue that is not void.
func (s *schedule) head(round int) (queued, bool) {
	for i, t := range s.rounds[round] {
		if t.generation == t.entry.generation {
			s.rounds[round] = s.rounds[round][i:]
			return t, true
		}
	}
	s.rounds[round] = nil
	return queued{}, false
}

// takeRefresh spreads the held addresses evenly over the refresh interval.
func (s *schedule) takeRefresh(now time.Time) *entry {
	if !s.refreshes() {
		return nil
	}
	if s.refreshLeft == 0 {
		if now.Before(s.refreshAt) {
			return nil
		}
		each := max(s.refresh/time.Duration(len(s.held)), 1)
		s.refreshLeft = min(int((minRefreshInterval+each-1)/each), len(s.held))
		s.refreshAt = now.Add(each * time.Duration(s.refreshLeft))
	}
	s.refreshLeft--
	s.cursor = (s.cursor + 1) % len(s.held)
	return s.held[s.cursor]
}

func (s *schedule) refreshes() bool { return !s.quiet && s.refresh > 0 && len(s.held) > 0 }

// next returns when take may next have something.
func (s *schedule) next() (at time.Time, ok bool) {
	if ok = s.refreshes(); ok && s.refreshLeft == 0 {
		at = s.refreshAt
	}
	for round := range s.rounds {
		if t, queued := s.head(round); queued && (!ok || t.due.Before(at)) {
			at, ok = t.due, true
		}
	}
	// What falls due during a batch waits for the next, so that repeats go out together.
	if at.Before(s.batchEnd) {
		at = s.batchEnd
	}
	return at, ok
}
