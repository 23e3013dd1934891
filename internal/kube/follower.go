package kube

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/herald-lb/herald/internal/model"
)

// follower feeds a Mirror from client-go's reflector, for which it is both the
// source and the store.
//
// An informer would hold every whole object of a list at once. Here each page is
// cut down as it arrives, and the reflector sees only the list's resource version.
type follower[O Object, T any] struct {
	client *Client
	query  Query
	cut    func(O) *T
	mirror *Mirror[T]

	listed map[model.Key]*T // from a list until the reflector's Replace
}

func (f *follower[O, T]) run(ctx context.Context) {
	var example O
	quiet := logr.Discard() // the client's troubles say the same in fewer lines
	cache.NewReflectorWithOptions(f, example, f, cache.ReflectorOptions{
		Name:   f.query.Plural,
		Logger: &quiet,
		// The default grows to a minute, for which a speaker would act on an old view.
		Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 3 * time.Second},
	}).RunWithContext(logr.NewContext(ctx, quiet))
}

// ListWithContext ignores the reflector's options, which would allow a stale answer.
func (f *follower[O, T]) ListWithContext(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	listed := map[model.Key]*T{}
	version, err := Each(ctx, f.client, f.query, func(obj O) { listed[KeyOf(obj)] = f.cut(obj) })
	if err != nil {
		f.client.troubles.note(ctx, f.query, err)
		return nil, err
	}
	f.listed = listed
	return &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, nil
}

func (f *follower[O, T]) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	w, err := f.client.watch(ctx, f.query, options)
	f.client.troubles.note(ctx, f.query, err)
	return w, err
}

func (f *follower[O, T]) List(options metav1.ListOptions) (runtime.Object, error) {
	return f.ListWithContext(context.Background(), options)
}

func (f *follower[O, T]) Watch(options metav1.ListOptions) (watch.Interface, error) {
	return f.WatchWithContext(context.Background(), options)
}

// IsWatchListSemanticsUnSupported makes the reflector list; a streamed list would
// go through a store of whole objects.
func (*follower[O, T]) IsWatchListSemanticsUnSupported() bool { return true }

func (f *follower[O, T]) Replace([]any, string) error {
	f.mirror.replace(f.listed)
	f.listed = nil
	return nil
}

func (f *follower[O, T]) Add(item any) error    { return f.store(item, f.cut) }
func (f *follower[O, T]) Update(item any) error { return f.store(item, f.cut) }
func (f *follower[O, T]) Delete(item any) error { return f.store(item, func(O) *T { return nil }) }
func (*follower[O, T]) Resync() error           { return nil }

func (f *follower[O, T]) store(item any, value func(O) *T) error {
	obj, ok := item.(O)
	if !ok {
		return fmt.Errorf("watching %s: got a %T", f.query.Plural, item)
	}
	f.mirror.set(KeyOf(obj), value(obj))
	return nil
}
