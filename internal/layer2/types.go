package layer2

import (
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
)

// Want says which nodes may hold an address.
type Want = election.Want

// Candidate is a node that may hold an address.
type Candidate = election.Candidate

// Claims are addresses that are held with one term.
type Claims struct {
	// Term rises at each takeover. It is 0 while the holder hears nobody who could object.
	Term  uint32
	Addrs []netip.Addr
}

// Interface is what a speaker reports about one of its node's interfaces.
type Interface struct {
	Name    string
	MAC     model.MAC
	Carrier bool
	// Addrs are the interface's own addresses with their prefix lengths, not masked:
	// peers probe the node's kernel at them.
	Addrs []netip.Prefix
	// Gateways are the routers that the node reaches here.
	Gateways []netip.Addr
	// NeighborSubnets are those that the interface lacks, and that it has heard other hosts on its segment use.
	NeighborSubnets []netip.Prefix
	// Asked are addresses in no node's subnet that a host has asked for here: one of each pool and family.
	Asked []netip.Addr
	// Held is sorted by term, and each list of addresses is sorted.
	Held []Claims
	// Lost names the nodes whose speakers were heard here and have since gone.
	Lost []string
}

// Peer is what another speaker last reported.
type Peer struct {
	// Stopped is true if the speaker shut down cleanly.
	Stopped    bool
	Interfaces []Interface
}

// hasDropped reports whether the speaker runs, with interfaces, but without that one.
func (p *Peer) hasDropped(mac model.MAC) bool {
	return p != nil && !p.Stopped && len(p.Interfaces) > 0 && !slices.ContainsFunc(p.Interfaces, func(i Interface) bool { return i.MAC == mac })
}

// Status is the engine's part of this node's report.
type Status struct {
	// Settled is false while the engine is still finding out what it held before it
	// started. Until then, the previous report is the better one.
	Settled bool
	// Interfaces are sorted by name.
	Interfaces []Interface
	Problems   []Problem
}

// Reason names a kind of Problem.
type Reason string

// The problems that the engine finds.
const (
	AddressConflict  Reason = "AddressConflict"
	BeaconsBlocked   Reason = "BeaconsBlocked"
	BeaconKeyMissing Reason = "BeaconKeyMissing"
	CutOff           Reason = "CutOff"
	InterfaceFailed  Reason = "InterfaceFailed"
)

// Problem is something wrong on this node or its network.
type Problem struct {
	Reason Reason
	// Message says what is wrong and what to change. It stays the same while the problem does.
	Message string
	// Interface and Address are set if the problem concerns one.
	Interface string
	Address   netip.Addr
}
