package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
)

func (l allocationLab) wantAnswered(address string) {
	l.t.Helper()
	labtest.Get(l.WaitOwners(netip.MustParseAddr(address)))(l.t)
}

func TestAllocationEditsInTwoHalves(t *testing.T) {
	l := startAllocationLab(t)
	const a, b, shared = "10.1.200.1", "10.1.200.2", "10.1.200.3"
	l.must(l.Apply(allocationPool("p", a+"-10.1.200.9")))
	pinned := func(address string) func(*corev1.Service) {
		return func(s *corev1.Service) { s.Annotations[allocator.AnnotationAddresses] = address }
	}
	l.create("waiter", "none") // older than the others
	l.create("x", "p", pinned(a))
	l.create("y", "p", pinned(b))
	l.want("x", a, allocator.Assigned)
	l.want("y", b, allocator.Assigned)
	l.annotate("waiter", allocator.AnnotationAddresses, a)
	l.annotate("waiter", allocator.AnnotationPool, "p")
	l.want("waiter", "", allocator.AddressInUse)

	l.annotate("x", allocator.AnnotationAddresses, b)
	l.want("x", a, allocator.AddressInUse)
	l.annotate("y", allocator.AnnotationAddresses, a)
	l.want("x", b, allocator.Assigned)
	l.want("y", a, allocator.Assigned)
	l.want("waiter", "", allocator.AddressInUse, "default/y")
	l.must(l.Client.WaitServed(netip.MustParseAddr(a)), l.Client.WaitServed(netip.MustParseAddr(b)))

	sharers := []string{"first", "second"}
	for i, name := range sharers {
		l.create(name, "p", func(s *corev1.Service) {
			s.Annotations[allocator.AnnotationSharingKey], s.Spec.Ports = "old", s.Spec.Ports[i:i+1]
		})
		l.want(name, shared, allocator.Assigned)
	}
	for _, name := range sharers {
		l.annotate(name, allocator.AnnotationSharingKey, "new")
	}
	for _, name := range sharers {
		l.want(name, shared, allocator.Assigned, `key "new"`)
	}
}

func TestAllocationStatusWrittenByOthers(t *testing.T) {
	l := startAllocationLab(t)
	const own, held = "10.1.200.1", "10.1.200.2"
	l.must(l.Apply(allocationPool("p", own+"-"+held)))
	l.create("forger", "p")
	l.want("forger", own, allocator.Assigned)
	l.create("holder", "p")
	l.want("holder", held, allocator.Assigned)
	forge := func(manager string) {
		l.writeStatus("forger", manager, `{"loadBalancer": {"ingress": [{"ip": "`+held+`"}]}, "conditions": [{"type": "`+api.ConditionAssigned+
			`", "status": "True", "reason": "Assigned", "message": "Holds `+held+` (pool p).", "lastTransitionTime": "2001-01-01T00:00:00Z"}]}`)
	}
	check := func() {
		t.Helper()
		l.want("forger", own, allocator.Assigned)
		l.want("holder", held, allocator.Assigned)
	}
	forge("other")
	check()
	forge("herald-controller")
	check()
	l.must(l.Controller().Stop())
	forge("other")
	l.must(l.StartHerald())
	check()

	// Additions stay, also when Herald writes for a reason of its own.
	l.writeStatus("holder", "dns", `{"loadBalancer": {"ingress": [{"ip": "`+held+`", "ipMode": "Proxy", "hostname": "a.example.com"}, {"hostname": "b.example.com"}]}}`)
	l.must(l.Delete(allocationPool("p")))
	in := l.want("holder", held, allocator.AddressRetired).Status.LoadBalancer.Ingress
	if len(in) != 2 || in[0].Hostname != "a.example.com" || *in[0].IPMode != corev1.LoadBalancerIPModeVIP || in[1].Hostname != "b.example.com" {
		t.Errorf("the status became %+v", in)
	}
	l.writeStatus("holder", "other", `{"loadBalancer": {"ingress": null}, "conditions": null}`)
	l.want("holder", held, allocator.AddressRetired)
	l.wantAnswered(held)
}

func TestAllocationLostMemory(t *testing.T) {
	l := startAllocationLab(t)
	const address = "10.1.200.1"
	l.must(l.Apply(allocationPool("old", address+"-10.1.200.9")))
	l.create("retired", "old")
	l.want("retired", address, allocator.Assigned)
	l.must(l.Delete(allocationPool("old")))
	l.want("retired", address, allocator.AddressRetired)
	memories := l.Core.ConfigMaps(lab.Namespace)
	for _, lose := range []func() error{
		func() error { return memories.Delete(l.Context(), api.PoolMemoryConfigMap, metav1.DeleteOptions{}) },
		func() error {
			_, err := memories.Update(l.Context(), &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: api.PoolMemoryConfigMap}, Data: map[string]string{"version": "1", "pools": "[]"},
			}, metav1.UpdateOptions{})
			return err
		},
	} {
		l.must(l.Controller().Stop(), lose(), l.Nodes[0].Speaker.Restart())
		l.wantAnswered(address)
		l.must(l.StartHerald())
		l.wantRemembered(address, true)
		l.want("retired", address, allocator.AddressRetired)
		l.wantAnswered(address)
	}
	l.must(l.DeleteService("retired"))
	l.wantRemembered(address, false)
}

func TestAllocationSkipsWhatTheLANUses(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("edges", "10.1.255.253-10.1.255.255", "fd00:1::", "fd00:1::1:1")))
	l.must(l.CreateService(lab.Service{Name: "internal", Edit: func(s *corev1.Service) {
		s.Spec.Type, s.Spec.AllocateLoadBalancerNodePorts, s.Spec.ExternalIPs = corev1.ServiceTypeClusterIP, nil, []string{"10.1.255.253"}
	}}))
	l.wantMetric(2, "metallb_allocator_addresses_total", "pool", "edges")
	l.create("first", "edges", func(s *corev1.Service) { s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack) })
	l.want("first", "10.1.255.254, fd00:1::1:1", allocator.Assigned)
	l.create("second", "edges")
	l.want("second", "", allocator.PoolExhausted)
	l.create("pinned", "edges", func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.1.255.255" })
	l.want("pinned", "10.1.255.255", allocator.AddressReserved, "broadcast")
	l.wantEvents("pinned", string(allocator.AddressReserved), 1)

	l.must(l.Nodes[0].Speaker.Stop(), l.Controller().Restart())
	labtest.Consistently(t, "the reservations outlast the speaker", time.Second, func() error {
		c, err := l.Condition("pinned", api.ConditionAssigned)
		if err == nil && !strings.Contains(c.Message, "broadcast") {
			err = fmt.Errorf("the message is %q", c.Message)
		}
		return err
	})
	l.must(l.DeleteService("internal"))
	l.want("second", "10.1.255.253", allocator.Assigned)
}
