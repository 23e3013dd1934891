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
	// storeTimeout is how long assigning waits for a new range to be stored and seen
	// before it goes on with the other pools.
	storeTimeout = 5 * time.Second
)

var errMemoryMoved = errors.New("the ConfigMap has changed since the configuration was built")

// syncPools hands each configuration to the allocator, and keeps the ConfigMap
// herald-pools in step with it.
//
// A pool is used only once the configuration itself shows its ranges as stored. So if
// it is deleted at any moment after its first address went out, the range is remembered.
func (l *leader) syncPools(ctx context.Context) {
	changed := cache.NewSignal()
	defer l.Config.Subscribe(func(*config.Config) { changed.Raise() })()
	var wg sync.WaitGroup
	defer wg.Wait()
	l.awaitStoredMemory(ctx, changed)
	wg.Go(func() { l.reportUsage(ctx, changed) })

	var applied *config.Config
	var timeout <-chan time.Time // runs while assigning is held up for a new range
	failing := false
	for {
		c := l.Config.Current()
		if c != applied {
			if applied = c; l.apply(c, !failing) {
				timeout = nil
			} else if timeout == nil {
				timeout = time.After(storeTimeout)
			}
		}
		var retry <-chan time.Time
		if err := l.remember(ctx, c); err == nil {
			failing = false
		} else if retry = time.After(housekeepingPause); !errors.Is(err, errMemoryMoved) && ctx.Err() == nil {
			if !failing {
				l.Log.Error("cannot store the pools' ranges; new ones are not used until that works", zap.Error(err))
			}
			failing = true
			l.resume()
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		case <-timeout:
			timeout = nil
			l.resume()
		}
	}
}

// awaitStoredMemory keeps a new leader whose configuration lags from using a range that
// the last one has already forgotten.
func (l *leader) awaitStoredMemory(ctx context.Context, changed cache.Signal) {
	for {
		var stored corev1.ConfigMap
		err := l.Client.Get(ctx, client.ConfigMaps, l.memoryKey(), &stored)
		if err != nil || config.ParseMemory(stored.Data).Equal(l.Config.Current().Memory()) || !changed.Wait(ctx) {
			return // remember reports an error that lasts
		}
	}
}

func (l *leader) memoryKey() model.Key {
	return model.Key{Namespace: l.Namespace, Name: api.PoolMemoryConfigMap}
}

// apply gives the allocator a configuration, and reports whether assigning goes on.
// If it may wait, it does so for new ranges, to spare Services a detour through PoolNotRecorded.
func (l *leader) apply(c *config.Config, mayWait bool) (running bool) {
	var unrecorded []string
	for _, pool := range c.Pools {
		if !c.MemoryUnreadable() && slices.ContainsFunc(pool.Ranges, func(r netipx.IPRange) bool { return !c.Memory().Covers(r) }) {
			unrecorded = append(unrecorded, pool.Name)
		}
	}
	running = len(unrecorded) == 0 || !mayWait
	l.updateUsage(func() {
		l.allocator.SetConfig(c, unrecorded...)
		l.paused = !running
	})
	return running
}

func (l *leader) resume() { l.update(func() { l.paused = false }) }

// remember stores what should be remembered under the configuration that the allocator has.
func (l *leader) remember(ctx context.Context, c *config.Config) error {
	l.mu.Lock()
	want := c.Remember(l.allocator.InUse)
	l.mu.Unlock()
	if want.Equal(c.Memory()) {
		return nil
	}
	key := l.memoryKey()
	stored := &corev1.ConfigMap{}
	err := l.Client.Get(ctx, client.ConfigMaps, key, stored)
	switch {
	case apierrors.IsNotFound(err):
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: want.Data()}
		err = l.Client.Create(ctx, client.ConfigMaps, stored)
	case err != nil:
	case !config.ParseMemory(stored.Data).Equal(c.Memory()):
		return errMemoryMoved // writing now could drop a range that c has not heard of
	default:
		stored.Data = want.Data()
		err = l.Client.Update(ctx, client.ConfigMaps, stored)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errMemoryMoved
	}
	if err != nil {
		return fmt.Errorf("ConfigMap %s: %w", key, err)
	}
	return nil
}
