package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/herald-lb/herald/e2e/lab"
)

// maxServices is the most Services that the churn has at a time. A block of a pool holds 64
// addresses of each family, so none need wait, and addresses are soon used again.
const maxServices = 40

// serviceSpec is what a Service was asked to be.
type serviceSpec struct {
	families []corev1.IPFamily
	routed   bool // by BGP; else by layer 2
	local    bool
	ready    []*lab.Node
}

func (spec serviceSpec) String() string {
	return fmt.Sprintf("%v, routed: %t, local: %t, ready on %v", spec.families, spec.routed, spec.local, spec.ready)
}

// announcers are the nodes that may draw the Service's traffic.
func (spec serviceSpec) announcers(all []*lab.Node) []*lab.Node {
	if spec.local || len(spec.ready) == 0 {
		return spec.ready
	}
	return all
}

func (spec serviceSpec) pool() string {
	if spec.routed {
		return "routed"
	}
	return "layer2"
}

// churn changes Services, endpoints and pools. It repeats a change until the API server has
// taken it, so that between runs specs is the truth.
type churn struct {
	lab *lab.Lab

	mu      sync.Mutex // held during each change of a run
	specs   map[string]serviceSpec
	changes int
}

func newChurn(l *lab.Lab) *churn { return &churn{lab: l, specs: map[string]serviceSpec{}} }

func serviceName(i int) string { return fmt.Sprintf("churn-%d", i) }

// fill sets the pools and creates half of the Services.
func (c *churn) fill(rng *rand.Rand) error {
	err := errors.Join(c.setPool(rng, false), c.setPool(rng, true))
	for i := 0; i < maxServices/2 && err == nil; i++ {
		err = c.create(serviceName(i), c.randomSpec(rng))
	}
	return err
}

func (c *churn) run(ctx context.Context, rng *rand.Rand) error {
	for lab.Sleep(ctx, time.Duration(rng.IntN(150))*time.Millisecond) == nil {
		if err := c.step(rng); err != nil {
			return fmt.Errorf("churn: %w", err)
		}
		c.changes++
	}
	return nil
}

func (c *churn) step(rng *rand.Rand) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := serviceName(rng.IntN(maxServices))
	spec, exists := c.specs[name]
	switch roll := rng.IntN(100); {
	case roll < 8:
		return c.setPool(rng, rng.IntN(2) == 0)
	case !exists:
		return c.create(name, c.randomSpec(rng))
	case roll < 35:
		return c.remove(name)
	case roll < 45:
		return errors.Join(c.remove(name), c.create(name, c.randomSpec(rng)))
	case roll < 55:
		spec.local = !spec.local
		c.specs[name] = spec
		policy := map[bool]string{true: "Local", false: "Cluster"}[spec.local]
		return c.lab.Eventually(func() error { return c.lab.PatchService(name, `{"spec":{"externalTrafficPolicy":"`+policy+`"}}`) })
	default:
		spec.ready = c.randomNodes(rng)
		return c.setEndpoints(name, spec)
	}
}

func (c *churn) randomSpec(rng *rand.Rand) serviceSpec {
	return serviceSpec{
		families: [][]corev1.IPFamily{lab.IPv4, lab.IPv6, lab.DualStack}[rng.IntN(3)],
		routed:   rng.IntN(3) == 0, local: rng.IntN(2) == 0, ready: c.randomNodes(rng),
	}
}

func (c *churn) randomNodes(rng *rand.Rand) (nodes []*lab.Node) {
	for _, n := range c.lab.Nodes {
		if rng.IntN(5) < 2 {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (c *churn) create(name string, spec serviceSpec) error {
	err := c.lab.Eventually(func() error {
		err := c.lab.CreateService(lab.Service{
			Name: name, Families: spec.families, Local: spec.local, Endpoints: lab.On(),
			Annotations: map[string]string{"metallb.io/address-pool": spec.pool()},
		})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	return errors.Join(err, c.setEndpoints(name, spec))
}

// setEndpoints gives the other nodes an endpoint that is not ready.
func (c *churn) setEndpoints(name string, spec serviceSpec) error {
	c.specs[name] = spec
	endpoints := lab.On(spec.ready...)
	for _, n := range c.lab.Except(spec.ready...) {
		endpoints = append(endpoints, lab.Endpoint{Node: n, NotReady: true})
	}
	return c.lab.Eventually(func() error { return c.lab.SetEndpoints(name, endpoints...) })
}

func (c *churn) remove(name string) error {
	delete(c.specs, name)
	return c.lab.Eventually(func() error {
		if err := c.lab.DeleteService(name); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// setPool gives a pool one to three of its three blocks, and sometimes deletes it first.
// Services keep the addresses that this takes out of the pool.
func (c *churn) setPool(rng *rand.Rand, routed bool) error {
	v4, v6 := "10.1.%d.64/26", "fd00:1::1:%d0/122"
	if routed {
		v4, v6 = "10.3.%d.64/26", "fd00:3::%d0/122"
	}
	var ranges []string
	for block, chosen := 0, 1+rng.IntN(7); block < 3; block++ {
		if chosen&(1<<block) != 0 {
			ranges = append(ranges, fmt.Sprintf(v4, 128+block), fmt.Sprintf(v6, 10*(block+1)))
		}
	}
	pool := fmt.Sprintf("apiVersion: metallb.io/v1beta1\nkind: IPAddressPool\nmetadata: {name: %s}\nspec: {addresses: [\"%s\"]}",
		serviceSpec{routed: routed}.pool(), strings.Join(ranges, `","`))
	if rng.IntN(4) == 0 {
		if err := c.lab.Eventually(func() error { return c.lab.Delete(pool) }); err != nil {
			return err
		}
	}
	return c.lab.Eventually(func() error { return c.lab.Apply(pool) })
}
