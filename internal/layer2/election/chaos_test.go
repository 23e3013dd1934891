package election_test

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/layer2/election"
)

var (
	seeds    = flag.Uint64("seeds", defaultSeeds, "how many seeds to simulate for each case")
	logLines = flag.Int("log-lines", 40, "how much of a failed simulation's log to print")
)

func eachSeed(t *testing.T, sizes []int, run func(t *testing.T, seed uint64, nodes int)) {
	t.Parallel()
	for _, nodes := range sizes {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("nodes=%d,seed=%d", nodes, seed), func(t *testing.T) { run(t, seed, nodes) })
		}
	}
}

// fault is something that befalls one node.
type fault struct {
	name       string
	start, end func(*node)
}

var faults = []fault{
	{"stopped", (*node).stop, (*node).start},
	{"killed", (*node).kill, (*node).start},
	{"rebooted", (*node).die, (*node).start},
	{"paused", (*node).pause, (*node).resume},
	{"deaf", func(n *node) { n.deaf = true }, func(n *node) { n.deaf = false }},
	{"mute", func(n *node) { n.mute = true }, func(n *node) { n.mute = false }},
	{"isolated", func(n *node) { n.side = 1 + n.index }, func(n *node) { n.side = 0 }},
}

func (s *sim) inflict(n *node, f fault, d time.Duration) {
	s.logf("%v is %s for %v", n, f.name, d)
	f.start(n)
	s.after(d, func() { f.end(n) })
}

// harm puts one node through a fault that ends by itself.
func (s *sim) harm(n *node) {
	d := []time.Duration{s.upTo(400 * ms), s.upTo(3 * second), s.upTo(12 * second)}[s.rand.IntN(3)]
	s.inflict(n, faults[s.rand.IntN(len(faults))], d)
}

// disturb makes any kind of trouble, which ends within 12 s.
func (s *sim) disturb() {
	d := s.upTo(6 * second)
	switch kind := s.rand.IntN(10); kind {
	case 0:
		s.logf("partition for %v", d)
		for _, n := range s.nodes {
			n.side = s.rand.IntN(2)
			s.after(d, func() { n.side = 0 })
		}
	case 1:
		pair := [2]*node{s.anyOf(s.nodes), s.anyOf(s.nodes)}
		s.logf("%v does not reach %v for %v", pair[0], pair[1], d)
		s.oneWay[pair] = true
		s.after(d, func() { delete(s.oneWay, pair) })
	case 2:
		s.logf("beacons are blocked for %v", d)
		s.beaconsBlocked = true
		s.after(d, func() { s.beaconsBlocked = false })
	case 3:
		n := s.anyOf(s.nodes)
		s.logf("%v lags by %v", n, d)
		n.lag = d
		s.after(d, func() { n.lag = 0 })
	case 4, 5:
		addr := s.addrs[s.rand.IntN(len(s.addrs))]
		c := candidates(s.anyOf(s.nodes), s.anyOf(s.nodes), s.anyOf(s.nodes))
		c[0].Weight = s.rand.Int32N(2)
		s.logf("%s may be held by %v", addr, c)
		if s.rand.IntN(5) == 0 {
			s.setWant(addr, nil)
		} else {
			s.set(addr, c)
		}
	default:
		s.harm(s.anyOf(s.nodes))
	}
}

func TestAnyFaultsEndInOneHolderAndCalm(t *testing.T) {
	eachSeed(t, []int{1, 2, 3, 10}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 8, func(s *sim) { s.noRouter = seed%4 == 3 })
		if seed%4 == 2 {
			s.addHost(s.nodes[0])
			s.addHost(nil)
		}
		s.loss, s.repeats, s.jitter = 0.2*s.rand.Float64(), 0.05, s.upTo(20*ms)
		s.anyCache = true
		for range 20 {
			s.disturb()
			s.run(s.upTo(second))
		}
		s.run(12 * second)
		s.loss, s.repeats, s.jitter = 0, 0, ms
		s.run(2 * second)
		s.within(2*second, "after the faults", s.converged)

		// A preferred node may still take each address once. Nothing else may happen.
		moves := map[netip.Addr]int{}
		s.onRelease = func(n *node, addr netip.Addr) {
			preferred := s.wants[addr].Candidates[0]
			if moves[addr]++; moves[addr] > 1 || preferred.Weight == 0 || preferred.Node == n.Node {
				s.fatalf("%v gave up %s after the faults had ended", n, addr)
			}
		}
		s.run(15 * second)
		s.within(100*ms, "later", s.converged)
	})
}

func TestHealthyHoldersKeepTheirAddresses(t *testing.T) {
	eachSeed(t, []int{2, 3, 10}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 12)
		if s.anyCache = seed%2 == 0; s.anyCache {
			s.loss, s.repeats, s.jitter = 0.05, 0.05, 2*ms
		}
		victims := s.nodes[:max(1, nodes/3)]
		kept := map[netip.Addr]*node{}
		for _, addr := range s.addrs {
			if n := s.holders(addr)[0]; !slices.Contains(victims, n) {
				kept[addr] = n
			}
		}
		s.onRelease = func(n *node, addr netip.Addr) {
			if kept[addr] == n {
				s.fatalf("%v gave up %s, though it was healthy all along", n, addr)
			}
		}
		for range 15 {
			s.harm(s.anyOf(victims))
			s.run(s.upTo(3 * second))
		}
		s.run(12 * second)
		s.within(2*second, "after the faults", s.converged)
	})
}

func TestViewsThatDifferForGoodDoNotTakeTurns(t *testing.T) {
	eachSeed(t, []int{2, 3, 4}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 6)
		for _, n := range s.nodes {
			for _, addr := range s.addrs {
				c := candidates(n, s.anyOf(s.nodes))
				c[s.rand.IntN(len(c))].Weight = s.rand.Int32N(2)
				n.learn(addr, &election.Want{First: addr, Candidates: c})
			}
		}
		s.run(time.Duration(nodes+1) * 11 * second) // each may try its preference once
		s.unchanged("with differing views", func() { s.run(25 * second) })
		s.within(0, "with differing views", s.converged)
	})
}

func TestSameSeedSameRun(t *testing.T) {
	run := func() []string {
		s := settled(t, 7, 3, 20)
		s.loss = 0.1
		for range 20 {
			s.disturb()
			s.run(second)
		}
		return s.log
	}
	if !slices.Equal(run(), run()) {
		t.Error("two runs with one seed differ, so a failure could not be reproduced")
	}
}
