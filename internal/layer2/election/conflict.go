package election

import (
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

const (
	maxConflicts   = 16
	conflictMisses = 4
	// nodeAnswers is in how many rounds a node must answer without a claim to count as a
	// conflict. One answer may be its speaker's, sent just before a release or after a claim.
	nodeAnswers = 3
)

// conflicts asks the whole segment who else has this member's addresses. Nothing else would
// show it, since answers go only to the host that asked.
type conflicts struct {
	at        instant
	cursor    int
	found     []conflict
	recheckAt instant
}

type conflict struct {
	AddressConflict
	misses  int
	answers int // rounds in which it answered, up to nodeAnswers
}

func (s *conflict) certain() bool { return s.Node == "" || s.answers == nodeAnswers }

// conflictGap keeps these broadcasts at a fifth of the beacons.
func (e *Election) conflictGap() time.Duration { return 5 * e.segment.interval }

// checkSoon makes c the next claim to be checked, and soon.
func (e *Election) checkSoon(c *claim) {
	a := &e.conflicts
	if a.cursor = c.index; c.index == 0 || a.at > e.now+e.conflictGap() {
		a.at = e.now + e.conflictGap()
	}
	e.scanBy(a.at)
}

// detectConflicts asks for the next of this member's addresses, and returns when to do so again.
func (e *Election) detectConflicts() instant {
	a, n := &e.conflicts, len(e.self.claims)
	if n == 0 || e.starting() || e.health.rx == rxCutOff {
		return never
	}
	if a.at > e.now {
		return a.at
	}
	e.net.ProbeKernel(model.MAC{}, e.self.claims[a.cursor%n].entry.addr)
	a.cursor++
	a.at = e.now + max(e.conflictGap(), e.timers.defend/time.Duration(n))
	return a.at
}

// recheckConflicts asks for the addresses in conflict, and returns when to do so again.
func (e *Election) recheckConflicts() instant {
	a := &e.conflicts
	if len(a.found) == 0 {
		return never
	}
	if a.recheckAt > e.now {
		return a.recheckAt
	}
	before := len(a.found)
	a.found = slices.DeleteFunc(a.found, func(s conflict) bool {
		x := e.entries[s.Addr]
		return s.misses == conflictMisses || x == nil || x.mine == nil || e.conflictWith(s.MAC, x) != s.AddressConflict || e.hasClaim(s.MAC, x)
	})
	if len(a.found) != before {
		e.revision++
	}
	for i := range a.found {
		a.found[i].misses++
		e.net.ProbeKernel(model.MAC{}, a.found[i].Addr)
	}
	a.recheckAt = e.now + e.timers.idle
	return a.recheckAt
}

func (e *Election) hasClaim(mac model.MAC, x *entry) bool {
	p := e.byMAC[mac]
	return p != nil && x.claimOf(p) != nil
}

func (e *Election) conflictWith(mac model.MAC, x *entry) AddressConflict {
	var m Member
	if p := e.byMAC[mac]; p != nil {
		m = p.Member
	} else {
		m, _ = e.speaker(mac)
	}
	return AddressConflict{Addr: x.addr, MAC: mac, Node: m.Node, Interface: m.Interface}
}

// noteConflict notes that a host with no claim to x has spoken for it.
func (e *Election) noteConflict(mac model.MAC, x *entry) {
	if x.mine == nil || e.starting() {
		return
	}
	a := &e.conflicts
	found := e.conflictWith(mac, x)
	i := slices.IndexFunc(a.found, func(o conflict) bool { return o.AddressConflict == found })
	if i < 0 && len(a.found) < maxConflicts {
		i, a.found = len(a.found), append(a.found, conflict{AddressConflict: found, misses: 1})
		e.scanBy(max(a.recheckAt, e.now))
	}
	// A speaker whose beacons are blocked announces in return, which is its claim. A kernel does not.
	if found.Node != "" && i < 0 {
		e.defend(x, e.timers.defend)
	} else if found.Node != "" && !a.found[i].certain() {
		e.defend(x, e.timers.beacon)
	}
	if i < 0 {
		return
	}
	s := &a.found[i]
	if s.misses > 0 && s.answers < nodeAnswers {
		if s.answers++; s.certain() {
			e.revision++
		}
	}
	s.misses = 0
}
