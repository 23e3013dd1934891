package bgp

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/bgp/bfd"
)

// State is how far a session has come. The steps within one attempt are not told
// apart, so that the status of a peer that stays down stays the same.
type State string

// The states of a session, named as in RFC 4271.
const (
	// Idle is a peer that is not dialled: it is unusable, or the routes are not all known yet.
	Idle        State = "Idle"
	Connect     State = "Connect"
	Established State = "Established"
)

// PeerStatus describes one session.
type PeerStatus struct {
	Name string
	// Address is the peer's Endpoint.
	Address string
	State   State
	// Since is when the session last came up or went down.
	Since time.Time
	// LastError says why the session is down, or why it last went down.
	LastError string
	// Families are those that the session can carry now: "IPv4", "IPv6".
	Families []string
	// Routes is the number of prefixes that the router has from us.
	Routes int
	// BFD is the state of the BFD session, or empty if none runs.
	BFD string
	// Notes say where the session runs with less than was asked for.
	Notes []string
}

// refusalMemory is how long a router's stated reason outranks its wordless hanging up.
const refusalMemory = 10 * time.Minute

// report is the part of a session's status that its own goroutine writes.
type report struct {
	state    State
	since    time.Time
	families []string
	routes   int
	notes    []string
	lost     string    // why the last established connection ended
	failing  string    // why no new one comes about
	refused  time.Time // when failing was last a refusal
}

func (s *session) status() PeerStatus {
	s.mu.Lock()
	r, bfdSession := s.report, s.bfd
	s.mu.Unlock()
	status := PeerStatus{
		Name: s.peer.Name, Address: s.peer.Endpoint(), State: r.state, Since: r.since, LastError: r.failing,
		Families: slices.Clone(r.families), Routes: r.routes, Notes: slices.Clone(r.notes),
	}
	if r.failing == "" {
		status.LastError = r.lost
	} else if r.lost != "" && r.lost != r.failing {
		status.LastError += "; the last session ended because " + r.lost
	}
	if bfdSession == nil {
		return status
	}
	if b := bfdSession.Status(); b.Err != nil {
		status.Notes = append(status.Notes, "running without BFD: "+b.Err.Error())
	} else if b.State == bfd.Up {
		status.BFD = b.State.String()
	} else {
		status.BFD = bfd.Down.String() // a one-way path alternates between Down and Init
		if p := s.peer; p.Address.IsValid() && !p.Multihop && !p.IBGP() && !adjacent(s.Links.Links(), p.Address) {
			status.Notes = append(status.Notes, "BFD is single-hop, but the router is on none of this node's subnets: set ebgpMultiHop")
		}
	}
	if s.peer.BFD.Echo {
		status.Notes = append(status.Notes, "BFD is running without echo: echoMode is accepted but has no effect")
	}
	return status
}

func (s *session) reportConnecting() {
	s.mu.Lock()
	s.report.state = Connect
	s.mu.Unlock()
	s.OnChange()
}

func (s *session) established(fail context.CancelCauseFunc) {
	s.log.Info("BGP session is established")
	s.establishedAt = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abort = fail
}

// reportEstablished shows the session as established, once the router has been sent its first table.
func (s *session) reportEstablished(families []string, routes int, notes []string) {
	s.mu.Lock()
	r := &s.report
	same := r.state == Established && r.routes == routes && slices.Equal(r.families, families)
	sameNotes := slices.Equal(r.notes, notes)
	if r.state != Established {
		*r = report{state: Established, since: time.Now(), lost: r.lost}
	}
	r.families, r.routes, r.notes = families, routes, notes
	s.mu.Unlock()
	if !sameNotes && len(notes) > 0 {
		s.log.Warn("BGP session runs with less than was asked for", zap.Strings("notes", notes))
	}
	if !same || !sameNotes {
		s.OnChange()
	}
}

// reportInterrupted shows an established session as down while the node cannot reach the router.
func (s *session) reportInterrupted(why error) {
	s.mu.Lock()
	r := &s.report
	same := r.state != Established && r.lost == why.Error()
	if !same {
		*r = report{state: Connect, since: time.Now(), lost: why.Error()}
	}
	s.mu.Unlock()
	if !same {
		s.log.Warn("BGP session is interrupted", zap.Error(why))
		s.OnChange()
	}
}

// reportDown records the end of an attempt, and returns whether its session was established, and for how long.
func (s *session) reportDown(err error, onPurpose bool) (wasUp bool, lasted time.Duration) {
	s.mu.Lock()
	r := &s.report
	before, wasUp := r.failing, s.abort != nil
	s.abort = nil
	switch {
	case wasUp:
		lasted = time.Since(s.establishedAt)
		*r = report{state: Connect, since: time.Now(), lost: err.Error()}
	case onPurpose:
	case classify(err) == refused:
		r.failing, r.refused = err.Error(), time.Now()
	case classify(err) == dropped && time.Since(r.refused) < refusalMemory:
	case errors.Is(err, errHungUp):
		r.failing = errNoSession.Error()
	default:
		r.failing, r.refused = err.Error(), time.Time{}
	}
	after := r.failing
	s.mu.Unlock()
	switch {
	case wasUp && onPurpose:
		s.log.Info("BGP session is closed", zap.String("reason", err.Error()))
	case wasUp:
		s.log.Warn("BGP session is lost", zap.String("reason", err.Error()))
	case after != before:
		s.log.Warn("BGP session cannot be opened", zap.String("reason", after))
	default:
		return false, 0
	}
	s.OnChange()
	return wasUp, lasted
}
