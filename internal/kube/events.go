package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

const (
	eventSource    = "herald-controller"
	warningBacklog = 1024
	normalBacklog  = 200
	// normalsPerSecond is how fast Normal Events are taken once a backlog's worth is used up.
	normalsPerSecond = 5
	maxEventMessage  = 1024 // bytes
)

// Recorder records Kubernetes Events at a low priority. Callers record a change once:
// nothing is merged here. Events that find the backlog full are dropped and counted,
// so whatever matters must also stand in a condition.
type Recorder struct {
	client      *client.Client
	log         *zap.Logger
	warnings    chan event
	normals     chan event
	normalLimit *rate.Limiter // of Normal Events
	dropped     *prometheus.CounterVec
}

type event struct {
	about                 corev1.ObjectReference
	kind, reason, message string
	at                    time.Time
}

// NewRecorder makes a recorder. It sends nothing until Run.
func NewRecorder(c *client.Client, log *zap.Logger, reg prometheus.Registerer) *Recorder {
	e := &Recorder{
		client:      c,
		log:         log,
		warnings:    make(chan event, warningBacklog),
		normals:     make(chan event, normalBacklog),
		normalLimit: rate.NewLimiter(normalsPerSecond, normalBacklog),
		dropped: promauto.With(reg).NewCounterVec(prometheus.CounterOpts{
			Name: "herald_events_dropped_total",
			Help: "Events that were not recorded, because too many were waiting or the API server refused them.",
		}, []string{"type"}),
	}
	e.dropped.WithLabelValues(corev1.EventTypeNormal)
	e.dropped.WithLabelValues(corev1.EventTypeWarning)
	return e
}

// ServiceRef refers to a Service in an Event.
func ServiceRef(s *model.Service) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: s.Namespace, Name: s.Name, UID: s.UID}
}

// Normal queues an Event of type Normal, unless there have been many of late. It never blocks.
func (e *Recorder) Normal(about corev1.ObjectReference, reason, message string) {
	if !e.normalLimit.Allow() {
		e.dropped.WithLabelValues(corev1.EventTypeNormal).Inc()
		return
	}
	e.queue(e.normals, event{about, corev1.EventTypeNormal, reason, message, time.Now()})
}

// Warn queues an Event of type Warning, which goes before any Normal one. It never blocks.
func (e *Recorder) Warn(about corev1.ObjectReference, reason, message string) {
	e.queue(e.warnings, event{about, corev1.EventTypeWarning, reason, message, time.Now()})
}

func (e *Recorder) queue(backlog chan event, ev event) {
	select {
	case backlog <- ev:
	default:
		e.dropped.WithLabelValues(ev.kind).Inc()
	}
}

// Run sends Events one at a time until the context ends. Before each it calls
// yield, which may hold it up while more urgent work is going on.
func (e *Recorder) Run(ctx context.Context, yield func(context.Context)) error {
	for ctx.Err() == nil {
		var ev event
		select {
		case ev = <-e.warnings:
		default:
			select {
			case ev = <-e.warnings:
			case ev = <-e.normals:
			case <-ctx.Done():
				return nil
			}
		}
		yield(ctx)
		if err := e.client.Create(ctx, client.Events, ev.object()); err != nil {
			e.dropped.WithLabelValues(ev.kind).Inc()
			e.log.Debug("dropped an event", zap.String("reason", ev.reason), zap.Error(err))
		}
	}
	return nil
}

func (ev event) object() *corev1.Event {
	// A name may have 253 characters, and its parts must end in a letter or digit.
	stem := strings.TrimRight(ev.about.Name[:min(len(ev.about.Name), 200)], ".-")
	return &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: cmp.Or(ev.about.Namespace, metav1.NamespaceDefault), Name: fmt.Sprintf("%s.%x", stem, ev.at.UnixNano())},
		InvolvedObject:      ev.about,
		Type:                ev.kind,
		Reason:              ev.reason,
		Message:             strings.ToValidUTF8(ev.message[:min(len(ev.message), maxEventMessage)], ""),
		Source:              corev1.EventSource{Component: eventSource},
		ReportingController: eventSource,
		FirstTimestamp:      metav1.NewTime(ev.at),
		LastTimestamp:       metav1.NewTime(ev.at),
		Count:               1,
	}
}
