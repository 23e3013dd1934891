package model

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNewService(t *testing.T) {
	got := NewService(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{
			"metallb.io/address-pool": "lan", "herald.lb/ipv6": "2001:db8::1", "example.org/other": "dropped",
		}},
		Spec: corev1.ServiceSpec{
			ClusterIPs:            []string{"fd00::1", "10.96.0.1"},
			Ports:                 []corev1.ServicePort{{Port: 80}},
			Selector:              map[string]string{"b": "2", "a": "1"},
			ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
		},
		Status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{
			{IP: "2001:DB8::1"}, {Hostname: "lb.example.org"}, {IP: "192.0.2.1"}, {IP: "192.0.2.1"},
		}}},
	})
	want := &Service{
		Key:          Key{"shop", "web"},
		Annotations:  Pairs{{"herald.lb/ipv6", "2001:db8::1"}, {"metallb.io/address-pool", "lan"}},
		Families:     []Family{IPv6, IPv4},
		FamilyPolicy: corev1.IPFamilyPolicySingleStack,
		Ports:        []Port{{corev1.ProtocolTCP, 80}},
		Selector:     "a=1,b=2",
		Local:        true,
		Addresses:    []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")},
		Additions:    []corev1.LoadBalancerIngress{{Hostname: "lb.example.org"}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}
}

func TestUsableEndpoints(t *testing.T) {
	ready := func(node string) discoveryv1.Endpoint { return discoveryv1.Endpoint{NodeName: &node} }
	notReady := func(node string, serving bool) discoveryv1.Endpoint {
		return discoveryv1.Endpoint{NodeName: &node, Conditions: discoveryv1.EndpointConditions{Ready: new(false), Serving: &serving}}
	}
	slice := func(family discoveryv1.AddressType, endpoints ...discoveryv1.Endpoint) *Slice {
		return NewSlice(&discoveryv1.EndpointSlice{AddressType: family, Endpoints: endpoints})
	}
	const v4, v6 = discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6
	for name, c := range map[string]struct {
		slices []*Slice
		want   map[string]int
	}{
		"slices of one family add up": {[]*Slice{slice(v4, ready("a"), ready("b")), slice(v4, ready("a"))}, map[string]int{"a": 2, "b": 1}},
		"a dual-stack pod is one":     {[]*Slice{slice(v4, ready("a")), slice(v6, ready("a"))}, map[string]int{"a": 1}},
		"ready beats terminating":     {[]*Slice{slice(v4, notReady("a", true), ready("b"))}, map[string]int{"a": 0, "b": 1}},
		"terminating as last resort":  {[]*Slice{slice(v4, notReady("a", true), notReady("b", false))}, map[string]int{"a": 1, "b": 0}},
		"no node name":                {[]*Slice{slice(v4, discoveryv1.Endpoint{})}, map[string]int{"": 1, "a": 0}},
	} {
		endpoints := Merge(c.slices)
		for node, want := range c.want {
			if got := endpoints.Usable(node); got != want {
				t.Errorf("%s: Usable(%q) = %d, want %d", name, node, got, want)
			}
		}
	}
}
