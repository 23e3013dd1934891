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
	eventEvicted       = "AddressConflict"
	eventIgnored       = "InputIgnored"
	eventConfigError   = "InvalidConfiguration"
	eventConfigWarning = "ConfigurationWarning"
)

// recordEvents tells of a decision that has been written. It compares with the condition
// that was there before, so a restart or a change to something else repeats nothing.
func (l *leader) recordEvents(d allocator.Decision) {
	s, about := d.Service, kube.ServiceRef(d.Service)
	if d.Evicted != nil {
		l.Events.Warn(about, eventEvicted, d.Evicted.Message)
	}
	if len(d.Lost) > 0 {
		l.Events.Normal(about, eventCleared, "Released "+allocator.JoinAddresses(d.Lost))
		l.Log.Info("released", zap.Stringer("service", s.Key), zap.Stringers("addresses", d.Lost))
	}
	if len(d.Gained) > 0 {
		l.Events.Normal(about, eventAllocated, "Assigned "+allocator.JoinAddresses(d.Gained))
		l.Log.Info("assigned", zap.Stringer("service", s.Key), zap.Stringers("addresses", d.Gained))
	}
	for _, warning := range d.Warnings {
		if !strings.Contains(s.Assigned.Message, warning) {
			l.Events.Warn(about, string(allocator.AddressReserved), warning)
		}
	}
	if d.Cause != nil && d.Cause.Reason != allocator.AddressExchange && !strings.Contains(s.Assigned.Message, d.Cause.Message) {
		l.recordCause(d)
	}
	for _, note := range d.Request.Notes {
		if !strings.Contains(s.Assigned.Message, note) {
			l.Events.Warn(about, eventIgnored, note)
		}
	}
	if len(d.Request.Legacy) > 0 && (len(d.Gained) > 0 || s.Assigned.Status == "") {
		l.Events.Warn(about, eventDeprecated, strings.Join(d.Request.Legacy, ", ")+": this prefix works, but the present one is "+api.MetalLBPrefix)
	}
}

func (l *leader) recordCause(d allocator.Decision) {
	s := d.Service
	record, reason := l.Events.Warn, eventRequestFailed
	switch {
	case d.Cause.Reason == allocator.NoClusterIP && len(s.Families) == 0:
		reason = eventNoClusterIP
	case d.Cause.Reason == allocator.NoClusterIP:
		reason = eventOneClusterIP
	case d.Cause.Reason == allocator.AddressReserved:
		reason = string(allocator.AddressReserved)
	case len(d.Addresses) == 0:
		reason = eventAllocationFailed
	case len(d.Addresses) < len(s.Families) && s.FamilyPolicy == corev1.IPFamilyPolicyPreferDualStack && d.Request.Invalid == nil:
		record, reason = l.Events.Normal, eventSecondFailed
	}
	record(kube.ServiceRef(s), reason, d.Cause.Message)
	l.Log.Info("a Service lacks what it asks for", zap.Stringer("service", s.Key),
		zap.String("reason", string(d.Cause.Reason)), zap.String("detail", d.Cause.Message))
}

// reportFaults puts an Event on a configuration object for each fault that appears in it.
func (l *leader) reportFaults(ctx context.Context) {
	changed := cache.NewSignal()
	defer l.Config.Subscribe(func(*config.Config) { changed.Raise() })()
	defer cache.Notify(l.Nodes, changed)()
	var reported map[config.Fault]bool
	for changed.Raise(); changed.Wait(ctx); cache.Sleep(ctx, housekeepingPause) {
		c, present := l.Config.Current(), map[config.Fault]bool{}
		for _, f := range append(c.NodeFaults(l.Nodes.All()), c.Faults...) {
			if present[f] = true; reported[f] {
				continue
			}
			reason := eventConfigWarning
			if f.Severity == config.Error {
				reason = eventConfigError
			}
			about := corev1.ObjectReference{APIVersion: f.Kind.APIVersion(), Kind: string(f.Kind), Namespace: l.Namespace, Name: f.Name, UID: f.UID}
			l.Events.Warn(about, reason, f.Detail())
		}
		reported = present
	}
}
