package election_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
)

func (s *sim) holder(addr netip.Addr) *node {
	s.t.Helper()
	holders := s.holders(addr)
	if len(holders) != 1 {
		s.fatalf("%s is held by %v", addr, holders)
	}
	return holders[0]
}

func (s *sim) except(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(o *node) bool { return o == n })
}

func (s *sim) heldBy(addr netip.Addr, n *node) func() error {
	return func() error {
		if holders := s.holders(addr); len(holders) != 1 || holders[0] != n || s.cache[addr] != n.MAC {
			return fmt.Errorf("%s is held by %v and sent to %v, want %v", addr, holders, s.byMAC[s.cache[addr]], n)
		}
		return nil
	}
}

// ranked orders the nodes by the digest that the documentation gives.
func (s *sim) ranked(first netip.Addr) []*node {
	return slices.SortedFunc(slices.Values(s.nodes), func(a, b *node) int {
		x, y := sha256.Sum256([]byte(a.Node+"#"+first.String())), sha256.Sum256([]byte(b.Node+"#"+first.String()))
		return bytes.Compare(x[:], y[:])
	})
}

func TestFailoverAndReturn(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"dies":     (*node).die,
		"isolated": func(n *node) { n.side, n.mute = 1, true },
		"deaf":     func(n *node) { n.deaf = true },
		"mute":     func(n *node) { n.mute = true },
	} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{2, 3, 30}, func(t *testing.T, seed uint64, nodes int) {
				s := settled(t, seed, nodes, []int{1, 2 * nodes}[seed%2])
				n := s.holder(vip(0))
				fault(n)
				s.within(failover, "failover", s.reachable)
				s.run(5 * second)
				s.within(0, "during the fault", s.reachable)
				if n.election != nil && !n.mute && !n.election.Status().CutOff {
					s.fatalf("%v does not say that it is cut off", n)
				}
				s.onRelease = func(by *node, addr netip.Addr) {
					if by != n {
						s.fatalf("%v gave up %s when %v returned", by, addr, n)
					}
				}
				n.side, n.deaf, n.mute = 0, false, false
				n.start()
				s.run(second)
				s.within(0, "after the return", s.converged)
			})
		})
	}
}

// muteBesideHolder returns the first address's holder, and another node that has been mute for a second.
func (s *sim) muteBesideHolder() (holder, mute *node) {
	holder = s.holder(vip(0))
	mute = s.except(holder)[0]
	mute.mute = true
	s.run(second)
	return holder, mute
}

func TestMuteNodeStealsNothingFromAStalledPeer(t *testing.T) {
	eachSeed(t, []int{2, 3}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 9)
		holder, mute := s.muteBesideHolder()
		s.onRelease = func(n *node, addr netip.Addr) {
			if n != mute {
				s.fatalf("%v gave up %s", n, addr)
			}
		}
		holder.pause()
		s.run(2 * second)
		mute.mute = false
		s.run(s.upTo(50 * ms))
		holder.resume()
		s.run(second)
		s.within(0, "afterwards", s.converged)
	})
}

func TestMuteNodeStealsNothingFromARestartingPeer(t *testing.T) {
	eachSeed(t, []int{3, 4}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 24)
		holder, mute := s.muteBesideHolder()
		s.within(second, "takeover from the mute node", s.reachable)
		held := holder.election.Status().Held
		holder.stop()
		s.run(3*second + s.upTo(100*ms))
		mute.mute = false
		s.run(2 * second)
		holder.start()
		s.run(2 * second)
		s.within(0, "afterwards", s.converged)
		if now := holder.election.Status().Held; !reflect.DeepEqual(now, held) {
			s.fatalf("%v held %v, and now holds %v", holder, held, now)
		}
	})
}

// Its claim would lose to the absent holder's at once, and leave it as keen to claim as before.
func TestMuteNodeWaitsToTakeOverFromAStoppedPeer(t *testing.T) {
	eachSeed(t, []int{3, 4}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 24)
		holder, mute := s.muteBesideHolder()
		holder.stop()
		s.run(2 * second)
		s.set(vip(0), candidates(mute))
		s.run(second)
		if mute.election.Holds(vip(0)) {
			s.fatalf("%v claims an address that nobody can learn of", mute)
		}
		mute.mute = false
		s.within(5*second, "the hand-over", func() error {
			if !mute.election.Holds(vip(0)) {
				return fmt.Errorf("%v has not taken over", mute)
			}
			return nil
		})
		holder.start()
		s.within(5*second, "afterwards", s.converged)
	})
}

func TestLastNodeClaimsWithoutAProbeTarget(t *testing.T) {
	eachSeed(t, []int{2}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 4, func(s *sim) { s.noRouter = true })
		s.holder(vip(0)).die()
		s.within(failover, "failover", s.converged)
	})
}

func TestRestartsMoveNothing(t *testing.T) {
	for name, c := range map[string]struct{ stop, start func(*node) }{
		"stopped": {(*node).stop, (*node).start},
		"killed":  {(*node).kill, (*node).start},
		"paused":  {(*node).pause, (*node).resume},
	} {
		t.Run(name+" in turn", func(t *testing.T) {
			eachSeed(t, []int{2, 3}, func(t *testing.T, seed uint64, nodes int) {
				s := settled(t, seed, nodes, 80)
				for _, n := range s.nodes {
					s.unchanged(name, func() {
						held := n.election.Status().Held
						c.stop(n)
						n.report = nil // its peers must remind it
						s.run(500 * ms)
						for _, claim := range held {
							if !slices.ContainsFunc(s.except(n), func(o *node) bool { return o.served[claim.Addr] == n.MAC }) {
								s.fatalf("nobody answers for %s in place of %v", claim.Addr, n)
							}
						}
						s.run(2500 * ms)
						c.start(n)
						s.run(2 * second)
					})
				}
			})
		})
		t.Run(name+" at once", func(t *testing.T) {
			eachSeed(t, []int{1, 2, 3, 10}, func(t *testing.T, seed uint64, nodes int) {
				s := settled(t, seed, nodes, 20, func(s *sim) { s.noRouter = seed%4 == 3 })
				s.unchanged(name, func() {
					for _, n := range s.nodes {
						c.stop(n)
						s.after(s.upTo(5*second), func() { c.start(n) })
					}
					s.run(8 * second)
				})
			})
		})
	}
}

func TestGraceRunsOut(t *testing.T) {
	for grace, c := range map[time.Duration]struct {
		configured time.Duration
		stop       func(*node)
	}{
		10 * second: {0, (*node).kill}, 30 * second: {0, (*node).stop},
		2 * second: {6 * second, (*node).kill}, 90 * second: {90 * second, (*node).stop},
	} {
		s := settled(t, 1, 3, 6, func(s *sim) { s.restartGrace = c.configured })
		n := s.holder(vip(0))
		c.stop(n)
		s.unchanged("during the grace", func() { s.run(grace - failover) })
		s.within(2*failover, "takeover", s.converged)
		if lost := s.except(n)[0].election.Status().Lost; !slices.Equal(lost, []string{n.Node}) {
			t.Errorf("lost %v, want %v", lost, n)
		}
	}
}

func TestDefaultRestartGrace(t *testing.T) {
	for failover, want := range map[time.Duration]time.Duration{100 * ms: 30 * second, 300 * ms: 30 * second, second: 100 * second} {
		if got := election.DefaultRestartGrace(failover); got != want {
			t.Errorf("got %v for a failover time of %v, want %v", got, failover, want)
		}
	}
}

func TestGraceEndsEarly(t *testing.T) {
	for name, end := range map[string]func(*sim, *node){
		"the node dies": func(_ *sim, n *node) { n.die() },
		"the interface is no longer used": func(s *sim, n *node) {
			for _, o := range s.except(n) {
				o.do(func() { o.election.Dismiss(s.time(), n.MAC) })
			}
		},
		"the node is excluded": func(s *sim, n *node) { s.set(vip(0), candidates(s.except(n)...)) },
	} {
		s := settled(t, 1, 3, 1)
		n := s.holder(vip(0))
		n.stop()
		s.run(2 * second)
		end(s, n)
		s.within(failover, name, s.converged)
	}
}

func TestWithoutBeacons(t *testing.T) {
	for name, fromStart := range map[string]bool{"from the start": true, "later": false} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{2, 3, 10}, func(t *testing.T, seed uint64, nodes int) {
				s := settled(t, seed, nodes, 1+int(seed%2)*9, func(s *sim) { s.beaconsBlocked = fromStart })
				s.beaconsBlocked = true
				s.unchanged("without beacons", func() { s.run(25 * second) })
				n := s.holder(vip(0))
				if status := s.except(n)[0].election.Status(); !slices.Contains(status.Filtered, n.Node) || len(status.Lost) > 0 {
					s.fatalf("filtered %v and lost %v, want %v filtered", status.Filtered, status.Lost, n)
				}

				s.set(vip(10), candidates(s.nodes...))
				s.run(2 * second)
				s.within(0, "a new address", s.converged)
				n.die()
				s.within(second, "failover", s.reachable)
				s.run(2 * second)
				s.within(0, "failover", s.converged)
				s.unchanged("a return", func() { n.start(); s.run(4 * second) })
				s.unchanged("beacons again", func() { s.beaconsBlocked = false; s.run(3 * second) })
				if filtered := n.election.Status().Filtered; len(filtered) > 0 {
					s.fatalf("%v are still filtered", filtered)
				}
			})
		})
	}
}

func TestTenMinutesOfLossAndStallsMoveNothing(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*sim){
		"with a router":       func(*sim) {},
		"with no other host":  func(s *sim) { s.noRouter = true },
		"with beacons absent": func(s *sim) { s.beaconsBlocked = true },
	} {
		for nodes := 2; nodes <= 3; nodes++ {
			s := settled(t, uint64(nodes), nodes, nodes*nodes-3, setUp)
			s.loss = 0.05
			s.unchanged(name, func() {
				for end := s.now + 600*second; s.now < end; s.run(s.upTo(400 * ms)) {
					if n := s.anyOf(s.nodes); !n.paused {
						n.pause()
						s.after(s.upTo(500*ms), n.resume)
					}
				}
			})
		}
	}
}

func TestInterfacesWithoutAddresses(t *testing.T) {
	eachSeed(t, []int{2, 3}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 1, func(s *sim) {
			for _, n := range s.nodes {
				n.Addrs = nil
			}
		})
		s.loss = 0.05
		s.unchanged("with loss", func() { s.run(30 * second) })
		s.loss = 0
		s.holder(vip(0)).die()
		s.within(failover, "failover", s.reachable)
	})
}

func TestAddressConflictIsReportedUntilItGoes(t *testing.T) {
	s := settled(t, 1, 2, 1)
	n, mac := s.holder(vip(0)), model.MAC{2, 0xee, 0, 0, 0, 1}
	s.unchanged("a conflict", func() {
		n.do(func() { n.election.Observe(s.time(), election.Announced, mac, vip(0)) })
		if got, want := n.election.Status().Conflicts, []election.AddressConflict{{Addr: vip(0), MAC: mac}}; !slices.Equal(got, want) {
			t.Errorf("conflicts are %v, want %v", got, want)
		}
		s.within(6*second, "the other host has gone", func() error {
			if len(n.election.Status().Conflicts) > 0 {
				return errors.New("it is still reported")
			}
			return nil
		})
	})
}

func TestManyAddresses(t *testing.T) {
	t.Parallel()
	s := settled(t, 1, 3, 3000)
	s.nodes[0].die()
	s.within(failover, "failover", s.reachable)
	s.run(9 * second)
	s.loss = 0.05
	s.unchanged("a return that needs many pages", func() { s.nodes[0].start(); s.run(5 * second) })
}

func TestShortGraceSparesASpeakerWhoseBeaconsAreFiltered(t *testing.T) {
	s := settled(t, 1, 2, 1, func(s *sim) { s.restartGrace, s.beaconsBlocked = 10*failover, true })
	s.loss = ordinaryLoss
	s.unchanged("with loss", func() { s.run(20 * time.Minute) })
}
