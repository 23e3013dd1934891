package cache

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// A watch is renewed after watchTimeout, or up to twice that.
	watchTimeout = 5 * time.Minute
	// pollInterval is the least time between lists while a watch cannot be believed.
	pollInterval = 3 * time.Second
)

// reflector feeds a Cache by listing and watching.
//
// client-go's reflector resumes a broken watch at the last resource version. After etcd was
// restored, that version is in the future or belongs to another history, and the API server
// accepts it without complaint. So here a list follows every watch that breaks. A restarted
// API server asks for one anyway, since it has no events from before its start.
type reflector[O client.Object, T any] struct {
	*Factory
	*cursor

	transform func(O) *T
	cache     *Cache[T]

	applied    uint64          // the revision up to which the cache has every change
	refreshing []chan struct{} // closed after the next list
}

func (r *reflector[O, T]) run(ctx context.Context) {
	defer r.rollback.add(r.cursor)()
	// While it waits, a speaker acts on an old view.
	first := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 2 * time.Second}
	for backoff := first; ctx.Err() == nil; {
		began := time.Now()
		if version, err := r.list(ctx); err == nil {
			r.watch(ctx, version)
		}
		if time.Since(began) > time.Minute {
			backoff = first
		}
		select {
		case <-time.After(backoff.Step()):
		case done := <-r.cache.refresh:
			r.refreshing = append(r.refreshing, done)
		case <-r.relist:
		case <-ctx.Done():
		}
	}
}

// list brings the cache to the newest state. Each page is transformed as it arrives.
func (r *reflector[O, T]) list(ctx context.Context) (version string, err error) {
	r.relist.Lower()
	listed, rewritten := map[model.Key]*T{}, false
	began := time.Now()
	version, err = client.Each(ctx, r.client, r.query, func(obj O) {
		key, value := client.KeyOf(obj), r.value(obj)
		listed[key] = value
		if r.applied > 0 && revision(obj.GetResourceVersion()) <= r.applied && !reflect.DeepEqual(value, r.cache.Get(key)) {
			rewritten = true // the cache should have had this version, so it belongs to another history
		}
	})
	if err != nil {
		r.errorLog.record(ctx, r.query, err)
		return "", err
	}
	if rewritten || revision(version) < r.applied {
		r.rollback.rolledBack(r.cursor, began)
	}
	r.applied = revision(version)
	r.rollback.locked(func() { r.listedAt, r.last, r.checked = began, change{revision: r.applied}, 0 })
	r.cache.replace(listed)
	for _, done := range r.refreshing {
		close(done)
	}
	r.refreshing = nil
	return version, nil
}

func (r *reflector[O, T]) value(obj O) *T {
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{}) // a list and a watch fill it in differently
	return r.transform(obj)
}

// watch applies the changes since a version, until a list is needed.
func (r *reflector[O, T]) watch(ctx context.Context, version string) {
	r.rollback.locked(func() { r.watchingSince = time.Now() })
	defer r.rollback.watchEnded(r.cursor)
	for {
		began, timeout := time.Now(), wait.Jitter(watchTimeout, 1).Truncate(time.Second)
		w, err := r.client.Watch(ctx, r.query, metav1.ListOptions{
			ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(timeout.Seconds())),
		})
		if r.errorLog.record(ctx, r.query, err); err != nil {
			return
		}
		ended := r.consume(ctx, w, &version)
		w.Stop()
		// Only a watch that ran to its timeout may be resumed. A restart ends one early, and as cleanly.
		if onTime := (time.Since(began) - timeout).Abs() < checkInterval; !ended || !onTime {
			return
		}
	}
}

// consume reads one watch, and reports whether the stream ended without an error. A stale
// watch is kept open, since its end is the sign that the API server has been restarted.
func (r *reflector[O, T]) consume(ctx context.Context, w watch.Interface, version *string) (ended bool) {
	check := time.NewTicker(checkInterval)
	defer check.Stop()
	var poll <-chan time.Time
	if r.rollback.polling.Load() {
		poll = time.After(pollInterval)
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-check.C:
			go r.rollback.check(ctx, r.client, r.cursor)
			continue
		case event, open := <-w.ResultChan():
			if !open {
				return true
			}
			if err := r.apply(event, version); err != nil {
				r.errorLog.record(ctx, r.query, err)
				return false
			}
			continue
		case done := <-r.cache.refresh:
			r.refreshing = append(r.refreshing, done)
		case <-r.relist:
		case <-poll:
		}
		if !r.rollback.polling.Load() {
			r.relist.Raise() // so that run does not back off
			return false
		}
		began := time.Now()
		_, _ = r.list(ctx) // it has logged its error, and the next poll tries again
		poll = time.After(pollInterval + min(10*time.Since(began), 2*pollInterval))
	}
}

func (r *reflector[O, T]) apply(event watch.Event, version *string) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	obj, ok := event.Object.(O)
	if !ok {
		return fmt.Errorf("watching %s: got a %T", r.query.Plural, event.Object)
	}
	*version = obj.GetResourceVersion()
	if r.rollback.polling.Load() {
		return nil
	}
	r.applied = revision(*version)
	if event.Type == watch.Bookmark {
		return nil
	}
	r.rollback.locked(func() { r.last = change{client.KeyOf(obj), r.applied, event.Type == watch.Deleted} })
	var value *T
	if event.Type != watch.Deleted {
		value = r.value(obj)
	}
	r.cache.set(client.KeyOf(obj), value)
	return nil
}

// revision orders the versions of one resource. It is 0 if the version is no number.
func revision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}
