package e2e

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
)

func TestAllocationExamplesInTheDocs(t *testing.T) {
	l := startAllocationLab(t)
	page := labtest.Get(lab.ReadFiles("docs/addresses.md"))(t)
	gets := regexp.MustCompile(`(?m)^# Gets (.*)$`)
	checked := 0
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1) {
		l.must(l.Apply(block[1]))
		for i, want := range gets.FindAllStringSubmatch(block[1], -1) {
			s := l.want(labtest.Get(lab.Decode(block[1]))(t)[i].GetName(), want[1], allocator.Assigned)
			if message := meta.FindStatusCondition(s.Status.Conditions, api.ConditionAssigned).Message; checked == 0 && !strings.Contains(page, message) {
				t.Errorf("the page does not show the first Service's message, %q", message)
			}
			checked++
		}
		if checked == 0 {
			l.wantRemembered("databases", true) // the last pool; the Services expect all of them
		}
	}
	if want := strings.Count(page, "kind: Service\n"); checked != want || want == 0 {
		t.Errorf("checked %d of the page's %d Services", checked, want)
	}
}

func TestAllocationStatusEventsAndMetrics(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("out", "10.8.0.1", "fd00:8::/120")))
	l.wantRemembered("10.8.0.1", true)
	l.create("out-first", "out", func(s *corev1.Service) { s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack) })
	s := l.want("out-first", "10.8.0.1, fd00:8::", allocator.Assigned)
	if mode := s.Status.LoadBalancer.Ingress[0].IPMode; *mode != corev1.LoadBalancerIPModeVIP || s.Annotations[allocator.AnnotationFromPool] != "out" || len(s.Finalizers) > 0 {
		t.Errorf("ipMode %s, annotations %v, finalizers %v", *mode, s.Annotations, s.Finalizers)
	}
	l.create("out-second", "out", func(s *corev1.Service) {
		s.Annotations["metallb.universe.tf/allow-shared-ip"], s.Annotations["metallb.io/allow-shared"] = "k", "k"
	})
	l.want("out-second", "", allocator.PoolExhausted, "did you mean")
	l.create("out-half", "out", func(s *corev1.Service) { s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack) })
	l.want("out-half", "fd00:8::1", allocator.PoolExhausted)

	// Another program's condition survives, and edits that change nothing repeat no Event.
	l.writeStatus("out-first", "other", `{"conditions": [{"type": "example.com/Other", "status": "True", "reason": "Yes", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}`)
	l.annotate("out-second", "example.com/note", "1")
	l.annotate("out-first", allocator.AnnotationIPv4, "10.8.0.01")
	l.want("out-first", "10.8.0.1, fd00:8::", allocator.InvalidRequest, "write 10.8.0.1")
	labtest.Get(l.Condition("out-first", "example.com/Other"))(t)
	l.wantEvents("out-first", "LoadBalancerFailed", 1)
	l.wantEvents("out-first", "IPAllocated", 1)
	l.wantEvents("out-half", "AdditionalAssignFailed", 1)
	for _, reason := range []string{"AllocationFailed", "InputIgnored", "deprecatedAnnotation"} {
		l.wantEvents("out-second", reason, 1)
	}

	l.wantMetric(257, "metallb_allocator_addresses_total", "pool", "out")
	l.wantMetric(2, "metallb_allocator_ipv6_addresses_in_use_total", "pool", "out")
	l.wantMetric(2, "metallb_allocator_services_allocated_total", "pool", "out")
	l.wantMetric(1, "herald_services_waiting", "reason", "PoolExhausted")
	l.wantMetric(1, "herald_services_flagged", "reason", "InvalidRequest")
	labtest.Eventually(t, "the pool's status", func() error {
		var pool v1beta1.IPAddressPool
		err := l.Get(lab.IPAddressPool, "out", &pool)
		if want := (v1beta1.IPAddressPoolStatus{AssignedIPv4: 1, AssignedIPv6: 2, AvailableIPv6: 254}); err == nil && pool.Status != want {
			err = fmt.Errorf("it is %+v, want %+v", pool.Status, want)
		}
		return err
	})

	l.must(l.Patch(lab.IPAddressPool, "out", `{"metadata": {"annotations": {"herald.lb/disabled": "maybe"}}}`))
	l.wantEvents(lab.Namespace+"/out", "InvalidConfiguration", 1)
	l.want("out-second", "", allocator.PoolNotFound, "has an error")
	l.wantMetric(0, "metallb_allocator_addresses_total", "pool", "out")
}

func TestAllocationReleaseServesAWaitingService(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("one", "10.8.1.1")), l.Apply(allocationPool("away", "10.8.1.2")))
	l.create("free-0", "one")
	l.want("free-0", "10.8.1.1", allocator.Assigned)
	for i, release := range []func(name string){
		func(name string) { l.must(l.DeleteService(name)) },
		func(name string) { l.annotate(name, allocator.AnnotationPool, "away") },
		func(name string) {
			l.must(l.PatchService(name, `{"spec": {"type": "ClusterIP"}}`))
			l.wantClean(name)
		},
	} {
		waiter := fmt.Sprint("free-", i+1)
		l.create(waiter, "one")
		l.want(waiter, "", allocator.PoolExhausted)
		release(fmt.Sprint("free-", i))
		l.want(waiter, "10.8.1.1", allocator.Assigned)
	}
	l.wantEvents("free-1", "ClearAssignment", 1)
}

func TestAllocationPortConflict(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("clash", "10.8.2.1")))
	for i, name := range []string{"clash-old", "clash-young"} {
		l.create(name, "clash", func(s *corev1.Service) {
			s.Annotations[allocator.AnnotationSharingKey], s.Spec.LoadBalancerIP = "k", "10.8.2.1"
			s.Spec.Ports = s.Spec.Ports[i : i+1]
		})
		l.want(name, "10.8.2.1", allocator.Assigned)
	}
	l.must(l.PatchService("clash-old", fmt.Sprintf(`{"spec": {"ports": [{"name": "a", "port": 80}, {"name": "b", "port": %d}]}}`, lab.EchoPort)))
	if s := l.want("clash-old", "", allocator.PortConflict, "default/clash-young"); s.Annotations[allocator.AnnotationFromPool] != "" {
		t.Errorf("the pool annotation outlives the address: %v", s.Annotations)
	}
	l.want("clash-young", "10.8.2.1", allocator.Assigned)
	l.wantEvents("clash-old", "AddressConflict", 1)
}

func TestAllocationSkipsANodesAddress(t *testing.T) {
	l := startAllocationLab(t)
	node := l.Nodes[0].Management.V4
	pool := strings.Replace(allocationPool("lan", fmt.Sprint(node, "-", node.Next())), "autoAssign: false", "serviceAllocation: {namespaces: [default]}", 1)
	l.must(l.Apply(pool))
	l.create("beside-node", "lan")
	l.want("beside-node", node.Next().String(), allocator.Assigned)
	l.wantEvents(lab.Namespace+"/lan", "ConfigurationWarning", 1)
	l.must(l.DeleteService("beside-node"), l.Delete(pool))
}

func TestAllocationClasses(t *testing.T) {
	l := startAllocationLab(t)
	start := time.Now()
	class := func(name string) func(*corev1.Service) {
		return func(s *corev1.Service) { s.Spec.LoadBalancerClass = &name }
	}
	l.must(l.Apply(allocationPool("class", "10.8.3.1-10.8.3.9")))
	l.create("foreign-class", "class", class("example.com/lb"))
	l.create("foreign-type", "class", func(s *corev1.Service) {
		s.Spec.Type, s.Spec.AllocateLoadBalancerNodePorts = corev1.ServiceTypeNodePort, nil
	})
	l.create("own-class", "class", class(api.Class))
	l.want("own-class", "10.8.3.1", allocator.Assigned)

	l.must(l.Controller().Restart("--lb-class=example.com/mine"))
	l.create("classless", "class")
	l.create("named-class", "class", class("example.com/mine"))
	l.want("named-class", "10.8.3.2", allocator.Assigned)
	if writes := l.statusWrites(start, "classless"); len(writes) > 0 {
		t.Errorf("a classless Service was written to under --lb-class: %v", writes)
	}
	l.must(l.Controller().Restart())
	l.want("classless", "10.8.3.3", allocator.Assigned)
	if writes := l.statusWrites(start, "foreign-"); len(writes) > 0 {
		t.Errorf("Services of another class or type were written to: %v", writes)
	}
}

func TestAllocationPoolEdits(t *testing.T) {
	l := startAllocationLab(t)
	const addr = "10.1.200.1"
	l.must(l.Apply(allocationPool("old", "10.1.200.1-10.1.200.9")))
	l.create("edited", "old")
	l.want("edited", addr, allocator.Assigned)
	l.must(l.Client.WaitServed(netip.MustParseAddr(addr)))
	connection := labtest.Get(l.Client.Connect(netip.MustParseAddr(addr)))(t)
	check := func(reason allocator.Reason, parts ...string) {
		t.Helper()
		l.want("edited", addr, reason, parts...)
		labtest.Get(l.WaitOwners(netip.MustParseAddr(addr)))(t)
		l.must(connection.Check())
	}

	l.must(l.Apply(allocationPool("old", "10.1.200.5-10.1.200.9"))) // shrunk
	check(allocator.AddressRetired, "no longer in pool")
	l.must(l.Apply(allocationPool("low", "10.1.200.1-10.1.200.4"))) // split
	check(allocator.AddressRetired, `to pool "low"`)
	l.must(l.Delete(allocationPool("old")), l.Delete(allocationPool("low"))) // deleted
	check(allocator.AddressRetired, `no longer in pool "low"`)
	l.must(l.Controller().Stop(), l.Nodes[0].Speaker.Stop(), l.StartHerald())
	check(allocator.AddressRetired, allocator.AnnotationRenumber+"="+addr)
	l.must(l.Apply(allocationPool("old", "10.1.200.1-10.1.200.9"))) // recreated
	check(allocator.Assigned)

	l.must(l.Apply(allocationPool("old", "10.1.201.1")))
	check(allocator.AddressRetired)
	l.wantRemembered("10.1.200.", true)
	l.annotate("edited", allocator.AnnotationRenumber, addr)
	l.want("edited", "10.1.201.1", allocator.Assigned)
	l.wantRemembered("10.1.200.", false)
}

func TestAllocationCatchesUpAfterDowntime(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("down", "10.1.206.1-10.1.206.4")))
	for i, name := range []string{"down-deleted", "down-retyped", "down-kept"} {
		l.create(name, "down")
		l.want(name, fmt.Sprint("10.1.206.", i+1), allocator.Assigned)
	}
	explainWaitWell(t, l.Lab, "down-kept")
	l.must(l.API.WaitQuiet(2*time.Second), l.Controller().Stop())
	stopped := time.Now()
	l.must(l.DeleteService("down-deleted"), l.PatchService("down-retyped", `{"spec": {"type": "ClusterIP"}}`))
	for _, name := range []string{"down-a-new", "down-b-leftover", "down-c-inherited"} {
		l.create(name, "down")
	}
	l.writeStatus("down-b-leftover", "servicelb", `{"loadBalancer": {"ingress": [{"ip": "10.0.0.11"}, {"ip": "10.0.0.12"}, {"ip": "10.0.0.13"}]}}`)
	l.writeStatus("down-c-inherited", "metallb", `{"loadBalancer": {"ingress": [{"ip": "10.1.206.1", "ipMode": "Proxy"}, {"hostname": "lb.example.com"}]}}`)

	l.must(l.StartHerald())
	l.want("down-a-new", "10.1.206.2", allocator.Assigned)
	l.want("down-b-leftover", "10.1.206.4", allocator.Assigned)
	if in := l.want("down-c-inherited", "10.1.206.1", allocator.Assigned).Status.LoadBalancer.Ingress; len(in) != 2 ||
		*in[0].IPMode != corev1.LoadBalancerIPModeVIP || in[1].Hostname != "lb.example.com" {
		t.Errorf("the inherited status became %+v", in)
	}
	l.wantClean("down-retyped")
	l.must(l.API.WaitQuiet(2 * time.Second))
	changed := regexp.MustCompile(`^down-([abc]-|retyped)`)
	if writes := l.statusWrites(stopped, "").Where(func(r lab.Request) bool { return !changed.MatchString(r.Name) }); len(writes) > 0 {
		t.Errorf("the restart wrote to unchanged Services: %v", writes)
	}
}

func TestAllocationRivalController(t *testing.T) {
	l := startAllocationLab(t)
	l.must(l.Apply(allocationPool("rival", "10.8.7.1-10.8.7.9")))
	l.create("contested", "rival")
	overwrite := func(n int) {
		l.writeStatus("contested", "servicelb", fmt.Sprintf(`{"loadBalancer": {"ingress": [{"ip": "10.0.0.%d"}]}}`, n))
	}
	for i := range 4 {
		l.want("contested", "10.8.7.1", allocator.Assigned)
		l.wantEvents("contested", "IPAllocated", i+1) // by now the controller has counted its write
		overwrite(11)
	}
	l.want("contested", "10.0.0.11", allocator.RivalController, `"servicelb"`)
	overwrite(12)
	labtest.Consistently(t, "Herald leaves the status alone", time.Second, func() error {
		s, err := l.Service("contested")
		if err == nil && allocationText(s) != "10.0.0.12" {
			err = fmt.Errorf("it shows %s", allocationText(s))
		}
		return err
	})
	l.wantEvents("contested", "RivalController", 1)
	l.want("contested", "10.8.7.1", allocator.Assigned) // once the back-off is over
}
