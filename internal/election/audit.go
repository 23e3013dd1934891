package election

import (
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/link"
)

const (
	maxStrangers   = 16
	strangerMisses = 4
)

// audit asks the whole segment who else has this member's addresses. Nothing else would
// show it, since answers go only to the host that asked.
type audit struct {
	at        instant
	cursor    int
	strangers []stranger
	recheckAt instant
}

type stranger struct {
	Stranger
	misses int
}

// auditGap keeps these broadcasts at a fifth of the beacons.
func (e *Election) auditGap() time.Duration { return 5 * e.census.interval }

// watchNew makes c the next claim to be audited, and soon.
func (e *Election) watchNew(c *claim) {
	c.entry.claimed = e.now
	a := &e.audit
	if a.cursor = c.index; c.index == 0 || a.at > e.now+e.auditGap() {
		a.at = e.now + e.auditGap()
	}
	e.scanBy(a.at)
}

func (e *Election) auditAddresses() {
	a := &e.audit
	if len(a.strangers) > 0 && e.due(a.recheckAt) {
		e.recheckStrangers()
	}
	n := len(e.self.claims)
	if n == 0 || e.starting || e.hearing.state == cutOff || !e.due(a.at) {
		return
	}
	e.net.ProbeNode(link.MAC{}, e.self.claims[a.cursor%n].entry.addr)
	a.cursor++
	a.at = e.now + max(e.auditGap(), e.timers.grace/time.Duration(n))
	e.scanBy(a.at)
}

func (e *Election) recheckStrangers() {
	a := &e.audit
	before := len(a.strangers)
	a.strangers = slices.DeleteFunc(a.strangers, func(s stranger) bool {
		x := e.entries[s.Addr]
		return s.misses == strangerMisses || x == nil || x.mine == nil || e.isSpeaker(s.MAC)
	})
	if len(a.strangers) != before {
		e.revision++
	}
	for i := range a.strangers {
		a.strangers[i].misses++
		e.net.ProbeNode(link.MAC{}, a.strangers[i].Addr)
	}
	a.recheckAt = e.now + e.timers.idle
	e.scanBy(a.recheckAt)
}

func (e *Election) noteStranger(mac link.MAC, x *entry) {
	if x.mine == nil || e.starting {
		return
	}
	a := &e.audit
	s := Stranger{Addr: x.addr, MAC: mac}
	if i := slices.IndexFunc(a.strangers, func(o stranger) bool { return o.Stranger == s }); i >= 0 {
		a.strangers[i].misses = 0
	} else if len(a.strangers) < maxStrangers {
		a.strangers = append(a.strangers, stranger{Stranger: s})
		e.scanBy(max(a.recheckAt, e.now))
		e.revision++
	}
}
