package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// handBackLab has a dual-stack Service by layer 2. Each node serves it from its own pod.
type handBackLab struct {
	*l2Lab
	pool    *l2Pool
	service string
	addrs   []netip.Addr
}

func startHandBackLab(t *testing.T, nodes int, flags ...string) *handBackLab {
	t.Helper()
	l := &handBackLab{l2Lab: startL2Lab(t, nodes, append(flags, lab.NFTables)...)}
	l.pool = l.l2Lab.pool(t, "")
	l.service, l.addrs = l.pool.expose(t, lab.Service{})
	labtest.Must(t, handback.WaitRules(l.Lab, l.Nodes...))
	return l
}

// moveTo moves the addresses, and opens connections there.
func (l *handBackLab) moveTo(t *testing.T, n *lab.Node) lab.Flows {
	t.Helper()
	l.pool.advertise(t, onlyOn(n))
	return l.flowsOn(t, n)
}

func (l *handBackLab) flowsOn(t *testing.T, n *lab.Node) lab.Flows {
	t.Helper()
	l.waitServed(t, l.waitOn(t, l.addrs, n))
	return labtest.Get(l.Client.StartFlows(4, lab.Patience, l.addrs...))(t)
}

func wantUnbroken(t *testing.T, all ...lab.Flows) {
	t.Helper()
	time.Sleep(time.Second) // for a false reset to come
	for _, flows := range all {
		labtest.Must(t, flows.Stop().Err())
	}
}

func TestConnectionsSurviveMovesInARow(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 4)
	var all []lab.Flows
	for _, n := range append(l.Nodes, l.Nodes[1]) {
		all = append(all, l.moveTo(t, n))
	}
	labtest.Eventually(t, "explain names the nodes that still drain", func() error {
		result, err := l.KubectlHerald("explain", l.service)
		return bgpExpect(strings.Contains(result.Stdout, "node1, node3, node4, to which"), result.Stdout, err)
	})

	// The rules need neither the API server nor a speaker, and a speaker's start disturbs none.
	labtest.Must(t, l.Nodes[1].Speaker.Restart())
	l.API.Kill()
	labtest.Must(t, l.Nodes[0].Speaker.Stop())
	l.Nodes[1].Speaker.Kill()
	wantUnbroken(t, all...)
}

func TestConnectionsSurviveAPreferredNode(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2)
	flows := l.moveTo(t, l.Nodes[0])
	l.pool.advertise(t, "preferredNodeSelectors: [{weight: 50, preference: {matchLabels: {kubernetes.io/hostname: node2}}}]")
	wantUnbroken(t, flows, l.flowsOn(t, l.Nodes[1]))
}

func TestConnectionsSurviveAHealedSplit(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2)
	a, b := l.Nodes[0], l.Nodes[1]
	sides := map[*lab.Host]*lab.Node{l.Client: a, l.Router: b}
	left := fmt.Sprintf("{ %s, %s }", l.Client.SwitchPort, a.SwitchPort)
	labtest.Must(t, l.FilterSwitch("iifname "+left+" oifname != "+left+" drop", "iifname != "+left+" oifname "+left+" drop"))
	var all []lab.Flows
	for host, n := range sides {
		labtest.Must(t, host.WaitServed(l.addrs...))
		flows := labtest.Get(host.StartFlows(4, lab.Patience, l.addrs...))(t)
		if all = append(all, flows); flows[0].Node != n.Name {
			t.Fatalf("%s reached %s across the split", host, flows[0].Node)
		}
	}
	labtest.Must(t, l.FilterSwitch())
	l.waitServed(t, l.waitOn(t, l.addrs, a, b))
	wantUnbroken(t, all...)
}

// Of four nodes, the first dies, the second loses its rules, and the third is the old holder of the fourth.
func TestDeadAndRulelessPeersHarmNoOtherFlow(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 4)
	dead, ruleless := l.Nodes[0], l.Nodes[1]
	orphans := l.moveTo(t, dead)
	flows := l.moveTo(t, l.Nodes[2])
	ruleless.Speaker.Kill()
	labtest.Must(t, ruleless.DeleteHeraldTables(), dead.Kill())
	wantUnbroken(t, flows, l.moveTo(t, l.Nodes[3]))

	broken := orphans.Stop()
	for _, f := range broken {
		if err := (lab.Flows{f}).Err(); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("want a reset: %v", err)
		}
	}
	if len(broken) != len(orphans) {
		t.Errorf("%d of the dead node's %d connections broke", len(broken), len(orphans))
	}
}

// A stray ACK makes one copy for each peer, and none of them comes back.
func TestStrayACKsDoNotLoop(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 3)
	flows := l.moveTo(t, l.Nodes[0])
	l.moveTo(t, l.Nodes[1]).Close()

	const strays = 500
	frames := labtest.Get(handback.CountFrames(l.Lab, l.addrs[0], fmt.Sprint("th dport ", handback.StrayPort)))(t)
	labtest.Must(t, handback.SendStrays(l.Client, l.addrs[0], strays))
	wantUnbroken(t, flows)
	if got := labtest.Get(frames())(t); got <= strays || got > strays*len(l.Nodes) {
		t.Errorf("%d stray ACKs made %d frames, want at most one for each of %d nodes", strays, got, len(l.Nodes))
	}
}

// One lost segment, or its lost confirmation, must not be taken for a connection without an owner.
func TestConnectionsSurviveABurstOfLoss(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2)
	owner, entry := l.Nodes[0], l.Nodes[1]
	flows := l.moveTo(t, owner)
	l.moveTo(t, entry).Close()
	// The switch loses whatever the entry node hands back for 250 ms, by its own clock.
	labtest.Must(t, l.Switch.NFT("add set bridge lab cut { type ifname; flags timeout; }"),
		l.FilterSwitch(fmt.Sprintf("iifname @cut oifname %s meta l4proto tcp drop", owner.SwitchPort)))
	for range 3 {
		labtest.Must(t, l.Switch.NFT(fmt.Sprintf("add element bridge lab cut { %s timeout 250ms }", entry.SwitchPort)))
		time.Sleep(2 * time.Second)
	}
	wantUnbroken(t, flows)
}

func TestConnectionsSurviveAMoveWithoutTheAPIServer(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2, "--restart-grace=10s")
	old := labtest.Get(handback.WaitHeld(l.Lab, l.addrs, l.Nodes...))(t)
	flows := l.flowsOn(t, old)
	l.API.Kill()
	old.Speaker.Kill()
	wantUnbroken(t, flows, l.flowsOn(t, l.Except(old)[0]))

	// A speaker that cannot read the cluster still keeps its predecessor's rules from expiring.
	link := fmt.Sprintf("ip herald links { eth0 . %s", old.MAC)
	labtest.Must(t, old.NFT("delete element "+link+" }; add element "+link+" timeout 4m }"), old.Speaker.Start())
	labtest.Eventually(t, "the rules are renewed", func() error {
		links, err := old.Run("nft", "list", "set", "ip", "herald", "links")
		return bgpExpect(strings.Contains(links, old.MAC.String()+" expires 4m"), links, err)
	})
}
