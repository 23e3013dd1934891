package layer2

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"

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
}

// followOtherLinks passes on the link's state, and what the node's other links and its routes say about it.
func (p *instance) followOtherLinks(now time.Time) {
	l := p.iface.link
	if l.Name != p.self.Interface {
		p.state.metrics.held.DeleteLabelValues(p.self.Interface)
	}
	p.self = p.describe()
	p.election.SetLink(now, election.Link{
		Name: l.Name, Addrs: p.self.Addrs, Gateways: l.Gateways, UplinkDown: l.UplinkDown(p.state.links, p.state.uplinks),
	})
	p.findSiblings()
}

// start gives the election what the reports say, and lets it claim.
func (p *instance) start(now time.Time) {
	s := p.state
	var reports []election.Report
	for _, i := range s.restored {
		if i.Name == p.self.Interface && i.MAC == p.self.MAC {
			reports = append(reports, election.Report{Member: p.self, Claims: p.claims(i)})
		}
	}
	for node, peer := range s.peers {
		for _, i := range peer.Interfaces {
			reports = append(reports, election.Report{Member: member(node, i, peer.Interfaces), Claims: p.claims(i), Stopped: peer.Stopped})
		}
	}
	p.election.Start(now, reports)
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
	m, handshake, err := p.session.Open(now, s.acceptedKeys(now), frame)
	if handshake != nil {
		p.send(handshake.To, p.session.SealHandshake(s.keys, p.election.Beacon(), *handshake))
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
	hosts = slices.DeleteFunc(hosts, func(h link.Neighbor) bool { return p.state.speakers[h.MAC] != "" })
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

// The methods below make an instance an election.Network.

func (p *instance) Send(m election.Message) {
	if keys := p.state.keys; !keys.IsZero() {
		p.send(beacon.Group(), p.session.Seal(keys, m))
	}
}

func (p *instance) AnswerFor(addr netip.Addr, mac model.MAC)   { p.sockets.AnswerFor(addr, mac) }
func (p *instance) Forget(addr netip.Addr)                     { p.sockets.Forget(addr) }
func (p *instance) Announce(addr netip.Addr)                   { p.sockets.Announce(addr) }
func (p *instance) SetQuiet(quiet bool)                        { p.sockets.SetQuiet(quiet) }
func (p *instance) ProbeKernel(mac model.MAC, addr netip.Addr) { p.sockets.ProbeKernel(mac, addr) }
func (p *instance) ProbeHost(mac model.MAC, addr netip.Addr)   { p.sockets.ProbeHost(mac, addr) }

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
