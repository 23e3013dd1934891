package cache

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// LoadBalancers selects the Services of type LoadBalancer. A Service that changes
// its type leaves the selection as if it had been deleted.
var LoadBalancers = client.Query{Resource: client.Services, Fields: "spec.type=LoadBalancer"}

// NewServices caches the LoadBalancer Services of every class.
func NewServices(f *Factory) *Cache[model.Service] {
	return NewTransformedServices(f, model.NewService)
}

// NewNodes caches the Nodes. Their routine status updates are no change.
func NewNodes(f *Factory) *Cache[model.Node] {
	return New(f, client.Query{Resource: client.Nodes}, model.NewNode)
}

// NewNamespaces caches the Namespaces.
func NewNamespaces(f *Factory) *Cache[model.Namespace] {
	return New(f, client.Query{Resource: client.Namespaces}, model.NewNamespace)
}

// ConfigMapData is the data of a ConfigMap.
type ConfigMapData map[string]string

// NewConfigMap caches one ConfigMap, which need not exist.
func NewConfigMap(f *Factory, namespace, name string) *Cache[ConfigMapData] {
	return New(f, client.Named(client.ConfigMaps, namespace, name), func(m *corev1.ConfigMap) *ConfigMapData {
		return new(ConfigMapData(m.Data))
	})
}

// Endpoints caches the EndpointSlices and finds them by their Service.
//
// A Service that loses its last endpoint keeps an empty slice. One that is left with no slice
// at all is having them replaced, so the last one counts until another comes, or for EditGrace.
type Endpoints struct {
	*Cache[model.Slice]

	mu        sync.RWMutex
	byService map[model.Key][]*model.Slice
	deleted   map[model.Key]*model.Slice // by Service: its last slice, while that still counts
}

// NewEndpoints caches the EndpointSlices of all Services that have a cluster IP;
// the API server cannot select them by the Service's type.
func NewEndpoints(f *Factory) *Endpoints {
	q := client.Query{Resource: client.EndpointSlices, Labels: discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService}
	e := &Endpoints{Cache: New(f, q, model.NewSlice), byService: map[model.Key][]*model.Slice{}, deleted: map[model.Key]*model.Slice{}}
	e.Subscribe(e.index)
	return e
}

// Of returns where a Service's usable endpoints are.
func (e *Endpoints) Of(service model.Key) model.Endpoints {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if last := e.deleted[service]; last != nil {
		return last.Endpoints
	}
	return model.Merge(e.byService[service])
}

// SubscribeServices calls changed with each Service whose endpoints may have changed.
func (e *Endpoints) SubscribeServices(changed func(service model.Key)) (cancel func()) {
	return e.Subscribe(func(_ model.Key, before, after *model.Slice) {
		if before != nil && (after == nil || after.Service != before.Service) {
			changed(before.Service)
		}
		if after != nil {
			changed(after.Service)
		}
	})
}

func (e *Endpoints) index(key model.Key, before, after *model.Slice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if before != nil && e.deleted[before.Service] == before {
		delete(e.deleted, before.Service)
	} else if before != nil {
		rest := slices.DeleteFunc(e.byService[before.Service], func(s *model.Slice) bool { return s == before })
		if e.byService[before.Service] = rest; len(rest) == 0 {
			delete(e.byService, before.Service)
			if after == nil && len(before.Endpoints) > 0 {
				e.deleted[before.Service] = before
				time.AfterFunc(EditGrace, func() { e.expire(key, before) })
			}
		}
	}
	if after != nil {
		e.byService[after.Service] = append(e.byService[after.Service], after)
		delete(e.deleted, after.Service)
	}
}

// expire tells the subscribers of a slice's deletion once more, if it still counts.
func (e *Endpoints) expire(key model.Key, last *model.Slice) {
	e.deliver.Lock()
	defer e.deliver.Unlock()
	if e.deleted[last.Service] != last { // its writers hold deliver too
		return
	}
	for _, s := range e.subscribers {
		(*s)(key, last, nil)
	}
}
