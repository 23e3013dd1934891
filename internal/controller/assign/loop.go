// Package assign is the controller's loop that gives Services their addresses. It feeds
// the allocator from the caches and writes its decisions to the API server.
package assign

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// writers is how many status writes may be under way at once.
	writers = 16
	// maxYield is the longest that less urgent work is held up at a time.
	maxYield = 2 * time.Second
	// maxBurst is how long assigning may be busy without a break before nothing yields to it any more.
	maxBurst = 2 * time.Minute
)

// Options are what a Loop works with. The caller runs the caches.
type Options struct {
	Namespace string
	Classes   model.Classes
	// Client must refuse to write once this replica no longer leads.
	Client        *client.Client
	Caches        *cache.Factory
	Services      *cache.Cache[model.Service]
	Nodes         *cache.Cache[model.Node]
	Namespaces    *cache.Cache[model.Namespace]
	Networks      *cache.Cache[Network]
	OtherServices *cache.Cache[OtherService]
	Config        *cache.ConfigSource
	Events        *kube.Recorder
	Log           *zap.Logger
	Registerer    prometheus.Registerer
}

// Loop assigns addresses while this replica leads.
type Loop struct {
	Options
	status  *kube.StatusWriter
	metrics *metrics
	current atomic.Pointer[leader] // nil on a standby
}

// New makes a Loop and registers its metrics.
func New(o Options) *Loop {
	l := &Loop{Options: o, status: kube.NewStatusWriter(o.Client)}
	l.metrics = newMetrics(o.Registerer, &l.current)
	return l
}

// leader is the state of a Loop while it holds the Lease. None of it is kept afterwards, since
// another replica may have written in between.
type leader struct {
	*Loop
	usageChanged cache.Signal

	mu        sync.Mutex // covers the rest
	work      *sync.Cond // the allocator may have a decision, or leadership has ended
	allocator *allocator.Allocator
	networks  map[string]map[string][]allocator.Reservation // by node and interface
	// paused holds decisions back until the pools are known and recorded.
	paused    bool
	inFlight  int
	idle      chan struct{} // closed while nothing is in flight
	busySince time.Time
	// lastUnanswered is when a write last ended without an answer from the API server.
	lastUnanswered time.Time
	failures       map[model.Key]int
	detector       *rivalDetector
	waitingSince   map[model.Key]time.Time
}

// Run assigns as the leader until the context ends. It returns kube.ErrWriteInFlight
// if one of its writes may still land.
func (loop *Loop) Run(ctx context.Context) error {
	// A standby's cache may lag behind the last leader's writes.
	if err := loop.Services.Refresh(ctx); err != nil {
		return err
	}
	if err := cache.WaitSynced(ctx, loop.Nodes, loop.Namespaces, loop.Networks, loop.OtherServices, loop.Config); err != nil {
		return err
	}
	l := &leader{
		Loop:         loop,
		usageChanged: cache.NewSignal(),
		allocator:    allocator.New(loop.Classes),
		networks:     map[string]map[string][]allocator.Reservation{},
		paused:       true,
		busySince:    time.Now(),
		idle:         make(chan struct{}),
		failures:     map[model.Key]int{},
		detector:     newRivalDetector(),
		waitingSince: map[model.Key]time.Time{},
	}
	l.work = sync.NewCond(&l.mu)
	l.allocator.StartGrace = func(end func()) { time.AfterFunc(cache.EditGrace, func() { l.updateUsage(end) }) }
	defer l.Networks.Subscribe(l.networkChanged)()
	defer l.OtherServices.Subscribe(l.otherServiceChanged)()
	defer l.Nodes.Subscribe(l.nodeChanged)()
	defer l.Namespaces.Subscribe(l.namespaceChanged)()
	defer l.Services.Subscribe(l.serviceChanged)()
	l.current.Store(l)
	defer l.current.Store(nil)

	var wg sync.WaitGroup
	wg.Go(func() { l.syncPools(ctx) })
	wg.Go(func() { l.reportFaults(ctx) })
	wg.Go(func() { l.clearOtherServices(ctx) })
	err := l.write(ctx)
	wg.Wait()
	return err
}

// WaitIdle waits for a break in assigning, for a few seconds at most. Less urgent work
// calls it before each of its own writes.
func (loop *Loop) WaitIdle(ctx context.Context) {
	l := loop.current.Load()
	if l == nil {
		return
	}
	l.mu.Lock()
	idle, timeout := l.idle, min(maxYield, maxBurst-time.Since(l.busySince))
	l.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	case <-time.After(timeout):
	}
}

// update changes the allocator, and has a writer look for work.
func (l *leader) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.work.Signal()
}

// updateUsage is update for a change that may alter how full the pools are.
func (l *leader) updateUsage(change func()) {
	l.update(change)
	l.usageChanged.Raise()
}

func (l *leader) nodeChanged(key model.Key, before, after *model.Node) {
	l.updateUsage(func() {
		l.allocator.SetNode(before, after)
		if after == nil {
			l.setNetwork(key.Name, l.Networks.Get(model.Key{Namespace: l.Namespace, Name: key.Name}))
		}
	})
}

func (l *leader) namespaceChanged(key model.Key, _, after *model.Namespace) {
	var labels model.Pairs
	if after != nil {
		labels = after.Labels
	}
	l.update(func() { l.allocator.SetNamespace(key.Name, labels) })
}

func (l *leader) serviceChanged(key model.Key, before, after *model.Service) {
	l.updateUsage(func() {
		l.allocator.SetService(key, after)
		delete(l.failures, key)
		if after == nil || before != nil && before.UID != after.UID {
			l.detector.forget(key)
			delete(l.waitingSince, key)
		}
		if after != nil && l.Classes.Serves(after) && len(after.Addresses) == 0 {
			if _, ok := l.waitingSince[key]; !ok {
				l.waitingSince[key] = time.Now()
			}
		} else if since, ok := l.waitingSince[key]; ok {
			delete(l.waitingSince, key)
			l.metrics.timeToAssign.Observe(time.Since(since).Seconds())
		}
	})
}
