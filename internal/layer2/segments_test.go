package layer2

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/layer2/neighbor"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

// report gives every speaker the others' reports, and returns them.
func (c *cluster) report() map[string]Status {
	reports := map[string]Status{}
	for _, from := range c.nodes {
		reports[from.name] = from.Status()
		for _, to := range c.nodes {
			to.SetPeer(from.name, &heraldv1.SpeakerStatus{Interfaces: reports[from.name].Interfaces})
		}
	}
	c.wait(time.Second)
	return reports
}

// ask makes a node's eth0 hear a request.
func (c *cluster) ask(n *testNode, source model.MAC, asker string, target netip.Addr) {
	c.mu.Lock()
	w := c.open[slices.IndexFunc(c.open, func(w *fakeSockets) bool { return w.host == n.host && w.name == "eth0" })]
	c.mu.Unlock()
	w.onEvent(neighbor.Event{Kind: neighbor.Request, Addr: netip.MustParseAddr(asker), MAC: source, Source: source, Target: target})
	c.wait(time.Microsecond)
}

func TestOnlyTheAddressesSegmentIsAnswered(t *testing.T) {
	const lan, other = 1, 7
	for name, tc := range map[string]struct {
		eth0 link.Link
		want []string
	}{
		"off the LAN":                          {testLink(2, 1, "eth0", other, "10.77.0.%d/24"), nil},
		"off the LAN, with the address itself": {testLink(2, 1, "eth0", other, "10.77.0.%d/24", "10.1.128.1/3%d"), nil},
		"with IPv4 alone":                      {testLink(2, 1, "eth0", lan, "10.1.0.%d/16"), []string{"node2/eth0"}},
		"with IPv6 alone":                      {testLink(2, 1, "eth0", lan, "fd00:1::%d/64"), []string{"node2/eth0"}},
		"with another subnet":                  {testLink(2, 1, "eth0", lan, "10.77.0.%d/24"), []string{"node2/eth0"}},
		"with host addresses":                  {testLink(2, 1, "eth0", lan, "10.1.0.%d/32", "fd00:1::%d/128"), []string{"node2/eth0"}},
		"with no address":                      {testLink(2, 1, "eth0", lan), []string{"node2/eth0"}},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 2, func(c *cluster) { c.hosts[1].links[0] = tc.eth0 }, func(c *cluster) {
				expect := func() {
					t.Helper()
					c.wait(3 * time.Second)
					c.expect(onLAN, tc.want...)
					c.expect(onLAN6, tc.want...)
				}
				c.report()
				c.set(onLAN, onLAN, two)
				c.set(onLAN6, onLAN6, two)
				expect()

				t.Log("the only cable with the subnet is pulled, and its addresses go")
				c.hosts[0].edit(func() { c.hosts[0].links[0].Carrier, c.hosts[0].links[0].Addrs = false, nil })
				c.wait(time.Second)
				c.set(onLAN, onLAN, one, two)
				c.report()
				expect()

				t.Log("the speakers restart meanwhile")
				reports := c.report()
				for _, n := range c.nodes {
					n.stop()
					c.start(n, reports)
				}
				c.wait(3 * time.Second)
				c.report()
				expect()
			})
		})
	}
}

func TestASegmentIsForgottenWithItsCable(t *testing.T) {
	withCluster(t, 2, func(c *cluster) { c.hosts[1].links[0] = testLink(2, 1, "eth0", 1, "10.77.0.%d/24") }, func(c *cluster) {
		c.report()
		c.set(onLAN, onLAN, two)
		c.expect(onLAN, "node2/eth0")
		h := c.hosts[1]
		h.edit(func() { h.links[0].Carrier = false })
		c.wait(time.Second)
		h.edit(func() { h.links[0] = testLink(2, 1, "eth0", 7, "10.77.0.%d/24") })
		c.wait(5 * time.Second)
		c.expect(onLAN)
	})
}

func TestRequestsShowWhereClientsAre(t *testing.T) {
	withCluster(t, 2, nil, func(c *cluster) {
		n, client := c.nodes[0], model.MAC{2, 1, 9, 9, 9, 9}
		expect := func(when string, want ...netip.Addr) {
			t.Helper()
			if got := n.Status().Interfaces[0].Asked; !slices.Equal(got, texts(want)) {
				t.Errorf("%s: asked for %v, want %v", when, got, want)
			}
		}
		for _, addr := range []netip.Addr{onLAN, elsewhere, elsewhere.Next()} {
			c.set(addr, addr, one, two)
		}
		c.ask(n, c.hosts[1].links[0].MAC, "10.1.0.2", elsewhere)
		expect("by a speaker that has not reported")
		c.report()
		c.ask(n, c.hosts[1].links[0].MAC, "10.1.0.2", elsewhere)
		c.ask(n, n.host.links[1].MAC, "10.0.0.1", elsewhere)
		c.ask(n, client, "0.0.0.0", elsewhere)
		c.ask(n, client, "10.1.0.100", onLAN)
		expect("by nodes, by a probe, and in a subnet")
		c.ask(n, client, "10.1.0.100", elsewhere)
		c.ask(n, client, "10.1.0.100", elsewhere.Next())
		expect("by a client", elsewhere)
		reports := c.report()
		n.stop()
		c.start(n, reports)
		c.wait(3 * time.Second)
		expect("after a restart", elsewhere)
	})
}

func TestPodLinksCostNothingUnlessRequested(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		n := c.nodes[0]
		c.set(elsewhere, elsewhere, one)
		c.wait(time.Second)
		before := n.Status()
		n.edit(func() {
			for i := range 100 {
				l := testLink(1, 10+i, fmt.Sprint("eni", i), byte(10+i))
				l.Kind, l.Peer = "veth", link.Namespace{ID: int32(i), Valid: true}
				n.host.links = append(n.host.links, l)
			}
			bridge := testLink(1, 5, "kube-bridge", 5, "10.244.%d.1/24")
			bridge.Kind = "bridge"
			n.host.links = append(n.host.links, bridge)
		})
		c.wait(time.Second)
		if after := n.Status(); !reflect.DeepEqual(before, after) || len(c.open) != 2 {
			t.Errorf("%d interfaces have sockets, and the status went from %+v to %+v", len(c.open), before, after)
		}

		onBridge := netip.MustParseAddr("10.244.1.200")
		c.set(onLAN, onLAN, election.Candidate{Node: n.name, Interfaces: []string{"eni7"}})
		c.set(onBridge, onBridge, one)
		c.wait(time.Second)
		c.expect(onLAN, "node1/eni7")
		c.expect(onBridge, "node1/kube-bridge")
		c.expect(elsewhere, "node1/eth0", "node1/mgmt0")
	})
}
