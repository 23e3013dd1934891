package placement

import (
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// Tracker places addresses for one node as time passes. It adds two rules to a Placer's: a new
// endpoint of a Local Service has a warm-up (warmup.go), and an edit that only takes away has
// a grace period (grace.go). It reads no clock and sets no timer, and is for one goroutine.
type Tracker struct {
	Node string
	// Session returns the BGP session that serves a peer, or "" for none.
	Session func(peer string) string
	// EditGrace is the grace period of an edit.
	EditGrace time.Duration

	histories map[netip.Addr]history // only those that are not empty
}

// history is what a Tracker remembers of one address.
type history struct {
	hosts hosts
	edits []edit
}

// Previous is what an address was last placed by. The zero value stands for a new address.
type Previous struct {
	Placer   *Placer
	Services []*model.Service
}

// Outcome is who may answer for an address, and the node's routes to it, by session.
type Outcome struct {
	Layer2 Layer2
	Routes []Route
}

// input is an address with its Services, as each protocol sees them.
type input struct {
	addr        netip.Addr
	layer2, bgp []User
}

// Place places an address. Unless next is zero, the outcome may change then with time alone.
func (t *Tracker) Place(p *Placer, addr netip.Addr, users []User, previous Previous, now time.Time) (out Outcome, next time.Time) {
	h := t.histories[addr]
	h.hosts = h.hosts.update(users, now)
	in := input{addr: addr, layer2: h.hosts.warm(users, now)}
	in.bgp = h.hosts.overlap(in.layer2, t.Node, now)

	out = t.place(p, in)
	h.edits = slices.DeleteFunc(h.edits, func(e edit) bool { return !now.Before(e.until) })
	if e, ok := t.newEdit(previous, p, in, out); ok {
		e.until = now.Add(t.EditGrace)
		h.edits = append(h.edits, e)
	}
	deadlines := h.hosts.deadlines()
	for _, e := range h.edits {
		out = e.restore(out, t.placeBefore(e, p, in))
		deadlines = append(deadlines, e.until)
	}

	if t.histories == nil {
		t.histories = map[netip.Addr]history{}
	}
	if t.histories[addr] = h; len(h.hosts)+len(h.edits) == 0 {
		delete(t.histories, addr)
	}
	for _, at := range deadlines {
		if at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return out, next
}

func (t *Tracker) place(p *Placer, in input) Outcome {
	out := Outcome{Layer2: p.Layer2(in.addr, in.layer2)}
	for _, r := range p.Routes(in.addr, in.bgp, t.Node) {
		if r.Peer = t.Session(r.Peer); r.Peer != "" {
			out.Routes = addRoute(out.Routes, r)
		}
	}
	return out
}
