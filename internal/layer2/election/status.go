package election

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/model"
)

// Cause says why an address was claimed.
type Cause uint8

// The causes of a claim.
const (
	noCause          Cause = iota
	CauseNew               // it had no holder
	CauseNodeLost          // the holder's node or link is gone
	CauseSpeakerLost       // the holder's speaker did not return within the grace period
	CauseCutOff            // the holder hears nothing
	CauseHandover          // the holder is no longer eligible
	CausePreferred         // this node has a higher weight
)

// Causes lists every Cause.
func Causes() []Cause {
	return []Cause{CauseNew, CauseNodeLost, CauseSpeakerLost, CauseCutOff, CauseHandover, CausePreferred}
}

func (c Cause) String() string {
	return [...]string{"none", "new", "node_lost", "speaker_lost", "cut_off", "handover", "preferred"}[c]
}

// EventKind names a kind of Event.
type EventKind uint8

const (
	// Claimed is for an address that this member has taken, and has a Cause.
	Claimed EventKind = iota
	// Yielded is for one that it has given up, to Node if that is set.
	Yielded
	// Conflict is for one that Node claims too, other than by taking it over.
	Conflict
	// PeerLost is for a Node that has gone, and has a Cause.
	PeerLost
)

// Event is something that has happened in an Election.
type Event struct {
	Kind  EventKind
	Addr  netip.Addr
	Node  string
	Cause Cause
}

// Stranger is a host that answers for an address that this member holds, and has no claim to it.
type Stranger struct {
	Addr netip.Addr
	MAC  model.MAC
	// Node and Interface are set if the host is one of the cluster's nodes, whose kernel then answers.
	Node, Interface string
}

// Status is an Election's state as operators see it.
type Status struct {
	// CutOff is true while neither peers nor witnesses are heard.
	CutOff bool
	// UplinkDown is true from SetUplink(false) until SetUplink(true).
	UplinkDown bool
	// Held is sorted by address.
	Held []Claim
	// Lost are nodes that were here and have gone. Muffled are those that answer for
	// addresses while their beacons do not arrive. Both are sorted.
	Lost, Muffled []string
	Strangers     []Stranger
}

// Status returns the present state. It costs time for each address held.
func (e *Election) Status() Status {
	s := Status{CutOff: e.CutOff(), UplinkDown: e.hearing.uplinkDown, Lost: slices.Sorted(maps.Keys(e.lost))}
	if !e.starting {
		s.Held = e.self.sortedClaims()
	}
	for _, p := range e.peers {
		if e.now-p.muffled >= e.timers.idle {
			s.Muffled = append(s.Muffled, p.Node)
		}
	}
	slices.Sort(s.Muffled)
	s.Muffled = slices.Compact(s.Muffled)
	for _, stranger := range e.audit.strangers {
		if stranger.certain() {
			s.Strangers = append(s.Strangers, stranger.Stranger)
		}
	}
	return s
}

// Holding returns how many addresses this member answers for.
func (e *Election) Holding() int {
	if e.starting {
		return 0
	}
	return len(e.self.claims)
}

// Holds reports whether this member has a claim to addr.
func (e *Election) Holds(addr netip.Addr) bool {
	x := e.entries[addr]
	return x != nil && x.mine != nil
}

// CutOff reports whether neither peers nor witnesses are heard.
func (e *Election) CutOff() bool { return e.hearing.state == cutOff }

// Starting reports whether this member has yet to find out what it holds.
func (e *Election) Starting() bool { return e.starting }

// Revision changes whenever Status may have.
func (e *Election) Revision() uint64 { return e.revision }

// ForgetLost takes a node off the list of those that have gone.
func (e *Election) ForgetLost(node string) {
	delete(e.partition.missing, node)
	if _, ok := e.lost[node]; ok {
		delete(e.lost, node)
		e.revision++
	}
}

// pruneLost forgets nodes that no report describes, such as one that left the cluster before it fell silent.
func (e *Election) pruneLost() {
	for node, lost := range e.lost {
		if m, _ := e.speaker(lost.mac); m.Node != node && e.now-lost.at >= e.timers.survey {
			e.ForgetLost(node)
		}
	}
}
