package verdict

import (
	"net/netip"
	"slices"
	"strings"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/model"
)

// Offer is a node whose speaker offers an address to peers, whether or not its sessions are up.
type Offer struct {
	Node  string
	Peers []string
}

// offers reports whether the speaker of a node that should route an address offers it.
func (s *Speakers) offers(node string, addr netip.Addr) bool {
	speaker := s.byNode[node]
	return speaker != nil && speaker.Present() && speaker.routed.Contains(addr)
}

// routing says whether a node's sessions with any of the peers carry an address, or why none does.
func (j Judge) routing(addr netip.Addr, node string, peers []string) Finding {
	speaker := j.Speakers.On(node)
	if absent, ok := j.Speakers.absence(node); ok {
		graceful := func(name string) bool { p := j.Config.Peer(name); return p != nil && p.GracefulRestart }
		if j.Speakers.offers(node, addr) && slices.ContainsFunc(peers, graceful) {
			return findingf(SpeakerRestarting, "the speaker on node %s is restarting, and the routers keep its routes meanwhile", node)
		}
		return absent
	}
	var nearest Finding
	for _, peer := range peers {
		obstacle, blocked := j.sessionObstacle(speaker, peer, addr)
		if !blocked {
			// It names no node or peer, or each restart of a speaker would rewrite every Service.
			return Finding{Announced, "routed by BGP"}
		}
		nearest = nearer(nearest, obstacle)
	}
	return nearest
}

func (j Judge) sessionObstacle(speaker *Speaker, peer string, addr netip.Addr) (obstacle Finding, blocked bool) {
	session := speaker.session(peer)
	family := model.FamilyOf(addr).String()
	switch {
	case session == nil || session.State == heraldv1.PeerEstablished && !speaker.routed.Contains(addr):
		return findingf(Pending, "the speaker on node %s does not offer it to peer %q yet; if this lasts, read that speaker's log, and check that its --lb-class is the controller's", speaker.Node, peer), true
	case session.State != heraldv1.PeerEstablished && session.LastError == "":
		return findingf(PeerDown, "the session from node %s to peer %q (%s) has not come up; check the router and the way to it", speaker.Node, peer, plain(session.Address)), true
	case session.State != heraldv1.PeerEstablished:
		return findingf(PeerDown, "the session from node %s to peer %q (%s) is down: %s", speaker.Node, peer, plain(session.Address), plain(session.LastError)), true
	case !slices.Contains(session.Families, family):
		obstacle = findingf(FamilyNotNegotiated, "the session from node %s to peer %q is up but carries no %s; enable that family for this neighbour on the router, and give the node an address of it", speaker.Node, peer, family)
		if len(session.Notes) > 0 {
			obstacle.Text += " (" + plain(strings.Join(session.Notes, "; ")) + ")"
		}
		return obstacle, true
	}
	// A node that has dropped off the router's segment could not say that its session ended.
	if p := j.Config.Peer(peer); p != nil {
		for i := range speaker.ports {
			port := &speaker.ports[i]
			if slices.Contains(speaker.Lost, port.Name) && (port.covers(p.Address) || port.Name == p.Interface) {
				return speaker.lost(port), true
			}
		}
	}
	return Finding{}, false
}

// sessions is like routing, but speaks of each of the peers.
func (j Judge) sessions(addr netip.Addr, node string, peers []string) Finding {
	sum := j.routing(addr, node, peers)
	speaker := j.Speakers.On(node)
	if speaker == nil || speaker.State != StateRunning {
		return sum
	}
	var carrying, texts []string
	for _, peer := range peers {
		if obstacle, blocked := j.sessionObstacle(speaker, peer, addr); blocked {
			texts = append(texts, obstacle.Text)
		} else {
			carrying = append(carrying, peer)
		}
	}
	if len(carrying) > 0 {
		texts = slices.Insert(texts, 0, "sends it to "+quoted(carrying))
	}
	sum.Text = strings.Join(texts, "; ")
	return sum
}
