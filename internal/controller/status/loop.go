// Package status is the controller's loop that says on each Service whether it is
// announced, and keeps MetalLB's status kinds. It only reports: no packet waits for it.
package status

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// workers bounds this loop's requests in flight.
const workers = 4

// Options are what the loop shares with the rest of the controller. The caller runs
// the mirrors, the configuration source and the recorder.
type Options struct {
	Namespace string
	Classes   model.Classes
	Client    *client.Client
	Caches    *cache.Factory
	Services  *cache.Cache[model.Service]
	Nodes     *cache.Cache[model.Node]
	Config    *cache.ConfigSource
	MetalLB   *kube.MetalLB
	Events    *kube.Recorder
	// Yield is called before each write, and may hold it up while addresses are being assigned.
	Yield      func(context.Context)
	Log        *zap.Logger
	Registerer prometheus.Registerer
}

// Loop explains Services while this replica leads.
type Loop struct {
	opts    Options
	current atomic.Pointer[term] // nil on a standby, and until a term has synced
}

// New makes a Loop and registers its metrics.
func New(opts Options) *Loop {
	l := &Loop{opts: opts}
	opts.Registerer.MustRegister(collector{l})
	return l
}

// Run is one term as leader. It starts from what the API server holds, writes only
// what differs, and returns when the context ends.
func (l *Loop) Run(ctx context.Context) error {
	t := newTerm(l.opts)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer t.queue.ShutDown()

	own := t.mirrors.sources()
	wg.Go(func() { cache.RunAll(ctx, own...) })
	// Without the right to list other namespaces these never sync, and all else still works.
	wg.Go(func() { cache.RunAll(ctx, t.mirrors.misplacedSources()...) })
	if cache.WaitSynced(ctx, append(own, t.Services, t.Nodes, t.Config)...) != nil {
		return nil
	}
	t.mirrors.awaitMisplaced(ctx)

	defer t.subscribe()()
	defer t.MetalLB.SubscribeSpeakers(func() {
		for _, s := range t.Services.All() {
			t.queue.Add(s.Key)
		}
	})()
	t.refresh(time.Now())
	l.current.Store(t)
	defer l.current.Store(nil)

	wg.Go(func() { t.keepView(ctx) })
	wg.Go(func() { t.keepHouse(ctx) })
	for range workers {
		wg.Go(func() { t.work(ctx) })
	}
	<-ctx.Done()
	return nil
}

// term is the state of one call to Run.
type term struct {
	Options

	mirrors mirrors
	status  *kube.StatusWriter
	index   *model.AddressIndex
	tally   tally
	echo    echo
	queue   workqueue.TypedRateLimitingInterface[model.Key]

	nodesChanged, misplacedChanged cache.Signal
	viewWake                       cache.Signal
	choresWake                     cache.Signal

	mu   sync.Mutex // covers view, and is held while judging; never during a request
	view view
}

func newTerm(opts Options) *term {
	return &term{
		Options:          opts,
		mirrors:          newMirrors(opts.Caches, opts.Client, opts.Namespace),
		status:           kube.NewStatusWriter(opts.Client),
		index:            model.NewAddressIndex(),
		queue:            workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](100*time.Millisecond, 30*time.Second)),
		nodesChanged:     cache.NewSignal(),
		misplacedChanged: cache.NewSignal(),
		viewWake:         cache.NewSignal(),
		choresWake:       cache.NewSignal(),
		view:             newView(),
	}
}

func (t *term) work(ctx context.Context) {
	for {
		key, closed := t.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if err := t.sync(ctx, key); err == nil {
			t.queue.Forget(key)
		} else if ctx.Err() == nil {
			if !client.IsStale(err) {
				t.Log.Warn("cannot record whether a service is announced; will try again", zap.Stringer("service", key), zap.Error(err))
			}
			t.queue.AddRateLimited(key)
		}
		t.queue.Done(key)
	}
}
