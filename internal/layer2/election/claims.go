package election

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// peerState says what is known of a peer's speaker. Its node is taken to be up in all
// of them: a peer whose node is not is dropped.
type peerState uint8

const (
	live     peerState = iota // its beacons arrive
	starting                  // they do, but it answers for nothing yet
	away                      // only its kernel answers
	filtered                  // it answers for its addresses, but its beacons do not arrive
)

// peer is a member of the segment.
type peer struct {
	Member
	state     peerState
	flags     Flags
	confirmed bool // it is known to be on this segment, which a report alone does not show
	interval  time.Duration
	grace     time.Duration

	filtered    instant // since when it has answered for addresses while filtered, or never
	heard       instant // its last beacon or answer
	beaconed    instant // its last beacon
	active      instant // the last sign of its speaker at work
	probes      int     // unanswered in a row
	probeAt     instant
	polledSince instant // when pollAfter of them were

	claims     []*claim
	digest     uint64  // of claims
	advertised uint64  // the digest in its last beacon
	askAt      instant // when it may next be asked for its claims, or reminded of them

	checkAt        instant // see checkAddresses
	cursor, checks int
}

// lostNode is a node that was here and has gone.
type lostNode struct {
	mac model.MAC
	at  instant
}

// inSync reports whether the claims on record are exactly those that p has.
func (p *peer) inSync() bool { return p.advertised == p.digest }

// entry is one address. It exists while it is wanted or claimed.
type entry struct {
	addr   netip.Addr
	want   *Want
	mine   *claim
	rivals []*claim

	due        instant // when to review it, or never
	slot       int     // in the agenda, if it is due
	since      instant // when the reason to claim or offer it arose
	announceAt instant // when to announce it, or never
	announced  instant
	claimed    instant // when this member last took it

	term      uint32    // the highest seen
	served    model.MAC // what Network.AnswerFor was last told
	reason    Cause     // why this member means to claim it, if it does
	vacated   Cause     // why its last holder lost it
	touched   bool
	mayUnseat bool // want has changed since the last new claim was heard
	removed   bool // its last holder saw it go, and want has not changed since
	preempted bool // it was taken by preference, and want has not changed since
}

// claim is one member's hold on one address.
type claim struct {
	peer     *peer
	entry    *entry
	index    int // in peer.claims
	term     uint32
	offered  bool
	answered bool  // the peer has answered a probe for the address
	misses   uint8 // such probes unanswered in a row
}

// stands reports whether the claim keeps others from the address.
func (c *claim) stands() bool { return !c.offered && c.peer.flags&Isolated == 0 }

func (c *claim) wire() Claim {
	if c.offered {
		return Claim{Addr: c.entry.addr, Term: c.term, State: Offered}
	}
	return Claim{Addr: c.entry.addr, Term: c.term, State: Held}
}

// hash is the claim's share of a digest, which is their sum. It is part of the protocol.
func (c Claim) hash() uint64 {
	b := c.Addr.As16()
	h := mix(binary.BigEndian.Uint64(b[:8]) + 1)
	h = mix(h + binary.BigEndian.Uint64(b[8:]))
	return mix(h + uint64(c.Term)<<8 + uint64(c.State))
}

// mix is the finalizer of SplitMix64.
func mix(h uint64) uint64 {
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// holder returns the standing claim of another member that has the highest term, or nil.
func (x *entry) holder() *claim {
	var best *claim
	for _, c := range x.rivals {
		if c.stands() && (best == nil || c.term > best.term) {
			best = c
		}
	}
	return best
}

func (x *entry) wanted() bool { return x.want != nil && len(x.want.Candidates) > 0 }

func (x *entry) claimOf(p *peer) *claim {
	if x.mine != nil && x.mine.peer == p {
		return x.mine
	}
	for _, c := range x.rivals {
		if c.peer == p {
			return c
		}
	}
	return nil
}

// candidate returns what x wants of a member, or nil if it may not hold x.
func (x *entry) candidate(m *Member) *Candidate {
	if x.want == nil {
		return nil
	}
	if c := x.want.Candidate(m.Node); c.Allows(m.Interface) {
		return c
	}
	return nil
}

func (e *Election) entry(addr netip.Addr) *entry {
	x := e.entries[addr]
	if x == nil {
		x = &entry{addr: addr, due: never, announceAt: never, announced: -e.timers.defend, vacated: CauseNew}
		e.entries[addr] = x
	}
	return x
}

// touch has x reviewed before the current call returns.
func (e *Election) touch(x *entry) {
	if !x.touched {
		x.touched = true
		e.touched = append(e.touched, x)
	}
}

func (e *Election) touchClaims(p *peer) {
	for _, c := range p.claims {
		e.touch(c.entry)
	}
}

// touchAll sorts, so that the same inputs always give the same outputs.
func (e *Election) touchAll() {
	for _, x := range e.entries {
		e.touch(x)
	}
	slices.SortFunc(e.touched, func(a, b *entry) int { return a.addr.Compare(b.addr) })
}

// putClaim records or changes a claim of any member, this one included.
func (e *Election) putClaim(p *peer, x *entry, term uint32, offered bool) *claim {
	c := x.claimOf(p)
	switch {
	case c == nil:
		c = &claim{peer: p, entry: x, index: len(p.claims)}
		if p.claims = append(p.claims, c); c.index == 0 {
			e.scanAt = e.now // one more holder
		}
		if p == e.self {
			x.mine = c
		} else {
			x.rivals = append(x.rivals, c)
		}
	case c.term == term && c.offered == offered:
		return c
	default:
		p.digest -= c.wire().hash()
	}
	x.mayUnseat, x.removed = x.mayUnseat && offered, false
	c.term, c.offered = term, offered
	p.digest += c.wire().hash()
	x.term = max(x.term, term)
	e.claimChanged(c)
	return c
}

func (e *Election) dropClaim(c *claim) {
	p, x := c.peer, c.entry
	last := len(p.claims) - 1
	p.claims[c.index] = p.claims[last]
	p.claims[c.index].index = c.index
	p.claims = slices.Delete(p.claims, last, last+1)
	p.digest -= c.wire().hash()
	if p == e.self {
		x.mine, x.announceAt = nil, never
	} else {
		x.rivals = slices.DeleteFunc(x.rivals, func(r *claim) bool { return r == c })
	}
	e.claimChanged(c)
}

func (e *Election) dropRivals(x *entry, match func(*claim) bool) {
	for i := len(x.rivals) - 1; i >= 0; i-- {
		if match(x.rivals[i]) {
			e.dropClaim(x.rivals[i])
		}
	}
}

func (e *Election) claimChanged(c *claim) {
	e.touch(c.entry)
	if c.peer == e.self && !e.starting {
		e.out.changed = append(e.out.changed, c.entry.addr)
		e.revision++
	}
}

func (e *Election) addPeer(m Member, state peerState) *peer {
	p := &peer{
		Member: m, state: state, interval: e.segment.interval, grace: e.timers.grace,
		filtered: never, heard: e.now, active: e.now, beaconed: e.now - e.timers.refresh,
	}
	e.peers = append(e.peers, p)
	e.byMAC[m.MAC] = p
	e.byNode[m.Node] = append(e.byNode[m.Node], p)
	e.health.dropTarget(m.MAC)
	e.scanAt = e.now
	return p
}

// confirm notes a frame from p itself.
func (e *Election) confirm(p *peer) {
	p.heard, p.probes = e.now, 0
	if !p.confirmed {
		p.confirmed = true
		e.touchClaims(p)
		e.ForgetLost(p.Node)
	}
}

func (e *Election) setState(p *peer, state peerState, flags Flags) {
	if p.state == state && (p.flags^flags)&(Isolated|Blocked) == 0 {
		return
	}
	if p.state != state {
		p.filtered = never
		for _, c := range p.claims {
			c.misses = 0
		}
	}
	p.state, p.flags = state, flags
	e.touchClaims(p)
	e.scanAt = e.now
}

// vacate drops all of p's claims.
func (e *Election) vacate(p *peer, why Cause) {
	for len(p.claims) > 0 {
		c := p.claims[len(p.claims)-1]
		if p.confirmed {
			c.entry.vacated = why
		}
		e.dropClaim(c)
	}
}

func (e *Election) dropPeer(p *peer, why Cause) {
	is := func(q *peer) bool { return q == p }
	e.peers = slices.DeleteFunc(e.peers, is)
	delete(e.byMAC, p.MAC)
	if e.byNode[p.Node] = slices.DeleteFunc(e.byNode[p.Node], is); len(e.byNode[p.Node]) == 0 {
		delete(e.byNode, p.Node)
		// Without claims to probe, a stopped speaker looks just like one whose beacons are blocked.
		if p.confirmed && p.Node != e.self.Node && (why == CauseNodeLost || len(p.claims) > 0) {
			e.lost[p.Node] = lostNode{mac: p.MAC, at: e.now}
			e.revision++
			e.net.Record(Event{Kind: PeerLost, Node: p.Node, Cause: why})
		}
	}
	e.vacate(p, why)
	e.scanAt = e.now
}
