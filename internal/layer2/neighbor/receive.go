package neighbor

import (
	"net/netip"

	"github.com/herald-lb/herald/internal/model"
)

// EventKind says how a host spoke for an address.
type EventKind uint8

const (
	// Replied is an answer that was sent to us, as to one of our probes.
	Replied EventKind = iota + 1
	// Announced is another host telling the segment, unasked, that it has an address.
	Announced
	// Asked is any request. Addr is the asker's own, and is unspecified if it gave none.
	Asked
)

// Event is a sound ARP or NDP frame from another host. Nothing authenticates it.
type Event struct {
	Kind EventKind
	Addr netip.Addr
	// MAC is where the frame says that Addr is.
	MAC model.MAC
	// Source is the frame's Ethernet source. It differs from MAC when one host answers for another.
	Source model.MAC
	// Service is true if Addr is watched or answered for.
	Service bool
	// Target is what a request asks for, if that is watched or answered for.
	Target netip.Addr
}

// receive handles frames until the socket fails or is closed.
func (r *Responder) receive(p protocol, s socket) error {
	malformed := r.opts.Metrics.malformed.WithLabelValues(p.String())
	frame := make([]byte, maxFrame)
	for {
		n, err := s.read(frame)
		if err != nil {
			return err
		}
		// NDP has no hop-by-hop options. A query counts even from our own MAC: the link may be a bridge that asks.
		if p == protocolNDP && n > ethernetHeader+ipv6Header && frame[ethernetHeader+6] == ipv6HopByHop {
			if r.groups.hear(frame[ethernetHeader:n]) != nil {
				r.opts.Metrics.malformed.WithLabelValues(labelMLD).Inc()
			}
			continue
		}
		m, err := parse(frame[:n])
		if err != nil {
			malformed.Inc()
			continue
		}
		if m.source == r.opts.Link.MAC {
			continue // our own, sent back by a hairpin port or an access point
		}
		if event := r.handle(m); r.opts.OnEvent != nil {
			r.opts.OnEvent(event)
		}
	}
}

// handle answers m if it asks for one of our addresses, and returns the event that it makes.
func (r *Responder) handle(m message) Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	event := Event{Kind: Announced, Addr: m.target, MAC: m.mac, Source: m.source}
	switch m.kind {
	case request:
		r.answerLocked(m)
		event.Kind, event.Addr = Asked, m.asker
		if r.entries[m.target] != nil {
			event.Target = m.target
		}
	case reply:
		event.Kind = Replied
	case announcement:
	}
	event.Service = r.entries[event.Addr] != nil
	return event
}

func (r *Responder) answerLocked(req message) {
	if e := r.entries[req.target]; e != nil && !e.mac.IsZero() {
		e.counts[requests]++
		if r.sendLocked(req.answer(e.mac)) {
			e.counts[responses]++
		}
	}
}
