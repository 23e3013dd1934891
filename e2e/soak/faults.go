package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

// part is what a fault affects.
type part int

const (
	nodeData    part = iota // the node stops forwarding, so its addresses must move
	nodeLabels              // the node goes on forwarding, but its addresses must move
	nodeSpeaker             // the node goes on forwarding
	controller
	apiServer
	router
)

type fault struct {
	name string
	part part
	// ends is true if it ends a process on the node.
	ends bool
	// bridged is true if it affects the node whose uplink is a bridge, and no other.
	bridged bool
	atLeast time.Duration
	start   func(*soak, target) (mend func() error, err error)
}

func (f fault) String() string { return f.name }

type target struct {
	node *lab.Node
	rng  *rand.Rand
}

// injection is a fault with its target.
type injection struct {
	fault
	target
}

func (in injection) String() string {
	if in.node == nil {
		return in.name
	}
	return in.name + "@" + in.node.Name
}

var faults = []fault{
	{name: "node-dies", part: nodeData, ends: true, start: func(_ *soak, t target) (func() error, error) {
		return func() error { return errors.Join(t.node.Boot(), t.node.Speaker.Start()) }, t.node.Kill()
	}},
	{name: "cable-pulled", part: nodeData, start: func(_ *soak, t target) (func() error, error) { return t.node.Mend, t.node.Unplug() }},
	{name: "bridge-cable-pulled", part: nodeData, bridged: true, atLeast: 5 * time.Second, start: unplugBridge},
	{name: "port-silent", part: nodeData, start: func(_ *soak, t target) (func() error, error) { return t.node.Mend, t.node.Silence() }},
	{name: "port-deaf", part: nodeData, start: func(_ *soak, t target) (func() error, error) { return t.node.Mend, t.node.Deafen() }},
	{name: "port-mute", part: nodeData, start: func(_ *soak, t target) (func() error, error) { return t.node.Mend, t.node.Mute() }},
	{name: "node-excluded", part: nodeLabels, start: func(_ *soak, t target) (func() error, error) {
		return func() error { return handback.Include(t.node) }, handback.Exclude(t.node)
	}},
	{name: "management-cut", part: nodeSpeaker, start: func(_ *soak, t target) (func() error, error) {
		return t.node.Management.Mend, t.node.Management.Silence()
	}},
	{name: "speaker-stopped", part: nodeSpeaker, ends: true, start: func(_ *soak, t target) (func() error, error) { return stop(t.node.Speaker) }},
	{name: "speaker-killed", part: nodeSpeaker, ends: true, start: func(_ *soak, t target) (func() error, error) { return kill(t.node.Speaker) }},
	{name: "speaker-paused", part: nodeSpeaker, start: func(_ *soak, t target) (func() error, error) { return pause(t.node.Speaker) }},
	{name: "leader-stopped", part: controller, start: onLeader(stop)},
	{name: "leader-killed", part: controller, start: onLeader(kill)},
	{name: "leader-paused", part: controller, start: onLeader(pause)},
	{name: "leader-paused-past-its-lease", part: controller, atLeast: 20 * time.Second, start: onLeader(pause)},
	{name: "router-restarted", part: router, start: func(s *soak, _ target) (func() error, error) { return s.bird.Start, s.bird.Stop() }},
	{name: "api-down", part: apiServer, start: func(s *soak, _ target) (func() error, error) {
		s.API.Kill()
		return s.API.Start, nil
	}},
	{name: "api-history-compacted", part: apiServer, start: func(s *soak, _ target) (func() error, error) {
		// While every watch is refused, the history that it would resume from goes, in etcd
		// and in the API server's own cache.
		s.proxy.Set(func(*http.Request) lab.RequestFault { return lab.Fail })
		s.proxy.Sever()
		return func() error {
			defer s.proxy.Set(nil)
			s.API.Kill()
			return errors.Join(s.API.Compact(), s.API.Start())
		}, nil
	}},
	{name: "etcd-restored", part: apiServer, start: restoreEtcd},
	{name: "api-errors", part: apiServer, start: requestFaults(lab.Fail)},
	{name: "api-throttles", part: apiServer, start: requestFaults(lab.Throttle)},
	{name: "api-stalls", part: apiServer, start: requestFaults(lab.Stall)},
	{name: "api-loses-replies", part: apiServer, start: requestFaults(lab.LoseReply)},
}

// unplugBridge leaves the node with a carrier, and with a neighbour that answers: its guest.
func unplugBridge(s *soak, t target) (func() error, error) {
	if err := t.node.Unplug(); err != nil {
		return nil, err
	}
	// The guest's questions also put it into the node's neighbour table.
	answers, err := s.guest.WhoAnswers(t.node.Both()...)
	if err == nil && len(answers) != len(t.node.Both()) {
		err = fmt.Errorf("the guest must still reach its node in both families, but got the answers %v", answers)
	}
	return t.node.Mend, err
}

// restoreEtcd takes a backup, and its mend restores it, which undoes the churn in between.
// Both fall between two changes, so the specs of that moment are what the backup holds.
func restoreEtcd(s *soak, _ target) (func() error, error) {
	s.churn.mu.Lock()
	defer s.churn.mu.Unlock()
	specs := maps.Clone(s.churn.specs)
	// Herald may assign more before the backup, but none of these may be lost.
	services, err := s.Core.Services(metav1.NamespaceDefault).List(s.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	backup, err := s.API.Backup()
	restore := func() error {
		s.churn.mu.Lock()
		defer s.churn.mu.Unlock()
		s.churn.specs = specs
		s.history.stop()
		s.history.rewind(services.Items)
		defer s.history.start()
		// Refused connections make Herald resume its watches, where the proxy's errors would make it list.
		return errors.Join(s.proxy.Stop(), s.API.Restore(backup), s.proxy.Start())
	}
	return func() error {
		if err := restore(); err != nil {
			return err
		}
		// New Services must meet a controller that may not have noticed yet.
		return lab.Sleep(s.Context(), 3*time.Second)
	}, err
}

func stop(p *lab.Program) (func() error, error) { return func() error { return p.Start() }, p.Stop() }

func kill(p *lab.Program) (func() error, error) {
	p.Kill()
	return func() error { return p.Start() }, nil
}

func pause(p *lab.Program) (func() error, error) { return p.Resume, p.Pause() }

func onLeader(do func(*lab.Program) (func() error, error)) func(*soak, target) (func() error, error) {
	return func(s *soak, _ target) (func() error, error) {
		var leader *lab.Program
		if err := s.Eventually(func() (err error) { leader, err = s.Leader(); return err }); err != nil {
			return nil, err
		}
		return do(leader)
	}
}

// requestFaults affects two requests in five, and in half of the rounds the watches break too.
func requestFaults(m lab.RequestFault) func(*soak, target) (func() error, error) {
	return func(s *soak, t target) (func() error, error) {
		sever := t.rng.IntN(2) == 0
		s.proxy.Set(func(*http.Request) lab.RequestFault {
			if t.rng.IntN(5) < 2 {
				return m
			}
			return lab.Pass
		})
		if sever {
			s.proxy.Sever()
		}
		return func() error { s.proxy.Set(nil); return nil }, nil
	}
}

// nextFaults takes one or two faults from a shuffled list, so that a short run meets many kinds.
func (s *soak) nextFaults(rng *rand.Rand) []injection {
	if len(s.pending) == 0 {
		s.pending = slices.Clone(s.faults)
		rng.Shuffle(len(s.pending), func(i, j int) { s.pending[i], s.pending[j] = s.pending[j], s.pending[i] })
	}
	n := 1
	if len(s.pending) > 1 && rng.IntN(3) > 0 && (s.pending[0].part != s.pending[1].part || s.pending[0].part <= nodeSpeaker) {
		n = 2
	}
	var injections []injection
	free := slices.Clone(s.Nodes)
	if slices.ContainsFunc(s.pending[:n], func(f fault) bool { return f.bridged }) {
		free = s.Except(s.bridged)
	}
	for _, f := range s.pending[:n] {
		in := injection{f, target{rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}}
		if f.bridged {
			in.node = s.bridged
		} else if f.part <= nodeSpeaker {
			// The last node's speaker lives through the whole run, so that a leak can show.
			for in.node == nil || (f.ends && in.node == s.Nodes[len(s.Nodes)-1]) {
				in.node = free[rng.IntN(len(free))]
			}
			free = s.Except(in.node)
		}
		injections = append(injections, in)
	}
	s.pending = s.pending[n:]
	// Finding the leader needs the API server, so its fault comes last.
	slices.SortStableFunc(injections, func(a, b injection) int { return int(a.part - b.part) })
	return injections
}
