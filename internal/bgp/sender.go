package bgp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// sender keeps the router at the end of one connection in step with the table.
type sender struct {
	conn     *conn
	table    *table
	hops     perFamily[nextHop] // unset for a family that the connection cannot carry
	totals   perFamily[int]
	unsent   map[netip.Prefix]bool // routes whose attributes fit into no message
	draining bool
}

func newSender(c *conn) *sender {
	return &sender{conn: c, table: c.session.table, unsent: map[netip.Prefix]bool{}}
}

// start sends the whole table, then End-of-RIB, at which a router drops whatever it
// kept from before a restart and has not been told again (RFC 4724, 4.2).
func (s *sender) start() error {
	if err := s.update(); err != nil {
		return err
	}
	for _, f := range families {
		if s.conn.negotiated.families[f] {
			if err := s.conn.send(wire.NewEndOfRib(f.wire())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sender) stop() {
	for _, f := range families {
		s.table.untrack(f)
	}
}

// update sends what has changed. It sends a family again when its next hop changes, and
// withdraws it when none is left.
func (s *sender) update() error {
	c := s.conn
	hops := c.negotiated.nextHops(c.session.peer, c.local, c.uplink, s.hops)
	for _, f := range families {
		var err error
		changed := hops[f] != s.hops[f]
		if s.hops[f] = hops[f]; changed && !hops[f].addr.IsValid() {
			err = s.withdrawAll(f)
		} else {
			err = s.flush(f, changed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) withdrawAll(f family) error {
	d := s.table.take(f, true)
	s.table.untrack(f)
	for _, prefixes := range d.announce {
		d.withdraw = append(d.withdraw, prefixes...)
	}
	s.totals[f] = 0
	s.markUnsent(d.withdraw, false)
	return s.conn.send(withdrawals(d.withdraw)...)
}

// flush sends what changed in a family, or with all, everything in it. New routes go
// before withdrawals, so that an aggregate is there before the routes that it replaces leave.
func (s *sender) flush(f family, all bool) error {
	if !s.hops[f].addr.IsValid() {
		return nil
	}
	d := s.table.take(f, all)
	s.totals[f] = d.total
	s.markUnsent(d.withdraw, false)
	for attrs, prefixes := range d.announce {
		slices.SortFunc(prefixes, netip.Prefix.Compare)
		messages, err := s.conn.negotiated.announcements(prefixes, attrs, s.hops[f], s.draining)
		// Leaving communities out could leak a route, so it is the route that stays out.
		s.markUnsent(prefixes, err != nil)
		if err != nil {
			d.withdraw = append(d.withdraw, prefixes...)
		} else if err := s.conn.send(messages...); err != nil {
			return err
		}
	}
	return s.conn.send(withdrawals(d.withdraw)...)
}

func (s *sender) markUnsent(prefixes []netip.Prefix, unsent bool) {
	for _, p := range prefixes {
		if unsent {
			s.unsent[p] = true
		} else {
			delete(s.unsent, p)
		}
	}
}

// drain marks every route as going away, and reports whether there is any to wait for.
func (s *sender) drain() bool {
	s.draining = true
	return errors.Join(s.flush(ipv4, true), s.flush(ipv6, true)) == nil && s.routes() > 0
}

func (s *sender) routes() int { return s.totals[ipv4] + s.totals[ipv6] - len(s.unsent) }

// publish puts what the connection carries, and what it falls short of, into the session's status.
func (s *sender) publish() {
	peer, negotiated := s.conn.session.peer, s.conn.negotiated
	var carried, notes []string
	for _, f := range families {
		switch hop := s.hops[f].addr; {
		case hop.IsValid():
			carried = append(carried, f.String())
			if u := s.conn.uplink; hop.Is6() && hop != peer.Source && owns(u.Link, hop) && !u.Preferred(hop) {
				notes = append(notes, fmt.Sprintf("the next hop of %s routes, %s, is deprecated or temporary: give interface %q a lasting address", f, hop, u.Name))
			}
		case negotiated.families[f]:
			notes = append(notes, fmt.Sprintf("no %s routes are sent: the interface of %s has no %[1]s address to use as their next hop",
				f, s.conn.local.WithZone("")))
		case offersFamily(peer, f):
			notes = append(notes, fmt.Sprintf("no %s routes are sent: activate %[1]s unicast for this neighbor on the router", f))
		}
	}
	if peer.GracefulRestart && !negotiated.gracefulRestart {
		notes = append(notes, "the router does not offer graceful restart, so a speaker restart withdraws this node's routes")
	}
	if len(s.unsent) > 0 {
		notes = append(notes, fmt.Sprintf("%d routes are not sent: their advertisements together have more communities than fit into a BGP message",
			len(s.unsent)))
	}
	s.conn.session.reportEstablished(carried, s.routes(), notes)
}
