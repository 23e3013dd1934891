package assign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// housekeepingPause spaces out work that follows every change but need not keep up with each.
	housekeepingPause = time.Second
	// echoTime is how long assigning waits for a new range to be stored and seen
	// before it goes on with the other pools.
	echoTime = 5 * time.Second
)

var errMemoryMoved = errors.New("the ConfigMap has changed since the configuration was built")

// followPools hands each configuration to the allocator, and keeps the ConfigMap
// herald-pools in step with it.
//
// A pool is used only once the configuration itself shows its ranges as stored. So if
// it is deleted at any moment after its first address went out, the range is remembered.
func (t *term) followPools(ctx context.Context) {
	changed := cache.NewSignal()
	defer t.Config.Subscribe(func(*config.Config) { changed.Raise() })()
	var wg sync.WaitGroup
	defer wg.Wait()
	t.awaitStoredMemory(ctx, changed)
	wg.Go(func() { t.reportUsage(ctx, changed) })

	var applied *config.Config
	var patience <-chan time.Time // runs while assigning is held up for a new range
	failing := false
	for {
		c := t.Config.Current()
		if c != applied {
			if applied = c; t.apply(c, !failing) {
				patience = nil
			} else if patience == nil {
				patience = time.After(echoTime)
			}
		}
		var retry <-chan time.Time
		if err := t.remember(ctx, c); err == nil {
			failing = false
		} else if retry = time.After(housekeepingPause); !errors.Is(err, errMemoryMoved) && ctx.Err() == nil {
			if !failing {
				t.Log.Error("cannot store the pools' ranges; new ones are not used until that works", zap.Error(err))
			}
			failing = true
			t.resume()
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		case <-patience:
			patience = nil
			t.resume()
		}
	}
}

// awaitStoredMemory keeps a new leader whose configuration lags from using a range that
// the last one has already forgotten.
func (t *term) awaitStoredMemory(ctx context.Context, changed cache.Signal) {
	for {
		var stored corev1.ConfigMap
		err := t.Client.Get(ctx, client.ConfigMaps, t.memoryKey(), &stored)
		if err != nil || config.ParseMemory(stored.Data).Equal(t.Config.Current().Memory()) || !changed.Wait(ctx) {
			return // remember reports an error that lasts
		}
	}
}

func (t *term) memoryKey() model.Key {
	return model.Key{Namespace: t.Namespace, Name: api.PoolMemoryConfigMap}
}

// apply gives the allocator a configuration, and reports whether assigning goes on.
// If it may wait, it does so for new ranges, to spare Services a detour through PoolNotRecorded.
func (t *term) apply(c *config.Config, mayWait bool) (running bool) {
	var unrecorded []string
	for _, pool := range c.Pools {
		if !c.MemoryUnreadable() && slices.ContainsFunc(pool.Ranges, func(r netipx.IPRange) bool { return !c.Memory().Covers(r) }) {
			unrecorded = append(unrecorded, pool.Name)
		}
	}
	running = len(unrecorded) == 0 || !mayWait
	t.update(func() {
		t.allocator.SetConfig(c, unrecorded...)
		t.paused = !running
	})
	t.usageChanged.Raise()
	return running
}

func (t *term) resume() { t.update(func() { t.paused = false }) }

// remember stores what should be remembered under the configuration that the allocator has.
func (t *term) remember(ctx context.Context, c *config.Config) error {
	t.mu.Lock()
	want := c.Remember(t.allocator.InUse)
	t.mu.Unlock()
	if want.Equal(c.Memory()) {
		return nil
	}
	key := t.memoryKey()
	stored := &corev1.ConfigMap{}
	err := t.Client.Get(ctx, client.ConfigMaps, key, stored)
	switch {
	case apierrors.IsNotFound(err):
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: want.Data()}
		err = t.Client.Create(ctx, client.ConfigMaps, stored)
	case err != nil:
	case !config.ParseMemory(stored.Data).Equal(c.Memory()):
		return errMemoryMoved // writing now could drop a range that c has not heard of
	default:
		stored.Data = want.Data()
		err = t.Client.Update(ctx, client.ConfigMaps, stored)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errMemoryMoved
	}
	if err != nil {
		return fmt.Errorf("ConfigMap %s: %w", key, err)
	}
	return nil
}
