package assign

import (
	"context"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// leavers takes Herald's conditions and annotation off Services that have changed to
// another type. To the mirror such a Service looks deleted, so each is looked up.
type leavers struct {
	*Loop
	added cache.Signal

	mu   sync.Mutex
	keys map[model.Key]struct{}
}

func newLeavers(l *Loop) *leavers { return &leavers{Loop: l, added: cache.NewSignal()} }

func (l *leavers) add(key model.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keys == nil {
		l.keys = map[model.Key]struct{}{}
	}
	l.keys[key] = struct{}{}
	l.added.Raise()
}

func (l *leavers) take() map[model.Key]struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := l.keys
	l.keys = nil
	return keys
}

func (l *leavers) run(ctx context.Context) {
	l.findMissed(ctx)
	for l.added.Wait(ctx) {
		for key := range l.take() {
			l.WaitIdle(ctx)
			err := l.clean(ctx, key)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				l.Log.Debug("cannot clean up after a change of type; will try again", zap.Stringer("service", key), zap.Error(err))
				l.add(key)
				cache.Sleep(ctx, housekeepingPause)
			}
		}
	}
}

// findMissed looks once for Services that changed their type while no replica led.
func (l *leavers) findMissed(ctx context.Context) {
	for {
		l.WaitIdle(ctx)
		_, err := client.Each(ctx, l.Client, cache.OtherServices, func(s *corev1.Service) {
			if needsCleaning(s) {
				l.add(client.KeyOf(s))
			}
		})
		if err == nil || !cache.Sleep(ctx, housekeepingPause) {
			return
		}
	}
}

func (l *leavers) clean(ctx context.Context, key model.Key) error {
	var s corev1.Service
	err := l.Client.Get(ctx, client.Services, key, &s)
	if client.IsStale(err) {
		return nil // it really was deleted
	}
	if err != nil || !needsCleaning(&s) {
		return err
	}
	return l.status.Clear(ctx, key, s.ResourceVersion)
}

func needsCleaning(s *corev1.Service) bool {
	has := func(conditionType string) bool {
		return meta.FindStatusCondition(s.Status.Conditions, conditionType) != nil
	}
	return s.Spec.Type != corev1.ServiceTypeLoadBalancer && (has(api.ConditionAssigned) || has(api.ConditionAnnounced))
}
