package cache

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// NewTransformedServices caches what transform keeps of the LoadBalancer Services, and notes in
// which order they come by their addresses. All that one list brings counts as simultaneous.
func NewTransformedServices(f *Factory, transform func(*corev1.Service) *model.Service) *Cache[model.Service] {
	var (
		m       *Cache[model.Service]
		changes atomic.Uint64
	)
	m = New(f, LoadBalancers, func(whole *corev1.Service) *model.Service {
		s := transform(whole)
		if s != nil {
			s.Follow(m.Get(s.Key), changes.Load())
		}
		return s
	})
	m.Subscribe(func(model.Key, *model.Service, *model.Service) { changes.Add(1) })
	return m
}

// OtherServices selects the Services that LoadBalancers does not.
var OtherServices = client.Query{Resource: client.Services, Fields: "spec.type!=LoadBalancer"}

// UseGrants has each Config find a range for every address that the controller is known to have
// granted, whatever has become of the ConfigMap herald-pools. Call it before Run, and run the cache.
func (s *ConfigSource) UseGrants(services *Cache[model.Service], classes model.Classes) {
	s.sources = append(s.sources, borrowed{services})
	s.withGrants = func(m config.Memory) config.Memory { return m.WithGrants(allocator.Grants(classes, services.All()...)) }
	services.Subscribe(func(_ model.Key, _, after *model.Service) {
		if after == nil || !IsSynced(services) { // the first Config is built afterwards
			return
		}
		for g := range allocator.Grants(classes, after) {
			if _, located := s.Current().Locate(g.Addr); !located {
				s.changed.Raise()
			}
		}
	})
}

// borrowed is a Source that somebody else runs.
type borrowed struct{ Source }

func (borrowed) Run(context.Context) {}
