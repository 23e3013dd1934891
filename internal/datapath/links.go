package datapath

import (
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/model"
)

// MaxPeers is the most peers on one link that a packet is copied to.
const MaxPeers = 256

// Link is an interface on which traffic for Service addresses may arrive.
type Link struct {
	Index int
	MAC   model.MAC
	// Peers are the other nodes' interfaces on this link, at most MaxPeers.
	Peers []Peer
}

// Peer is an interface of another node that has the table.
type Peer struct {
	Node string
	MAC  model.MAC
	// IPv4 and IPv6 are its on-link addresses. Without one, it takes no part in that family.
	IPv4, IPv6 netip.Addr
}

func (l Link) equal(o Link) bool {
	return l.Index == o.Index && l.MAC == o.MAC && slices.Equal(l.Peers, o.Peers)
}
