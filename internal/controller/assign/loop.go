// Package assign is the controller's loop that gives Services their addresses. It feeds
// the allocator from the mirrors and writes its decisions to the API server.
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

// Options are what a Loop works with. The caller runs the mirrors.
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
	current atomic.Pointer[term] // nil on a standby
}

// New makes a Loop and registers its metrics.
func New(o Options) *Loop {
	l := &Loop{Options: o, status: kube.NewStatusWriter(o.Client)}
	l.metrics = newMetrics(o.Registerer, &l.current)
	return l
}

// term is the state of one term as leader. None of it outlives the term, since
// another replica may have written in between.
type term struct {
	*Loop
	usageChanged cache.Signal

	mu        sync.Mutex // covers the rest
	work      *sync.Cond // the allocator may have a decision, or the term is over
	allocator *allocator.Allocator
	networks  map[string]map[string][]allocator.Reservation // by node and interface
	// paused holds decisions back until the pools are known and recorded.
	paused    bool
	inFlight  int
	idle      chan struct{} // closed while nothing is in flight
	busySince time.Time
	// lastDoubt is when a write last ended without a verdict from the API server.
	lastDoubt    time.Time
	failures     map[model.Key]int
	fights       *fights
	waitingSince map[model.Key]time.Time
	tally        map[outcome]int
}

// Run serves one term as leader, until the context ends. It returns kube.ErrWriteInFlight
// if one of its writes may still land.
func (l *Loop) Run(ctx context.Context) error {
	// A standby's mirror may lag behind the last leader's writes.
	if err := l.Services.Refresh(ctx); err != nil {
		return err
	}
	if err := cache.WaitSynced(ctx, l.Nodes, l.Namespaces, l.Networks, l.OtherServices, l.Config); err != nil {
		return err
	}
	t := &term{
		Loop:         l,
		usageChanged: cache.NewSignal(),
		allocator:    allocator.New(l.Classes),
		networks:     map[string]map[string][]allocator.Reservation{},
		paused:       true,
		busySince:    time.Now(),
		idle:         make(chan struct{}),
		failures:     map[model.Key]int{},
		fights:       newFights(),
		waitingSince: map[model.Key]time.Time{},
		tally:        map[outcome]int{},
	}
	t.work = sync.NewCond(&t.mu)
	t.allocator.StartGrace = func(end func()) { time.AfterFunc(cache.EditGrace, func() { t.update(end) }) }
	defer l.Networks.Subscribe(t.networkChanged)()
	defer l.OtherServices.Subscribe(t.otherServiceChanged)()
	defer l.Nodes.Subscribe(t.nodeChanged)()
	defer l.Namespaces.Subscribe(t.namespaceChanged)()
	defer l.Services.Subscribe(t.serviceChanged)()
	l.current.Store(t)
	defer l.current.Store(nil)

	var wg sync.WaitGroup
	wg.Go(func() { t.followPools(ctx) })
	wg.Go(func() { t.reportFaults(ctx) })
	wg.Go(func() { l.clearOtherServices(ctx) })
	err := t.write(ctx)
	wg.Wait()
	return err
}

// WaitIdle waits for a break in assigning, for a few seconds at most. Less urgent work
// calls it before each of its own writes.
func (l *Loop) WaitIdle(ctx context.Context) {
	t := l.current.Load()
	if t == nil {
		return
	}
	t.mu.Lock()
	idle, patience := t.idle, min(maxYield, maxBurst-time.Since(t.busySince))
	t.mu.Unlock()
	select {
	case <-idle:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

// update changes the allocator, and has a writer look for work.
func (t *term) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.work.Signal()
}

func (t *term) nodeChanged(key model.Key, before, after *model.Node) {
	t.update(func() {
		t.allocator.SetNode(before, after)
		if after == nil {
			t.setNetwork(key.Name, t.Networks.Get(model.Key{Namespace: t.Namespace, Name: key.Name}))
		}
	})
	t.usageChanged.Raise()
}

func (t *term) namespaceChanged(key model.Key, _, after *model.Namespace) {
	var labels model.Pairs
	if after != nil {
		labels = after.Labels
	}
	t.update(func() { t.allocator.SetNamespace(key.Name, labels) })
}

func (t *term) serviceChanged(key model.Key, before, after *model.Service) {
	t.update(func() {
		t.allocator.SetService(key, after)
		t.count(before, -1)
		t.count(after, +1)
		delete(t.failures, key)
		if after == nil || before != nil && before.UID != after.UID {
			t.fights.forget(key)
			delete(t.waitingSince, key)
		}
		if after != nil && t.Classes.Serves(after) && len(after.Addresses) == 0 {
			if _, ok := t.waitingSince[key]; !ok {
				t.waitingSince[key] = time.Now()
			}
		} else if since, ok := t.waitingSince[key]; ok {
			delete(t.waitingSince, key)
			t.metrics.timeToAssign.Observe(time.Since(since).Seconds())
		}
	})
	t.usageChanged.Raise()
}
