package election

import (
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

const (
	maxStrangers   = 16
	strangerMisses = 4
	// nodeAnswers is in how many rounds a node must answer without a claim to count as a
	// stranger. One answer may be its speaker's, sent just before a release or after a claim.
	nodeAnswers = 3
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
	AddressConflict
	misses  int
	answers int // rounds in which it answered, up to nodeAnswers
}

func (s *stranger) certain() bool { return s.Node == "" || s.answers == nodeAnswers }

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
	e.net.ProbeKernel(model.MAC{}, e.self.claims[a.cursor%n].entry.addr)
	a.cursor++
	a.at = e.now + max(e.auditGap(), e.timers.defend/time.Duration(n))
	e.scanBy(a.at)
}

func (e *Election) recheckStrangers() {
	a := &e.audit
	before := len(a.strangers)
	a.strangers = slices.DeleteFunc(a.strangers, func(s stranger) bool {
		x := e.entries[s.Addr]
		return s.misses == strangerMisses || x == nil || x.mine == nil || e.strangerAt(s.MAC, x) != s.AddressConflict || e.hasClaim(s.MAC, x)
	})
	if len(a.strangers) != before {
		e.revision++
	}
	for i := range a.strangers {
		a.strangers[i].misses++
		e.net.ProbeKernel(model.MAC{}, a.strangers[i].Addr)
	}
	a.recheckAt = e.now + e.timers.idle
	e.scanBy(a.recheckAt)
}

func (e *Election) hasClaim(mac model.MAC, x *entry) bool {
	p := e.byMAC[mac]
	return p != nil && x.claimOf(p) != nil
}

func (e *Election) strangerAt(mac model.MAC, x *entry) AddressConflict {
	var m Member
	if p := e.byMAC[mac]; p != nil {
		m = p.Member
	} else {
		m, _ = e.speaker(mac)
	}
	return AddressConflict{Addr: x.addr, MAC: mac, Node: m.Node, Interface: m.Interface}
}

// noteStranger notes that a host with no claim to x has spoken for it.
func (e *Election) noteStranger(mac model.MAC, x *entry) {
	if x.mine == nil || e.starting {
		return
	}
	a := &e.audit
	found := e.strangerAt(mac, x)
	i := slices.IndexFunc(a.strangers, func(o stranger) bool { return o.AddressConflict == found })
	if i < 0 && len(a.strangers) < maxStrangers {
		i, a.strangers = len(a.strangers), append(a.strangers, stranger{AddressConflict: found, misses: 1})
		e.scanBy(max(a.recheckAt, e.now))
	}
	// A speaker whose beacons are blocked announces in return, which is its claim. A kernel does not.
	if found.Node != "" && i < 0 {
		e.defend(x, e.timers.defend)
	} else if found.Node != "" && !a.strangers[i].certain() {
		e.defend(x, e.timers.beacon)
	}
	if i < 0 {
		return
	}
	s := &a.strangers[i]
	if s.misses > 0 && s.answers < nodeAnswers {
		if s.answers++; s.certain() {
			e.revision++
		}
	}
	s.misses = 0
}
