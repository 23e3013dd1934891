package layer2

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/layer2/neighbor"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

// instance is the election on one interface, with its sockets, as VRRP has an instance on each.
// It lasts until the link loses carrier or changes its MAC.
type instance struct {
	state         *state
	iface         *iface
	log           *zap.Logger
	self          election.Member
	election      *election.Election
	session       *beacon.Session
	sockets       sockets
	stop          func()
	readNeighbors func() // looks for probe targets among the hosts that the kernel knows

	siblings      []*iface
	joinsSiblings bool // one of them was at work when this instance was opened

	started  bool
	revision uint64
	moves    map[election.Cause]moves // since the last log line
}

type moves struct {
	count int
	first netip.Addr
}

func newInstance(ctx context.Context, now time.Time, s *state, n *iface) (*instance, error) {
	p := &instance{
		state:   s,
		iface:   n,
		log:     s.opts.Log.With(zap.String("interface", n.link.Name)),
		session: beacon.NewSession(n.link.MAC),
		moves:   map[election.Cause]moves{},
	}
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	p.self = p.describe()
	p.election = election.New(now, election.Config{
		Self: p.self, Failover: s.opts.Failover, RestartGrace: s.opts.RestartGrace, Flaps: n.flaps, Speaker: p.speaker,
	}, p)
	p.followOtherLinks(now)
	p.joinsSiblings = slices.ContainsFunc(p.siblings, func(o *iface) bool { return o.instance != nil && o.instance.started })
	return p, nil
}

func (p *instance) describe() election.Member {
	l := p.iface.link
	return member(p.state.opts.Node, Interface{Name: l.Name, MAC: l.MAC, Addrs: l.Addrs}, p.state.interfaces())
}

// follow passes on changes of the link that leave the instance open.
func (p *instance) follow(now time.Time) {
	p.sockets.SetLink(p.iface.link)
	p.followOtherLinks(now)
	if self := p.describe(); self.Interface != p.self.Interface || !slices.Equal(self.Addrs, p.self.Addrs) {
		p.state.metrics.held.DeleteLabelValues(p.self.Interface)
		p.self, p.revision = self, 0
		p.election.SetSelf(now, self.Interface, self.Addrs)
	}
}

// followOtherLinks passes on what the node's other links and its routes say about this one.
func (p *instance) followOtherLinks(now time.Time) {
	l := p.iface.link
	p.election.SetGateways(now, l.Gateways)
	p.election.SetUplink(now, !l.UplinkDown(p.state.links, p.state.uplinks))
	p.findSiblings()
}

// start gives the election what the reports say, and lets it claim.
func (p *instance) start(now time.Time) {
	s := p.state
	for _, i := range s.restored {
		if i.Name == p.self.Interface && i.MAC == p.self.MAC {
			p.election.Restore(now, p.claims(i))
		}
	}
	for node, peer := range s.peers {
		for _, i := range peer.Interfaces {
			p.election.Expect(now, member(node, i, peer.Interfaces), p.claims(i), peer.Stopped)
		}
	}
	p.election.Synced(now)
}

// claims returns those of a report's claims that concern this segment.
func (p *instance) claims(i Interface) []election.Claim {
	var out []election.Claim
	for _, held := range i.Held {
		for _, addr := range held.Addrs {
			if p.state.placement(addr, p.state.wants[addr]).includes(p.iface) {
				out = append(out, election.Claim{Addr: addr, Term: held.Term})
			}
		}
	}
	return out
}

// speaker finds a MAC in the reports, or among this node's other interfaces.
func (p *instance) speaker(mac model.MAC) (election.Member, bool) {
	s := p.state
	var all []Interface
	node, ok := s.speakers[mac]
	if ok {
		all = s.peers[node].Interfaces
	} else if slices.ContainsFunc(s.ifaces, func(n *iface) bool { return n.link.MAC == mac }) {
		node, all = s.opts.Node, s.interfaces()
	}
	// VLANs share their parent's MAC. The one that is on this segment most likely has this name.
	i := slices.IndexFunc(all, func(i Interface) bool { return i.MAC == mac && i.Name == p.self.Interface })
	if i < 0 {
		i = slices.IndexFunc(all, func(i Interface) bool { return i.MAC == mac })
	}
	if i < 0 {
		return election.Member{}, false
	}
	return member(node, all[i], all), true
}

func (p *instance) receive(now time.Time, frame []byte) {
	s := p.state
	m, greeting, err := p.session.Open(now, s.acceptedKeys(now), frame)
	if greeting != nil {
		p.send(greeting.To, p.session.Greet(s.keys, p.election.Beacon(), *greeting))
	}
	if refusal, ok := errors.AsType[beacon.Refusal](err); ok {
		s.metrics.dropped.WithLabelValues(string(refusal)).Inc()
		return
	}
	s.metrics.received.Inc()
	s.learnFromBeacon(p.iface, m.From)
	s.placeAll(now)
	p.election.Receive(now, m)
}

func (p *instance) snoop(now time.Time, ev neighbor.Event) {
	if ev.MAC != ev.Source {
		if _, standIn := p.speaker(ev.Source); standIn || ev.MAC == p.self.MAC {
			p.election.Heard(now, ev.Source, netip.Addr{})
			return
		}
	}
	switch ev.Kind {
	case neighbor.Replied:
		p.election.Answered(now, ev.MAC, ev.Addr)
	case neighbor.Announced:
		p.election.Announced(now, ev.MAC, ev.Addr)
	case neighbor.Asked:
		p.election.Heard(now, ev.MAC, ev.Addr)
	}
}

func (p *instance) addProbeTargets(hosts []link.Neighbor) {
	hosts = slices.DeleteFunc(hosts, func(h link.Neighbor) bool { return p.state.speakers[h.MAC] != "" })
	for _, h := range hosts[:min(len(hosts), maxNeighborTargets)] {
		p.election.Meet(h.MAC, h.Addr)
	}
}

func (p *instance) tick(now time.Time) (due time.Time) {
	if !p.election.Deadline().After(now) {
		p.election.Tick(now)
	}
	if revision := p.election.Revision(); revision != p.revision {
		p.revision, p.state.changed = revision, true
		p.state.metrics.held.WithLabelValues(p.self.Interface).Set(float64(p.election.Holding()))
	}
	if !p.started && !p.election.Starting() {
		p.started, p.iface.failure = true, nil
		p.log.Info("using interface", zap.Stringer("mac", p.self.MAC), zap.Int("addresses", p.election.Holding()))
		p.readNeighbors()
	}
	for cause, m := range p.moves {
		p.log.Info("took over addresses", zap.Stringer("cause", cause), zap.Int("addresses", m.count), zap.Stringer("first", m.first))
	}
	clear(p.moves)
	return p.election.Deadline()
}

func (p *instance) send(to model.MAC, frame []byte) {
	if err := p.sockets.Send(to, frame); err != nil {
		p.state.metrics.sendErrors.Inc()
	} else {
		p.state.metrics.sent.Inc()
	}
}

// The methods below make an instance an election.Network.

func (p *instance) Send(m election.Message) {
	if keys := p.state.keys; !keys.IsZero() {
		p.send(beacon.Group(), p.session.Seal(keys, m))
	}
}

func (p *instance) Serve(addr netip.Addr, mac model.MAC)     { p.sockets.AnswerFor(addr, mac) }
func (p *instance) Forget(addr netip.Addr)                   { p.sockets.Forget(addr) }
func (p *instance) Announce(addr netip.Addr)                 { p.sockets.Announce(addr) }
func (p *instance) Quiet(quiet bool)                         { p.sockets.SetQuiet(quiet) }
func (p *instance) ProbeNode(mac model.MAC, addr netip.Addr) { p.sockets.ProbeKernel(mac, addr) }
func (p *instance) ProbeHost(mac model.MAC, addr netip.Addr) { p.sockets.ProbeHost(mac, addr) }

func (p *instance) Record(ev election.Event) {
	switch ev.Kind {
	case election.Claimed:
		p.log.Debug("claimed address", zap.Stringer("address", ev.Addr), zap.Stringer("cause", ev.Cause))
		if ev.Cause != election.CauseNew {
			p.state.metrics.moves.WithLabelValues(ev.Cause.String()).Inc()
			p.moves[ev.Cause] = moves{count: p.moves[ev.Cause].count + 1, first: cmp.Or(p.moves[ev.Cause].first, ev.Addr)}
		}
	case election.Yielded:
		p.log.Debug("released address", zap.Stringer("address", ev.Addr), zap.String("to", ev.Node))
	case election.Conflict:
		p.state.metrics.conflicts.Inc()
		p.log.Debug("address is claimed twice", zap.Stringer("address", ev.Addr), zap.String("peer", ev.Node))
	case election.PeerLost:
		p.log.Info("peer is gone", zap.String("peer", ev.Node), zap.Stringer("cause", ev.Cause))
	}
}
