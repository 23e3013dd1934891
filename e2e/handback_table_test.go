package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

func TestTableComesBackAndTouchesNoOther(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2)
	n := l.Nodes[1]
	list := func(family, table string) string { return labtest.Get(n.Run("nft", "list", "table", family, table))(t) }
	other := list("inet", "lab")
	flows := l.moveTo(t, l.Nodes[0])
	for _, damage := range []string{"flush table ip6 herald", "delete table ip herald"} {
		labtest.Must(t, n.NFT(damage))
		labtest.Eventually(t, "the rules are back after "+damage, func() error {
			rules, err := n.Run("nft", "list", "ruleset")
			return bgpExpect(strings.Count(rules, "goto from-peer") == 2, rules, err)
		})
	}
	wantUnbroken(t, flows, l.moveTo(t, n))
	if got := list("inet", "lab"); got != other {
		t.Errorf("another table went from\n%sto\n%s", other, got)
	}

	// Every rule hangs on the elements of one set, which have a timeout that only a speaker renews.
	old := l.moveTo(t, l.Nodes[0]).Where(func(f *lab.Flow) bool { return f.Addr.Is4() })
	l.moveTo(t, n).Close()
	labtest.Must(t, n.Speaker.Stop())
	if rules := list("ip", "herald"); !strings.Contains(rules, n.MAC.String()+" expires ") {
		t.Errorf("the links do not expire:\n%s", rules)
	}
	labtest.Must(t, n.NFT("flush set ip herald links"))
	if broken := old.Stop(); len(broken) != len(old) {
		t.Errorf("without the links, %d of %d connections were still handed back", len(old)-len(broken), len(old))
	}
}

func TestNoTableWhereFlowsAreNotInConntrack(t *testing.T) {
	t.Parallel()
	l := startHandBackLab(t, 2)
	n := l.Nodes[0]
	for device, text := range map[string]string{"kube-ipvs0": "IPVS", "cilium_host": "Cilium"} {
		labtest.Must(t, n.IP("link add "+device+" type bridge"))
		l.waitProblem(t, n, heraldv1.ProblemHandBackUnavailable, text)
		labtest.Eventually(t, "the node has no table, and its peer knows", func() error {
			tables, err := n.Run("nft", "list", "tables")
			peers := labtest.Get(l.Nodes[1].Run("nft", "list", "map", "ip", "herald", "peers"))(t)
			return bgpExpect(!strings.Contains(tables, "herald") && !strings.Contains(peers, n.MAC.String()), tables+peers, err)
		})
		labtest.Must(t, l.moveTo(t, n).Stop().Err(), n.IP("link delete "+device), handback.WaitRules(l.Lab, l.Nodes...))
	}
}

func TestSpeakerWithoutNetAdminStillAnnounces(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 1, "--nftables=true") // The lab gives the capability only for lab.NFTables.
	_, addrs := l.pool(t, "").expose(t, lab.Service{})
	l.waitServed(t, l.waitOn(t, addrs, l.Nodes...))
	l.waitProblem(t, l.Nodes[0], heraldv1.ProblemHandBackUnavailable, "NET_ADMIN")
}

func TestStatusSaysWhereRoutingNodesShareNoLink(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2, SpeakerFlags: []string{lab.NFTables}})
	// The second node reaches the router on a link of its own. The two still share the management network.
	const rack = lab.Segment("rack2")
	labtest.Must(t, l.AddSegment(rack))
	labtest.Get(l.Router.Attach("eth2", rack, netip.MustParsePrefix("10.9.0.1/24")))(t)
	labtest.Get(l.Nodes[1].Attach("eth2", rack, netip.MustParsePrefix("10.9.0.12/24")))(t)
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD + "protocol bgp rack { local as 64513; neighbor 10.9.0.12 as 64512; ipv4 { import all; export none; }; }"))(t)
	peer := func(n *lab.Node, address string) string {
		return bgpObject(lab.BGPPeer, n.Name, fmt.Sprintf("myASN: 64512, peerASN: 64513, peerAddress: %s, %s", address, bgpOnNode(n)))
	}
	labtest.Must(t, l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "")+peer(l.Nodes[0], "10.1.0.1")+peer(l.Nodes[1], "10.9.0.1")))
	labtest.Get(l.Expose(lab.Service{Name: "web"}))(t)
	says := func(want bool) func() error {
		return func() error {
			result, err := l.KubectlHerald("status")
			return bgpExpect(strings.Contains(result.Stdout, "share no link") == want, result.Stdout, err)
		}
	}
	labtest.Eventually(t, "status warns", says(true))
	labtest.Must(t, l.Apply(peer(l.Nodes[1], "10.1.0.1")))
	labtest.Eventually(t, "status no longer warns", says(false))
}
