package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// bgpSite is the complete BGP example of the docs at work, with one Service.
type bgpSite struct {
	*lab.Lab
	addrs   []netip.Addr
	monitor *lab.Process
	// bfdUp asks the router. restartRouter stops it, and starts it with no routes.
	bfdUp         func(*lab.Node) (bool, error)
	restartRouter func() error
}

func startBGPSite(t *testing.T) *bgpSite {
	s := &bgpSite{Lab: labtest.Start(t, lab.Options{})}
	s.monitor = labtest.Get(s.Router.Start("routes", "ip", "monitor", "route", "nexthop"))(t)
	labtest.Must(t, s.Apply(bgpDocBlock(t, "herald-bgp.yaml")))
	s.addrs = labtest.Get(s.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	return s
}

func (s *bgpSite) awaitBFD(t *testing.T, want bool, nodes ...*lab.Node) {
	t.Helper()
	for _, n := range nodes {
		labtest.Eventually(t, fmt.Sprintf("the router has BFD with %s up: %t", n, want), func() error {
			up, err := s.bfdUp(n)
			return bgpExpect(up == want, up, err)
		})
	}
}

// awaitSessions asks the running speakers, as a report may be a predecessor's.
func (s *bgpSite) awaitSessions(t *testing.T, withBFD bool) {
	t.Helper()
	for _, n := range s.Nodes {
		labtest.Eventually(t, n.Name+" has its session", func() error {
			m, err := n.Speaker.Metrics()
			got := [3]float64{m.Sum("metallb_bgp_session_up"), m.Sum("metallb_bgp_announced_prefixes_total"), m.Sum("metallb_bfd_session_up")}
			return bgpExpect(got[0] == 1 && got[1] == 2 && (got[2] == 1) == withBFD, got, err)
		})
	}
	bgpRouted(t, s.Lab, s.Nodes, s.addrs...)
}

// undisturbed fails if, while event runs, the router's kernel changes a route or a connection breaks.
// The peer has BFD before and after.
func (s *bgpSite) undisturbed(t *testing.T, event func()) {
	t.Helper()
	s.awaitSessions(t, true)
	// FRR may reset its first session with each node.
	labtest.Eventually(t, "the routes have settled", func() error {
		log := s.monitor.Log()
		time.Sleep(500 * time.Millisecond)
		return errors.Join(s.RoutedVia(s.Nodes, s.addrs...), bgpExpect(s.monitor.Log() == log, "a change", nil))
	})
	s.awaitSessions(t, true)
	conns := bgpConnectToAll(t, s.Lab, s.Nodes, s.addrs)
	before := s.monitor.Log()
	if !strings.Contains(before, s.addrs[0].String()) || !strings.Contains(before, s.addrs[1].String()) {
		t.Fatalf("the monitor did not see the routes come:\n%s", before)
	}
	event()
	s.awaitSessions(t, true)
	labtest.Consistently(t, "no route changes", time.Second, func() error {
		changes := strings.TrimPrefix(s.monitor.Log(), before)
		return bgpExpect(!strings.Contains(changes, s.addrs[0].String()+" ") && !strings.Contains(changes, s.addrs[1].String()+" "), changes, nil)
	})
	for _, conn := range conns {
		labtest.Must(t, conn.Check(), conn.Close())
	}
}

// stopAll restarts every speaker while the API server is slow, for longer than BFD takes to fail.
func (s *bgpSite) stopAll(t *testing.T) {
	for _, n := range s.Nodes {
		labtest.Must(t, n.Speaker.Stop())
	}
	labtest.Must(t, s.API.Pause())
	for _, n := range s.Nodes {
		labtest.Must(t, n.Speaker.Start())
	}
	time.Sleep(1500 * time.Millisecond)
	labtest.Must(t, s.API.Resume())
}

// killAll brings one speaker back before the router's BFD has noticed, and the others after.
func (s *bgpSite) killAll(t *testing.T) {
	for _, n := range s.Nodes {
		n.Speaker.Kill()
	}
	labtest.Must(t, s.Nodes[0].Speaker.Start())
	s.awaitBFD(t, false, s.Nodes[1:]...)
	labtest.Must(t, s.StartHerald())
}

func (s *bgpSite) startFRR(t *testing.T) {
	t.Helper()
	frr := labtest.Get(s.Router.StartFRR(bgpDocBlock(t, "frr.conf")))(t)
	s.bfdUp = func(n *lab.Node) (bool, error) {
		p, err := frr.BFDPeer(n.V4)
		return p.Status == "up", err
	}
	s.restartRouter = func() error {
		labtest.Must(t, frr.Stop())
		bgpRouted(t, s.Lab, nil, s.addrs...)
		return frr.Start()
	}
}

func (s *bgpSite) startBIRD(t *testing.T, bfdMode string) {
	t.Helper()
	config := strings.Replace(bgpDocBlock(t, "bird.conf"), "bfd on;", "bfd "+bfdMode+";", 1)
	bird := labtest.Get(s.Router.StartBIRD(config))(t)
	s.bfdUp = func(n *lab.Node) (bool, error) {
		out, err := bird.Command("show bfd sessions")
		return regexp.MustCompile(regexp.QuoteMeta(n.V4.String()) + `\s+\S+\s+Up`).MatchString(out), err
	}
	s.restartRouter = func() error {
		labtest.Must(t, bird.Stop())
		bgpRouted(t, s.Lab, nil, s.addrs...)
		return bird.Start()
	}
}

// withEachRouter runs a test against FRR and against BIRD, each in a lab of its own.
func withEachRouter(t *testing.T, birdBFDMode string, test func(*testing.T, *bgpSite)) {
	t.Helper()
	for _, router := range []string{"FRR", "BIRD"} {
		t.Run(router, func(t *testing.T) {
			t.Parallel()
			s := startBGPSite(t)
			if router == "FRR" {
				s.startFRR(t)
			} else {
				s.startBIRD(t, birdBFDMode)
			}
			s.awaitSessions(t, true)
			test(t, s)
		})
	}
}

func TestBGPChurnResetsNoSession(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "on", func(t *testing.T, s *bgpSite) {
		opens := func() (n float64) {
			for _, node := range s.Nodes {
				m := labtest.Get(node.Speaker.Metrics())(t)
				n += m.Sum("metallb_bgp_opens_sent") + m.Sum("metallb_bfd_session_down_events")
			}
			return n
		}
		s.undisturbed(t, func() {
			before := opens()
			for i := range 20 {
				labtest.Must(t, s.CreateService(lab.Service{Name: fmt.Sprint("churn", i), Families: lab.DualStack}))
			}
			last := labtest.Get(s.WaitAddresses("churn19"))(t)
			bgpRouted(t, s.Lab, s.Nodes, last...)
			for i := range 20 {
				labtest.Must(t, s.DeleteService(fmt.Sprint("churn", i)))
			}
			bgpRouted(t, s.Lab, nil, last...)
			if after := opens(); after != before || before == 0 {
				t.Errorf("OPENs and BFD failures went from %v to %v", before, after)
			}
		})
	})
}

func TestBGPDeadNodeGoesDespiteGracefulRestart(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "on", func(t *testing.T, s *bgpSite) {
		dead := s.Nodes[2]
		s.awaitBFD(t, true, s.Nodes...)
		labtest.Must(t, dead.Kill())
		// Only BFD can do it in a minute: the hold timer has at least that left.
		labtest.Must(t, lab.Within(t.Context(), 50*time.Second, func() error { return s.RoutedVia(s.Except(dead), s.addrs...) }))
		bgpConnectToAll(t, s.Lab, s.Except(dead), s.addrs)
		labtest.Must(t, dead.Revive())
		s.awaitSessions(t, true)
	})
}

func TestBGPNodeNoticesASilentRouter(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "on", func(t *testing.T, s *bgpSite) {
		n := s.Nodes[0]
		labtest.Must(t, n.Silence())
		bgpFails(t, s.Lab, n, "router", "BFD")
		labtest.Must(t, n.Mend())
		s.awaitSessions(t, true)
	})
}

func TestBGPRoutesReturnToARestartedRouter(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "on", func(t *testing.T, s *bgpSite) {
		labtest.Must(t, s.restartRouter())
		s.awaitSessions(t, true)
	})
}

func TestBGPStoppedSpeakersKeepTheirRoutes(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "graceful", func(t *testing.T, s *bgpSite) {
		s.undisturbed(t, func() { s.stopAll(t) })
	})
}

func TestBGPKilledSpeakersKeepTheirRoutes(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "graceful", func(t *testing.T, s *bgpSite) {
		s.undisturbed(t, func() { s.killAll(t) })
	})
}

func TestBGPRestartsWithoutBFDKeepTheRoutes(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "graceful", func(t *testing.T, s *bgpSite) {
		s.undisturbed(t, func() {
			labtest.Must(t, s.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":null}}`))
			s.awaitSessions(t, false)
			s.stopAll(t)
			s.awaitSessions(t, false)
			s.killAll(t)
			s.awaitSessions(t, false)
			labtest.Must(t, s.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":"standard"}}`))
		})
	})
}

func TestBGPDeletedPeerLosesItsRoutes(t *testing.T) {
	t.Parallel()
	withEachRouter(t, "graceful", func(t *testing.T, s *bgpSite) {
		labtest.Must(t, s.Delete(bgpObject(lab.BGPPeer, "router", "")))
		bgpRouted(t, s.Lab, nil, s.addrs...) // sooner than the restart time
	})
}
