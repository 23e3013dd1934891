// Package cache keeps the objects that the loops read. A reflector lists and watches each kind, and
// a transform keeps only the fields in use. Caches that more than one loop needs are defined here.
package cache

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// Factory is what the caches of one program share.
type Factory struct {
	client   *client.Client
	rollback rollbackDetector
	errorLog errorLog
}

// NewFactory returns a Factory whose caches read through c.
func NewFactory(c *client.Client) *Factory {
	return &Factory{client: c, rollback: rollbackDetector{tasks: map[context.Context]context.CancelCauseFunc{}}}
}

// Cache watches a set of objects and keeps the transformed value of each. It goes on
// serving what it last saw while the API server is away.
//
// Values are shared: nobody may change them.
type Cache[T any] struct {
	run    func(context.Context)
	synced chan struct{}

	refresh chan chan struct{} // each is closed once a list begun after it has been applied

	// deliver is held from a change until its subscribers have returned, so that
	// each of them sees every change once and in order. It covers subscribers.
	deliver     sync.Mutex
	subscribers []*Subscriber[T]

	mu    sync.RWMutex // covers items; a writer also holds deliver
	items map[model.Key]*T
}

// Subscriber is told of a change: before is nil for a new object, after for a
// deleted one. It may read caches, but must not block or subscribe.
type Subscriber[T any] func(key model.Key, before, after *T)

// New makes a Cache of what the query selects. transform must copy what it keeps
// of the object, or the whole page that held it stays in memory. It may return nil
// to leave an object out. An update that leaves the value the same is no change.
func New[O client.Object, T any](f *Factory, q client.Query, transform func(O) *T) *Cache[T] {
	c := &Cache[T]{synced: make(chan struct{}), refresh: make(chan chan struct{}), items: map[model.Key]*T{}}
	c.run = (&reflector[O, T]{Factory: f, cursor: &cursor{query: q, relist: NewSignal()}, transform: transform, cache: c}).run
	return c
}

// Run watches the API server until the context ends. It outlasts every error.
func (c *Cache[T]) Run(ctx context.Context) { c.run(ctx) }

// Refresh lists again, and waits until the running cache holds, and its subscribers
// have seen, a state at least as new as the call.
func (c *Cache[T]) Refresh(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case c.refresh <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Synced is closed once the cache holds, and its subscribers have seen, a state
// at least as new as the call to Run.
func (c *Cache[T]) Synced() <-chan struct{} { return c.synced }

// Get returns an object's value, or nil if there is no such object.
func (c *Cache[T]) Get(key model.Key) *T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.items[key]
}

// All returns every value, in no order.
func (c *Cache[T]) All() []*T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.AppendSeq(make([]*T, 0, len(c.items)), maps.Values(c.items))
}

// Subscribe tells s of every present object as if it were new, and then of each
// change until cancel is called.
func (c *Cache[T]) Subscribe(s Subscriber[T]) (cancel func()) {
	c.deliver.Lock()
	defer c.deliver.Unlock()
	for key, value := range c.items {
		s(key, nil, value)
	}
	c.subscribers = append(c.subscribers, &s)
	return func() {
		c.deliver.Lock()
		defer c.deliver.Unlock()
		c.subscribers = slices.DeleteFunc(c.subscribers, func(o *Subscriber[T]) bool { return o == &s })
	}
}

// set stores a value; nil deletes it.
func (c *Cache[T]) set(key model.Key, after *T) {
	c.deliver.Lock()
	defer c.deliver.Unlock()
	before := c.items[key]
	if reflect.DeepEqual(before, after) {
		return
	}
	c.mu.Lock()
	if after == nil {
		delete(c.items, key)
	} else {
		c.items[key] = after
	}
	c.mu.Unlock()
	for _, s := range c.subscribers {
		(*s)(key, before, after)
	}
}

// replace brings the cache to a freshly listed state. Additions and updates go
// first, so that an object that took another's place never leaves a gap.
func (c *Cache[T]) replace(listed map[model.Key]*T) {
	for key, value := range listed {
		c.set(key, value)
	}
	for key := range c.items { // only this goroutine writes to it
		if listed[key] == nil {
			c.set(key, nil)
		}
	}
	if !IsSynced(c) {
		close(c.synced)
	}
}

// Source is a cache, or something built on caches.
type Source interface {
	Run(context.Context)
	Synced() <-chan struct{}
}

// IsSynced reports whether all the sources have synced.
func IsSynced(sources ...Source) bool {
	for _, s := range sources {
		select {
		case <-s.Synced():
		default:
			return false
		}
	}
	return true
}

// WaitSynced waits until all the sources have synced or the context ends.
func WaitSynced(ctx context.Context, sources ...Source) error {
	for _, s := range sources {
		select {
		case <-s.Synced():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// RunAll runs the sources until the context ends.
func RunAll(ctx context.Context, sources ...Source) {
	var wg sync.WaitGroup
	for _, s := range sources {
		wg.Go(func() { s.Run(ctx) })
	}
	wg.Wait()
}
