// Package explain is the controller's loop that says on each Service whether it is
// announced, and keeps MetalLB's status kinds. It only reports: no packet waits for it.
package explain

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"k8s.io/client-go/util/workqueue"

	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/model"
)

// workers bounds this loop's requests in flight.
const workers = 4

// Options are what the loop shares with the rest of the controller. The caller runs
// the mirrors, the configuration source and the recorder.
type Options struct {
	Namespace string
	Classes   model.Classes
	Client    *kube.Client
	Services  *kube.Mirror[model.Service]
	Nodes     *kube.Mirror[model.Node]
	Config    *kube.ConfigSource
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
	wg.Go(func() { kube.RunAll(ctx, own...) })
	// Without the right to list other namespaces these never sync, and all else still works.
	wg.Go(func() { kube.RunAll(ctx, t.mirrors.misplacedSources()...) })
	if kube.WaitSynced(ctx, append(own, t.Services, t.Nodes, t.Config)...) != nil {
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
	index   *addressIndex
	tally   tally
	echo    echo
	queue   workqueue.TypedRateLimitingInterface[model.Key]

	nodesChanged, misplacedChanged kube.Signal
	viewWake                       kube.Signal
	choresWake                     kube.Signal

	mu   sync.Mutex // covers view, and is held while judging; never during a request
	view view
}

func newTerm(opts Options) *term {
	return &term{
		Options:          opts,
		mirrors:          newMirrors(opts.Client, opts.Namespace),
		status:           kube.NewStatusWriter(opts.Client),
		index:            newAddressIndex(),
		queue:            workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[model.Key](100*time.Millisecond, 30*time.Second)),
		nodesChanged:     kube.NewSignal(),
		misplacedChanged: kube.NewSignal(),
		viewWake:         kube.NewSignal(),
		choresWake:       kube.NewSignal(),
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
			if !kube.IsStale(err) {
				t.Log.Warn("cannot record whether a service is announced; will try again", zap.Stringer("service", key), zap.Error(err))
			}
			t.queue.AddRateLimited(key)
		}
		t.queue.Done(key)
	}
}
