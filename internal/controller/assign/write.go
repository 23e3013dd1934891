package assign

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
	// drainTime is how long writes under way may take to finish when leadership ends.
	drainTime = time.Second
	// lateWriteTime is how long after it was given up a write is feared to land.
	lateWriteTime = 5 * time.Second
)

// write runs the writers until the context ends and their last writes have been answered.
func (l *leader) write(ctx context.Context) error {
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for d, ok := l.next(ctx); ok; d, ok = l.next(ctx) {
				err := l.store(writing, d)
				l.finish(d.Service, err)
				if err != nil && !client.IsStale(err) {
					cache.Sleep(ctx, firstRetry) // so that a failing API server is not asked for thousands of Services at full speed
				}
			}
		})
	}
	<-ctx.Done()
	l.update(l.work.Broadcast)
	defer time.AfterFunc(drainTime, abandon).Stop()
	wg.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lastUnanswered) < lateWriteTime {
		return client.ErrWriteInFlight
	}
	return nil
}

// next waits for a decision. It reports false once the context has ended.
func (l *leader) next(ctx context.Context) (allocator.Decision, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; ctx.Err() == nil; l.work.Wait() {
		if l.paused {
			continue
		}
		d, ok := l.allocator.Next()
		if ok {
			l.inFlight++
		}
		l.markIdle(l.inFlight == 0)
		if ok {
			l.work.Signal() // there may be more
			return d, true
		}
	}
	return allocator.Decision{}, false
}

func (l *leader) markIdle(idle bool) {
	select {
	case <-l.idle:
		if !idle {
			l.idle, l.busySince = make(chan struct{}), time.Now()
		}
	default:
		if idle {
			close(l.idle)
		}
	}
}

func (l *leader) store(ctx context.Context, d allocator.Decision) error {
	if yielded, err := l.yieldToRival(ctx, d); yielded {
		return err
	}
	s := d.Service
	if err := l.send(ctx, s, kube.Assignment{KeepIngress: d.KeepIngress, Addresses: d.Addresses, Pool: d.Pool, Condition: d.Condition}); err != nil {
		return err
	}
	l.update(func() {
		if newest := l.Services.Get(s.Key); newest != nil && newest.UID == s.UID {
			l.detector.wrote(d, time.Now())
		}
	})
	l.recordEvents(d)
	return nil
}

func (l *leader) send(ctx context.Context, s *model.Service, a kube.Assignment) error {
	l.metrics.updates.Inc()
	err := l.status.SetAssignment(ctx, s, a)
	if err != nil && !client.IsStale(err) {
		l.metrics.updateErrors.Inc()
	}
	return err
}

// finish notes the end of a write. After a success the cache's next version carries on.
func (l *leader) finish(s *model.Service, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight--
	if err == nil {
		return
	}
	if mayLand(err) {
		l.lastUnanswered = time.Now()
	}
	if l.Services.Get(s.Key) != s {
		return // a newer version has taken this one's place
	}
	failures := l.failures[s.Key]
	l.failures[s.Key]++
	if failures == 0 && !client.IsStale(err) {
		l.Log.Warn("cannot write a Service's status; will try again", zap.Stringer("service", s.Key), zap.Error(err))
	}
	l.retryAfter(s, min(firstRetry<<min(failures, 10), lastRetry))
}

func (l *leader) retryAfter(s *model.Service, delay time.Duration) *time.Timer {
	return time.AfterFunc(delay, func() { l.update(func() { l.allocator.Retry(s) }) })
}

// mayLand reports whether a write that returned this error may be stored nonetheless.
func mayLand(err error) bool {
	if errors.Is(err, kube.ErrNoEffect) {
		return false
	}
	var status *apierrors.StatusError
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError
}
