package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// bgpLongHold keeps the hold timer from doing what the speaker should.
const bgpLongHold = "holdTime: 600s, "

// bgpListeningFRR accepts any address of the LAN, with both families.
const bgpListeningFRR = `router bgp 64513
bgp router-id 10.1.0.1
no bgp ebgp-requires-policy
timers bgp 200 600
neighbor nodes peer-group
neighbor nodes remote-as 64512
bgp listen range 10.1.0.0/16 peer-group nodes
bgp listen range fd00:1::/64 peer-group nodes
address-family ipv6 unicast
neighbor nodes activate
exit-address-family`

func bgpUp(t *testing.T, l *lab.Lab, n *lab.Node, peer string) {
	t.Helper()
	bgpReported(t, l, n, peer, "up with no note", func(p heraldv1.Peer) bool { return p.State == heraldv1.PeerEstablished && len(p.Notes) == 0 })
}

func TestBGPNextHopsFollowTheAddresses(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	node := l.Nodes[0]
	bird := labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, node.IP("address add 2001:db8:dead::11/64 dev eth0 valid_lft 3600 preferred_lft 0", "address add fd00:1::5/64 dev eth0 preferred_lft 0"),
		l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "")+
			bgpObject(lab.BGPPeer, "router", bgpEBGP+bgpLongHold+"peerAddress: 10.1.0.1, dualStackAddressFamily: true")))
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	nextHop := func(want string) {
		t.Helper()
		bgpShows(t, bird.Command, "show route all "+bgpHostRoute(addrs[1]).String(), fmt.Sprintf("BGP.next_hop: %s %s\n", want, node.LinkLocal()))
		labtest.Must(t, l.Remote.WaitServed(addrs...))
	}
	nextHop(node.V6.String())
	bgpUp(t, l, node, "router")

	// The router does not have the first subnet, and a Service's address is no next hop.
	labtest.Must(t, node.IP("address add 2001:db8:beef::11/64 dev eth0", fmt.Sprintf("address add %s/64 dev eth0 noprefixroute", addrs[1]),
		"address add fd00:1::6/64 dev eth0", fmt.Sprintf("address change %s/64 dev eth0 preferred_lft 0", node.V6)))
	nextHop("fd00:1::6")
	labtest.Must(t, node.IP("address del 2001:db8:beef::11/64 dev eth0", "address del fd00:1::6/64 dev eth0"))
	bgpNotes(t, l, node, "router", "is deprecated or temporary")
	labtest.Must(t, node.IP(fmt.Sprintf("address change %s/64 dev eth0 preferred_lft forever", node.V6)))
	nextHop(node.V6.String())
	bgpUp(t, l, node, "router")
}

func TestBGPSessionsFollowTheLink(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	node := l.Nodes[0]
	frr := labtest.Get(l.Router.StartFRR(bgpListeningFRR))(t)
	// The kernel would now dial from a temporary address.
	labtest.Must(t, node.Sysctl("net/ipv6/conf/eth0/use_tempaddr=2", "net/ipv4/conf/eth0/promote_secondaries=1"),
		node.IP(fmt.Sprintf("address change %s/64 dev eth0 mngtmpaddr valid_lft 3600 preferred_lft 3600", node.V6)))
	bgpShows(t, func(c string) (string, error) { return node.Run("ip", strings.Fields(c)...) }, "address show dev eth0", "temporary")
	labtest.Must(t, l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "")+
		bgpObject(lab.BGPPeer, "v4", bgpEBGP+bgpLongHold+"peerAddress: 10.1.0.1")+
		bgpObject(lab.BGPPeer, "v6", bgpEBGP+bgpLongHold+`peerAddress: "fd00:1::1"`)))
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	onlyFrom := func(addr, source netip.Addr) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprintf("the router has %s from %s alone", addr, source), func() error {
			paths, err := frr.Paths(bgpHostRoute(addr))
			hops := paths[source].NextHops
			if !source.IsValid() {
				return bgpExpect(len(paths) == 0, paths, err)
			}
			return bgpExpect(len(paths) == 1 && len(hops) > 0 && hops[0].IP == source && hops[len(hops)-1].IP == node.LinkLocal() == addr.Is6(), paths, err)
		})
	}
	onlyFrom(addrs[0], node.V4)
	onlyFrom(addrs[1], node.V6)
	labtest.Must(t, l.Remote.WaitServed(addrs...))

	labtest.Must(t, node.Unplug())
	bgpFails(t, l, node, "v4", `interface "eth0" has no carrier`)
	bgpFails(t, l, node, "v6", `interface "eth0" has no carrier`)
	labtest.Must(t, l.Apply(bgpObject(lab.BGPPeer, "absent", bgpEBGP+"peerAddress: 10.1.9.9, password: secret")))
	bgpFails(t, l, node, "absent", `interface "eth0" has no carrier`)
	labtest.Must(t, node.Mend())
	bgpUp(t, l, node, "v4")
	bgpUp(t, l, node, "v6")
	bgpWant(t, "sessions", labtest.Get(frr.Neighbor(node.V4.String()))(t).Established, 1)
	bgpFails(t, l, node, "absent", "no answer to ARP for 10.1.9.9")

	next4, next6 := netip.MustParseAddr("10.1.0.77"), netip.MustParseAddr("fd00:1::77")
	labtest.Must(t, node.IP(fmt.Sprintf("address add %s/16 dev eth0", next4), fmt.Sprintf("address add %s/64 dev eth0", next6),
		fmt.Sprintf("address del %s/16 dev eth0", node.V4), fmt.Sprintf("address del %s/64 dev eth0", node.V6)))
	onlyFrom(addrs[0], next4)
	onlyFrom(addrs[1], next6)
	labtest.Must(t, l.Remote.WaitServed(addrs...))

	labtest.Must(t, node.IP(fmt.Sprintf("address del %s/16 dev eth0", next4)))
	bgpFails(t, l, node, "v4", `10.1.0.77 has left interface "eth0"`)
	onlyFrom(addrs[0], netip.Addr{})
	labtest.Must(t, node.IP(fmt.Sprintf("address add %s/16 dev eth0", node.V4)))
	onlyFrom(addrs[0], node.V4)
}

// TestBGPLinkLocalRouter has a router that does not advertise itself, on a LAN with other hosts.
func TestBGPLinkLocalRouter(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 3})
	labtest.Must(t, l.Router.IP("address add fe80::1/64 dev eth0"), l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "")))
	birdConfig := `router id 10.1.0.1; protocol device {}
		protocol kernel { merge paths on; ipv4 { export all; }; }
		protocol kernel { merge paths on; ipv6 { export all; }; }`
	frrConfig := "router bgp 64513\nbgp router-id 10.1.0.1\nno bgp ebgp-requires-policy\n"
	for i, way := range []string{`"fe80::1%eth0"`, `"fe80::1", interface: eth0`, `"fe80::1", vrf: eth0`} {
		n := l.Nodes[i]
		labtest.Must(t, l.Apply(strings.NewReplacer("link-local", n.Name, `"fe80::1%eth0"`, way+", password: secret, "+bgpOnNode(n)).Replace(bgpDocBlock(t, "herald-link-local.yaml"))))
		birdConfig += fmt.Sprintf(`protocol bgp { local fe80::1 as 64513; neighbor %s as 64512; interface "eth0"; passive on; password "secret";
			ipv4 { import all; export none; }; ipv6 { import all; export none; }; }`, n.LinkLocal())
		frrConfig += fmt.Sprintf("neighbor %s remote-as 64512\nneighbor %[1]s interface eth0\nneighbor %[1]s passive\nneighbor %[1]s password secret\n"+
			"address-family ipv6 unicast\nneighbor %[1]s activate\nexit-address-family\n", n.LinkLocal())
	}
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	bird := labtest.Get(l.Router.StartBIRD(birdConfig))(t)
	bgpRouted(t, l, l.Nodes, addrs...)
	labtest.Must(t, l.Remote.WaitServed(addrs...), bird.Stop())
	bgpRouted(t, l, nil, addrs...)
	labtest.Get(l.Router.StartFRR(frrConfig))(t)
	bgpRouted(t, l, l.Nodes, addrs...)
	labtest.Must(t, l.Remote.WaitServed(addrs...))
}
