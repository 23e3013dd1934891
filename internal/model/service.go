// Package model holds Kubernetes' own objects cut down to the fields that Herald
// uses. Caches store these, and the pure packages take them as input.
//
// A value is never changed once it is made, so it may be shared between goroutines.
package model

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/internal/api"
)

// Key names an object. Namespace is empty for a cluster-scoped one.
type Key struct{ Namespace, Name string }

// String returns "namespace/name", or the name alone if there is no namespace.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Compare orders keys by namespace, then name.
func (k Key) Compare(o Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, o.Namespace), cmp.Compare(k.Name, o.Name))
}

// Family is an IP address family.
type Family uint8

// The two families. The zero Family is neither.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf returns the family of a valid address.
func FamilyOf(a netip.Addr) Family {
	if a.Is4() {
		return IPv4
	}
	return IPv6
}

// String returns "IPv4" or "IPv6".
func (f Family) String() string {
	if f == IPv4 {
		return "IPv4"
	}
	return "IPv6"
}

// Port is one port of a Service.
type Port struct {
	Protocol corev1.Protocol
	Number   uint16
}

// Condition is one of Herald's conditions on a Service. The zero value means absent.
type Condition struct {
	Status  metav1.ConditionStatus
	Reason  string
	Message string
	Since   time.Time
}

// Service is a Service of type LoadBalancer.
type Service struct {
	Key
	UID             types.UID
	ResourceVersion string
	Created         time.Time
	Labels          Pairs
	Annotations     Pairs // only the keys under Herald's and MetalLB's prefixes

	Class          string   // spec.loadBalancerClass; empty if there is none
	Families       []Family // those of the cluster IPs, the primary one first
	FamilyPolicy   corev1.IPFamilyPolicy
	LoadBalancerIP string // spec.loadBalancerIP, as typed
	Ports          []Port
	Selector       string // spec.selector, printed in key order
	Local          bool   // externalTrafficPolicy is Local
	HasExternalIPs bool

	Addresses []netip.Addr // status.loadBalancer.ingress[].ip, in order, without repeats
	// ForeignIngress is set when the ingress list holds something that Herald
	// never writes: a host name, ports, ipMode Proxy or a repeated address.
	ForeignIngress bool
	// StatusManager is the field manager that last wrote the ingress list.
	StatusManager string
	Assigned      Condition
	Announced     Condition
}

// NewService cuts a Service down. It does not look at the Service's type.
func NewService(s *corev1.Service) *Service {
	out := &Service{
		Key:             Key{intern(s.Namespace), s.Name},
		UID:             s.UID,
		ResourceVersion: s.ResourceVersion,
		Created:         s.CreationTimestamp.Time,
		Labels:          NewPairs(s.Labels),
		Annotations:     newPairsIf(s.Annotations, isOurAnnotation),
		Families:        families(&s.Spec),
		FamilyPolicy:    corev1.IPFamilyPolicySingleStack,
		LoadBalancerIP:  s.Spec.LoadBalancerIP,
		Selector:        labels.Set(s.Spec.Selector).String(),
		Local:           s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		HasExternalIPs:  len(s.Spec.ExternalIPs) > 0,
		StatusManager:   intern(statusManager(s.ManagedFields)),
		Assigned:        condition(s.Status.Conditions, api.ConditionAssigned),
		Announced:       condition(s.Status.Conditions, api.ConditionAnnounced),
	}
	if s.Spec.LoadBalancerClass != nil {
		out.Class = intern(*s.Spec.LoadBalancerClass)
	}
	if s.Spec.IPFamilyPolicy != nil {
		out.FamilyPolicy = intern(*s.Spec.IPFamilyPolicy)
	}
	for _, p := range s.Spec.Ports {
		out.Ports = append(out.Ports, Port{intern(cmp.Or(p.Protocol, corev1.ProtocolTCP)), uint16(p.Port)})
	}
	for _, in := range s.Status.LoadBalancer.Ingress {
		addr, err := netip.ParseAddr(in.IP)
		addr = addr.Unmap()
		usable := err == nil && !slices.Contains(out.Addresses, addr)
		if usable {
			out.Addresses = append(out.Addresses, addr)
		}
		proxied := in.IPMode != nil && *in.IPMode != corev1.LoadBalancerIPModeVIP
		if !usable || proxied || in.Hostname != "" || len(in.Ports) > 0 {
			out.ForeignIngress = true
		}
	}
	return out
}

// Classes says which Services are Herald's to serve. The empty string stands for
// Services without a class.
type Classes []string

// DefaultClasses are served when --lb-class is not given.
func DefaultClasses() Classes { return Classes{"", api.Class} }

// Serves reports whether the Service is of one of these classes.
func (c Classes) Serves(s *Service) bool { return slices.Contains(c, s.Class) }

func families(spec *corev1.ServiceSpec) []Family {
	var out []Family
	for _, text := range spec.ClusterIPs {
		if addr, err := netip.ParseAddr(text); err == nil {
			out = append(out, FamilyOf(addr.Unmap()))
		}
	}
	return out
}

func isOurAnnotation(key string) bool {
	return strings.HasPrefix(key, api.HeraldPrefix) ||
		strings.HasPrefix(key, api.MetalLBPrefix) ||
		strings.HasPrefix(key, api.MetalLBLegacyPrefix)
}

func condition(all []metav1.Condition, conditionType string) Condition {
	for _, c := range all {
		if c.Type == conditionType {
			return Condition{intern(c.Status), intern(c.Reason), c.Message, c.LastTransitionTime.Time}
		}
	}
	return Condition{}
}

func statusManager(fields []metav1.ManagedFieldsEntry) string {
	for _, f := range fields {
		if f.Subresource == "status" && f.FieldsV1 != nil && strings.Contains(f.FieldsV1.GetRawString(), `"f:ingress"`) {
			return f.Manager
		}
	}
	return ""
}
