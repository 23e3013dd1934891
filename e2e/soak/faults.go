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

	"github.com/herald-lb/herald/e2e/lab"
)

// part is what a fault strikes.
type part int

const (
	nodeData    part = iota // the node stops forwarding, so its addresses must move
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
	// bridged is true if it strikes the node whose uplink is a bridge, and no other.
	bridged bool
	atLeast time.Duration
	start   func(*soak, target) (mend func() error, err error)
}

func (f fault) String() string { return f.name }

type target struct {
	node *lab.Node
	rng  *rand.Rand
}

// blow is a fault with its target.
type blow struct {
	fault
	target
}

func (b blow) String() string {
	if b.node == nil {
		return b.name
	}
	return b.name + "@" + b.node.Name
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
		s.proxy.Set(func(*http.Request) lab.Mishap { return lab.Fail })
		s.proxy.Sever()
		return func() error {
			defer s.proxy.Set(nil)
			s.API.Kill()
			return errors.Join(s.API.Compact(), s.API.Start())
		}, nil
	}},
	{name: "etcd-restored", part: apiServer, start: restoreEtcd},
	{name: "api-errors", part: apiServer, start: mishaps(lab.Fail)},
	{name: "api-throttles", part: apiServer, start: mishaps(lab.Throttle)},
	{name: "api-stalls", part: apiServer, start: mishaps(lab.Stall)},
	{name: "api-loses-replies", part: apiServer, start: mishaps(lab.LoseReply)},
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
// Both fall between two changes, so the wishes of that moment are what the backup holds.
func restoreEtcd(s *soak, _ target) (func() error, error) {
	s.churn.mu.Lock()
	defer s.churn.mu.Unlock()
	wishes := maps.Clone(s.churn.wishes)
	// Herald may assign more before the backup, but none of these may be lost.
	services, err := s.Core.Services(metav1.NamespaceDefault).List(s.Context(), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	backup, err := s.API.Backup()
	restore := func() error {
		s.churn.mu.Lock()
		defer s.churn.mu.Unlock()
		s.churn.wishes = wishes
		s.ledger.stop()
		s.ledger.rewind(services.Items)
		defer s.ledger.start()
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

// mishaps befall two requests in five, and in half of the rounds the watches break too.
func mishaps(m lab.Mishap) func(*soak, target) (func() error, error) {
	return func(s *soak, t target) (func() error, error) {
		sever := t.rng.IntN(2) == 0
		s.proxy.Set(func(*http.Request) lab.Mishap {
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

// draw deals one or two faults from a shuffled deck, so that a short run meets many kinds.
func (s *soak) draw(rng *rand.Rand) []blow {
	if len(s.deck) == 0 {
		s.deck = slices.Clone(s.faults)
		rng.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
	}
	n := 1
	if len(s.deck) > 1 && rng.IntN(3) > 0 && (s.deck[0].part != s.deck[1].part || s.deck[0].part <= nodeSpeaker) {
		n = 2
	}
	var blows []blow
	free := slices.Clone(s.Nodes)
	if slices.ContainsFunc(s.deck[:n], func(f fault) bool { return f.bridged }) {
		free = s.Except(s.bridged)
	}
	for _, f := range s.deck[:n] {
		b := blow{f, target{rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}}
		if f.bridged {
			b.node = s.bridged
		} else if f.part <= nodeSpeaker {
			// The last node's speaker lives through the whole run, so that a leak can show.
			for b.node == nil || (f.ends && b.node == s.Nodes[len(s.Nodes)-1]) {
				b.node = free[rng.IntN(len(free))]
			}
			free = s.Except(b.node)
		}
		blows = append(blows, b)
	}
	s.deck = s.deck[n:]
	// Finding the leader needs the API server, so that is struck last.
	slices.SortStableFunc(blows, func(a, b blow) int { return int(a.part - b.part) })
	return blows
}
