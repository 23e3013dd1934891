package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/reachability"
)

const (
	// clusterInterval is the least time between two rounds, and the wait after a failed one.
	clusterInterval = time.Second
	// orphanGrace covers a report that arrives before its Node does.
	orphanGrace = 5 * time.Second
	// maxSummarised is the most faults that a ConfigurationState spells out.
	maxSummarised = 10
)

// reconcileCluster does the work that concerns no one Service: it keeps the
// ConfigurationState objects and deletes the reports of nodes that are gone.
func (r *reconciler) reconcileCluster(ctx context.Context) {
	orphans := map[string]time.Time{}
	for r.clusterWake.Wait(ctx) {
		evaluator := r.evaluator()
		err := errors.Join(r.writeStates(ctx, wantedStates(evaluator.Config, evaluator.Speakers)), r.deleteOrphans(ctx, evaluator.Speakers, orphans))
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("cannot update the status objects; will try again", zap.Error(err))
		}
		if err != nil || len(orphans) > 0 {
			r.clusterWake.Raise()
		}
		cache.Sleep(ctx, clusterInterval)
	}
}

// deleteOrphans keeps in since when it first saw each report without its Node.
func (r *reconciler) deleteOrphans(ctx context.Context, speakers *reachability.Speakers, since map[string]time.Time) error {
	maps.DeleteFunc(since, func(node string, _ time.Time) bool { return !orphaned(speakers.On(node)) })
	for _, s := range speakers.All() {
		if !orphaned(s) {
			continue
		}
		if _, known := since[s.Node]; !known {
			since[s.Node] = time.Now()
		}
		if time.Since(since[s.Node]) < orphanGrace {
			continue
		}
		if err := r.Client.Delete(ctx, client.Speakers, model.Key{Namespace: r.Namespace, Name: s.Node}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting the report of node %s: %w", s.Node, err)
		}
		delete(since, s.Node)
	}
	return nil
}

func orphaned(s *reachability.Speaker) bool { return s != nil && s.State == reachability.StateNodeGone }

// state is what a ConfigurationState should say.
type state struct {
	node    string // empty for the controller's
	result  v1beta1.ConfigurationResult
	summary string
}

// wantedStates gives every speaker the controller's result, since all read the same objects with the same code.
func wantedStates(cfg *config.Config, speakers *reachability.Speakers) map[string]state {
	own := state{result: v1beta1.ConfigurationValid}
	var lines []string
	for _, f := range cfg.Faults {
		if f.Severity == config.Error {
			lines = append(lines, f.String())
		}
	}
	if more := len(lines) - maxSummarised; more > 0 {
		lines = append(lines[:maxSummarised], fmt.Sprintf("and %d more", more))
	}
	if len(lines) > 0 {
		own = state{result: v1beta1.ConfigurationInvalid, summary: strings.Join(lines, "; ")}
	}

	want := map[string]state{"controller": own}
	for _, s := range speakers.All() {
		name := objectName("speaker-" + s.Node)
		if s.Present() {
			want[name] = state{s.Node, own.result, own.summary}
		} else if s.State != reachability.StateNodeGone {
			want[name] = state{s.Node, v1beta1.ConfigurationUnknown, "the speaker is not known to be running"}
		}
	}
	return want
}

func (s state) labels() map[string]string {
	if s.node == "" {
		return map[string]string{managedByLabel: managedBy, v1beta1.LabelComponentType: "controller"}
	}
	return map[string]string{managedByLabel: managedBy, v1beta1.LabelComponentType: "speaker", v1beta1.LabelNodeName: labelValue(s.node)}
}

// apply edits a status, keeping the time of a condition that has not changed.
func (s state) apply(status *v1beta1.ConfigurationStateStatus) {
	c := metav1.Condition{Type: "configReconcilerValid", Status: metav1.ConditionTrue, Reason: "Reconciled", Message: s.summary}
	if s.node == "" {
		c.Type = "poolReconcilerValid"
	}
	switch s.result {
	case v1beta1.ConfigurationValid:
	case v1beta1.ConfigurationInvalid:
		c.Status, c.Reason = metav1.ConditionFalse, "ConfigurationError"
	case v1beta1.ConfigurationUnknown:
		c.Status, c.Reason = metav1.ConditionUnknown, "UnknownError"
	}
	status.Result, status.ErrorSummary = s.result, s.summary
	meta.SetStatusCondition(&status.Conditions, c)
}

func transformState(s *v1beta1.ConfigurationState) *v1beta1.ConfigurationState {
	s = s.DeepCopy()
	s.ManagedFields = nil
	return s
}

func (r *reconciler) writeStates(ctx context.Context, want map[string]state) error {
	for name, s := range want {
		if err := r.writeState(ctx, model.Key{Namespace: r.Namespace, Name: name}, s); err != nil {
			return fmt.Errorf("writing ConfigurationState %s: %w", name, err)
		}
	}
	for _, have := range r.caches.states.All() {
		if _, wanted := want[have.Name]; wanted || have.Labels[managedByLabel] != managedBy {
			continue
		}
		if err := r.Client.Delete(ctx, client.ConfigurationStates, client.KeyOf(have)); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting ConfigurationState %s: %w", have.Name, err)
		}
	}
	return nil
}

func (r *reconciler) writeState(ctx context.Context, key model.Key, want state) error {
	have := r.caches.states.Get(key)
	next := &v1beta1.ConfigurationState{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: want.labels()}}
	if have != nil {
		if len(have.OwnerReferences) > 0 {
			return nil // a pod of MetalLB's still writes it, and takes it along when it goes
		}
		next = have.DeepCopy()
		want.apply(&next.Status)
		if equality.Semantic.DeepEqual(have.Status, next.Status) {
			return nil
		}
	}
	r.Yield(ctx)
	if have == nil {
		if err := r.Client.Create(ctx, client.ConfigurationStates, next); err != nil {
			return err
		}
		want.apply(&next.Status)
	}
	return r.Client.Update(ctx, client.ConfigurationStates, next, "status")
}

func (r *reconciler) warnMisplaced(_ model.Key, _, m *reachability.Misplaced) {
	if m == nil {
		return
	}
	r.Log.Warn("a configuration object is in the wrong namespace and is ignored", zap.String("kind", string(m.Kind)), zap.Stringer("object", m.Key))
	about := corev1.ObjectReference{APIVersion: m.Kind.APIVersion(), Kind: string(m.Kind), Namespace: m.Namespace, Name: m.Name, UID: m.UID}
	r.Events.Warn(about, "WrongNamespace", m.Warning(r.Namespace)+".")
}
