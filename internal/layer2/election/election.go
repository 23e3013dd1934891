package election

import (
	"cmp"
	"container/heap"
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// Network carries out an Election's decisions. No method may call back into the Election.
type Network interface {
	// Send multicasts a message to the segment's speakers.
	Send(Message)
	// AnswerFor answers requests for addr with mac from now on, or not at all if mac is zero.
	// Either way, what other hosts say about addr is of interest until Forget.
	AnswerFor(addr netip.Addr, mac model.MAC)
	Forget(addr netip.Addr)
	// Announce tells all hosts that addr is here.
	Announce(addr netip.Addr)
	// SetQuiet stops or resumes the repeats of announcements.
	SetQuiet(quiet bool)
	// ProbeKernel asks a speaker's node for addr by ARP or NDP, and ProbeHost any other
	// host. A zero mac asks the whole segment.
	ProbeKernel(mac model.MAC, addr netip.Addr)
	ProbeHost(mac model.MAC, addr netip.Addr)
	// Record notes something worth a log line or a metric.
	Record(Event)
}

// Config configures an Election.
type Config struct {
	Self Member
	// Failover is the time within which a dead node's addresses move.
	Failover time.Duration
	// RestartGrace is how long the addresses of a speaker that stopped cleanly are left to
	// its node. One that vanished gets a third of it. Zero means DefaultRestartGrace.
	RestartGrace time.Duration
	// Flaps is how often this member has lately dropped out. See Summary.Flaps.
	Flaps int
	// Speaker finds the member that has a MAC, by other means than beacons.
	Speaker func(model.MAC) (Member, bool)
}

// Election is one member's state on one segment. It is not safe for concurrent use.
// After any other call, Tick must be called at the Deadline, which may be at once.
type Election struct {
	net     Network
	speaker func(model.MAC) (Member, bool)
	timers  timers

	epoch time.Time // instant zero, moved forward by each stall
	now   instant

	self    *peer
	peers   []*peer
	byMAC   map[model.MAC]*peer
	byNode  map[string][]*peer
	lost    map[string]lostNode
	segment segment
	scanAt  instant // nothing that scan looks after is due before this
	scanned instant

	entries    map[netip.Addr]*entry
	touched    []*entry
	timerQueue timerQueue

	phase       phase
	listenSince instant
	listenUntil instant
	flaps       int
	stableSince instant

	health    linkHealth
	targets   targets
	partition partition
	conflicts conflicts
	out       outbox

	revision uint64
}

// phase says how far an Election is from its start, or from the last outage of its link.
// It claims only while it is running.
type phase uint8

const (
	phaseLoading   phase = iota // it waits for Start
	phaseStarting               // it listens for the first time, and answers for nothing
	phaseListening              // it listens again, and keeps what it holds
	phaseRunning
)

func (e *Election) starting() bool  { return e.phase <= phaseStarting }
func (e *Election) listening() bool { return e.phase != phaseRunning }

// New returns an Election that starts by listening.
func New(now time.Time, cfg Config, net Network) *Election {
	e := &Election{
		net:     net,
		speaker: cfg.Speaker,
		timers:  newTimers(cfg.Failover, cmp.Or(cfg.RestartGrace, DefaultRestartGrace(cfg.Failover))),
		epoch:   now,
		self:    &peer{Member: cfg.Self, detector: detector{state: peerLive}},
		byMAC:   map[model.MAC]*peer{},
		byNode:  map[string][]*peer{},
		lost:    map[string]lostNode{},
		entries: map[netip.Addr]*entry{},
		health:  linkHealth{rx: rxUnknown, tx: txUnknown, quorum: quorate},
		targets: targets{polled: longAgo},
		flaps:   min(cfg.Flaps, maxFlaps),
	}
	e.summarize()
	e.listen(listenFor(e.timers.beacon))
	return e
}

// Set says who may hold addr, or if want is nil, that this member has nothing more to do
// with it. The Election keeps want, which must not change afterwards.
func (e *Election) Set(now time.Time, addr netip.Addr, want *Want) {
	defer e.at(now).decide()
	if want == nil {
		e.remove(addr)
		return
	}
	x := e.entry(addr)
	old := x.want
	x.want = want
	if old == nil {
		e.net.AnswerFor(addr, model.MAC{})
	} else if old.Equal(*want) {
		return
	}
	x.mayUnseat, x.preempted = true, false
	x.undelete()
	e.touch(x)
}

func (e *Election) remove(addr netip.Addr) {
	x := e.entries[addr]
	if x == nil || x.want == nil {
		return
	}
	x.want, x.served = nil, model.MAC{}
	e.net.Forget(addr)
	e.dropRivals(x, func(c *claim) bool { return c.peer.state == peerFiltered })
	e.touch(x)
}

// Report is what a member last told the API server that it holds.
type Report struct {
	Member
	Claims []Claim
	// Stopped says that its speaker then stopped cleanly.
	Stopped bool
}

// Start lets this member claim. Set must have been called for every address. Its own report
// says what it held before it restarted. The addresses in another's are left to that member
// while its node answers on this segment, although its speaker has not been heard.
func (e *Election) Start(now time.Time, reports []Report) {
	defer e.at(now).decide()
	for _, r := range reports {
		if r.MAC == e.self.MAC && r.Node == e.self.Node {
			e.restore(r.Claims, false)
		} else {
			e.expect(r)
		}
	}
	e.phase = max(e.phase, phaseStarting)
	e.scanBy(e.now)
}

func (e *Election) expect(r Report) {
	p := e.byMAC[r.MAC]
	if len(r.Claims) == 0 || r.MAC == e.self.MAC || (p != nil && (p.state != peerStarting || len(p.claims) > 0)) {
		return
	}
	if p == nil {
		p = e.addPeer(r.Member)
		p.heard -= overdue(p.interval) // probe it at once
		if e.fireRx(onReport); !e.health.silent() {
			e.health.probes = 0 // there is a new host to ask
		}
	}
	if r.Stopped {
		p.grace = e.timers.restart
	}
	for _, c := range r.Claims {
		e.putClaim(p, e.entry(c.Addr), c.Term, Held)
	}
}

// Dismiss says that a member whose speaker is away will not return.
func (e *Election) Dismiss(now time.Time, mac model.MAC) {
	defer e.at(now).decide()
	if p := e.byMAC[mac]; p != nil {
		e.firePeer(p, onDismissed)
	}
}

// Link is what the node's kernel says about a member's interface.
type Link struct {
	// Name and Addrs replace those in Config.Self.
	Name  string
	Addrs []netip.Prefix
	// Gateways are the routers on the segment, which make the best probe targets.
	Gateways []netip.Addr
	// UplinkDown is for a bridge that keeps its carrier, but has no cable to the LAN.
	UplinkDown bool
}

// SetLink passes on the state of this member's interface.
func (e *Election) SetLink(now time.Time, l Link) {
	defer e.at(now).decide()
	if !slices.Equal(e.targets.gateways, l.Gateways) {
		e.targets.gateways = l.Gateways
		e.targets.refreshNow(e.now)
		e.scanBy(e.now)
	}
	if l.UplinkDown {
		e.fireQuorum(onUplinkDown)
	} else {
		e.fireQuorum(onUplinkUp)
	}
	if l.Name != e.self.Interface || !slices.Equal(l.Addrs, e.self.Addrs) {
		e.self.Interface, e.self.Addrs = l.Name, l.Addrs
		e.beaconNow()
		e.revision++
		e.touchAll()
	}
}

// Listen holds back new claims until peers have had time to be heard.
func (e *Election) Listen(now time.Time) {
	e.at(now).listen(listenFor(e.timers.beacon))
	e.beaconNow()
}

// nextFlaps returns the value of Config.Flaps for an Election that replaces this one.
func (e *Election) nextFlaps() int {
	if e.now-e.stableSince > e.timers.preempt<<maxFlaps {
		return 1
	}
	return min(e.flaps+1, maxFlaps)
}

// Tick does what is due.
func (e *Election) Tick(now time.Time) {
	e.at(now)
	if e.nextScan() <= e.now {
		e.scan()
	}
	for len(e.timerQueue) > 0 && e.timerQueue[0].due <= e.now {
		x := e.timerQueue[0]
		e.schedule(x, never)
		e.touch(x)
	}
	e.decide()
	e.flush()
}

// Deadline returns when Tick is next due.
func (e *Election) Deadline() time.Time { return e.epoch.Add(e.deadline()) }

func (e *Election) deadline() instant {
	due := min(e.nextScan(), e.sendAt())
	if len(e.timerQueue) > 0 {
		due = min(due, e.timerQueue[0].due)
	}
	return max(due, e.now)
}

// at advances the clock, but not far past the deadline: time in which this process did
// not run says nothing about the others.
func (e *Election) at(now time.Time) *Election {
	t := max(now.Sub(e.epoch), e.now)
	e.now = min(t, e.deadline()+probeGap(e.timers.beacon))
	stall := t - e.now
	e.epoch = e.epoch.Add(stall)
	if stall > e.timers.beacon {
		e.listen(min(stall, listenFor(e.segment.interval)))
	}
	if stall > e.timers.grace/2 {
		e.restartPreemptDelay()
	}
	return e
}

func (e *Election) listen(d time.Duration) {
	e.phase, e.listenSince = min(e.phase, phaseListening), e.now
	e.listenUntil = max(e.listenUntil, e.now+d)
	e.scanBy(e.now)
}

// restartPreemptDelay starts the wait before this member may take addresses by preference.
func (e *Election) restartPreemptDelay() {
	e.flaps, e.stableSince = e.nextFlaps(), e.now
	for _, x := range e.entries {
		x.preempted = false
	}
}

// finishListening ends the listening once every peer's claims are known, or will clearly
// not become so. It returns when to look again.
func (e *Election) finishListening() instant {
	switch {
	case e.phase == phaseLoading || e.phase == phaseRunning:
		return never
	case e.now < e.listenUntil:
		return e.listenUntil
	case e.now < e.listenUntil+e.timers.warmup && !e.inSync():
		return e.now + probeGap(e.timers.beacon)
	case e.phase == phaseStarting:
		e.finishStarting()
	}
	e.phase = phaseRunning
	e.touchAll()
	return never
}

// finishStarting takes up the restored claims, but for those that a running speaker has
// meanwhile: terms cannot settle that, since a report may be of any age.
func (e *Election) finishStarting() {
	for i := len(e.self.claims) - 1; i >= 0; i-- {
		x := e.self.claims[i].entry
		// A release is sent too, so that the holder corrects hosts that still have this node cached.
		e.out.changed = append(e.out.changed, x.addr)
		if r := x.holder(); r != nil && r.peer.working() {
			e.fire(x, onRelease, 0)
		} else {
			e.fire(x, onResume, x.mine.term)
			x.announceAt = e.now
		}
	}
	e.beaconNow()
	e.revision++
}

func (e *Election) restore(claims []Claim, reminder bool) {
	if !e.starting() {
		return
	}
	for _, c := range claims {
		if x := e.entry(c.Addr); x.mine == nil || x.mine.term < c.Term {
			if e.health.yields() {
				c.Term = 0
			}
			e.fire(x, onRestore, c.Term)
			if reminder { // if some were lost, they come again
				e.listenUntil = max(e.listenUntil, e.now+2*overdue(e.timers.beacon))
			}
		}
	}
}

// schedule has x reviewed at t, in place of any earlier plan.
func (e *Election) schedule(x *entry, t instant) {
	if x.due == t {
		return
	}
	if x.due != never {
		heap.Remove(&e.timerQueue, x.slot)
	}
	if x.due = t; t != never {
		heap.Push(&e.timerQueue, x)
	}
}
