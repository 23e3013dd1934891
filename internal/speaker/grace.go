package speaker

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

// grace keeps what an edit of the configuration, the Nodes or a Service's labels takes from an
// address, for kube.EditGrace. Many edits arrive in two halves, of which the first only takes
// away. One that takes and gives at once is whole, and is not delayed.
//
// What is kept is the input from before the edit, not its outcome. So an address still follows
// its Services and endpoints at once, and leaves a node at once that is excluded or unavailable.
type grace struct {
	node string
	// session returns the session that serves a peer, or "" for none.
	session func(peer string) string
	kept    map[netip.Addr][]earlier
}

// earlier is what an address was placed by before an edit.
type earlier struct {
	placer      *placement.Placer
	labels      map[model.Key]model.Pairs // of its Services
	until       time.Time
	layer2, bgp bool // whether the edit only took away, by protocol
}

// use is an address with its Services, as each protocol sees them.
type use struct {
	addr        netip.Addr
	layer2, bgp []placement.User
}

// outcome is who may answer for an address, and this node's routes to it, by session.
type outcome struct {
	layer2 placement.Layer2
	routes []placement.Route
}

func (g *grace) place(p *placement.Placer, u use) outcome {
	out := outcome{layer2: p.Layer2(u.addr, u.layer2)}
	for _, r := range p.Routes(u.addr, u.bgp, g.node) {
		if r.Peer = g.session(r.Peer); r.Peer != "" {
			out.routes = withRoute(out.routes, r)
		}
	}
	return out
}

// placeEarlier places an address as before an edit, but for the nodes that are now barred.
func (g *grace) placeEarlier(e earlier, p *placement.Placer, u use) outcome {
	out := g.place(e.placer, use{u.addr, e.relabel(u.layer2), e.relabel(u.bgp)})
	barred := func(c election.Candidate) bool { return p.Barred(c.Node) }
	if slices.ContainsFunc(out.layer2.Candidates, barred) {
		out.layer2.Candidates = slices.DeleteFunc(slices.Clone(out.layer2.Candidates), barred)
	}
	if p.Barred(g.node) {
		out.routes = nil
	}
	return out
}

func (e earlier) relabel(users []placement.User) []placement.User {
	users = slices.Clone(users)
	for i, u := range users {
		if labels, known := e.labels[u.Service.Key]; known {
			s := *u.Service
			s.Labels, users[i].Service = labels, &s
		}
	}
	return users
}

// edited notes that an address was placed by before until now, and with the given labels for
// the Services whose labels have changed. It reports whether that keeps anything.
func (g *grace) edited(before, p *placement.Placer, relabelled map[model.Key]model.Pairs, u use) bool {
	e := earlier{placer: before, labels: map[model.Key]model.Pairs{}, until: time.Now().Add(cache.EditGrace)}
	for _, user := range u.layer2 {
		labels, changed := relabelled[user.Service.Key]
		if !changed {
			labels = user.Service.Labels
		}
		e.labels[user.Service.Key] = labels
	}
	was, is := g.placeEarlier(e, p, u), g.place(p, u)
	e.layer2 = !is.hasCandidates(was) && was.hasCandidates(is)
	e.bgp = !is.hasRoutes(was) && was.hasRoutes(is)
	if e.layer2 || e.bgp {
		g.kept[u.addr] = append(g.kept[u.addr], e)
	}
	return e.layer2 || e.bgp
}

// outcome places an address, and adds what recent edits took from it.
func (g *grace) outcome(p *placement.Placer, u use) outcome {
	out := g.place(p, u)
	kept := slices.DeleteFunc(g.kept[u.addr], func(e earlier) bool { return !time.Now().Before(e.until) })
	if len(kept) == 0 {
		delete(g.kept, u.addr)
		return out
	}
	g.kept[u.addr] = kept
	for _, e := range kept {
		was := g.placeEarlier(e, p, u)
		if e.layer2 && !out.hasCandidates(was) {
			was.layer2.Candidates = uniteCandidates(out.layer2.Candidates, was.layer2.Candidates)
			out.layer2 = was.layer2
		}
		if e.bgp {
			for _, r := range was.routes {
				out.routes = withRoute(out.routes, r)
			}
		}
	}
	return out
}

// hasCandidates reports whether o has each of the other's candidates, with no less weight and no fewer interfaces.
func (o outcome) hasCandidates(other outcome) bool {
	own := election.Want{Candidates: o.layer2.Candidates}
	return !slices.ContainsFunc(other.layer2.Candidates, func(theirs election.Candidate) bool {
		c := own.Candidate(theirs.Node)
		return c == nil || c.Weight < theirs.Weight || !slices.Equal(c.Interfaces, uniteInterfaces(c.Interfaces, theirs.Interfaces))
	})
}

// hasRoutes reports whether o has each of the other's routes, with all of its attributes.
func (o outcome) hasRoutes(other outcome) bool {
	return !slices.ContainsFunc(other.routes, func(r placement.Route) bool {
		return !slices.Equal(o.routes, withRoute(slices.Clone(o.routes), r))
	})
}

func uniteCandidates(a, b []election.Candidate) []election.Candidate {
	if len(a) == 0 {
		return b
	}
	out := slices.Clone(a)
	for _, c := range b {
		i, found := slices.BinarySearchFunc(out, c.Node, func(c election.Candidate, node string) int { return strings.Compare(c.Node, node) })
		if found {
			out[i].Weight, out[i].Interfaces = max(out[i].Weight, c.Weight), uniteInterfaces(out[i].Interfaces, c.Interfaces)
		} else {
			out = slices.Insert(out, i, c)
		}
	}
	return out
}

// uniteInterfaces adds up two sorted lists, of which an empty one allows any interface.
func uniteInterfaces(a, b []string) []string {
	if len(a) == 0 || len(b) == 0 {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func withRoute(routes []placement.Route, r placement.Route) []placement.Route {
	i := slices.IndexFunc(routes, func(have placement.Route) bool { return have.Peer == r.Peer && have.Prefix == r.Prefix })
	if i < 0 {
		return append(routes, r)
	}
	routes[i].Attributes = routes[i].Attributes.Merge(r.Attributes)
	return routes
}
