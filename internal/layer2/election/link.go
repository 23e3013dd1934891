package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

const (
	maxTargets     = 4
	maxProbedPeers = 2
)

// contact says whether this member hears the segment.
type contact uint8

const (
	inTouch contact = iota
	// cutOff is silence from peers and probe targets alike. The fault is most likely here,
	// so nothing is claimed or announced.
	cutOff
	// alone is silence with no probe target to ask. The others may really be gone, so their
	// addresses are claimed, but with a term that loses to any other.
	alone
)

// health is this member's watch over its own link.
type health struct {
	state   contact
	ever    bool    // a frame has come from another host
	proven  bool    // another host has shown that it hears this member
	mute    bool    // nobody answered it for as long as it takes to give up a peer, and nobody has since
	heard   instant // the last one
	doubts  int     // rounds of probes since then
	probeAt instant
	turn    int // of the peer that was probed last
	// answered is when a probe was last answered, which shows that frames get out too.
	answered, provingAt instant
	rollCallAt          instant

	uplinkDown bool // see SetUplink

	gateways   []netip.Addr
	targets    []target
	refreshAt  instant
	refreshGap time.Duration
	recruitAt  instant
}

// target is a host that is no speaker and has answered a probe.
type target struct {
	mac   model.MAC
	addr  netip.Addr
	heard instant
}

func (e *Election) setGateways(gateways []netip.Addr) {
	h := &e.health
	if !slices.Equal(h.gateways, gateways) {
		h.gateways, h.refreshAt, h.refreshGap = gateways, e.now, 0
		e.scanAt = e.now
	}
}

func (e *Election) asked(mac model.MAC, addr netip.Addr) {
	e.hear()
	h := &e.health
	if e.now >= h.recruitAt && addr.IsValid() && !addr.IsUnspecified() && e.entries[addr] == nil &&
		len(h.targets) < maxTargets && h.target(mac) == nil && !e.isSpeaker(mac) {
		h.recruitAt = e.now + e.timers.beacon
		e.net.ProbeHost(mac, addr)
	}
}

func (e *Election) tryTarget(mac model.MAC, addr netip.Addr) {
	if len(e.health.targets) < maxTargets && e.health.target(mac) == nil && !e.isSpeaker(mac) {
		e.net.ProbeHost(mac, addr)
	}
}

func (e *Election) isSpeaker(mac model.MAC) bool {
	if e.byMAC[mac] != nil {
		return true
	}
	_, ok := e.speaker(mac)
	return ok
}

// hear notes a frame from another host.
func (e *Election) hear() {
	h := &e.health
	if h.doubts >= probeLimit/2 {
		// Probes of peers went unanswered while nothing at all came through, which proves little.
		for _, p := range e.peers {
			p.probes = min(p.probes, probeLimit/2)
		}
	}
	h.ever, h.heard, h.doubts = true, e.now, 0
	if h.state == inTouch {
		return
	}
	for _, p := range e.peers {
		p.heard, p.active, p.beaconed, p.probes = e.now, e.now, e.now, 0
	}
	e.setContact(inTouch)
	e.listen(listenFor(e.segment.interval))
	if !e.starting {
		e.restartPreemptDelay()
	}
	for _, c := range e.self.claims {
		e.defend(c.entry, 0)
	}
}

// prove notes a frame that no host would have sent without hearing this member at some
// time: an answer to a probe, or a beacon, which is believed only after an exchange.
func (e *Election) prove(answer bool) {
	h := &e.health
	if e.partition.open {
		e.scanBy(e.now) // it may make a quorum
	}
	wasSure := h.mayRaiseTerms()
	if h.proven = true; answer {
		h.answered, h.mute = e.now, false
	}
	switch {
	case wasSure || !h.mayRaiseTerms() || e.starting:
	case len(e.self.claims) > 0:
		e.listen(listenFor(e.segment.interval))
	default:
		e.touchAll()
	}
}

// noteMute notes that this member's frames do not seem to get out.
func (h *health) noteMute(now instant) {
	if !h.mute {
		h.mute, h.refreshAt, h.refreshGap = true, now, 0
	}
}

// mayRaiseTerms reports whether a rival could have objected to this member's claims.
func (h *health) mayRaiseTerms() bool { return h.proven && !h.mute && h.state == inTouch }

// setContact is the only way to change the state, so that announcements are never left quiet while in touch.
func (e *Election) setContact(state contact) {
	if state == inTouch {
		e.net.SetQuiet(false)
	}
	e.health.state, e.out.urgent = state, true
	e.revision++
	e.touchAll()
}

// watchLink probes other hosts when none has been heard for a while. It does so only
// when something hangs on the result: a verdict on a peer, or peers waiting to take over.
func (e *Election) watchLink(suspecting bool) {
	h := &e.health
	interval := e.segment.interval
	gap := probeGap(interval)
	switch {
	case h.state == alone:
		return
	case h.state == cutOff:
		gap = interval
	case h.ever && !suspecting && (len(e.self.claims) == 0 || len(e.peers) == 0):
		h.doubts = 0
		return
	}
	if !e.due(h.heard+overdue(interval)) || (h.doubts > 0 && !e.due(h.probeAt)) {
		return
	}
	if h.doubts == probeLimit && h.state == inTouch {
		e.isolate()
		e.scanBy(e.now + gap)
		return
	}
	e.probeOthers(min(h.doubts+1, maxProbedPeers))
	if h.doubts++; h.doubts == 1 {
		h.probeAt = e.now
	}
	h.probeAt = nextProbe(h.probeAt, e.now, gap)
	e.out.urgent = e.out.urgent || (h.doubts > 1 && h.state == inTouch)
	e.scanBy(h.probeAt)
}

// probeOthers probes up to limit peers that are not overdue, in turns, and the probe targets.
// With a limit of 1 it stops at the first peer: a lone holder does this all the time, and
// should spare hosts that are not ours.
func (e *Election) probeOthers(limit int) {
	h := &e.health
	for tried, sent := 0, 0; tried < len(e.peers) && sent < limit; tried++ {
		h.turn++
		if p := e.peers[h.turn%len(e.peers)]; e.now < p.heard+overdue(p.interval) {
			if e.probe(p, limit > 1); limit == 1 {
				return
			}
			sent++
		}
	}
	for _, w := range h.targets {
		e.net.ProbeHost(w.mac, w.addr)
	}
}

// answeredSince reports whether a probe has been answered since t, and if not, sends some.
// It is true if there is nobody to ask but the one peer in question.
func (e *Election) answeredSince(t instant) bool {
	h := &e.health
	if h.answered >= t || len(h.targets)+len(e.peers) < 2 {
		return true
	}
	if e.now >= h.provingAt {
		h.provingAt = e.now + 2*probeGap(e.segment.interval)
		e.probeOthers(maxProbedPeers)
	}
	return false
}

func (e *Election) isolate() {
	h := &e.health
	// What was claimed in the silence may have been claimed elsewhere too.
	for _, c := range e.self.claims {
		if !e.starting && c.entry.claimed > h.heard {
			e.putClaim(e.self, c.entry, 0, c.offered)
		}
	}
	h.targets = slices.DeleteFunc(h.targets, func(w target) bool { return e.isSpeaker(w.mac) })
	e.net.SetQuiet(len(h.targets)+len(e.peers) > 0)
	if len(h.targets) > 0 {
		e.setContact(cutOff)
		return
	}
	for len(e.peers) > 0 {
		e.losePeer(e.peers[len(e.peers)-1], e.now)
	}
	e.setContact(alone)
}

// refreshTargets keeps the list to hosts that still answer, so that their silence means something.
func (e *Election) refreshTargets() {
	h := &e.health
	if !e.due(h.refreshAt) {
		return
	}
	h.refreshGap = min(max(2*h.refreshGap, e.timers.beacon), e.timers.refresh)
	h.refreshAt = e.now + h.refreshGap
	e.scanBy(h.refreshAt)
	if h.state == inTouch {
		h.targets = slices.DeleteFunc(h.targets, func(w target) bool { return e.now-w.heard > listenFor(e.timers.refresh) })
	}
	e.pruneLost()
	if h.mute {
		e.probeOthers(maxProbedPeers)
	}
	for _, w := range h.targets {
		if e.now-w.heard > e.timers.refresh/2 || w.heard < e.partition.since {
			e.net.ProbeHost(w.mac, w.addr)
		}
	}
	for _, gateway := range h.gateways[:min(len(h.gateways), maxTargets)] {
		if !slices.ContainsFunc(h.targets, func(w target) bool { return w.addr == gateway }) {
			e.net.ProbeHost(model.MAC{}, gateway)
		}
	}
}

// retry starts the watch afresh, now that there is a new host to ask.
func (e *Election) retry() {
	if e.health.state == alone {
		e.setContact(inTouch)
	}
	if e.health.state == inTouch {
		e.health.doubts = 0
	}
}

// addTarget notes an answer from a host that is no speaker.
func (h *health) addTarget(w target) {
	if old := h.target(w.mac); old != nil {
		old.heard = w.heard
		if slices.Contains(h.gateways, w.addr) && !slices.Contains(h.gateways, old.addr) {
			old.addr = w.addr
		}
	} else if len(h.targets) < maxTargets || (len(h.targets) < 2*maxTargets && slices.Contains(h.gateways, w.addr)) {
		h.targets = append(h.targets, w)
	}
}

func (h *health) target(mac model.MAC) *target {
	if i := slices.IndexFunc(h.targets, func(w target) bool { return w.mac == mac }); i >= 0 {
		return &h.targets[i]
	}
	return nil
}

func (h *health) dropTarget(mac model.MAC) {
	h.targets = slices.DeleteFunc(h.targets, func(w target) bool { return w.mac == mac })
}
