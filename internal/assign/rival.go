package assign

import (
	"context"
	"fmt"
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
	// rivalMemory is how long a Service must be left in peace for its rival to be forgotten.
	rivalMemory = 2 * lastBackOff
)

// rival is the history of a Service whose addresses somebody else has overwritten.
type rival struct {
	rewrites    int
	lastRewrite time.Time
	quietUntil  time.Time
	named       bool // in the condition, during this back-off
	// timer ends the back-off for the newest version of the Service.
	timer *time.Timer
}

// countRewrite notes that a Service's addresses have been put back.
func (t *term) countRewrite(d allocator.Decision) {
	contested := d.Overwritten || d.Service.Assigned.Reason == string(allocator.RivalController)
	if !contested || !changesIngress(d) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r, now := t.rivals[d.Service.Key], time.Now()
	if r == nil || now.Sub(r.lastRewrite) > rivalMemory {
		r = &rival{}
		t.rivals[d.Service.Key] = r
	}
	r.rewrites++
	r.lastRewrite, r.named = now, false
	if excess := r.rewrites - rewritesAllowed; excess >= 0 {
		r.quietUntil = now.Add(min(firstBackOff<<min(excess, 10), lastBackOff))
	}
}

// yieldToRival holds back a decision that would only go on with a fight over the status,
// and names the rival instead. The decision's addresses stay reserved meanwhile.
func (t *term) yieldToRival(ctx context.Context, d allocator.Decision) (yielded bool, err error) {
	s := d.Service
	known := s.Assigned.Reason == string(allocator.RivalController)
	// A duplicate is never left standing, and the owner's own edits are no fight.
	if !changesIngress(d) || d.Evicted != nil || !d.Overwritten && !known {
		return false, nil
	}
	t.mu.Lock()
	r := t.rivals[s.Key]
	if r == nil || time.Now().After(r.quietUntil) {
		t.mu.Unlock()
		return false, nil
	}
	if r.timer != nil {
		r.timer.Stop()
	}
	r.timer = t.retryAfter(s, time.Until(r.quietUntil))
	named, rewrites := r.named, r.rewrites
	t.mu.Unlock()
	if named {
		return true, nil
	}

	who := "Another program"
	if s.StatusManager != "" {
		who = "The field manager " + strconv.Quote(s.StatusManager)
	}
	message := fmt.Sprintf("%s keeps rewriting status.loadBalancer, so Herald is backing off; turn the other load balancer off, or give each its own spec.loadBalancerClass.", who)
	condition := model.Condition{Status: metav1.ConditionFalse, Reason: string(allocator.RivalController), Message: message}
	if err := t.send(ctx, s, kube.Assignment{KeepIngress: true, Condition: condition}); err != nil {
		return true, err
	}
	t.update(func() { r.named = true })
	if rewrites == rewritesAllowed {
		t.Events.Warn(kube.ServiceRef(s), string(allocator.RivalController), message)
		t.Log.Warn("another program keeps rewriting a Service's status", zap.Stringer("service", s.Key), zap.String("manager", s.StatusManager))
	}
	return true, nil
}

func changesIngress(d allocator.Decision) bool {
	return !d.KeepIngress && (len(d.Gained)+len(d.Lost) > 0 || d.Service.ForeignIngress)
}
