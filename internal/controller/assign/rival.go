package assign

import (
	"context"
	"hash/maphash"
	"strconv"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// rewritesAllowed is how often a status is put right before the controller backs off.
	rewritesAllowed = 3
	firstBackOff    = 15 * time.Second
	lastBackOff     = 8 * time.Minute
	// rivalExpiry is how long a status must be left alone for its rival to be forgotten.
	rivalExpiry = time.Minute
)

// rivalDetector notices when somebody keeps undoing the controller's writes. The sign is
// having to write the very same status twice in a row, whichever part of it was undone.
type rivalDetector struct {
	seed    maphash.Seed
	written map[model.Key]uint64 // a digest of the last decision stored
	rivals  map[model.Key]*rival
}

type rival struct {
	rewrites   int
	quietUntil time.Time
	named      bool        // during this back-off
	retry      *time.Timer // ends the back-off for the newest version of the Service
}

func newRivalDetector() *rivalDetector {
	return &rivalDetector{maphash.MakeSeed(), map[model.Key]uint64{}, map[model.Key]*rival{}}
}

// digest covers the addresses too, since the message lists them.
func (f *rivalDetector) digest(d allocator.Decision) uint64 {
	return maphash.String(f.seed, d.Condition.Message)
}

// wrote notes a decision that has been stored.
func (f *rivalDetector) wrote(d allocator.Decision, now time.Time) {
	key, digest := d.Service.Key, f.digest(d)
	if f.written[key] != digest {
		f.written[key] = digest
		delete(f.rivals, key)
		return
	}
	r := f.rivals[key]
	if r == nil || now.Sub(r.quietUntil) > rivalExpiry {
		r = &rival{}
		f.rivals[key] = r
	}
	r.rewrites++
	r.quietUntil, r.named = now, false
	if excess := r.rewrites - rewritesAllowed; excess >= 0 {
		r.quietUntil = now.Add(min(firstBackOff<<min(excess, 10), lastBackOff))
	}
}

// blocking returns the rival that a decision must wait for, or nil. A decision that
// differs from the contested one, as after an owner's edit, never waits.
func (f *rivalDetector) blocking(d allocator.Decision, now time.Time) *rival {
	if r := f.rivals[d.Service.Key]; r != nil && now.Before(r.quietUntil) && f.written[d.Service.Key] == f.digest(d) {
		return r
	}
	return nil
}

func (f *rivalDetector) forget(key model.Key) {
	delete(f.written, key)
	delete(f.rivals, key)
}

// yieldToRival holds back a decision that would only be overwritten again, and names
// the rival instead. The decision's addresses stay reserved meanwhile.
func (l *leader) yieldToRival(ctx context.Context, d allocator.Decision) (yielded bool, err error) {
	s := d.Service
	l.mu.Lock()
	r := l.detector.blocking(d, time.Now())
	if r == nil {
		l.mu.Unlock()
		return false, nil
	}
	if l.Services.Get(s.Key) == s {
		if r.retry != nil {
			r.retry.Stop()
		}
		r.retry = l.retryAfter(s, time.Until(r.quietUntil))
	}
	named, first := r.named, r.rewrites == rewritesAllowed
	l.mu.Unlock()
	if named {
		return true, nil
	}

	overIngress := !d.KeepIngress && (len(d.Gained)+len(d.Lost) > 0 || s.ForeignIngress)
	who := "Another program"
	if overIngress && s.StatusManager != "" {
		who = "The field manager " + strconv.Quote(s.StatusManager)
	}
	message := who + " keeps rewriting this Service's status, so Herald is backing off; turn the other load balancer off, or give each its own spec.loadBalancerClass."
	// While the addresses are right, the condition stays: it is the record of their grant.
	if overIngress {
		condition := model.Condition{Status: metav1.ConditionFalse, Reason: string(allocator.RivalController), Message: message}
		if err := l.send(ctx, s, kube.Assignment{KeepIngress: true, Condition: condition}); err != nil {
			return true, err
		}
	}
	l.update(func() { first, r.named = first && !r.named, true }) // another writer may have got here meanwhile
	if first {
		l.Events.Warn(kube.ServiceRef(s), string(allocator.RivalController), message)
		l.Log.Warn("backing off from a rival", zap.Stringer("service", s.Key), zap.String("detail", message))
	}
	return true, nil
}
