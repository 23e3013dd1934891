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

// addressHistory watches every version of every Service, and records each moment at which one lost
// an address or two had the same. Nothing in the churn asks for either.
type addressHistory struct {
	lab *lab.Lab
	// stop ends the watch that start began, and waits for that.
	stop func()

	mu         sync.Mutex // covers what follows
	services   map[types.UID][]netip.Addr
	holders    map[netip.Addr]string
	ever       map[netip.Addr]bool
	assigned   int
	violations []error
}

func newAddressHistory(l *lab.Lab) *addressHistory {
	return &addressHistory{lab: l, services: map[types.UID][]netip.Addr{}, holders: map[netip.Addr]string{}, ever: map[netip.Addr]bool{}}
}

func (h *addressHistory) start() {
	ctx, cancel := context.WithCancel(h.lab.Context())
	var watching sync.WaitGroup
	h.stop = func() { cancel(); watching.Wait() }
	watching.Go(func() {
		for h.listAndWatch(ctx); lab.Sleep(ctx, 50*time.Millisecond) == nil; {
			h.listAndWatch(ctx)
		}
	})
}

// rewind goes back to an earlier state, as a restore of etcd does. The addresses that were
// assigned since then stay in ever, so that they are seen if they are still answered.
func (h *addressHistory) rewind(services []corev1.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	assigned := h.assigned
	clear(h.services)
	clear(h.holders)
	for i := range services {
		h.observe(&services[i])
	}
	h.assigned = assigned
}

// listAndWatch returns when the API server goes away.
func (h *addressHistory) listAndWatch(ctx context.Context) {
	client := h.lab.Core.Services(metav1.NamespaceDefault)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	h.replace(list.Items)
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
		h.mu.Lock()
		if e.Type == watch.Deleted {
			h.forget(s.UID)
		} else {
			h.observe(s)
		}
		h.mu.Unlock()
	}
}

func (h *addressHistory) replace(services []corev1.Service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for uid := range h.services {
		if !slices.ContainsFunc(services, func(s corev1.Service) bool { return s.UID == uid }) {
			h.forget(uid)
		}
	}
	for i := range services {
		h.observe(&services[i])
	}
}

func (h *addressHistory) forget(uid types.UID) {
	for _, addr := range h.services[uid] {
		delete(h.holders, addr)
	}
	delete(h.services, uid)
}

func (h *addressHistory) observe(s *corev1.Service) {
	before, now := h.services[s.UID], lab.Ingress(s)
	if len(now) < len(before) || !slices.Equal(now[:len(before)], before) {
		h.violations = append(h.violations, fmt.Errorf("%s went from %v to %v in version %s", s.Name, before, now, s.ResourceVersion))
	}
	h.forget(s.UID)
	h.services[s.UID] = now
	h.assigned += len(now) - len(before)
	for _, addr := range now {
		if other, taken := h.holders[addr]; taken {
			h.violations = append(h.violations, fmt.Errorf("%s got %s in version %s, while %s had it", s.Name, addr, s.ResourceVersion, other))
		}
		h.holders[addr], h.ever[addr] = s.Name, true
	}
}

// check returns every address that was ever assigned, and the promises that were broken.
func (h *addressHistory) check() ([]netip.Addr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.ever)), errors.Join(h.violations...)
}

func (h *addressHistory) assignments() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.assigned
}
