package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// bgpDocBlock returns the code block in docs/ whose first line is a comment with this name.
func bgpDocBlock(t *testing.T, name string) string {
	t.Helper()
	pages := labtest.Get(lab.ReadFiles("docs/*.md"))(t) + labtest.Get(lab.ReadFiles("docs/*/*.md"))(t)
	for _, block := range strings.Split(pages, "```") {
		if lines := strings.SplitN(block, "\n", 3); len(lines) == 3 && strings.HasSuffix(lines[1], " "+name) {
			return lines[2]
		}
	}
	t.Fatalf("no page in docs/ has the block %s", name)
	return ""
}

// bgpObject is a manifest with a spec in flow style.
func bgpObject(kind lab.Kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n",
		kind.APIVersion, kind.Kind, name, lab.Namespace, spec)
}

var bgpPool = bgpObject(lab.IPAddressPool, "routed", fmt.Sprintf("addresses: [%q, %q], avoidBuggyIPs: true", lab.RoutedV4, lab.RoutedV6))

func bgpOnNode(n *lab.Node) string {
	return fmt.Sprintf("nodeSelectors: [{matchLabels: {kubernetes.io/hostname: %s}}]", n.Name)
}

func bgpHostRoute(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// bgpReported waits until a node's report of a peer satisfies ok.
func bgpReported(t *testing.T, l *lab.Lab, n *lab.Node, peer, what string, ok func(heraldv1.Peer) bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s reports peer %s %s", n, peer, what), func() error {
		var report heraldv1.Speaker
		if err := l.Get(lab.SpeakerReport, n.Name, &report); err != nil {
			return err
		}
		i := slices.IndexFunc(report.Status.Peers, func(p heraldv1.Peer) bool { return p.Name == peer })
		if i < 0 {
			return errors.New("it is not listed")
		}
		return bgpExpect(ok(report.Status.Peers[i]), report.Status.Peers[i], nil)
	})
}

func bgpFails(t *testing.T, l *lab.Lab, n *lab.Node, peer, text string) {
	t.Helper()
	bgpReported(t, l, n, peer, fmt.Sprintf("down with %q", text), func(p heraldv1.Peer) bool {
		return p.State != heraldv1.PeerEstablished && strings.Contains(p.LastError, text)
	})
}

func bgpNotes(t *testing.T, l *lab.Lab, n *lab.Node, peer, text string) {
	t.Helper()
	bgpReported(t, l, n, peer, fmt.Sprintf("up with the note %q", text), func(p heraldv1.Peer) bool {
		return p.State == heraldv1.PeerEstablished && strings.Contains(strings.Join(p.Notes, "\n"), text)
	})
}

// bgpExpect is err, or else shows what was seen unless ok.
func bgpExpect[T any](ok bool, seen T, err error) error {
	if err == nil && !ok {
		return fmt.Errorf("got %+v", seen)
	}
	return err
}

// bgpShows waits until the output of a router's command has every one of the texts.
func bgpShows(t *testing.T, run func(string) (string, error), command string, texts ...string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%q shows %q", command, texts), func() error {
		out, err := run(command)
		return bgpExpect(!slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(out, s) }), out, err)
	})
}

func bgpRouted(t *testing.T, l *lab.Lab, nodes []*lab.Node, addrs ...netip.Addr) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint("the router sends ", addrs, " to ", nodes), func() error { return l.RoutedVia(nodes, addrs...) })
}

// bgpConnectToAll opens connections from behind the router until each node has one for each address.
func bgpConnectToAll(t *testing.T, l *lab.Lab, nodes []*lab.Node, addrs []netip.Addr) (conns []*lab.Connection) {
	t.Helper()
	labtest.Must(t, l.Remote.WaitServed(addrs...))
	for _, addr := range addrs {
		reached := map[string]bool{}
		for i := 0; len(reached) < len(nodes); i++ {
			if i == 200 {
				t.Fatalf("200 connections to %s reached only %v", addr, reached)
			}
			conn := labtest.Get(l.Remote.Connect(addr))(t)
			if !slices.Contains(nodes, l.Node(conn.Node)) {
				t.Fatalf("%s answered for %s, want one of %v", conn.Node, addr, nodes)
			}
			reached[conn.Node], conns = true, append(conns, conn)
		}
	}
	return conns
}

// TestBGPWithGoBGP covers the basics against a third implementation.
func TestBGPWithGoBGP(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	config := labtest.Get(l.WriteFile("gobgpd.yaml", `
global: {config: {as: 64513, router-id: 10.1.0.1}}
neighbors:
- config: {neighbor-address: 10.1.0.11, peer-as: 64512, auth-password: secret}
  transport: {config: {passive-mode: true}}
  afi-safis: [{config: {afi-safi-name: ipv4-unicast}}, {config: {afi-safi-name: ipv6-unicast}}]
`))(t)
	labtest.Get(l.Router.Start("gobgpd", "gobgpd", "--config-type=yaml", "--config-file="+config, "--pprof-disable", "--api-hosts=127.0.0.1:50051"))(t)
	gobgp := func(command string) (string, error) { return l.Router.Run("gobgp", strings.Fields(command)...) }
	labtest.Must(t, l.Apply(bgpPool+
		bgpObject(lab.BGPAdvertisement, "routed", `communities: ["64512:7", "large:1:2:3"]`)+
		bgpObject(lab.BGPPeer, "router", "myASN: 64512, peerASN: 64513, peerAddress: 10.1.0.1, password: secret, dualStackAddressFamily: true")))
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	tables := []string{"global rib -a ipv4", "global rib -a ipv6"}
	for i, addr := range addrs {
		bgpShows(t, gobgp, tables[i], bgpHostRoute(addr).String(), l.Nodes[0].Like(addr).String(), " 64512 ", "64512:7", "1:2:3")
	}
	labtest.Must(t, l.DeleteService("web"))
	for _, table := range tables {
		bgpShows(t, gobgp, table, "Network not in table")
	}
	bgpShows(t, gobgp, "neighbor 10.1.0.11", "ESTABLISHED", "Flops = 0")
}
