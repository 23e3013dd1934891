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
	// drainTime is how long writes under way may take to finish when the term ends.
	drainTime = time.Second
	// doubtTime is how long after it was given up a write is feared to land.
	doubtTime = 5 * time.Second
)

// write runs the writers until the context ends and their last writes have been answered.
func (t *term) write(ctx context.Context) error {
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for d, ok := t.next(ctx); ok; d, ok = t.next(ctx) {
				err := t.carryOut(writing, d)
				t.finish(d.Service, err)
				if err != nil && !client.IsStale(err) {
					cache.Sleep(ctx, firstRetry) // so that a failing API server is not asked for thousands of Services at full speed
				}
			}
		})
	}
	<-ctx.Done()
	t.update(t.work.Broadcast)
	defer time.AfterFunc(drainTime, abandon).Stop()
	wg.Wait()

	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.lastDoubt) < doubtTime {
		return client.ErrWriteInFlight
	}
	return nil
}

// next waits for a decision. It reports false once the context has ended.
func (t *term) next(ctx context.Context) (allocator.Decision, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; ctx.Err() == nil; t.work.Wait() {
		if t.paused {
			continue
		}
		d, ok := t.allocator.Next()
		if ok {
			t.inFlight++
		}
		t.markIdle(t.inFlight == 0)
		if ok {
			t.work.Signal() // there may be more
			return d, true
		}
	}
	return allocator.Decision{}, false
}

func (t *term) markIdle(idle bool) {
	select {
	case <-t.idle:
		if !idle {
			t.idle, t.busySince = make(chan struct{}), time.Now()
		}
	default:
		if idle {
			close(t.idle)
		}
	}
}

func (t *term) carryOut(ctx context.Context, d allocator.Decision) error {
	if yielded, err := t.yieldToRival(ctx, d); yielded {
		return err
	}
	s := d.Service
	if err := t.send(ctx, s, kube.Assignment{KeepIngress: d.KeepIngress, Addresses: d.Addresses, Pool: d.Pool, Condition: d.Condition}); err != nil {
		return err
	}
	t.update(func() {
		if newest := t.Services.Get(s.Key); newest != nil && newest.UID == s.UID {
			t.fights.wrote(d, time.Now())
		}
	})
	t.announce(d)
	return nil
}

func (t *term) send(ctx context.Context, s *model.Service, a kube.Assignment) error {
	t.metrics.updates.Inc()
	err := t.status.SetAssignment(ctx, s, a)
	if err != nil && !client.IsStale(err) {
		t.metrics.updateErrors.Inc()
	}
	return err
}

// finish notes the end of a write. After a success the mirror's next version carries on.
func (t *term) finish(s *model.Service, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	if err == nil {
		return
	}
	if mayLand(err) {
		t.lastDoubt = time.Now()
	}
	if t.Services.Get(s.Key) != s {
		return // a newer version has taken this one's place
	}
	failures := t.failures[s.Key]
	t.failures[s.Key]++
	if failures == 0 && !client.IsStale(err) {
		t.Log.Warn("cannot write a Service's status; will try again", zap.Stringer("service", s.Key), zap.Error(err))
	}
	t.retryAfter(s, min(firstRetry<<min(failures, 10), lastRetry))
}

func (t *term) retryAfter(s *model.Service, delay time.Duration) *time.Timer {
	return time.AfterFunc(delay, func() { t.update(func() { t.allocator.Retry(s) }) })
}

// mayLand reports whether a write that returned this error may be stored nonetheless.
func mayLand(err error) bool {
	if errors.Is(err, kube.ErrNoEffect) {
		return false
	}
	var status *apierrors.StatusError
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError
}
