package cache

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/herald-lb/herald/internal/kube/client"
)

// troubles logs why a client's caches cannot read: once when it starts and once
// when it ends, however many caches retry however often.
type troubles struct {
	mu      sync.Mutex
	refused map[client.Query]bool // the API server answers, but does not serve these to us
	away    bool
}

// note takes the outcome of a list or a watch.
func (t *troubles) note(ctx context.Context, q client.Query, err error) {
	if ctx.Err() != nil || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return // we are stopping, or the reflector lists again
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	log := klog.Background()
	switch {
	case err == nil:
		if t.away {
			log.Info("the API server answers again")
		}
		if t.refused[q] {
			log.Info("can read again", "resource", q.Plural)
		}
		t.away = false
		delete(t.refused, q)
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		if t.refused == nil {
			t.refused = map[client.Query]bool{}
		}
		if !t.refused[q] {
			log.Error(err, "cannot read; trying again until it works", "resource", q.Plural)
		}
		t.refused[q] = true
	case !t.away:
		t.away = true
		log.Error(err, "cannot read from the API server; going on with what was last seen", "resource", q.Plural)
	}
}
