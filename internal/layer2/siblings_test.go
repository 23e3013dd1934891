package layer2

import (
	"net/netip"
	"regexp"
	"slices"
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/link"
)

func macvlan(index int, name string, addrs ...string) link.Link {
	l := testLink(1, index, name, 1, addrs...)
	l.Kind, l.Parent = "macvlan", 1
	return l
}

func TestOnlyTheSiblingThatIsRoutedByAnswers(t *testing.T) {
	for name, siblings := range map[string][]link.Link{
		"a macvlan":    {macvlan(4, "sib", "10.1.1.%d/16")},
		"two macvlans": {macvlan(4, "sib", "10.1.1.%d/16"), macvlan(5, "mv1", "10.1.2.%d/16")},
		"an adapter":   {testLink(1, 4, "sib", 1, "10.1.1.%d/16")},
	} {
		t.Run(name, func(t *testing.T) {
			setUp := func(c *cluster) { c.hosts[0].links, c.hosts[0].route = append(c.hosts[0].links, siblings...), 4 }
			withCluster(t, 1, setUp, func(c *cluster) {
				h := c.hosts[0]
				c.set(onLAN, onLAN, one)
				c.expect(onLAN, "node1/sib")
				for _, step := range []struct {
					change func()
					want   string
				}{
					{func() { h.links[3].Carrier = false }, "node1/eth0"},
					{func() { h.links[3].Carrier = true }, "node1/sib"},
					{func() { h.route = 1 }, "node1/eth0"},
				} {
					h.edit(step.change)
					c.wait(2 * routeCheckInterval)
					c.expect(onLAN, step.want)
				}
			})
		})
	}
}

func TestMacvlanWithoutAnAddressIsASibling(t *testing.T) {
	setUp := func(c *cluster) { c.hosts[0].links = append(c.hosts[0].links, macvlan(4, "mv0")) }
	withCluster(t, 1, setUp, func(c *cluster) {
		c.set(onLAN, onLAN, election.Candidate{Node: "node1", Interfaces: []string{"eth0", "mv0"}})
		c.wait(3 * time.Second)
		c.expect(onLAN, "node1/eth0")
	})
}

func TestSiblingThatHasTheAddressIsAConflict(t *testing.T) {
	setUp := func(c *cluster) { c.hosts[0].links = append(c.hosts[0].links, macvlan(4, "mv0", "10.1.1.%d/16")) }
	withCluster(t, 1, setUp, func(c *cluster) {
		n := c.nodes[0]
		c.set(onLAN, onLAN, one)
		before := n.Links()[3].Addrs
		n.edit(func() { n.host.links[3].Addrs = append(slices.Clone(before), netip.PrefixFrom(onLAN, 32)) })
		c.wait(time.Second)
		c.expect(onLAN, "node1/eth0")
		c.expectProblem(n, heraldv1.ProblemAddressConflict, `Node node1 also answers for 10.1.128.1, on its interface "mv0"`)
		n.edit(func() { n.host.links[3].Addrs = before })
		c.wait(time.Second)
		c.expectProblem(n, "", "")
	})
}

func TestExcludedInterfaceHandsOverAtOnce(t *testing.T) {
	withCluster(t, 2, nil, func(c *cluster) {
		c.set(onLAN, onLAN, one)
		c.set(onLAN, onLAN, one, two)
		c.nodes[0].SetExclude(append(DefaultExclude(), regexp.MustCompile("^eth0")))
		c.wait(10 * time.Millisecond)
		c.expect(onLAN, "node2/eth0")
	})
}

func TestBridgeWithoutItsCableIsCutOff(t *testing.T) {
	ports := []link.Link{{Index: 4, Name: "eno1", Carrier: true}, {Index: 5, Name: "eno2"}, {Index: 6, Name: "tap0", Kind: "tun", Carrier: true}}
	for i := range ports {
		ports[i].Master, ports[i].MasterKind = 1, "bridge"
	}
	setUp := func(c *cluster) {
		c.hosts[0].links = slices.Concat(c.hosts[0].links, ports)
		c.hosts[0].links[0].Kind = "bridge"
	}
	withCluster(t, 1, setUp, func(c *cluster) {
		n := c.nodes[0]
		c.set(onLAN, onLAN, one)
		c.expectProblem(n, "", "")
		n.edit(func() { n.host.links[3].Carrier = false })
		c.wait(time.Second)
		c.expectProblem(n, heraldv1.ProblemCutOff, "none of its ports")
		c.expect(onLAN, "node1/eth0") // for its guests
		n.edit(func() { n.host.links[4].Carrier = true })
		c.wait(time.Second)
		c.expectProblem(n, "", "")
	})
}
