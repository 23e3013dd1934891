// Package kube writes Services' status and Events, and watches for MetalLB's pods. Its
// subpackages hold the client, the caches that the loops read, and leader election.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// ErrNoEffect means that the API server accepted a write and stored nothing new,
// as when an admission webhook undoes it. No watch will report such a write.
var ErrNoEffect = errors.New("the API server accepted the write, but the Service did not change")

// StatusWriter is the one writer of Services' status.
//
// Every write is a single patch that applies only to the version of the Service
// that the caller decided on. If that is no longer the newest, the error satisfies
// client.IsStale, and the cache is about to deliver a newer one.
type StatusWriter struct{ client *client.Client }

// NewStatusWriter makes a StatusWriter.
func NewStatusWriter(c *client.Client) *StatusWriter { return &StatusWriter{c} }

// Assignment is what the controller records on a Service.
type Assignment struct {
	// KeepIngress leaves the ingress list and the pool annotation as they are.
	KeepIngress bool
	Addresses   []netip.Addr
	Pool        string // empty removes the annotation
	// Condition is herald.lb/Assigned. A zero Since means now.
	Condition model.Condition
}

// SetAssignment writes a Service's addresses, pool annotation and Assigned condition.
func (w *StatusWriter) SetAssignment(ctx context.Context, s *model.Service, a Assignment) error {
	p := newStatusPatch(s.ResourceVersion)
	p.Status.Conditions = []conditionPatch{setCondition(api.ConditionAssigned, a.Condition)}
	if !a.KeepIngress {
		p.Metadata.Annotations = map[string]*string{api.AnnotationFromPool: nil}
		if a.Pool != "" {
			p.Metadata.Annotations[api.AnnotationFromPool] = &a.Pool
		}
		if s.ForeignIngress || !slices.Equal(a.Addresses, s.Addresses) {
			p.Status.LoadBalancer = &ingressPatch{ingress(a.Addresses, s.Additions)}
		}
	}
	return w.send(ctx, s.Key, p)
}

// ingress lists the addresses with what other programs have added to them, and then the entries
// that have no address. An addition goes with its address: a host name may well resolve to it.
func ingress(addrs []netip.Addr, additions []corev1.LoadBalancerIngress) (list []corev1.LoadBalancerIngress) {
	addedTo := func(addr netip.Addr) []corev1.LoadBalancerIngress {
		return slices.DeleteFunc(slices.Clone(additions), func(in corev1.LoadBalancerIngress) bool { return model.IngressAddress(in) != addr })
	}
	for _, addr := range addrs {
		entries := addedTo(addr)
		if len(entries) == 0 {
			entries = []corev1.LoadBalancerIngress{{}}
		}
		for _, in := range entries {
			in.IP, in.IPMode = addr.String(), new(corev1.LoadBalancerIPModeVIP)
			list = append(list, in)
		}
	}
	return append(list, addedTo(netip.Addr{})...)
}

// SetAnnounced writes a Service's Announced condition and nothing else. It ignores
// c.Since: the time of transition stays while the status does. A zero condition
// removes it, and one that the Service already has costs no request.
func (w *StatusWriter) SetAnnounced(ctx context.Context, s *model.Service, c model.Condition) error {
	old := s.Announced
	if c.Status == old.Status && c.Reason == old.Reason && c.Message == old.Message {
		return nil
	}
	c.Since = time.Time{}
	if c.Status == old.Status {
		c.Since = old.Since
	}
	p := newStatusPatch(s.ResourceVersion)
	p.Status.Conditions = []conditionPatch{setCondition(api.ConditionAnnounced, c)}
	if c.Status == "" {
		p.Status.Conditions[0] = deleteCondition(api.ConditionAnnounced)
	}
	return w.send(ctx, s.Key, p)
}

// Clear removes Herald's conditions and annotation from a Service that is no longer
// of type LoadBalancer. The API server itself has emptied its ingress list.
func (w *StatusWriter) Clear(ctx context.Context, key model.Key, resourceVersion string) error {
	p := newStatusPatch(resourceVersion)
	p.Metadata.Annotations = map[string]*string{api.AnnotationFromPool: nil}
	p.Status.Conditions = []conditionPatch{deleteCondition(api.ConditionAssigned), deleteCondition(api.ConditionAnnounced)}
	return w.send(ctx, key, p)
}

func (w *StatusWriter) send(ctx context.Context, key model.Key, p *statusPatch) error {
	if p.Metadata.ResourceVersion == "" {
		return fmt.Errorf("writing the status of Service %s: no resource version to guard the write with", key)
	}
	body, err := json.Marshal(p)
	if err != nil {
		return fmt.Errorf("encoding the status of Service %s: %w", key, err)
	}
	var result corev1.Service
	err = w.client.Patch(ctx, client.Services, key, types.StrategicMergePatchType, body, &result, "status")
	if err == nil && result.ResourceVersion == p.Metadata.ResourceVersion {
		err = ErrNoEffect
	}
	if err != nil {
		return fmt.Errorf("writing the status of Service %s: %w", key, err)
	}
	return nil
}

// statusPatch is a strategic merge patch: conditions merge by type, so those of other
// programs stay; the ingress list is replaced whole; null deletes.
type statusPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		LoadBalancer *ingressPatch    `json:"loadBalancer,omitempty"`
		Conditions   []conditionPatch `json:"conditions"`
	} `json:"status"`
}

type ingressPatch struct {
	Ingress []corev1.LoadBalancerIngress `json:"ingress"`
}

type conditionPatch struct {
	Type      string                 `json:"type"`
	Directive string                 `json:"$patch,omitempty"`
	Status    metav1.ConditionStatus `json:"status,omitempty"`
	Reason    *string                `json:"reason,omitempty"`
	Message   *string                `json:"message,omitempty"`
	Since     *metav1.Time           `json:"lastTransitionTime,omitempty"`
}

func newStatusPatch(resourceVersion string) *statusPatch {
	p := &statusPatch{}
	p.Metadata.ResourceVersion = resourceVersion
	return p
}

func setCondition(conditionType string, c model.Condition) conditionPatch {
	if c.Since.IsZero() {
		c.Since = time.Now()
	}
	return conditionPatch{Type: conditionType, Status: c.Status, Reason: &c.Reason, Message: &c.Message, Since: &metav1.Time{Time: c.Since}}
}

func deleteCondition(conditionType string) conditionPatch {
	return conditionPatch{Type: conditionType, Directive: "delete"}
}
