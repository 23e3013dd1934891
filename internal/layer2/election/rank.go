package election

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"net/netip"
	"slices"
)

// rank orders the members that may hold an address.
type rank struct {
	member *Member
	first  netip.Addr
	weight int32
	near   bool // the address lies in one of the member's subnets
	hashed bool
	hash   [sha256.Size]byte
}

func newRank(x *entry, c *Candidate, m *Member) rank {
	first := x.want.First
	near := slices.ContainsFunc(m.Addrs, func(p netip.Prefix) bool { return p.Contains(first) })
	return rank{member: m, first: first, weight: c.Weight, near: near}
}

// digest is the one that MetalLB ranks by, so a migration leaves addresses where they are.
func (r *rank) digest() []byte {
	if !r.hashed {
		text := append(append(make([]byte, 0, 128), r.member.Node...), '#')
		r.hash, r.hashed = sha256.Sum256(r.first.AppendTo(text)), true
	}
	return r.hash[:]
}

func (r *rank) beats(o *rank) bool {
	switch {
	case r.weight != o.weight:
		return r.weight > o.weight
	case r.near != o.near:
		return r.near
	}
	return cmp.Or(bytes.Compare(r.digest(), o.digest()), bytes.Compare(r.member.MAC[:], o.member.MAC[:])) < 0
}

// outranked reports whether p ranks ahead of this member, which must be a candidate for x.
func (e *Election) outranked(x *entry, p *peer) bool {
	c := x.candidate(&p.Member)
	if c == nil {
		return false
	}
	theirs, mine := newRank(x, c, &p.Member), newRank(x, x.candidate(&e.self.Member), &e.self.Member)
	return theirs.beats(&mine)
}

// queue is who ranks ahead of this member for an address.
type queue struct {
	running  int  // how many speakers that could claim it now, up to maxPosition
	starting bool // a speaker that soon could
	unheard  bool // a node whose speaker may be starting along with this one
}

// queue looks at each candidate once. This member must be one.
func (e *Election) queue(x *entry) queue {
	var q queue
	// A Service's later addresses follow its first, wherever that has ended up.
	if first := e.entries[x.want.First]; first != nil && first != x && x.reason != CausePreferred {
		if first.state == holding {
			return q
		}
		if h := first.holder(); h != nil && h.peer.state == peerLive && x.candidate(&h.peer.Member) != nil {
			q.running++
		}
	}
	// An address that one of a node's interfaces offers goes to another of them first, which keeps its connections.
	for _, r := range x.rivals {
		if r.state != Offered || x.want.Candidate(r.peer.Node) == nil {
			continue
		}
		if r.peer.Node == e.self.Node {
			return q
		}
		if len(e.byNode[r.peer.Node]) > 1 {
			q.running++
		}
	}
	mine := newRank(x, x.candidate(&e.self.Member), &e.self.Member)
	warming := e.flaps == 0 && e.now < e.timers.warmup
	for i := 0; i < len(x.want.Candidates) && q.running < maxPosition; i++ {
		c := &x.want.Candidates[i]
		peers := e.byNode[c.Node]
		if warming && !q.unheard && len(peers) == 0 && c.Node != e.self.Node {
			theirs := newRank(x, c, &Member{Node: c.Node, Addrs: e.self.Addrs})
			q.unheard = theirs.beats(&mine)
		}
		for _, p := range peers {
			if p.away() || p.flags&Isolated != 0 || !c.Allows(p.Interface) || x.claimOf(p) != nil {
				continue
			}
			if theirs := newRank(x, c, &p.Member); !theirs.beats(&mine) {
				continue
			}
			if p.state != peerStarting {
				q.running++
			} else if e.now < p.active+p.grace {
				q.starting = true
			}
		}
	}
	return q
}
