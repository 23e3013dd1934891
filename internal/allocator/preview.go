package allocator

import (
	"time"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// Cluster is what an Allocator looks at besides the configuration.
type Cluster struct {
	Classes    model.Classes
	Services   []*model.Service // of type LoadBalancer, of every class
	Nodes      []*model.Node
	Namespaces []*model.Namespace
	// Reservations are those that follow neither from Services nor from Nodes.
	Reservations []Reservation
}

// Preview returns the Services, in the same order, as a controller that started now with
// this configuration would leave them, and the usage of the pools. A Service that it would
// not write to is returned as the same pointer.
func Preview(c *config.Config, cluster Cluster, now time.Time) ([]*model.Service, []Usage) {
	a := New(cluster.Classes)
	a.SetConfig(c)
	a.Reserve(nil, cluster.Reservations)
	for _, n := range cluster.Nodes {
		a.SetNode(nil, n)
	}
	for _, n := range cluster.Namespaces {
		a.SetNamespace(n.Name, n.Labels)
	}
	for _, s := range cluster.Services {
		a.SetService(s.Key, s)
	}
	for d, ok := a.Next(); ok; d, ok = a.Next() {
		a.SetService(d.Service.Key, d.Apply(now))
	}
	out := make([]*model.Service, len(cluster.Services))
	for i, s := range cluster.Services {
		out[i] = a.services[s.Key].Service
	}
	return out, a.Usage()
}
