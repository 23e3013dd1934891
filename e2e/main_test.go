package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
)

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

// TestMainJob follows Services from their creation to their deletion, through the real
// kube-proxy and a real router. Its subtests share a lab, and each leaves it healthy.
func TestMainJob(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{KubeProxy: true})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig))

	t.Run("layer 2 serves both families and outlives a node", func(t *testing.T) {
		addrs := exposePinned(t, l, lab.Service{Name: "near"}, "10.1.200.1", "fd00:1::1:2001")
		owners := labtest.Get(l.WaitOwners(addrs...))(t)
		victim := owners[addrs[0]]
		if owners[addrs[1]] != victim {
			t.Fatalf("the two families are on different nodes: %v", owners)
		}
		labtest.Must(t, l.Client.WaitServed(addrs...), l.Remote.WaitServed(addrs...), l.RoutedVia(nil, addrs...))

		// kube-proxy would go on sending some connections to the pod on a dead node.
		labtest.Must(t, l.SetEndpoints("near", lab.On(l.Except(victim)...)...), victim.Kill())
		defer func() { labtest.Must(t, victim.Revive()) }()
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
	})

	t.Run("BGP serves both families", func(t *testing.T) {
		addrs := exposePinned(t, l, lab.Service{Name: "far"}, "10.3.0.1", "fd00:3::1")
		labtest.Eventually(t, "every node is a path", func() error { return l.RoutedVia(l.Nodes, addrs...) })
		labtest.Must(t, l.Remote.WaitServed(addrs...), l.Client.WaitServed(addrs...), l.Unanswered(addrs...))

		labtest.Must(t, l.DeleteService("far"))
		labtest.Eventually(t, "the deleted Service has no route", func() error { return l.RoutedVia(nil, addrs...) })
	})

	t.Run("a Local Service follows its endpoint and sees the client's address", func(t *testing.T) {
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
	})

	t.Run("a change of type gives the addresses up", func(t *testing.T) {
		addrs := exposePinned(t, l, lab.Service{Name: "was-exposed"}, "10.1.200.3", "fd00:1::1:2003")
		labtest.Get(l.WaitOwners(addrs...))(t)
		labtest.Must(t, l.PatchService("was-exposed", `{"spec":{"type":"ClusterIP"}}`))
		labtest.Eventually(t, "they are not answered", func() error { return l.Unanswered(addrs...) })
		exposePinned(t, l, lab.Service{Name: "heir"}, "10.1.200.3", "fd00:1::1:2003")
	})
}

// TestDeletion has a pool of one address, so that a Service can only get it if it was freed.
func TestDeletion(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	only := netip.MustParseAddr("10.1.200.1")
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Patch(lab.IPAddressPool, "layer2", `{"spec":{"addresses":["10.1.200.1/32"]}}`))
	labtest.Must(t, l.API.WaitQuiet(time.Second))
	getsIt := func(name string) {
		t.Helper()
		if got := labtest.Get(l.WaitAddresses(name))(t); got[0] != only {
			t.Fatalf("%s got %v, want %v", name, got, only)
		}
		labtest.Get(l.WaitOwners(only))(t)
	}
	deleteAtOnce := func(name string) {
		t.Helper()
		labtest.Must(t, l.DeleteService(name))
		if s, err := l.Service(name); !apierrors.IsNotFound(err) {
			t.Fatalf("after its deletion, %s is %v, with the error %v", name, s, err)
		}
	}

	t.Log("with the controller up, to a Service that waits")
	labtest.Must(t, l.CreateService(lab.Service{Name: "first"}))
	getsIt("first")
	labtest.Must(t, l.CreateService(lab.Service{Name: "second"}))
	deleteAtOnce("first")
	getsIt("second")

	t.Log("with the controller down")
	labtest.Must(t, l.Controller().Stop())
	deleteAtOnce("second")
	labtest.Eventually(t, "the speakers let go by themselves", func() error { return l.Unanswered(only) })
	labtest.Must(t, l.CreateService(lab.Service{Name: "third"}), l.Controller().Start())
	getsIt("third")

	t.Log("with the status empty at the deletion")
	labtest.Must(t, l.Controller().Pause())
	labtest.Get(l.Core.Services("default").Patch(t.Context(), "third", types.MergePatchType,
		[]byte(`{"status":{"loadBalancer":{"ingress":null}}}`), metav1.PatchOptions{}, "status"))(t)
	deleteAtOnce("third")
	labtest.Must(t, l.CreateService(lab.Service{Name: "fourth"}), l.Controller().Resume())
	getsIt("fourth")
}

// TestOtherServicesCauseNoWrite watches the API server's audit log.
func TestOtherServicesCauseNoWrite(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	labtest.Must(t, l.Apply(lab.Layer2Config))
	begin := time.Now()
	labtest.Get(l.WaitOwners(labtest.Get(l.Expose(lab.Service{Name: "ours"}))(t)...))(t)
	labtest.Eventually(t, "ours is shown as announced", func() error {
		c, err := l.Condition("ours", api.ConditionAnnounced)
		if err == nil && c.Status != metav1.ConditionTrue {
			err = fmt.Errorf("the condition is %v", c)
		}
		return err
	})
	labtest.Must(t, l.API.WaitQuiet(5*time.Second))
	if n := labtest.Get(l.API.Requests(begin))(t).Writes().ByResource()["services/status"]; n == 0 {
		t.Fatal("the audit log does not show the write that assigned an address")
	}

	start := time.Now()
	for name, edit := range map[string]func(*corev1.ServiceSpec){
		"cluster-ip": func(s *corev1.ServiceSpec) {
			s.Type, s.AllocateLoadBalancerNodePorts = corev1.ServiceTypeClusterIP, nil
		},
		"node-port": func(s *corev1.ServiceSpec) { s.Type, s.AllocateLoadBalancerNodePorts = corev1.ServiceTypeNodePort, nil },
		"class":     func(s *corev1.ServiceSpec) { s.LoadBalancerClass = new("example.com/other") },
	} {
		labtest.Must(t,
			l.CreateService(lab.Service{
				Name: name, Annotations: map[string]string{"herald.lb/ipv4": "10.1.200.9", "herald.lb/misspelt": "x"},
				Edit: func(s *corev1.Service) { edit(&s.Spec) },
			}),
			l.SetEndpoints(name, lab.On(l.Nodes[0])...),
			l.PatchService(name, `{"metadata":{"labels":{"edited":"yes"}}}`))
	}
	labtest.Must(t, l.Unanswered(netip.MustParseAddr("10.1.200.9")), l.DeleteService("class"), lab.Sleep(t.Context(), 3*time.Second))
	if writes := labtest.Get(l.API.Requests(start))(t).Writes(); len(writes) > 0 {
		t.Errorf("want no write, got %v", writes)
	}
}
