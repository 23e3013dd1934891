package reachability

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// defaultRestartGrace applies to a report that names none: the first release's, or one under its CRD.
	defaultRestartGrace = 30 * time.Second
	// routerRestartTime is the Restart Time (RFC 4724) that speakers ask of routers.
	routerRestartTime = 120 * time.Second
)

// State says how far a report can be believed. Speakers send no heartbeats, so it
// is worked out from what others say.
type State string

// The states of a speaker.
const (
	StateRunning       State = "Running"
	StateRestarting    State = "Restarting" // not running, and its last report is younger than its restart grace
	StateStopped       State = "Stopped"
	StatePodNotRunning State = "PodNotRunning"
	StateNodeNotReady  State = "NodeNotReady"
	StateNodeGone      State = "NodeGone"
)

// States lists every State.
var States = []State{StateRunning, StateRestarting, StateStopped, StatePodNotRunning, StateNodeNotReady, StateNodeGone}

// Speaker is a report with what the rest of the cluster says about it.
type Speaker struct {
	*Report

	State State
	// Lost names the interfaces on which other speakers no longer hear this one.
	Lost []string

	// routesExpired is set once a restart has lasted longer than routers keep routes.
	routesExpired bool
}

// Speakers is the state of all speakers at one moment. It is never changed.
type Speakers struct {
	all    []*Speaker // by node
	byNode map[string]*Speaker
	// conflicts are the AddressConflict problems of present speakers.
	conflicts map[netip.Addr]nodeProblem
	// clusterWide has, by kind, a problem that harms the addresses of other nodes too.
	clusterWide map[heraldv1.ProblemReason]nodeProblem
	segments    model.Segments
	// asked has the segments on which hosts have asked for an address in no node's subnet.
	asked map[netip.Addr]model.Subnets
}

type nodeProblem struct{ node, message string }

// NewSpeakers weighs the reports. pods are those of Herald's namespace; if there are
// none at all, Herald does not run in pods, and the reports' pod names are ignored.
func NewSpeakers(reports []*Report, nodes []*model.Node, pods []*Pod, now time.Time) *Speakers {
	nodeByName := make(map[string]*model.Node, len(nodes))
	for _, n := range nodes {
		nodeByName[n.Name] = n
	}
	running := make(map[string]bool, len(pods))
	for _, p := range pods {
		running[p.Name] = p.Running
	}

	s := &Speakers{
		byNode:      make(map[string]*Speaker, len(reports)),
		conflicts:   map[netip.Addr]nodeProblem{},
		clusterWide: map[heraldv1.ProblemReason]nodeProblem{},
		segments:    model.Segments{},
		asked:       map[netip.Addr]model.Subnets{},
	}
	for _, r := range reports {
		podDown := r.Status.Pod != "" && len(pods) > 0 && !running[r.Status.Pod]
		speaker := &Speaker{Report: r, State: stateOf(r, nodeByName[r.Node], podDown, now)}
		speaker.routesExpired = speaker.State == StateRestarting && now.Sub(r.Written) >= routerRestartTime
		s.all = append(s.all, speaker)
		s.byNode[r.Node] = speaker
	}
	slices.SortFunc(s.all, func(a, b *Speaker) int { return cmp.Compare(a.Node, b.Node) })
	for _, speaker := range s.all {
		s.markLost(speaker)
	}
	for _, speaker := range s.all {
		slices.Sort(speaker.Lost)
		s.indexProblems(speaker)
		s.indexSegments(speaker)
	}
	return s
}

func stateOf(r *Report, node *model.Node, podDown bool, now time.Time) State {
	stopped := r.Status.State != heraldv1.SpeakerRunning
	switch {
	case node == nil:
		return StateNodeGone
	case node.NotReady:
		return StateNodeNotReady
	case !stopped && !podDown:
		return StateRunning
	case now.Sub(r.Written).Abs() < cmp.Or(time.Duration(r.Status.RestartGraceSeconds)*time.Second, defaultRestartGrace):
		return StateRestarting
	case stopped:
		return StateStopped
	default:
		return StatePodNotRunning
	}
}

// markLost marks the interfaces of the speakers that the observer has lost.
func (s *Speakers) markLost(observer *Speaker) {
	for i := range observer.interfaces {
		via := &observer.interfaces[i]
		if !observer.linkHealthy(via) {
			continue
		}
		for _, node := range via.Lost {
			missing := s.byNode[node]
			if missing == nil || observer.predates(missing.Report) {
				continue
			}
			if observer.State != StateRunning && missing.Written.After(observer.Written) {
				continue
			}
			for j := range missing.interfaces {
				p := &missing.interfaces[j]
				// Two halves of a partition each list the other, and neither is to be believed.
				mutual := slices.Contains(p.Lost, observer.Node) && missing.linkHealthy(p) && !missing.predates(observer.Report)
				if p.mayShareSegment(via) && !mutual && !slices.Contains(missing.Lost, p.Name) {
					missing.Lost = append(missing.Lost, p.Name)
				}
			}
		}
	}
}

// linkHealthy is false if the speaker itself doubts that the interface works.
func (s *Speaker) linkHealthy(p *iface) bool {
	return p.Carrier && s.problemOn(p.Name, heraldv1.ProblemCutOff) == nil
}

// reachable reports whether, as far as anyone knows, frames get to and from the interface.
func (s *Speaker) reachable(p *iface) bool {
	return s.linkHealthy(p) && !slices.Contains(s.Lost, p.Name)
}

// answers reports whether the speaker is running and holds an address on some interface.
func (s *Speaker) answers(addr netip.Addr) bool {
	return s.State == StateRunning && s.held.Contains(addr)
}

// routes reports whether the speaker is running and offers an address to its peers.
func (s *Speaker) routes(addr netip.Addr) bool {
	return s.State == StateRunning && s.routed.Contains(addr)
}

// Present reports whether the speaker is running or expected back in a moment.
func (s *Speaker) Present() bool { return s.State == StateRunning || s.State == StateRestarting }

func (s *Speakers) indexProblems(speaker *Speaker) {
	if !speaker.Present() {
		return
	}
	for _, p := range speaker.Status.Problems {
		if p.Interface != "" && slices.Contains(speaker.Lost, p.Interface) {
			continue
		}
		seen := nodeProblem{speaker.Node, p.Message}
		addr, err := netip.ParseAddr(p.Address)
		switch {
		case p.Reason == heraldv1.ProblemAddressConflict && err == nil:
			s.conflicts[addr] = cmp.Or(s.conflicts[addr], seen)
		case p.Reason == heraldv1.ProblemIPVSStrictARP || p.Reason == heraldv1.ProblemBeaconsBlocked:
			s.clusterWide[p.Reason] = cmp.Or(s.clusterWide[p.Reason], seen)
		}
	}
}

// All returns the speakers, sorted by node.
func (s *Speakers) All() []*Speaker { return s.all }

// On returns the speaker of a node, or nil if it has never reported.
func (s *Speakers) On(node string) *Speaker { return s.byNode[node] }

// IgnoresExclusion reports whether a node's speaker runs with --ignore-exclude-lb.
func (s *Speakers) IgnoresExclusion(node string) bool {
	speaker := s.byNode[node]
	return speaker != nil && speaker.Status.IgnoresExcludeLabel
}
