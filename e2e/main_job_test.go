package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// startMainJobLab is for following Services from their creation to their deletion, through
// the real kube-proxy and a real router.
func startMainJobLab(t *testing.T) *lab.Lab {
	t.Helper()
	l := labtest.Start(t, lab.Options{KubeProxy: true})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig))
	return l
}

// exposePinned creates a dual-stack Service with a pin for each family, and checks that it gets them.
func exposePinned(t *testing.T, l *lab.Lab, s lab.Service, v4, v6 string) []netip.Addr {
	t.Helper()
	s.Families, s.Annotations = lab.DualStack, map[string]string{"herald.lb/ipv4": v4, "herald.lb/ipv6": v6}
	want := []netip.Addr{netip.MustParseAddr(v4), netip.MustParseAddr(v6)}
	if got := labtest.Get(l.Expose(s))(t); !slices.Equal(got, want) {
		t.Fatalf("%s got %v, want %v", s.Name, got, want)
	}
	return want
}

func TestMainJobLayer2OutlivesANode(t *testing.T) {
	t.Parallel()
	l := startMainJobLab(t)
	addrs := exposePinned(t, l, lab.Service{Name: "near"}, "10.1.200.1", "fd00:1::1:2001")
	owners := labtest.Get(l.WaitOwners(addrs...))(t)
	victim := owners[addrs[0]]
	if owners[addrs[1]] != victim {
		t.Fatalf("the two families are on different nodes: %v", owners)
	}
	labtest.Must(t, l.Client.WaitServed(addrs...), l.Remote.WaitServed(addrs...), l.RoutedVia(nil, addrs...))

	// kube-proxy would go on sending some connections to the pod on a dead node.
	labtest.Must(t, l.SetEndpoints("near", lab.On(l.Except(victim)...)...), victim.Kill())
	labtest.Eventually(t, "another node answers", func() error {
		now, err := l.Owners(addrs...)
		if err == nil && (now[addrs[0]] == victim || now[addrs[1]] == victim) {
			err = fmt.Errorf("the answers still name %s", victim)
		}
		return err
	})
	labtest.Must(t, l.Client.WaitServed(addrs...), l.Remote.WaitServed(addrs...))

	labtest.Must(t, l.DeleteService("near"))
	labtest.Eventually(t, "the deleted Service is not answered", func() error { return l.Unanswered(addrs...) })
}

func TestMainJobBGP(t *testing.T) {
	t.Parallel()
	l := startMainJobLab(t)
	addrs := exposePinned(t, l, lab.Service{Name: "far"}, "10.3.0.1", "fd00:3::1")
	labtest.Eventually(t, "every node is a path", func() error { return l.RoutedVia(l.Nodes, addrs...) })
	labtest.Must(t, l.Remote.WaitServed(addrs...), l.Client.WaitServed(addrs...), l.Unanswered(addrs...))

	labtest.Must(t, l.DeleteService("far"))
	labtest.Eventually(t, "the deleted Service has no route", func() error { return l.RoutedVia(nil, addrs...) })
}

func TestMainJobLocalServiceKeepsTheClientsAddress(t *testing.T) {
	t.Parallel()
	l := startMainJobLab(t)
	near := exposePinned(t, l, lab.Service{Name: "local-near", Local: true}, "10.1.200.2", "fd00:1::1:2002")
	far := exposePinned(t, l, lab.Service{Name: "local-far", Local: true}, "10.3.0.2", "fd00:3::2")
	for _, n := range l.Nodes[:2] {
		labtest.Must(t, l.SetEndpoints("local-near", lab.On(n)...), l.SetEndpoints("local-far", lab.On(n)...))
		labtest.Eventually(t, n.Name+" alone is a path", func() error { return l.RoutedVia([]*lab.Node{n}, far...) })
		for _, addr := range slices.Concat(near, far) {
			labtest.Eventually(t, n.Name+" serves "+addr.String(), func() error {
				page, err := l.Remote.Fetch(addr)
				if want := (lab.Page{Node: n.Name, Client: l.Remote.Like(addr)}); err == nil && page != want {
					err = fmt.Errorf("fetched %v, want %v", page, want)
				}
				return err
			})
		}
	}
}

func TestMainJobChangeOfTypeFreesTheAddresses(t *testing.T) {
	t.Parallel()
	l := startMainJobLab(t)
	addrs := exposePinned(t, l, lab.Service{Name: "was-exposed"}, "10.1.200.3", "fd00:1::1:2003")
	labtest.Get(l.WaitOwners(addrs...))(t)
	labtest.Must(t, l.PatchService("was-exposed", `{"spec":{"type":"ClusterIP"}}`))
	labtest.Eventually(t, "they are not answered", func() error { return l.Unanswered(addrs...) })
	exposePinned(t, l, lab.Service{Name: "successor"}, "10.1.200.3", "fd00:1::1:2003")
}
