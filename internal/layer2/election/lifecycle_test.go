package election_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/herald-lb/herald/internal/layer2/election"
)

func TestIsolationAtTheStartDoesNotLeaveAnnouncementsQuiet(t *testing.T) {
	s := newSim(t, 1, 3)
	s.noRouter = true
	n, gone, late := s.nodes[0], s.nodes[1], s.nodes[2]
	gone.die()
	s.set(vip(0), candidates(s.nodes...))
	s.everHeld[vip(0)] = []*node{gone, late}
	n.start()
	expect := func(peer *node) {
		report := election.Report{Member: peer.Member, Claims: []election.Claim{{Addr: vip(0), Term: 1}}}
		n.do(func() { n.election.Start(s.time(), []election.Report{report}) })
	}
	expect(gone)
	if s.run(second); !n.quiet {
		s.fatalf("%v is not quiet, though nobody answers it", n)
	}
	expect(late)
	if s.run(second); n.quiet {
		s.fatalf("%v is still quiet, though %v answers it", n, late)
	}
}

func TestNodeThatLeftTheClusterIsNotLostForEver(t *testing.T) {
	s := settled(t, 1, 3, 6)
	s.nodes[1].unreported = true
	s.nodes[1].die()
	s.nodes[2].die()
	s.run(70 * second)
	if got, want := s.nodes[0].election.Status().Lost, []string{s.nodes[2].Node}; !slices.Equal(got, want) {
		t.Errorf("lost %v, want only %v, which still has a report", got, want)
	}
}

func TestClosedInterfaceHandsOverAtOnce(t *testing.T) {
	eachSeed(t, []int{2, 3}, func(t *testing.T, seed uint64, nodes int) {
		s := settled(t, seed, nodes, 8)
		n := s.holder(vip(0))
		n.election.Resign(s.time())
		n.kill()
		s.within(5*ms, "the hand-over", s.converged)
		if next := s.holder(vip(0)); next.causes[election.CauseHandover] == 0 {
			s.fatalf("%v claimed for %v, want a hand-over", next, next.causes)
		}
	})
}

func TestNodeWhoseKernelAnswersIsNamedAndTakesNothing(t *testing.T) {
	for name, prepare := range map[string]func(s *sim, holder, other *node){
		"its speaker runs":    func(*sim, *node, *node) {},
		"its speaker is gone": func(_ *sim, _, other *node) { other.kill() },
		"beacons are blocked": func(s *sim, _, _ *node) { s.beaconsBlocked = true },
		"it is no candidate":  func(s *sim, holder, _ *node) { s.set(vip(0), candidates(holder)) },
		"its beacons list the address": func(_ *sim, _, other *node) {
			other.do(func() {
				other.Addrs = append(other.Addrs, netip.PrefixFrom(vip(0), 32))
				other.setLink()
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, []int{2, 3}, func(t *testing.T, seed uint64, nodes int) {
				s := settled(t, seed, nodes, 0)
				other, holder := s.ranked(vip(0))[0], s.ranked(vip(0))[1]
				s.set(vip(0), candidates(holder))
				s.run(second)
				s.set(vip(0), candidates(s.nodes...))
				s.run(second)
				expect := func(want ...election.AddressConflict) {
					if got := holder.election.Status().Conflicts; !slices.Equal(got, want) {
						s.fatalf("conflicts are %v, want %v", got, want)
					}
				}
				s.unchanged(name, func() {
					prepare(s, holder, other)
					other.stray = []netip.Addr{vip(0)}
					s.run(14 * second)
					for range 30 {
						s.run(second)
						expect(election.AddressConflict{Addr: vip(0), MAC: other.MAC, Node: other.Node, Interface: other.Interface})
					}
					other.stray = nil
					s.run(6 * second)
					expect()
				})
			})
		})
	}
}
