package kube

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestIngressKeepsWhatOthersAdded(t *testing.T) {
	vip, ports := new(corev1.LoadBalancerIPModeVIP), []corev1.PortStatus{{Port: 80, Protocol: corev1.ProtocolTCP}}
	got := ingress([]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}, []corev1.LoadBalancerIngress{
		{Hostname: "alone.example.org"},
		{IP: "192.0.2.9", Hostname: "gone.example.org"},
		{IP: "2001:DB8::1", Hostname: "six.example.org", Ports: ports, IPMode: new(corev1.LoadBalancerIPModeProxy)},
	})
	want := []corev1.LoadBalancerIngress{
		{IP: "192.0.2.1", IPMode: vip},
		{IP: "2001:db8::1", Hostname: "six.example.org", Ports: ports, IPMode: vip},
		{Hostname: "alone.example.org"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
