package reachability

import (
	"slices"
	"strings"
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// readdress gives the nodes' eth0 other addresses, and a speaker that reports its neighbors.
func (c *cluster) readdress(addrs string, nodes ...string) {
	for _, node := range nodes {
		c.eth0(node).Subnets, c.eth0(node).NeighborSubnets = strings.Fields(addrs), []string{}
	}
}

func (c *cluster) name(interfaces ...string) {
	c.objects.L2Advertisements[0].Spec.Interfaces = interfaces
}

// addManagement gives every node a second network, on which one of them claims the Service too.
func (c *cluster) addManagement(holder string) {
	for node, s := range c.speakers {
		i := heraldv1.Interface{Name: "mgmt0", Carrier: true, Subnets: []string{"10.0.0.1/24"}, NeighborSubnets: []string{}}
		if node == holder {
			i.Held = []heraldv1.Claims{{Term: 1, Ranges: []string{v4.String(), v6.String()}}}
		}
		s.Status.Interfaces = append(s.Status.Interfaces, i)
	}
}

func (c *cluster) unplug(nodes ...string) {
	for _, node := range nodes {
		c.eth0(node).Carrier, c.eth0(node).Held = false, nil
	}
}

// onlyAOn leaves the Service's only pod, and its claim, on a node with these addresses.
func onlyAOn(addrs string) func(*cluster) {
	return func(c *cluster) {
		c.services[0].Local = true
		c.readdress(addrs, "a")
	}
}

func poolInNoSubnet(c *cluster) { c.readdress("198.51.100.1/24 2001:db8:1::1/64", "a", "b", "c") }

func askedOn(node string) func(*cluster) {
	return func(c *cluster) { c.eth0(node).Asked = []string{"192.0.2.15", "2001:db8::1f"} }
}

func olderSpeaker(c *cluster) { c.eth0("a").NeighborSubnets = nil }

func all(edits ...func(*cluster)) func(*cluster) {
	return func(c *cluster) {
		for _, edit := range edits {
			edit(c)
		}
	}
}

func reports(node, iface string, reason heraldv1.ProblemReason) func(*cluster) {
	return func(c *cluster) {
		c.problem(node, heraldv1.Problem{Reason: reason, Interface: iface, Message: "the fix"})
	}
}

const offLAN = "10.77.0.13/24"

var segmentCases = []verdictCase{
	{"the only pod is off the LAN", onlyAOn(offLAN), false, OffSubnet,
		"192.0.2.10 and 2001:db8::10 are not announced: node a is not on its network (192.0.2.0/24 and 2001:db8::/64): eth0 is on 10.77.0.0/24."},
	{"off the LAN, by an older speaker", all(onlyAOn(offLAN), olderSpeaker), false, OffSubnet, "node a"},
	{"off the LAN, with a host address", onlyAOn("10.77.0.13/32 2001:db8:77::13/128"), false, OffSubnet, "eth0 has no subnet"},
	{"off the LAN, with the Service's own address", onlyAOn(offLAN + " 192.0.2.10/32"), false, OffSubnet, "192.0.2.10 and"},
	{"off the LAN, and every LAN cable out", func(c *cluster) { c.readdress(offLAN, "a"); c.unplug("b", "c") }, false, NoCarrier, `"eth0" of node b`},
	{"off the LAN, and the LAN's speakers stopped", func(c *cluster) {
		c.readdress(offLAN, "a")
		stop(c, "b", time.Minute)
		stop(c, "c", time.Minute)
	}, false, NoSpeaker, "node b"},
	{"another network does not hide a pulled cable", func(c *cluster) { c.addManagement("a"); c.unplug("a", "b", "c") }, false, NoCarrier, `"eth0"`},
	{"the wrong network is named", func(c *cluster) { c.addManagement("a"); c.name("mgmt0") }, false, OffSubnet, "mgmt0 is on 10.0.0.0/24. Correct spec.interfaces"},
	{"both networks are named", func(c *cluster) { c.addManagement("b"); c.name("eth0", "mgmt0") }, true, Announced, "by node a on eth0."},
	{"on the LAN with one family", onlyAOn("192.0.2.201/24"), true, Announced, "are answered by node a on eth0."},
	{"on the LAN with another subnet", all(onlyAOn(offLAN), func(c *cluster) { c.eth0("a").NeighborSubnets = []string{"192.0.2.0/24"} }), true, Announced, "node a"},
	{"no address, by an older speaker", all(onlyAOn(""), olderSpeaker), true, Announced, "node a"},

	{"in no subnet", poolInNoSubnet, true, NoNodeInSubnet, "IPv4 subnets: 198.51.100.0/24)"},
	{"one family in no subnet", func(c *cluster) { c.readdress("192.0.2.200/24", "a", "b", "c") }, true, NoNodeInSubnet, "IPv6 subnets: none"},
	{"only host addresses", func(c *cluster) { c.readdress("192.0.2.200/32", "a", "b", "c") }, true, NoNodeInSubnet, "answered by node a"},
	{"in no subnet, and named", all(poolInNoSubnet, func(c *cluster) { c.name("eth0") }), true, Announced, "node a"},
	{"in no subnet, and routed", all(poolInNoSubnet, (*cluster).addBGP), true, Announced, "routed by BGP"},
	{"asked for where a former holder is", all(poolInNoSubnet, askedOn("b"), func(c *cluster) { c.addManagement("c") }), true, Announced, "by node a on eth0."},
	{"asked for in another pool", all(poolInNoSubnet, func(c *cluster) { c.eth0("a").Asked = []string{"192.0.2.16"} }), true, NoNodeInSubnet, "192.0.2.10"},
	{"asked for behind pulled cables", all(poolInNoSubnet, askedOn("b"), func(c *cluster) { c.addManagement("c"); c.unplug("a", "b", "c") }), false, NoCarrier, `"eth0"`},

	{"IPv4 forwarding off", reports("a", "eth0", heraldv1.ProblemIPv4Forwarding), true, IPv4ForwardingOff, "the fix. 2001:db8::10 is answered by node a on eth0."},
	{"IPv6 forwarding off", reports("a", "eth0", heraldv1.ProblemIPv6Forwarding), true, IPv6ForwardingOff, "the fix. 192.0.2.10 is answered by node a on eth0."},
	{"forwarding off elsewhere", reports("b", "eth0", heraldv1.ProblemIPv4Forwarding), true, Announced, "node a"},
	{"two speakers as the holder", reports("a", "", heraldv1.ProblemDuplicateSpeaker), true, DuplicateSpeaker, "the fix"},
	{"two speakers as the only candidate", all(reports("a", "", heraldv1.ProblemDuplicateSpeaker), func(c *cluster) {
		c.services[0].Local, c.eth0("a").Held = true, nil
	}), false, DuplicateSpeaker, "the fix"},
}

// ServiceL2Status names the first holder.
func TestTheHolderThatClientsReachComesFirst(t *testing.T) {
	for name, edit := range map[string]func(*cluster){
		"by the gateway":               func(c *cluster) { c.eth0("c").Gateways = []string{"198.51.100.254"} },
		"by requests":                  askedOn("b"),
		"by requests, with no address": all(askedOn("c"), func(c *cluster) { c.readdress("", "a", "b", "c") }),
	} {
		c := newCluster()
		poolInNoSubnet(c)
		c.eth0("a").Held = nil
		c.hold("c", 1)
		c.addManagement("a")
		edit(c)
		if got := c.evaluator().Service(c.services[0]).Addresses[0].Holders; slices.Index(got, Holder{"c", "eth0"}) != 0 {
			t.Errorf("%s: the holders are %v", name, got)
		}
	}
}
