package cache

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/herald-lb/herald/internal/kube/client"
)

// errorLog logs why a client's caches cannot read: once when it starts and once
// when it ends, however many caches retry however often.
type errorLog struct {
	mu          sync.Mutex
	refused     map[client.Query]bool // the API server answers, but does not serve these to us
	unreachable bool
}

// record takes the outcome of a list or a watch.
func (l *errorLog) record(ctx context.Context, q client.Query, err error) {
	if ctx.Err() != nil || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		return // we are stopping, or the reflector lists again
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	log := klog.Background()
	switch {
	case err == nil:
		if l.unreachable {
			log.Info("the API server answers again")
		}
		if l.refused[q] {
			log.Info("can read again", "resource", q.Plural)
		}
		l.unreachable = false
		delete(l.refused, q)
	case apierrors.IsForbidden(err) || apierrors.IsNotFound(err):
		if l.refused == nil {
			l.refused = map[client.Query]bool{}
		}
		if !l.refused[q] {
			log.Error(err, "cannot read; trying again until it works", "resource", q.Plural)
		}
		l.refused[q] = true
	case !l.unreachable:
		l.unreachable = true
		log.Error(err, "cannot read from the API server; going on with what was last seen", "resource", q.Plural)
	}
}
