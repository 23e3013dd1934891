package main

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func service(uid types.UID, addrs ...string) corev1.Service {
	s := corev1.Service{ObjectMeta: metav1.ObjectMeta{UID: uid, Name: "web"}}
	for _, a := range addrs {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: a})
	}
	return s
}

func TestAddressHistory(t *testing.T) {
	for _, tt := range []struct {
		name   string
		then   []corev1.Service
		broken bool
	}{
		{"unchanged", []corev1.Service{service("a", "192.0.2.1")}, false},
		{"second family added", []corev1.Service{service("a", "192.0.2.1", "2001:db8::1")}, false},
		{"used again after a deletion", []corev1.Service{service("b", "192.0.2.1")}, false},
		{"changed", []corev1.Service{service("a", "192.0.2.2")}, true},
		{"taken away", []corev1.Service{service("a")}, true},
		{"duplicated", []corev1.Service{service("b", "192.0.2.1"), service("a", "192.0.2.1")}, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newAddressHistory(nil)
			h.replace([]corev1.Service{service("a", "192.0.2.1")})
			h.replace(tt.then)
			if _, err := h.check(); (err != nil) != tt.broken {
				t.Errorf("the check says %v, want broken: %t", err, tt.broken)
			}
		})
	}
}

func TestAddressHistoryAcrossARestore(t *testing.T) {
	backup := []corev1.Service{service("old", "192.0.2.1"), service("waiting")}
	for _, tt := range []struct {
		name   string
		then   []corev1.Service
		broken bool
	}{
		{"as in the backup", backup, false},
		{"a lost assignment made otherwise", []corev1.Service{backup[0], service("waiting", "192.0.2.3")}, false},
		{"an address of the backup changed", []corev1.Service{service("old", "192.0.2.3")}, true},
		{"an address of the backup given out again", []corev1.Service{backup[0], service("new", "192.0.2.1")}, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := newAddressHistory(nil)
			h.replace(backup)
			h.replace([]corev1.Service{service("waiting", "192.0.2.2"), service("undone", "192.0.2.1")})
			h.rewind(backup)
			h.replace(tt.then)
			ever, err := h.check()
			if (err != nil) != tt.broken {
				t.Errorf("the check says %v, want broken: %t", err, tt.broken)
			}
			if !slices.Contains(ever, netip.MustParseAddr("192.0.2.2")) {
				t.Errorf("%v lacks the address that the restore freed", ever)
			}
		})
	}
}
