package speaker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/herald-lb/herald/internal/bgp"
	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/kube/cache"
)

// sessions says which BGP sessions to run for this node's peers.
//
// A peer that is removed keeps its session for cache.EditGrace. Peers that differ in nothing but
// their names share one, which keeps the name that it began with. So a peer can be replaced or
// renamed, in either order, without its router noticing.
type sessions struct {
	// expired asks for another update. It is called on a timer's goroutine.
	expired func()

	configured []route.Peer
	removed    []removedPeer
	running    []route.Peer

	mu    sync.Mutex        // covers names, which the report reads
	names map[string]string // of sessions, by peer
}

type removedPeer struct {
	route.Peer

	until time.Time
}

// update takes the node's peers, and reports whether one that it had before is now served by another session.
func (s *sessions) update(peers []route.Peer) (moved bool) {
	before := s.configured
	wanted := s.withRemoved(peers)
	var running []route.Peer
	names := map[string]string{}
	// Sessions that run already have first right to their names.
	for _, p := range wanted {
		if i := slices.IndexFunc(s.running, sameSettings(p)); i >= 0 && !slices.ContainsFunc(running, sameSettings(p)) {
			running = append(running, s.running[i])
		}
	}
	for _, p := range wanted {
		i := slices.IndexFunc(running, sameSettings(p))
		if i < 0 {
			session := p
			session.Name = cmp.Or(s.names[p.Name], p.Name)
			for slices.ContainsFunc(running, named(session.Name)) {
				session.Name += "+"
			}
			i, running = len(running), append(running, session)
		}
		names[p.Name] = running[i].Name
	}
	moved = slices.ContainsFunc(peers, func(p route.Peer) bool {
		return slices.ContainsFunc(before, named(p.Name)) && names[p.Name] != s.names[p.Name]
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.names = running, names
	return moved
}

// withRemoved adds the peers that were removed a moment ago. One that takes the place of such a
// peer with other settings waits until it has gone: its Secret or profile may be on the way.
func (s *sessions) withRemoved(peers []route.Peer) []route.Peer {
	now := time.Now()
	for _, p := range s.configured {
		if !slices.ContainsFunc(peers, named(p.Name)) && s.names[p.Name] != "" && p.Unusable == "" {
			s.removed = append(s.removed, removedPeer{p, now.Add(cache.EditGrace)})
			time.AfterFunc(cache.EditGrace, s.expired)
		}
	}
	s.configured = peers
	s.removed = slices.DeleteFunc(s.removed, func(r removedPeer) bool { return !now.Before(r.until) || slices.ContainsFunc(peers, r.Equal) })

	wanted := slices.DeleteFunc(slices.Clone(peers), func(p route.Peer) bool {
		return slices.ContainsFunc(s.removed, func(r removedPeer) bool {
			sameRouter := r.Endpoint() == p.Endpoint() && r.VRF == p.VRF && r.Source == p.Source
			return r.Name == p.Name || sameRouter && !sameSettings(p)(r.Peer) && s.names[p.Name] == ""
		})
	})
	for _, r := range s.removed {
		if !slices.ContainsFunc(wanted, named(r.Name)) {
			wanted = append(wanted, r.Peer)
		}
	}
	return wanted
}

func named(name string) func(route.Peer) bool {
	return func(p route.Peer) bool { return p.Name == name }
}

func sameSettings(p route.Peer) func(route.Peer) bool {
	return func(q route.Peer) bool {
		q.Name = p.Name
		return p.Equal(q)
	}
}

// of returns the name of a peer's session, or "". It is for the goroutine that calls update.
func (s *sessions) of(peer string) string { return s.names[peer] }

// byPeer turns the status of each session into that of each peer, sorted by name.
func (s *sessions) byPeer(all []bgp.PeerStatus) []bgp.PeerStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []bgp.PeerStatus
	for _, peer := range slices.Sorted(maps.Keys(s.names)) {
		for _, status := range all {
			if status.Name == s.names[peer] {
				status.Name = peer
				out = append(out, status)
			}
		}
	}
	return out
}
