package layer2

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/afpacket"
	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/layer2/neighbor"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

// instance is the election on one interface, with its sockets, as VRRP has an instance on each.
// It lasts until the link loses carrier or changes its MAC.
type instance struct {
	sockets

	state         *state
	iface         *iface
	log           *zap.Logger
	self          election.Member
	election      *election.Election
	session       *beacon.Session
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
		self:    s.member(n.link),
		session: beacon.NewSession(n.link.MAC),
		moves:   map[election.Cause]moves{},
	}
	if err := p.connect(ctx); err != nil {
		return nil, err
	}
	p.election = election.New(now, election.Config{
		Self: p.self, Failover: s.opts.Failover, RestartGrace: s.opts.RestartGrace, Flaps: n.flaps, Speaker: p.speaker,
	}, p)
	p.followLinks(now)
	p.joinsSiblings = slices.ContainsFunc(p.siblings, func(o *iface) bool { return o.instance != nil && o.instance.started })
	return p, nil
}

// member describes an interface that has carrier to its election.
func (s *state) member(l link.Link) election.Member {
	return withProbeAddrs(election.Member{Node: s.opts.Node, Interface: l.Name, MAC: l.MAC, Addrs: l.Addrs}, s.members())
}

// followLinks passes on the link's state, and what the node's other links and its routes say about it.
func (p *instance) followLinks(now time.Time) {
	s, l := p.state, p.iface.link
	if l.Name != p.self.Interface {
		s.metrics.held.DeleteLabelValues(p.self.Interface)
		p.revision = 0 // so that the series is set under its new name
	}
	p.self = s.member(l)
	p.SetLink(l)
	p.election.SetLink(now, election.Link{Name: l.Name, Addrs: p.self.Addrs, Gateways: l.Gateways, UplinkDown: l.UplinkDown(s.links, s.uplinks)})
	p.findSiblings()
}

// start gives the election what the reports say, and lets it claim. restored is this node's own from before a restart.
func (p *instance) start(now time.Time, restored []heraldv1.Interface) {
	var reports []election.Report
	addrs := p.state.placedOn(p.iface)
	if i := slices.IndexFunc(restored, p.iface.is); i >= 0 {
		reports = append(reports, election.Report{Member: p.self, Claims: claimsAmong(addrs, restored[i].Held)})
	}
	for _, r := range p.state.peers {
		for i, m := range r.members {
			reports = append(reports, election.Report{Member: withProbeAddrs(m, r.members), Claims: claimsAmong(addrs, r.held[i]), Stopped: r.stopped})
		}
	}
	p.election.Start(now, reports)
}

// speaker finds a MAC in the reports, or among this node's other interfaces.
func (p *instance) speaker(mac model.MAC) (election.Member, bool) {
	s := p.state
	var all []election.Member
	if r := s.speakers[mac]; r != nil {
		all = r.members
	} else if s.isOwn(mac) {
		all = s.members()
	}
	// VLANs share their parent's MAC. The one that is on this segment most likely has this name.
	i := slices.IndexFunc(all, func(m election.Member) bool { return m.MAC == mac && m.Interface == p.self.Interface })
	if i < 0 {
		i = slices.IndexFunc(all, func(m election.Member) bool { return m.MAC == mac })
	}
	if i < 0 {
		return election.Member{}, false
	}
	return withProbeAddrs(all[i], all), true
}

func (p *instance) receive(now time.Time, frame []byte) {
	s := p.state
	m, handshake, err := p.session.Open(now, s.acceptedKeys(now), frame)
	if handshake != nil {
		p.send(handshake.To, p.session.SealHandshake(s.keys, p.election.Beacon(), *handshake))
	}
	if refusal, ok := errors.AsType[beacon.Refusal](err); ok {
		s.metrics.dropped.WithLabelValues(string(refusal)).Inc()
		return
	}
	s.metrics.received.Inc()
	s.learn(p.iface, m.From.Addrs)
	s.placeAll(now)
	p.election.Receive(now, m)
}

func (p *instance) snoop(now time.Time, ev neighbor.Event) {
	if ev.MAC != ev.Source {
		if _, standIn := p.speaker(ev.Source); standIn || ev.MAC == p.self.MAC {
			p.election.Observe(now, election.Heard, ev.Source, netip.Addr{})
			return
		}
	}
	switch ev.Kind {
	case neighbor.Reply:
		p.election.Observe(now, election.Answered, ev.MAC, ev.Addr)
	case neighbor.Announcement:
		p.election.Observe(now, election.Announced, ev.MAC, ev.Addr)
	case neighbor.Request:
		p.election.Observe(now, election.Heard, ev.MAC, ev.Addr)
	}
}

func (p *instance) addProbeTargets(now time.Time, hosts []link.Neighbor) {
	hosts = slices.DeleteFunc(hosts, func(h link.Neighbor) bool { return p.state.speakers[h.MAC] != nil })
	for _, h := range hosts[:min(len(hosts), maxNeighborTargets)] {
		p.election.Observe(now, election.Cached, h.MAC, h.Addr)
	}
}

func (p *instance) tick(now time.Time) (due time.Time) {
	if !p.election.Deadline().After(now) {
		p.election.Tick(now)
	}
	summary := p.election.Summary()
	if summary.Revision != p.revision {
		p.revision, p.state.changed = summary.Revision, true
		p.state.metrics.held.WithLabelValues(p.self.Interface).Set(float64(summary.Held))
	}
	if !p.started && !summary.Starting {
		p.started, p.iface.failure = true, nil
		p.log.Info("using interface", zap.Stringer("mac", p.self.MAC), zap.Int("addresses", summary.Held))
		p.readNeighbors()
	}
	for cause, m := range p.moves {
		p.log.Info("took over addresses", zap.Stringer("cause", cause), zap.Int("addresses", m.count), zap.Stringer("first", m.first))
	}
	clear(p.moves)
	return p.election.Deadline()
}

func (p *instance) send(to model.MAC, frame []byte) {
	if err := p.sockets.Send(afpacket.Frame(to, p.self.MAC, beacon.EtherType, frame)); err != nil {
		p.state.metrics.sendErrors.Inc()
	} else {
		p.state.metrics.sent.Inc()
	}
}

// With those of its sockets, the methods below make an instance an election.Network.

func (p *instance) Send(m election.Message) {
	if keys := p.state.keys; !keys.IsZero() {
		p.send(beacon.Group(), p.session.Seal(keys, m))
	}
}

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
	case election.Contested:
		p.state.metrics.conflicts.Inc()
		p.log.Debug("address is claimed twice", zap.Stringer("address", ev.Addr), zap.String("peer", ev.Node))
	case election.PeerLost:
		p.log.Info("peer is gone", zap.String("peer", ev.Node), zap.Stringer("cause", ev.Cause))
	}
}
