package election

import (
	"bytes"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// decide reviews the entries that the current call has touched.
func (e *Election) decide() {
	for i := 0; i < len(e.touched); i++ { //nolint:intrange // A review may touch more.
		x := e.touched[i]
		x.touched = false
		e.review(x)
	}
	clear(e.touched)
	e.touched = e.touched[:0]
}

// review is the one place that decides what to do about an address.
func (e *Election) review(x *entry) {
	e.dropSuperseded(x)
	due := never
	switch {
	case e.starting:
	case x.mine != nil:
		due = e.reviewHeld(x)
	default:
		due = e.reviewUnheld(x)
	}
	e.serve(x)
	if e.health.state == cutOff {
		x.announceAt = never
	}
	if x.announceAt <= e.now {
		e.announce(x)
	}
	e.schedule(x, min(due, x.announceAt))
	if x.want == nil && x.mine == nil && len(x.rivals) == 0 && !x.touched {
		delete(e.entries, x.addr)
	}
}

// dropSuperseded drops what an absent speaker cannot take back itself: its claim to an
// address that has since been taken over.
func (e *Election) dropSuperseded(x *entry) {
	var term uint32
	if x.mine != nil && !e.starting {
		term = x.mine.term
	}
	for _, c := range x.rivals {
		if c.peer.state == live {
			term = max(term, c.term)
		}
	}
	e.dropRivals(x, func(c *claim) bool { return c.term < term && (c.peer.state == away || c.peer.state == starting) })
}

// reviewHeld keeps, offers or releases this member's claim, and returns when to look again.
func (e *Election) reviewHeld(x *entry) instant {
	if !x.wanted() {
		e.release(x, "")
		return never
	}
	if offered := x.candidate(&e.self.Member) == nil; offered != x.mine.offered {
		e.putClaim(e.self, x, x.mine.term, offered)
		x.since = e.now
	}
	contested, unconfirmed := false, false
	for _, r := range x.rivals {
		unconfirmed = unconfirmed || !r.peer.confirmed // a report's claim, whose node is still being probed
		if !r.stands() || !r.peer.confirmed {
			continue
		}
		if x.mine.offered || e.partition.ownFault || e.losesTo(r) {
			e.release(x, r.peer.Node)
			return never
		}
		contested = contested || (r.peer.state == live && r.term == x.mine.term)
	}
	switch {
	case x.mine.offered && e.now >= x.since+e.timers.linger:
		e.release(x, "")
	case x.mine.offered:
		return x.since + e.timers.linger
	case contested && e.breaksTies(x) && e.partition.open: // it may not raise the term
		e.release(x, x.holder().peer.Node)
	case contested && e.breaksTies(x), !contested && !unconfirmed && x.mine.term == 0 && !e.listening && e.mayRaiseTerms():
		e.putClaim(e.self, x, x.term+1, false)
		x.announceAt = e.now
	}
	return never
}

// losesTo reports whether this member's claim must give way to a standing one.
func (e *Election) losesTo(r *claim) bool {
	x, p := r.entry, r.peer
	switch {
	case p.state == filtered:
		// Its term is unknown. The wait gives a beacon that is merely late the time to arrive.
		return r.answered && e.now-p.filtered >= e.timers.failover && e.outranked(x, p)
	case p.state == live && (p.flags&Blocked != 0 || e.segment.blocked):
		return e.outranked(x, p)
	case r.term != x.mine.term:
		return r.term > x.mine.term
	default:
		return p.state == live && p.inSync() && e.before(p) && e.outranked(x, p)
	}
}

// breaksTies reports whether it falls to this member to settle claims of equal term, by
// yielding or by raising its own. One decides for all, because their views of rank may differ.
func (e *Election) breaksTies(x *entry) bool {
	for _, r := range x.rivals {
		if r.stands() && r.peer.state == live && r.term == x.mine.term && (!r.peer.inSync() || !e.before(r.peer)) {
			return false
		}
	}
	return true
}

func (e *Election) before(p *peer) bool { return bytes.Compare(e.self.MAC[:], p.MAC[:]) < 0 }

func (e *Election) release(x *entry, to string) {
	e.dropClaim(x.mine)
	x.vacated = CauseHandover
	e.net.Record(Event{Kind: Yielded, Addr: x.addr, Node: to})
}

// reviewUnheld claims x if it is this member's turn, or returns when that will be.
func (e *Election) reviewUnheld(x *entry) instant {
	reason := e.reasonToClaim(x)
	if reason != x.reason {
		x.reason, x.since = reason, e.now
	}
	if reason == noCause {
		return never
	}
	// The wait after its own last claim ends every round of reviews, whatever peers have sent.
	if turn := max(e.turn(x), x.claimed+probeGap(e.timers.beacon)); turn > e.now {
		return turn
	}
	term := x.term + 1
	if !e.mayRaiseTerms() {
		term = 0
	}
	e.checkSoon(e.putClaim(e.self, x, term, false))
	x.reason, x.announceAt = noCause, e.now
	x.preempted = x.preempted || reason == CausePreferred
	e.net.Record(Event{Kind: Claimed, Addr: x.addr, Cause: reason})
	return never
}

func (e *Election) reasonToClaim(x *entry) Cause {
	me := x.candidate(&e.self.Member)
	if me == nil || e.listening || e.health.state == cutOff {
		return noCause
	}
	h := x.holder()
	if h == nil {
		return x.vacancy()
	}
	switch theirs := x.candidate(&h.peer.Member); {
	case h.peer.confirmed && !e.mayRaiseTerms(): // a claim with term 0 would lose at once
	case theirs == nil && (x.mayUnseat || h.peer.state == away):
		// A claim that is newer than this view may rest on a newer view. Leaving it alone
		// is what keeps speakers whose views differ from taking turns.
		return CauseHandover
	case theirs != nil && theirs.Weight < me.Weight && h.peer.state == live && !x.preempted && !e.segment.blocked:
		return CausePreferred
	}
	return noCause
}

// vacancy says why no claim to x stands.
func (x *entry) vacancy() Cause {
	switch {
	case len(x.rivals) == 0:
		return x.vacated
	case x.rivals[0].offered:
		return CauseHandover
	}
	return CauseCutOff
}

// turn returns when this member claims x, unless one ahead of it does first.
func (e *Election) turn(x *entry) instant {
	q := e.queue(x)
	wait := func(each time.Duration) time.Duration { return time.Duration(q.running) * each }
	switch x.reason {
	case CausePreferred:
		return max(x.since+e.timers.preempt, e.stableSince+e.timers.preempt<<e.flaps) + wait(e.timers.step)
	case CauseNew:
		// Nobody's connections hang on it yet, so there is time for the right node to get it.
		turn := x.since + wait(e.timers.failover)
		if x.removed {
			turn += e.timers.failover // this view is probably about to follow
		}
		if q.starting {
			turn = max(turn, x.since+e.timers.warmup)
		} else if q.unheard {
			turn = max(turn, e.timers.warmup)
		}
		return turn
	default:
		return x.since + wait(e.timers.step)
	}
}

// serve answers for x with this member's MAC, with that of a holder whose speaker is away, or not at all.
func (e *Election) serve(x *entry) {
	var mac model.MAC
	if x.want == nil || e.starting {
		return
	}
	if x.mine != nil {
		mac = e.self.MAC
	} else if h := x.holder(); h != nil && e.proxies() && h.peer.confirmed && (h.peer.state == away || h.peer.state == starting) {
		mac = h.peer.MAC
	}
	if mac != x.served {
		x.served = mac
		e.net.AnswerFor(x.addr, mac)
	}
}

// proxies reports whether this member is one of those that look after absent speakers.
func (e *Election) proxies() bool {
	return e.segment.designated && !e.listening && e.health.state == inTouch
}

// defend has x announced again, since another host has spoken for it, but no sooner than gap after the last time.
func (e *Election) defend(x *entry, gap time.Duration) {
	if x.mine != nil && !x.mine.offered && !e.starting {
		x.announceAt = min(x.announceAt, max(e.now, x.announced+gap))
		e.touch(x)
	}
}

func (e *Election) announce(x *entry) {
	if x.mine.offered {
		x.announceAt = never
		return
	}
	if e.listening && e.health.state == inTouch {
		x.announceAt = e.now + e.timers.beacon // it may yet turn out to be another's
		return
	}
	x.announceAt, x.announced = never, e.now
	e.out.announce = append(e.out.announce, x)
}
