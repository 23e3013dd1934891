package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// halvesGap is long enough for every program to act on the first half of an edit.
const halvesGap = 700 * time.Millisecond

// halvesGrace is how long docs/reference/configuration.md says that an edit which only takes away is delayed.
const halvesGrace = 5 * time.Second

// halvesConfig is a whole configuration for both protocols, whose every name ends in a suffix.
func halvesConfig(suffix string) []string {
	objects := []string{
		bgpObject(lab.L2Advertisement, "l2-X", "ipAddressPools: [pool-X], nodeSelectors: [{matchLabels: {edge: 'true'}}], serviceSelectors: [{matchLabels: {public: 'true'}}]"),
		bgpObject(lab.BGPAdvertisement, "bgp-X", "ipAddressPools: [pool-X], peers: [router-X], communities: [tag-X]"),
		bgpObject(lab.BGPPeer, "router-X", "myASN: 64512, peerASN: 64513, peerAddress: 10.1.0.1, passwordSecret: {name: password-X}, bfdProfile: bfd-X"),
		bgpObject(lab.IPAddressPool, "pool-X", "addresses: [10.1.128.1-10.1.128.9]"),
		bgpObject(lab.Community, "tags-X", "communities: [{name: tag-X, value: '64512:7'}]"),
		bgpObject(lab.BFDProfile, "bfd-X", "receiveInterval: 2000, transmitInterval: 2000"),
		"---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, metadata: {name: password-X, namespace: " + lab.Namespace + "}, stringData: {password: secret}}\n",
	}
	for i := range objects {
		objects[i] = strings.ReplaceAll(objects[i], "-X", "-"+suffix)
	}
	return objects
}

func TestEditsInTwoHalvesCostNothing(t *testing.T) {
	t.Parallel()
	for range 3 {
		if editInHalves(t) {
			return
		}
	}
	t.Fatal("the API server was too slow three times to take an edit within the grace")
}

// editInHalves returns false if an edit took so long that it is no longer one.
func editInHalves(t *testing.T) (inTime bool) {
	t.Helper()
	l, inTime := startL2Lab(t, 2), true
	config := "router id 10.1.0.1; protocol device {} protocol bfd { interface \"*\" { interval 2 s; }; }\n"
	for _, n := range l.Nodes {
		config += fmt.Sprintf(`protocol bgp %s { local 10.1.0.1 as 64513; neighbor %s as 64512; passive on; bfd on; password "secret";
			debug { states, routes }; ipv4 { import all; export none; }; }`, n.Name, n.V4)
	}
	bird := labtest.Get(l.Router.StartBIRD(config))(t)
	a, b := halvesConfig("a"), halvesConfig("b")
	first, second := l.Nodes[0], l.Nodes[1]
	labtest.Must(t, l.Apply(strings.Join(a, "")), first.Label("edge", "true"))

	// The addresses are all on the first node, though some rank the second higher.
	var addrs []netip.Addr
	var names []string
	for i := range 8 {
		names = append(names, fmt.Sprint("web", i))
		addrs = append(addrs, labtest.Get(l.Expose(lab.Service{Name: names[i], Labels: map[string]string{"public": "true"}}))(t)...)
	}
	owners := l.waitOn(t, addrs, first)
	labtest.Must(t, second.Label("edge", "true"))
	bgpShows(t, bird.Command, "show route count", "16 of 16 routes")
	l.waitCalm(t)
	var conns []*lab.Connection
	for _, addr := range addrs {
		conns = append(conns, labtest.Get(l.Client.Connect(addr))(t))
	}
	tap, routerLog := l.tap(t, l.Observer.Port), bird.Log()

	edit := func(what string, firstHalf, secondHalf func() error) {
		t.Helper()
		if !inTime {
			return
		}
		t.Log(what)
		began := time.Now()
		labtest.Must(t, firstHalf())
		time.Sleep(halvesGap)
		labtest.Must(t, secondHalf())
		if inTime = time.Since(began) < halvesGrace-time.Second; !inTime {
			return
		}
		time.Sleep(halvesGap)
		tap.unmoved(t, owners)
		for line := range strings.Lines(strings.TrimPrefix(bird.Log(), routerLog)) {
			if strings.Contains(line, "State changed") || strings.Contains(line, "removed") || strings.Contains(line, "replaced") {
				t.Fatalf("the router noticed: %s", line)
			}
		}
	}
	// Each object goes in a request of its own, all at once and so in any order.
	each := func(do func(string) error, objects []string) func() error {
		return func() error {
			var g errgroup.Group
			for _, object := range objects {
				g.Go(func() error { return do(object) })
			}
			return g.Wait()
		}
	}
	apply := func(objects ...string) func() error { return each(l.Apply, objects) }
	remove := func(objects ...string) func() error { return each(l.Delete, objects) }

	for _, object := range a {
		edit("replacing "+strings.Join(strings.Fields(object)[1:5], " "), remove(object), apply(object))
	}
	edit("pruning everything and applying it", remove(a...), apply(a...))
	edit("renaming everything, the old going first", remove(a...), apply(b...))
	if !inTime {
		return false
	}
	time.Sleep(halvesGrace)
	bgpReported(t, l.Lab, first, "router-b", "up", func(p heraldv1.Peer) bool { return p.State == heraldv1.PeerEstablished })
	edit("renaming everything, the new coming first", apply(a...), remove(b...))
	edit("relabelling the Node", func() error { return first.Unlabel("edge") }, func() error { return first.Label("edge", "true") })
	label := func(value string) func() error {
		return each(func(name string) error { return l.PatchService(name, `{"metadata":{"labels":{"public":`+value+`}}}`) }, names)
	}
	edit("relabelling the Services", label("null"), label(`"true"`))
	node := labtest.Get(l.Core.Nodes().Get(t.Context(), first.Name, metav1.GetOptions{}))(t)
	node.ResourceVersion, node.UID = "", ""
	edit("registering the Node again",
		func() error { return l.Core.Nodes().Delete(t.Context(), first.Name, metav1.DeleteOptions{}) },
		func() error { _, err := l.Core.Nodes().Create(t.Context(), node, metav1.CreateOptions{}); return err })
	edit("replacing the EndpointSlices",
		func() error {
			return l.Slices.EndpointSlices("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})
		},
		each(func(name string) error { return l.SetEndpoints(name, lab.On(l.Nodes...)...) }, names))
	edit("moving a range to another pool",
		apply(bgpObject(lab.IPAddressPool, "pool-a", "addresses: [10.1.128.1-10.1.128.4]")),
		apply(bgpObject(lab.IPAddressPool, "pool-c", "addresses: [10.1.128.5-10.1.128.9]")))
	time.Sleep(halvesGrace)
	edit("doing nothing, now that the grace is over", apply(), apply())
	if !inTime {
		return false
	}
	for _, conn := range conns {
		labtest.Must(t, conn.Check())
	}

	labtest.Must(t, remove(a...)())
	l.waitSilent(t, addrs)
	bgpShows(t, bird.Command, "show route count", "0 of 0 routes for 0 networks in table master4")
	if news := strings.TrimPrefix(bird.Log(), routerLog); !strings.Contains(news, "State changed") || !strings.Contains(news, "removed") {
		t.Errorf("the router's log does not show a real deletion, so it proves nothing:\n%s", news)
	}
	return true
}
