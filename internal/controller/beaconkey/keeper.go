// Package beaconkey keeps the Secret with the key that speakers sign their beacons with.
package beaconkey

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/model"
)

// RotateAnnotation on the Secret, with any value, asks for a new key. It is removed when the rotation starts.
const RotateAnnotation = api.HeraldPrefix + "rotate"

const (
	// overlap is the time that speakers get to see each step of a rotation.
	overlap  = 30 * time.Second
	retryGap = time.Second
)

// Keeper creates the Secret and rotates its key.
type Keeper struct {
	client *client.Client
	caches *cache.Factory
	key    model.Key
	log    *zap.Logger
}

// New returns a Keeper for the Secret in a namespace.
func New(c *client.Client, caches *cache.Factory, namespace string, log *zap.Logger) *Keeper {
	return &Keeper{client: c, caches: caches, key: model.Key{Namespace: namespace, Name: api.BeaconKeySecret}, log: log}
}

// Run keeps the Secret until ctx ends. Only one controller at a time should run it.
func (k *Keeper) Run(ctx context.Context) error {
	secrets := cache.New(k.caches, client.Named(client.Secrets, k.key.Namespace, k.key.Name), (*corev1.Secret).DeepCopy)
	changed := cache.NewSignal()
	defer cache.Notify(secrets, changed)()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { cache.RunAll(ctx, secrets) })
	_ = cache.WaitSynced(ctx, secrets) // it fails only once ctx has ended

	var seen history
	for ctx.Err() == nil {
		var again <-chan time.Time
		if wait := k.keep(ctx, secrets.Get(k.key), &seen); wait > 0 {
			again = time.After(wait)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
		}
	}
	return nil
}

// keep takes the next step, and returns when to look again if nothing changes.
func (k *Keeper) keep(ctx context.Context, stored *corev1.Secret, seen *history) time.Duration {
	next, wait, err := seen.plan(time.Now(), stored)
	if err != nil {
		k.log.Warn("speakers cannot use the beacon key Secret: correct it, or delete it to get a new one", zap.String("secret", k.key.Name), zap.Error(err))
	}
	if next == nil {
		return wait
	}
	if stored == nil {
		next.Namespace, next.Name = k.key.Namespace, k.key.Name
		err = k.client.Create(ctx, client.Secrets, next)
	} else {
		err = k.client.Update(ctx, client.Secrets, next)
	}
	if err != nil {
		if ctx.Err() == nil {
			k.log.Warn("cannot write the beacon key Secret", zap.String("secret", k.key.Name), zap.Error(err))
		}
		return retryGap
	}
	k.log.Info("wrote the beacon key Secret", zap.String("secret", k.key.Name), zap.Bool("rotating", rotating(next.Data)))
	return 0
}

// history is the last usable content of the Secret, and since when it has been there.
type history struct {
	data  map[string][]byte
	since time.Time
	// retired has the keys that were replaced, and whether their return still starts a rotation.
	// It does so once, to keep out of a fight with whatever put the key back.
	retired map[string]bool
}

// plan returns what to store in place of stored, which is nil if there is no Secret.
// If there is nothing to store yet, it returns how long that stays so, or zero for ever.
func (h *history) plan(now time.Time, stored *corev1.Secret) (next *corev1.Secret, wait time.Duration, err error) {
	if stored == nil {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app.kubernetes.io/managed-by": "herald"}},
			Data:       h.replacement(),
		}, 0, nil
	}
	next = stored.DeepCopy()
	if len(next.Data) == 0 {
		next.Data = h.replacement()
		return next, 0, nil
	}
	if _, err := beacon.ParseKeyring(stored.Data); err != nil {
		return nil, 0, fmt.Errorf("reading the keys: %w", err)
	}
	if !maps.EqualFunc(h.data, stored.Data, bytes.Equal) {
		h.retire(stored.Data)
		h.data, h.since = stored.Data, now
	}

	_, rotate := stored.Annotations[RotateAnnotation]
	if key := string(stored.Data[beacon.FieldKey]); h.retired[key] {
		// An older copy of the Secret is back, and its key may have been replaced because it leaked.
		h.retired[key], rotate = false, rotate || !has(stored.Data, beacon.FieldNextKey)
	}
	switch wait = h.since.Add(overlap).Sub(now); {
	case rotate:
		delete(next.Annotations, RotateAnnotation)
		next.Data[beacon.FieldNextKey] = random()
	case !rotating(stored.Data):
		return nil, 0, nil
	case wait > 0:
		return nil, wait, nil
	case has(stored.Data, beacon.FieldNextKey):
		next.Data[beacon.FieldPreviousKey] = stored.Data[beacon.FieldKey]
		next.Data[beacon.FieldKey] = stored.Data[beacon.FieldNextKey]
		delete(next.Data, beacon.FieldNextKey)
	default:
		delete(next.Data, beacon.FieldPreviousKey)
	}
	return next, 0, nil
}

// retire notes the key that a rotation has just replaced.
func (h *history) retire(next map[string][]byte) {
	old := h.data[beacon.FieldKey]
	if _, known := h.retired[string(old)]; !known && len(old) > 0 && bytes.Equal(old, next[beacon.FieldPreviousKey]) {
		if h.retired == nil {
			h.retired = map[string]bool{}
		}
		h.retired[string(old)] = true
	}
}

// replacement is the content for a Secret that has gone. Running speakers still sign with
// the old key, and whoever deleted it probably wants a new one, so it starts a rotation.
func (h *history) replacement() map[string][]byte {
	if h.data == nil {
		return map[string][]byte{beacon.FieldCluster: random(), beacon.FieldKey: random()}
	}
	return map[string][]byte{
		beacon.FieldCluster: h.data[beacon.FieldCluster],
		beacon.FieldKey:     h.data[beacon.FieldKey],
		beacon.FieldNextKey: random(),
	}
}

func rotating(data map[string][]byte) bool {
	return has(data, beacon.FieldNextKey) || has(data, beacon.FieldPreviousKey)
}

func has(data map[string][]byte, field string) bool { return len(bytes.TrimSpace(data[field])) > 0 }

// random returns text with at least 128 random bits.
func random() []byte { return []byte(rand.Text()) }
