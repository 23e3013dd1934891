package election

import (
	"slices"
)

// To a member that still hears somebody, a peer's death looks like its own separation from
// the LAN. It takes the peer's addresses at once in both cases. The rule is:
//
//	After losing a peer, a member raises terms only if its side of the segment has a quorum.
//
// Without one it claims with term 0, so that it serves the hosts that it can reach, and
// loses every address to the other side's holders when the two meet again. A member that sees
// its own uplink fail needs no count, and gives way even with what it held before.

// pollAfter is how many probes of a peer go unanswered before the other hosts are counted.
const pollAfter = probeLimit / 2

// partition lasts from the loss of a peer without a quorum until there is one again.
type partition struct {
	open     bool
	ownFault bool                // this member's uplink has failed, so its claims stand in nobody's way
	missing  map[string]struct{} // the nodes that were lost and have not returned
	targets  []target            // those from before; any met since may be on this side only
	since    instant             // a host is on this side if it has been heard since then
	endAt    instant             // never while there is no quorum
}

func (e *Election) setUplink(up bool) {
	if e.health.uplinkDown != up {
		return
	}
	e.health.uplinkDown, e.scanAt = !up, e.now
	e.revision++
	if up {
		e.health.refreshAt, e.health.refreshGap = e.now, 0
		return
	}
	e.openPartition(e.now, e.health.targets)
	e.partition.ownFault, e.out.urgent = true, true
	for _, c := range e.self.claims {
		e.putClaim(e.self, c.entry, 0, c.offered)
	}
}

// mayRaiseTerms reports whether every rival could have objected to this member's claims.
func (e *Election) mayRaiseTerms() bool { return e.health.mayRaiseTerms() && !e.partition.open }

// hasQuorum reports whether the hosts heard since a time are the main part of the segment.
// Nodes count first, since a gateway may be a node's guest. known are the probe targets from before.
func (e *Election) hasQuorum(since instant, known []target) bool {
	h := &e.health
	present, absent := e.countNodes(since)
	answers := func(w target) bool { now := h.target(w.mac); return now != nil && now.heard >= since }
	answering, gateway := 0, false
	for _, w := range known {
		if answers(w) {
			answering++
			gateway = gateway || slices.Contains(h.gateways, w.addr)
		}
	}
	onlyNodesLost := len(known) > 0 && answering == len(known)
	switch {
	case h.uplinkDown:
		return false
	case absent == 0:
		return true
	case present > absent: // unless these nodes have lost every host that they could serve
		return len(known) == 0 || slices.ContainsFunc(h.targets, answers)
	case present < absent:
		return gateway && onlyNodesLost
	case len(h.gateways) == 0:
		return onlyNodesLost
	}
	return gateway && 2*answering >= len(known)
}

// countNodes counts nodes rather than members, so that a second interface is no second vote.
func (e *Election) countNodes(since instant) (present, absent int) {
	present = 1
	for node, members := range e.byNode {
		switch {
		case node == e.self.Node:
		case slices.ContainsFunc(members, func(p *peer) bool { return p.confirmed && p.heard >= since }):
			present++
		default:
			absent++
		}
	}
	for node := range e.partition.missing {
		if len(e.byNode[node]) == 0 {
			absent++
		}
	}
	return present, absent
}

// pollSilentHosts probes hosts that have been silent since a time, while a peer's last probes are
// still out. So the quorum is known along with the verdict, and a takeover never waits for it.
func (e *Election) pollSilentHosts(since instant) {
	h := &e.health
	if e.now < h.rollCallAt || e.hasQuorum(since, h.targets) {
		return
	}
	h.rollCallAt = e.now + 3*probeGap(e.segment.interval)/2
	for _, w := range h.targets {
		if w.heard < since {
			e.net.ProbeHost(w.mac, w.addr)
		}
	}
	for tried, sent := 0, 0; tried < len(e.peers) && sent < fewPeers; tried++ {
		h.turn++
		if p := e.peers[h.turn%len(e.peers)]; p.heard < since && p.probes == 0 {
			e.probe(p, true)
			sent++
		}
	}
}

// losePeer drops a peer whose node does not answer, and counts the hosts heard since a time.
func (e *Election) losePeer(p *peer, since instant) {
	var known []target
	if p.confirmed { // or else no probe target is known to have shared a segment with it
		known = e.health.targets
	}
	if e.partition.open || !e.hasQuorum(since, known) {
		if e.openPartition(since, known); p.Node != e.self.Node {
			e.partition.missing[p.Node] = struct{}{}
		}
	}
	e.dropPeer(p, CauseNodeLost)
}

// openPartition starts a partition, or the count of one that has grown.
func (e *Election) openPartition(since instant, known []target) {
	pt := &e.partition
	if !pt.open {
		*pt = partition{open: true, missing: map[string]struct{}{}, targets: slices.Clone(known)}
	}
	pt.since, pt.endAt = max(pt.since, since), never
	e.health.refreshAt, e.health.refreshGap = e.now, 0
}

// watchPartition ends a partition once there has been a quorum for long enough to know the other side's claims.
func (e *Election) watchPartition() {
	pt := &e.partition
	if !pt.open {
		return
	}
	if !e.hasQuorum(pt.since, pt.targets) {
		pt.endAt = never
		return
	}
	pt.endAt = min(pt.endAt, e.now+listenFor(e.segment.interval))
	if e.due(pt.endAt) && !e.segment.outOfStep {
		*pt, e.out.urgent = partition{}, true
		e.restartPreemptDelay()
		e.touchAll()
	}
}
