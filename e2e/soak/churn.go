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

// slots is the most Services that the churn has at a time. A block of a pool holds 64
// addresses of each family, so none need wait, and addresses are soon used again.
const slots = 40

// wish is what a Service was asked to be.
type wish struct {
	families []corev1.IPFamily
	routed   bool // by BGP; else by layer 2
	local    bool
	ready    []*lab.Node
}

func (w wish) String() string {
	return fmt.Sprintf("%v, routed: %t, local: %t, ready on %v", w.families, w.routed, w.local, w.ready)
}

// announcers are the nodes that may draw the Service's traffic.
func (w wish) announcers(all []*lab.Node) []*lab.Node {
	if w.local || len(w.ready) == 0 {
		return w.ready
	}
	return all
}

func (w wish) pool() string {
	if w.routed {
		return "routed"
	}
	return "layer2"
}

// churn changes Services, endpoints and pools. It repeats a change until the API server has
// taken it, so that between runs wishes is the truth.
type churn struct {
	lab *lab.Lab

	mu      sync.Mutex // held during each change of a run
	wishes  map[string]wish
	changes int
}

func newChurn(l *lab.Lab) *churn { return &churn{lab: l, wishes: map[string]wish{}} }

func slotName(i int) string { return fmt.Sprintf("churn-%d", i) }

// fill sets the pools and creates half of the Services.
func (c *churn) fill(rng *rand.Rand) error {
	err := errors.Join(c.setPool(rng, false), c.setPool(rng, true))
	for i := 0; i < slots/2 && err == nil; i++ {
		err = c.create(slotName(i), c.randomWish(rng))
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
	name := slotName(rng.IntN(slots))
	w, exists := c.wishes[name]
	switch roll := rng.IntN(100); {
	case roll < 8:
		return c.setPool(rng, rng.IntN(2) == 0)
	case !exists:
		return c.create(name, c.randomWish(rng))
	case roll < 35:
		return c.remove(name)
	case roll < 45:
		return errors.Join(c.remove(name), c.create(name, c.randomWish(rng)))
	case roll < 55:
		w.local = !w.local
		c.wishes[name] = w
		policy := map[bool]string{true: "Local", false: "Cluster"}[w.local]
		return c.lab.Eventually(func() error { return c.lab.PatchService(name, `{"spec":{"externalTrafficPolicy":"`+policy+`"}}`) })
	default:
		w.ready = c.randomNodes(rng)
		return c.setEndpoints(name, w)
	}
}

func (c *churn) randomWish(rng *rand.Rand) wish {
	return wish{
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

func (c *churn) create(name string, w wish) error {
	err := c.lab.Eventually(func() error {
		err := c.lab.CreateService(lab.Service{
			Name: name, Families: w.families, Local: w.local, Endpoints: lab.On(),
			Annotations: map[string]string{"metallb.io/address-pool": w.pool()},
		})
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
	return errors.Join(err, c.setEndpoints(name, w))
}

// setEndpoints gives the other nodes an endpoint that is not ready.
func (c *churn) setEndpoints(name string, w wish) error {
	c.wishes[name] = w
	endpoints := lab.On(w.ready...)
	for _, n := range c.lab.Except(w.ready...) {
		endpoints = append(endpoints, lab.Endpoint{Node: n, NotReady: true})
	}
	return c.lab.Eventually(func() error { return c.lab.SetEndpoints(name, endpoints...) })
}

func (c *churn) remove(name string) error {
	delete(c.wishes, name)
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
		wish{routed: routed}.pool(), strings.Join(ranges, `","`))
	if rng.IntN(4) == 0 {
		if err := c.lab.Eventually(func() error { return c.lab.Delete(pool) }); err != nil {
			return err
		}
	}
	return c.lab.Eventually(func() error { return c.lab.Apply(pool) })
}
