package cache

import (
	"cmp"
	"context"
	"errors"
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

// history notices that the API server's state has gone back, as when etcd is restored
// from a backup, and has all the caches of a program list again.
type history struct {
	mu       sync.Mutex
	cursors  map[*cursor]struct{}
	rollback time.Time // when the last one was noticed
	sound    time.Time // when the last check began that found none
	tasks    map[*context.CancelCauseFunc]struct{}
}

// cursor is how far one cache has read.
type cursor struct {
	*Factory

	query  client.Query
	relist Signal
	// stale is set while some watch is open that outlived a rollback. The API server feeds watches
	// from caches that keep the lost state and miss new changes, so only lists can be believed.
	stale atomic.Bool

	// history.mu covers the rest.
	listedAt      time.Time // when the last list began
	watchingSince time.Time // zero without a watch
	survivor      bool      // the watch has outlived a rollback
	last          change    // it has no key after a list
	checked       uint64    // the revision at the last check
}

// change is a write that a watch has told of.
type change struct {
	key      model.Key
	revision uint64
	deleted  bool
}

func newHistory() *history {
	return &history{cursors: map[*cursor]struct{}{}, tasks: map[*context.CancelCauseFunc]struct{}{}}
}

func (h *history) locked(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) add(c *cursor) (remove func()) {
	h.locked(func() { h.cursors[c] = struct{}{} })
	return func() { h.locked(func() { delete(h.cursors, c) }) }
}

func (h *history) listed(c *cursor, revision uint64, began time.Time) {
	h.locked(func() { c.listedAt, c.last, c.checked = began, change{revision: revision}, 0 })
}

func (h *history) changed(c *cursor, last change) { h.locked(func() { c.last = last }) }

func (h *history) watching(c *cursor, open bool) {
	h.locked(func() {
		if c.watchingSince, c.survivor = (time.Time{}), false; open {
			c.watchingSince = time.Now()
		}
		h.markStaleLocked()
	})
}

func (h *history) markStaleLocked() (stale bool) {
	for c := range h.cursors {
		stale = stale || c.survivor
	}
	for c := range h.cursors {
		if c.stale.Swap(stale) && !stale {
			c.relist.Raise() // it has ignored its watch
		}
	}
	return stale
}

// check asks for the object that changed last, if that is one of this cursor's. Neither it
// nor the server's revision may be older than what was seen before.
func (h *history) check(ctx context.Context, c *cursor) {
	began, newest := time.Now(), true
	var last change
	var checked uint64
	h.locked(func() {
		last, checked = c.last, c.checked
		for other := range h.cursors {
			newest = newest && (other.watchingSince.IsZero() || other.last.revision <= last.revision)
		}
		newest = newest && began.Sub(h.sound) > checkInterval/2
	})
	if !newest {
		return
	}
	// With a name and a namespace, the server reads one key. The object need not exist.
	q := client.Named(c.query.Resource, cmp.Or(last.key.Namespace, c.query.Namespace), cmp.Or(last.key.Name, "herald"))
	if q.Namespace == "" && q.Resource != client.Nodes && q.Resource != client.Namespaces {
		q.Namespace = metav1.NamespaceDefault
	}
	var stored uint64
	version, err := client.Each(ctx, c.client, q, func(obj client.Object) { stored = revision(obj.GetResourceVersion()) })
	if err != nil {
		return // the watches tell of an API server that is away
	}
	named := last.key.Name != ""
	if revision(version) < max(last.revision, checked) || named && stored != 0 && stored < last.revision {
		h.rolledBack(c, began)
		return
	}
	h.locked(func() {
		h.sound, c.checked = began, revision(version)
		if named && stored == 0 && !last.deleted && c.last == last {
			c.relist.Raise() // it has gone, and the watch has not said so
		}
	})
}

// rolledBack says that a read which began at a time contradicts what the cursor had seen.
// When it returns, the tasks that must start afresh have been told to stop.
func (h *history) rolledBack(by *cursor, began time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if by.listedAt.Before(h.rollback) || by.listedAt.After(began) {
		return // it is known already
	}
	h.rollback = time.Now()
	for cancel := range h.tasks {
		(*cancel)(errRolledBack)
	}
	// A restart of the API server breaks every watch. If this one is open, there was none.
	survived := !by.watchingSince.IsZero()
	for c := range h.cursors {
		if open := !c.watchingSince.IsZero(); open && (survived || c.watchingSince.Before(h.sound)) {
			c.survivor = true
		}
	}
	stale := h.markStaleLocked()
	for c := range h.cursors {
		c.relist.Raise()
	}
	log := klog.Background()
	log.Error(nil, "the API server's state has gone back, as after a restore of etcd; listing everything again", "resource", by.query.Plural)
	if stale {
		log.Error(nil, "the API server's caches still hold the lost state: restart every kube-apiserver; until then Herald polls, and is slower")
	}
}

// awaitLists waits until every cache that had synced has listed since the last rollback, or
// for checkInterval, since one that has lost its permission never will.
func (h *history) awaitLists(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, checkInterval)
	defer cancel()
	for behind := true; behind && Sleep(ctx, faultDelay); {
		h.locked(func() {
			behind = false
			for c := range h.cursors {
				behind = behind || !c.listedAt.IsZero() && c.listedAt.Before(h.rollback)
			}
		})
	}
}

// RestartOnRollback stops a task before any cache shows that the API server's state has gone
// back, and starts it afresh once they have all listed again. It is for one that remembers what it saw.
func (f *Factory) RestartOnRollback(task func(context.Context) error) func(context.Context) error {
	h := f.history
	return func(ctx context.Context) error {
		for {
			run, cancel := context.WithCancelCause(ctx)
			h.locked(func() { h.tasks[&cancel] = struct{}{} })
			err := task(run)
			h.locked(func() { delete(h.tasks, &cancel) })
			cancel(nil)
			if !errors.Is(context.Cause(run), errRolledBack) {
				return err
			}
			if errors.Is(err, client.ErrWriteInFlight) {
				Sleep(ctx, checkInterval/2) // for its last write to land or fail
			}
			if h.awaitLists(ctx); ctx.Err() != nil {
				return err
			}
		}
	}
}
