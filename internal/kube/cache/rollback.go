package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// checkInterval is how often a program makes one small read, to notice a rollback that broke no watch.
const checkInterval = 10 * time.Second

var errRolledBack = errors.New("the API server's state has gone back")

// rollbackDetector notices that the API server's state has gone back, as when etcd is restored
// from a backup, and has all the caches of a program list again. There are two cases:
//
//   - The API server was restarted. That breaks every watch, and the list that follows contradicts the cache.
//   - It kept running. Its watch cache then keeps the lost state and misses new changes, so the watches
//     stay open and are stale. The periodic check finds this, and the caches poll until those watches end.
type rollbackDetector struct {
	polling atomic.Bool // some watch is stale, so only lists can be believed

	mu         sync.Mutex // covers what follows, and the cursors
	cursors    []*cursor
	tasks      map[context.Context]context.CancelCauseFunc // those of RestartOnRollback
	detectedAt time.Time                                   // when the last rollback was noticed
	checkedAt  time.Time                                   // when the last check began that found none
}

// cursor is how far one cache has read.
type cursor struct {
	query  client.Query
	relist Signal

	listedAt      time.Time // when the last list began
	watchingSince time.Time // zero without a watch
	staleWatch    bool      // the watch has outlived a rollback
	last          change    // it has no key after a list
	checked       uint64    // the server's revision at the last check
}

func (c *cursor) watching() bool { return !c.watchingSince.IsZero() }

// change is a write that a watch has told of.
type change struct {
	key      model.Key
	revision uint64
	deleted  bool
}

func (d *rollbackDetector) locked(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f()
}

func (d *rollbackDetector) add(c *cursor) (remove func()) {
	d.locked(func() { d.cursors = append(d.cursors, c) })
	return func() {
		d.locked(func() { d.cursors = slices.DeleteFunc(d.cursors, func(o *cursor) bool { return o == c }) })
	}
}

// watchEnded ends the polling with the last stale watch.
func (d *rollbackDetector) watchEnded(c *cursor) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c.watchingSince, c.staleWatch = time.Time{}, false
	if !slices.ContainsFunc(d.cursors, func(o *cursor) bool { return o.staleWatch }) && d.polling.Swap(false) {
		d.relistAllLocked() // they have ignored their watches
	}
}

func (d *rollbackDetector) relistAllLocked() {
	for _, c := range d.cursors {
		c.relist.Raise()
	}
}

// check reads the object that changed last, since a rollback that lost any change lost that one. Neither
// it nor the server's revision may be older than what was seen before. All the caches call
// check, and it does nothing for any but the one that has that object.
func (d *rollbackDetector) check(ctx context.Context, api *client.Client, c *cursor) {
	began := time.Now()
	d.mu.Lock()
	last, checked := c.last, c.checked
	newer := func(o *cursor) bool { return o.watching() && o.last.revision > last.revision }
	skip := slices.ContainsFunc(d.cursors, newer) || began.Sub(d.checkedAt) <= checkInterval/2
	d.mu.Unlock()
	if skip {
		return
	}
	// With a name and a namespace, the server reads one key. The object need not exist.
	q := client.Named(c.query.Resource, cmp.Or(last.key.Namespace, c.query.Namespace), cmp.Or(last.key.Name, "herald"))
	if q.Namespace == "" && q.Resource != client.Nodes && q.Resource != client.Namespaces {
		q.Namespace = metav1.NamespaceDefault
	}
	var stored uint64 // the object's revision, or 0 if there is none
	version, err := client.Each(ctx, api, q, func(obj client.Object) { stored = revision(obj.GetResourceVersion()) })
	if err != nil {
		return // the watches tell of an API server that is unreachable
	}
	named := last.key.Name != ""
	if revision(version) < max(last.revision, checked) || named && stored != 0 && stored < last.revision {
		d.rolledBack(c, began)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.checkedAt, c.checked = began, revision(version)
	if named && stored == 0 && !last.deleted && c.last == last {
		c.relist.Raise() // it has gone, and the watch has not said so
	}
}

// rolledBack says that a read which began at a time contradicts what the cursor had seen.
// When it returns, the tasks that must start afresh have been told to stop.
func (d *rollbackDetector) rolledBack(by *cursor, began time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if by.listedAt.Before(d.detectedAt) || by.listedAt.After(began) {
		return // it is known already
	}
	d.detectedAt = time.Now()
	for _, cancel := range d.tasks {
		cancel(errRolledBack)
	}
	for _, c := range d.cursors {
		// If the reader's own watch is open, the API server was not restarted and every watch is stale.
		// Otherwise only those are that were open before the rollback.
		if c.watching() && (by.watching() || c.watchingSince.Before(d.checkedAt)) {
			c.staleWatch = true
			d.polling.Store(true)
		}
	}
	d.relistAllLocked()
	log := klog.Background()
	log.Error(nil, "the API server's state has gone back, as after a restore of etcd; listing everything again", "resource", by.query.Plural)
	if d.polling.Load() {
		log.Error(nil, "the API server's caches still hold the lost state: restart every kube-apiserver; until then Herald polls, and is slower")
	}
}

// awaitLists waits until every cache that had synced has listed since the last rollback, or
// for checkInterval, since one that has lost its permission never will.
func (d *rollbackDetector) awaitLists(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	behind := func(c *cursor) bool { return !c.listedAt.IsZero() && c.listedAt.Before(d.detectedAt) }
	for waiting := true; waiting && ctx.Err() == nil; {
		d.locked(func() { waiting = slices.ContainsFunc(d.cursors, behind) })
		Sleep(ctx, 2*faultDelay) // after the last list too, for the Config to be built from it
	}
}

// RestartOnRollback stops a task before any cache shows that the API server's state has gone
// back, and starts it afresh once they have all listed again. It is for one that remembers what it saw.
func (f *Factory) RestartOnRollback(task func(context.Context) error) func(context.Context) error {
	d := &f.rollback
	return func(ctx context.Context) error {
		for {
			run, cancel := context.WithCancelCause(ctx)
			d.locked(func() { d.tasks[run] = cancel })
			err := task(run)
			d.locked(func() { delete(d.tasks, run) })
			cancel(nil)
			if !errors.Is(context.Cause(run), errRolledBack) {
				return err
			}
			if errors.Is(err, client.ErrWriteInFlight) {
				Sleep(ctx, checkInterval/2) // for its last write to land or fail
			}
			if d.awaitLists(ctx); ctx.Err() != nil {
				return err
			}
		}
	}
}
