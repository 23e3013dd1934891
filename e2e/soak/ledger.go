package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/herald-lb/herald/e2e/lab"
)

// ledger watches every version of every Service, and records each moment at which one lost
// an address or two had the same. Nothing in the churn asks for either.
type ledger struct {
	lab *lab.Lab
	// stop ends the watch that start began, and waits for that.
	stop func()

	mu       sync.Mutex // covers what follows
	services map[types.UID][]netip.Addr
	holders  map[netip.Addr]string
	ever     map[netip.Addr]bool
	assigned int
	broken   []error
}

func newLedger(l *lab.Lab) *ledger {
	return &ledger{lab: l, services: map[types.UID][]netip.Addr{}, holders: map[netip.Addr]string{}, ever: map[netip.Addr]bool{}}
}

func (d *ledger) start() {
	ctx, cancel := context.WithCancel(d.lab.Context())
	var watching sync.WaitGroup
	d.stop = func() { cancel(); watching.Wait() }
	watching.Go(func() {
		for d.listAndWatch(ctx); lab.Sleep(ctx, 50*time.Millisecond) == nil; {
			d.listAndWatch(ctx)
		}
	})
}

// rewind goes back to an earlier state, as a restore of etcd does. The addresses that were
// assigned since then stay in ever, so that they are seen if they are still answered.
func (d *ledger) rewind(services []corev1.Service) {
	d.mu.Lock()
	defer d.mu.Unlock()
	assigned := d.assigned
	clear(d.services)
	clear(d.holders)
	for i := range services {
		d.observe(&services[i])
	}
	d.assigned = assigned
}

// listAndWatch returns when the API server goes away.
func (d *ledger) listAndWatch(ctx context.Context) {
	client := d.lab.Core.Services(metav1.NamespaceDefault)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	d.replace(list.Items)
	events, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return
	}
	defer events.Stop()
	for e := range events.ResultChan() {
		s, ok := e.Object.(*corev1.Service)
		if !ok {
			return
		}
		d.mu.Lock()
		if e.Type == watch.Deleted {
			d.forget(s.UID)
		} else {
			d.observe(s)
		}
		d.mu.Unlock()
	}
}

func (d *ledger) replace(services []corev1.Service) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for uid := range d.services {
		if !slices.ContainsFunc(services, func(s corev1.Service) bool { return s.UID == uid }) {
			d.forget(uid)
		}
	}
	for i := range services {
		d.observe(&services[i])
	}
}

func (d *ledger) forget(uid types.UID) {
	for _, addr := range d.services[uid] {
		delete(d.holders, addr)
	}
	delete(d.services, uid)
}

func (d *ledger) observe(s *corev1.Service) {
	before, now := d.services[s.UID], lab.Ingress(s)
	if len(now) < len(before) || !slices.Equal(now[:len(before)], before) {
		d.broken = append(d.broken, fmt.Errorf("%s went from %v to %v in version %s", s.Name, before, now, s.ResourceVersion))
	}
	d.forget(s.UID)
	d.services[s.UID] = now
	d.assigned += len(now) - len(before)
	for _, addr := range now {
		if other, taken := d.holders[addr]; taken {
			d.broken = append(d.broken, fmt.Errorf("%s got %s in version %s, while %s had it", s.Name, addr, s.ResourceVersion, other))
		}
		d.holders[addr], d.ever[addr] = s.Name, true
	}
}

// audit returns every address that was ever assigned, and the promises that were broken.
func (d *ledger) audit() ([]netip.Addr, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.ever)), errors.Join(d.broken...)
}

func (d *ledger) assignments() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.assigned
}
