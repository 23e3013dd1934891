package allocator

import (
	"strings"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/model"
)

// The annotations of a Service that concern its addresses.
const (
	AnnotationIPv4     = api.HeraldPrefix + "ipv4"
	AnnotationIPv6     = api.HeraldPrefix + "ipv6"
	AnnotationIPv4Pool = api.HeraldPrefix + "ipv4-pool"
	AnnotationIPv6Pool = api.HeraldPrefix + "ipv6-pool"
	AnnotationRenumber = api.HeraldPrefix + "renumber"

	AnnotationAddresses  = api.MetalLBPrefix + "loadBalancerIPs"
	AnnotationPool       = api.MetalLBPrefix + "address-pool"
	AnnotationSharingKey = api.MetalLBPrefix + "allow-shared-ip"
	AnnotationFromPool   = api.AnnotationFromPool
)

// Annotation describes one annotation of a Service.
type Annotation struct {
	Name string
	// Legacy is set if the same name under metallb.universe.tf/ is known too.
	Legacy bool
	// Output is set if Herald writes the annotation and the user does not.
	Output  bool
	Meaning string
}

// Annotations lists every annotation that Herald reads or writes on a Service.
var Annotations = []Annotation{
	{Name: AnnotationIPv4, Meaning: "the IPv4 addresses to assign, all of them"},
	{Name: AnnotationIPv6, Meaning: "the IPv6 addresses to assign, all of them"},
	{Name: AnnotationIPv4Pool, Meaning: "the pools to take the IPv4 address from, in order"},
	{Name: AnnotationIPv6Pool, Meaning: "the pools to take the IPv6 address from, in order"},
	{Name: AnnotationRenumber, Meaning: "addresses to give up in exchange for others"},
	{Name: AnnotationAddresses, Legacy: true, Meaning: "the addresses to assign, of either family"},
	{Name: AnnotationPool, Legacy: true, Meaning: "the pool to take every address from"},
	{Name: AnnotationSharingKey, Legacy: true, Meaning: "Services with the same key may share an address"},
	{Name: AnnotationFromPool, Legacy: true, Output: true, Meaning: "the pool of the Service's first address"},
}

// SharingKey returns the key under which a Service shares addresses, or "" if it shares none.
func SharingKey(s *model.Service) string {
	_, key := lookup(s, AnnotationSharingKey)
	return strings.TrimSpace(key)
}

// lookup returns an annotation and the name that it was found under. As in MetalLB,
// the legacy prefix counts only if the present one is absent, not if it is empty.
func lookup(s *model.Service, name string) (found, value string) {
	if len(s.Annotations) == 0 {
		return name, ""
	}
	if value, ok := s.Annotations.Lookup(name); ok || !strings.HasPrefix(name, api.MetalLBPrefix) {
		return name, value
	}
	name = legacyName(name)
	return name, s.Annotations.Get(name)
}

func legacyName(name string) string {
	return api.MetalLBLegacyPrefix + strings.TrimPrefix(name, api.MetalLBPrefix)
}
