package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// segment is what follows from all peers together.
type segment struct {
	interval   time.Duration // between a holder's beacons
	designated bool          // at most one running member has a lower MAC
	blocked    bool          // some speaker has been filtered for a while
	outOfStep  bool          // some peer's claims are not all known
}

// scan does the timed work that concerns members rather than addresses, and works out when it is next due.
func (e *Election) scan() {
	e.scanAt, e.scanned = never, e.now
	e.count()
	suspecting := slices.ContainsFunc(e.peers, func(p *peer) bool { return e.now >= p.heard+overdue(p.interval) })
	e.watchLink(suspecting)
	var asks []model.MAC
	for i := len(e.peers) - 1; i >= 0 && e.health.state == inTouch; i-- {
		p := e.peers[i]
		switch {
		case e.watchNode(p):
			e.losePeer(p, p.polledSince)
		case p.state != live:
			e.watchSpeaker(p)
		case !p.inSync() && e.due(p.askAt):
			asks = append(asks, p.MAC)
			p.askAt = e.now + e.segment.interval
			e.scanBy(p.askAt)
		}
	}
	e.ask(asks)
	e.watchPartition()
	e.refreshTargets()
	e.detectConflicts()
	e.finishListening()
}

// nextScan leaves a gap between scans where they are costly, though less than between two probes.
func (e *Election) nextScan() instant {
	return max(e.scanAt, e.scanned+min(time.Duration(len(e.peers))*scanCost, probeGap(e.segment.interval)/2))
}

func (e *Election) count() {
	var c segment
	holders, lower := 1, 0
	for _, p := range e.peers {
		if len(p.claims) > 0 || p.advertised != 0 || p.state == starting {
			holders++
		}
		if p.state == live && p.flags&Isolated == 0 && !e.before(p) {
			lower++
		}
		c.outOfStep = c.outOfStep || (p.state == live && !p.inSync())
		c.blocked = c.blocked || (p.filtered != never && e.due(p.filtered+e.timers.idle))
	}
	c.interval = max(e.timers.beacon, time.Duration(holders)*perHolder)
	c.designated = lower < 2
	if c.blocked != e.segment.blocked {
		e.out.urgent = true
		e.revision++
		e.touchAll()
	}
	if c.designated != e.segment.designated {
		for _, p := range e.peers {
			if p.state != live {
				e.touchClaims(p)
			}
		}
	}
	e.segment = c
}

// watchNode probes a peer that is overdue, and reports whether its node is gone. The
// verdict rests on a number of probes, not on a time, so that a busy process is slow to
// reach it rather than wrong.
func (e *Election) watchNode(p *peer) (gone bool) {
	if !e.due(p.heard+overdue(p.interval)) || (p.probes > 0 && !e.due(p.probeAt)) {
		return false
	}
	limit := probeLimit
	unanswered := p.probes > 1 && !e.answeredSince(p.heard+overdue(p.interval))
	if unanswered {
		limit *= 3 // the probes may not be getting out, so only more lost beacons will do
		if e.now >= p.heard+overdue(p.interval)+time.Duration(limit)*probeGap(p.interval) {
			e.health.noteMute(e.now)
		}
		if e.leavesToOthers() {
			p.probes = min(p.probes, probeLimit/2) // the rest must go unanswered once they do get out
		}
	}
	switch {
	case p.probes < limit:
		e.probe(p, p.probes > 0)
		if p.probes <= pollAfter {
			p.polledSince = e.now
		}
		if p.probes >= pollAfter {
			e.pollSilentHosts(p.polledSince)
		}
		if p.probes++; p.probes == 1 {
			p.probeAt = e.now
		}
		p.probeAt = nextProbe(p.probeAt, e.now, probeGap(p.interval))
	case e.health.doubts > 0: // the fault may be this member's own
		p.probeAt = e.now + probeGap(e.timers.beacon)
	default:
		if unanswered {
			e.health.noteMute(e.now)
		}
		return true
	}
	e.scanBy(p.probeAt)
	return false
}

// leavesToOthers reports whether a member whose probes all go unanswered had better leave
// a silent peer to the rest: hosts that used to answer it do not, and some speaker is at work.
func (e *Election) leavesToOthers() bool {
	return len(e.health.targets) > 0 && slices.ContainsFunc(e.peers, func(p *peer) bool {
		return p.state == live && p.flags&Isolated == 0 && p.Node != e.self.Node && p.probes == 0
	})
}

// probe asks p's kernel for its own address. A thorough probe tries every other way as
// well, since the interface may have no address at which its kernel answers.
func (e *Election) probe(p *peer, thorough bool) {
	for _, family := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		if i := slices.IndexFunc(p.Addrs, func(a netip.Prefix) bool { return family(a.Addr()) }); i >= 0 {
			if e.net.ProbeKernel(p.MAC, p.Addrs[i].Addr()); !thorough {
				return
			}
		}
	}
	if len(p.claims) > 0 {
		e.net.ProbeKernel(p.MAC, p.claims[p.probes%len(p.claims)].entry.addr)
	}
}

// watchSpeaker looks after a peer whose node is up but whose speaker is not heard at work.
func (e *Election) watchSpeaker(p *peer) {
	if p.state != starting {
		e.checkAddresses(p)
	}
	if !e.due(p.active + p.grace) {
		return
	}
	if p.state == starting {
		e.vacate(p, CauseSpeakerLost)
	} else {
		e.dropPeer(p, CauseSpeakerLost)
	}
}
