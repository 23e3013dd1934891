package assign

import (
	"context"
	"strings"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
)

// MetalLB's Event reasons, spelt as it spells them.
const (
	eventAllocated        = "IPAllocated"
	eventCleared          = "ClearAssignment"
	eventSecondFailed     = "AdditionalAssignFailed"
	eventAllocationFailed = "AllocationFailed"
	eventRequestFailed    = "LoadBalancerFailed"
	eventDeprecated       = "deprecatedAnnotation"
	eventOneClusterIP     = "not enough clusterips"
	eventNoClusterIP      = "noclusterIPsIPFamily"
)

// Herald's own.
const (
	eventEvicted      = "AddressConflict"
	eventIgnored      = "InputIgnored"
	eventBadObject    = "InvalidConfiguration"
	eventDoubtfulSpec = "ConfigurationWarning"
)

// announce tells of a decision that has been written. It compares with the condition
// that was there before, so a restart or a change to something else repeats nothing.
func (t *term) announce(d allocator.Decision) {
	s, about := d.Service, kube.ServiceRef(d.Service)
	if d.Evicted != nil {
		t.Events.Warn(about, eventEvicted, d.Evicted.Message)
	}
	if len(d.Lost) > 0 {
		t.Events.Normal(about, eventCleared, "Released "+allocator.JoinAddresses(d.Lost))
		t.Log.Info("released", zap.Stringer("service", s.Key), zap.Stringers("addresses", d.Lost))
	}
	if len(d.Gained) > 0 {
		t.Events.Normal(about, eventAllocated, "Assigned "+allocator.JoinAddresses(d.Gained))
		t.Log.Info("assigned", zap.Stringer("service", s.Key), zap.Stringers("addresses", d.Gained))
	}
	for _, warning := range d.Warnings {
		if !strings.Contains(s.Assigned.Message, warning) {
			t.Events.Warn(about, string(allocator.AddressReserved), warning)
		}
	}
	if d.Problem != nil && d.Problem.Reason != allocator.AddressExchange && !strings.Contains(s.Assigned.Message, d.Problem.Message) {
		t.announceProblem(d)
	}
	for _, note := range d.Request.Notes {
		if !strings.Contains(s.Assigned.Message, note) {
			t.Events.Warn(about, eventIgnored, note)
		}
	}
	if len(d.Request.Legacy) > 0 && (len(d.Gained) > 0 || s.Assigned.Status == "") {
		t.Events.Warn(about, eventDeprecated, strings.Join(d.Request.Legacy, ", ")+": this prefix works, but the present one is "+api.MetalLBPrefix)
	}
}

func (t *term) announceProblem(d allocator.Decision) {
	s := d.Service
	record, reason := t.Events.Warn, eventRequestFailed
	switch {
	case d.Problem.Reason == allocator.NoClusterIP && len(s.Families) == 0:
		reason = eventNoClusterIP
	case d.Problem.Reason == allocator.NoClusterIP:
		reason = eventOneClusterIP
	case d.Problem.Reason == allocator.AddressReserved:
		reason = string(allocator.AddressReserved)
	case len(d.Addresses) == 0:
		reason = eventAllocationFailed
	case len(d.Addresses) < len(s.Families) && s.FamilyPolicy == corev1.IPFamilyPolicyPreferDualStack && d.Request.Problem == nil:
		record, reason = t.Events.Normal, eventSecondFailed
	}
	record(kube.ServiceRef(s), reason, d.Problem.Message)
	t.Log.Info("a Service lacks what it asks for", zap.Stringer("service", s.Key),
		zap.String("reason", string(d.Problem.Reason)), zap.String("detail", d.Problem.Message))
}

// reportFaults puts an Event on a configuration object for each fault that appears in it.
func (t *term) reportFaults(ctx context.Context) {
	changed := cache.NewSignal()
	defer t.Config.Subscribe(func(*config.Config) { changed.Raise() })()
	defer cache.Notify(t.Nodes, changed)()
	var reported map[config.Fault]bool
	for changed.Raise(); changed.Wait(ctx); cache.Sleep(ctx, housekeepingPause) {
		c, present := t.Config.Current(), map[config.Fault]bool{}
		for _, f := range append(c.NodeFaults(t.Nodes.All()), c.Faults...) {
			if present[f] = true; reported[f] {
				continue
			}
			reason := eventDoubtfulSpec
			if f.Severity == config.Error {
				reason = eventBadObject
			}
			about := corev1.ObjectReference{APIVersion: f.Kind.APIVersion(), Kind: string(f.Kind), Namespace: t.Namespace, Name: f.Name, UID: f.UID}
			t.Events.Warn(about, reason, f.Detail())
		}
		reported = present
	}
}
