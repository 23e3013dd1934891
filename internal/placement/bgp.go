package placement

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/config"
)

// BGP says which nodes send an address to which peers.
type BGP struct {
	// Nodes are sorted by name. There is none unless Reason is Placed.
	Nodes  []BGPNode
	Reason Reason
}

// BGPNode is a node that sends an address, with the sorted names of the peers that get it.
type BGPNode struct {
	Node  string
	Peers []string
}

// Route is a prefix that a node sends to a peer.
type Route struct {
	Peer       string
	Prefix     netip.Prefix
	Attributes route.Attributes
}

// Peers returns the sessions that a node opens. They do not depend on any route,
// and an excluded node keeps them.
func (p *Placer) Peers(node string) []route.Peer {
	n, _ := p.node(node)
	var out []route.Peer
	for _, peer := range n.peers {
		out = append(out, peer.Peer)
	}
	return out
}

// BGP places an address. A node sends it if it would for any Service on it.
func (p *Placer) BGP(addr netip.Addr, users []User) BGP {
	var out BGP
	for _, u := range users {
		var nodes []BGPNode
		group, reason := p.bgpGroupOf(addr, u)
		if group != nil {
			nodes, reason = narrow(group.selected, group.nodes, u, bgpNodeName)
		}
		out = BGP{uniteByNode(out.Nodes, nodes, bgpNodeName, mergeBGPNodes), max(out.Reason, reason)}
	}
	return out
}

// Routes returns what one node sends for an address: one Route for each peer and
// prefix, in an order that depends on nothing else.
func (p *Placer) Routes(addr netip.Addr, users []User, node string) []Route {
	n, _ := p.node(node)
	var out []Route
	for _, u := range users {
		group, _ := p.bgpGroupOf(addr, u)
		if group == nil || group.selected.reason(u, node) != Placed {
			continue
		}
		for _, a := range group.ads {
			attributes := a.Attributes
			if a.WeightByEndpoints {
				attributes = attributes.WithWeight(weight(u, node))
			}
			for _, peer := range n.receivers(a, addr) {
				out = addRoute(out, Route{peer, a.Prefix(addr), attributes})
			}
		}
	}
	return out
}

// Aggregate is a route that a node sends while it announces any address in it.
type Aggregate struct {
	Node, Advertisement string
	Prefix              netip.Prefix
}

// ForeignAggregates returns the aggregates that would lead a Local Service's traffic to a node
// without its endpoints: those for which the peer gets no longer route from a node with some.
func (p *Placer) ForeignAggregates(addr netip.Addr, u User) []Aggregate {
	if !u.Service.Local {
		return nil
	}
	group, _ := p.bgpGroupOf(addr, u)
	if group == nil {
		return nil
	}
	var out []Aggregate
	for _, wide := range group.ads {
		prefix := wide.Prefix(addr)
		if prefix.IsSingleIP() {
			continue
		}
		serving, _ := narrow(group.selected, group.nodes, u, bgpNodeName)
		exposed := func(peer string) bool {
			return !slices.ContainsFunc(group.ads, func(a *config.BGPAdvertisement) bool {
				return a.Prefix(addr).Bits() > prefix.Bits() && a.SendsTo(peer) && slices.ContainsFunc(serving, func(s BGPNode) bool {
					n, _ := p.node(s.Node)
					return a.NodeSelectors.Matches(n.Labels)
				})
			})
		}
		for _, n := range p.nodes {
			if n.eligibility == Placed && u.Endpoints.Usable(n.Name) == 0 && slices.ContainsFunc(n.receivers(wide, addr), exposed) {
				out = append(out, Aggregate{n.Name, wide.Name, prefix})
			}
		}
	}
	return out
}

// weight is a node's share of the traffic. Under the Cluster policy every node
// spreads what it gets over all endpoints, so the shares are equal.
func weight(u User, node string) uint32 {
	if !u.Service.Local {
		return 1
	}
	return uint32(u.Endpoints.Usable(node))
}

func addRoute(routes []Route, r Route) []Route {
	i, found := slices.BinarySearchFunc(routes, r, func(a, b Route) int {
		return cmp.Or(cmp.Compare(a.Peer, b.Peer), a.Prefix.Compare(b.Prefix))
	})
	if !found {
		return slices.Insert(routes, i, r)
	}
	routes[i].Attributes = routes[i].Attributes.Merge(r.Attributes)
	return routes
}

// bgpGroup is what a combination of advertisements makes of the nodes, for one family.
type bgpGroup struct {
	ads      []*config.BGPAdvertisement
	selected selection
	nodes    []BGPNode
}

type bgpKey struct {
	ads  string
	ipv4 bool
}

func commonBGP(a *config.BGPAdvertisement) *config.Advertisement { return &a.Advertisement }
func bgpNodeName(n BGPNode) string                               { return n.Node }

// bgpGroupOf returns nil, and why, if no node may announce whatever its labels.
func (p *Placer) bgpGroupOf(addr netip.Addr, u User) (*bgpGroup, Reason) {
	origin, inPool := p.config.Locate(addr)
	ads, reason := covering(inPool, origin.BGP, u, commonBGP)
	if reason != Placed {
		return nil, reason
	}
	return p.bgpGroup(addr, ads...), Placed
}

func (p *Placer) bgpGroup(addr netip.Addr, ads ...*config.BGPAdvertisement) *bgpGroup {
	key := bgpKey{groupKey(p, ads, commonBGP), addr.Is4()}
	if g := p.bgp[key]; g != nil {
		return g
	}
	g := &bgpGroup{ads: ads, selected: newSelection()}
	for _, n := range p.nodes {
		var peers []string
		selected := false
		for _, a := range ads {
			selected = selected || a.NodeSelectors.Matches(n.Labels)
			peers = unite(peers, n.receivers(a, addr))
		}
		switch {
		case !selected:
		case n.eligibility != Placed:
			g.selected.add(n.Name, n.eligibility)
		case len(peers) == 0:
			g.selected.add(n.Name, NoPeer)
		default:
			g.selected.add(n.Name, Placed)
			g.nodes = append(g.nodes, BGPNode{n.Name, peers})
		}
	}
	p.bgp[key] = g
	return g
}

// receivers returns the peers of a node to which an advertisement sends an address.
func (n node) receivers(a *config.BGPAdvertisement, addr netip.Addr) []string {
	if !a.NodeSelectors.Matches(n.Labels) {
		return nil
	}
	var out []string
	for _, peer := range n.peers {
		if a.SendsTo(peer.Name) && peer.Offers(addr) {
			out = append(out, peer.Name)
		}
	}
	return out
}

func mergeBGPNodes(a, b BGPNode) BGPNode { return BGPNode{a.Node, unite(a.Peers, b.Peers)} }
