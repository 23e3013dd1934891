package kube

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// MetalLB watches the pods of MetalLB in Herald's namespace. They are there during a
// migration, and whatever installed them may bring them back at any time after it.
type MetalLB struct {
	*cache.Cache[metalLBPod]

	ownPod   model.Key
	log      *zap.Logger
	speakers atomic.Int32
}

// metalLBPod is a pod that looks like MetalLB's and has not ended.
type metalLBPod struct {
	ref     corev1.ObjectReference
	speaker bool // or else a controller
	images  []string
}

// NewMetalLB returns a MetalLB, which the caller runs.
func NewMetalLB(c *cache.Factory, ownPod model.Key, log *zap.Logger) *MetalLB {
	m := &MetalLB{Cache: cache.New(c, client.Query{Resource: client.Pods, Namespace: ownPod.Namespace}, newMetalLBPod), ownPod: ownPod, log: log}
	m.Subscribe(func(_ model.Key, before, after *metalLBPod) {
		if is, was := after != nil && after.speaker, before != nil && before.speaker; is && !was {
			m.speakers.Add(1)
		} else if was && !is {
			m.speakers.Add(-1)
		}
	})
	return m
}

func newMetalLBPod(p *corev1.Pod) *metalLBPod {
	labelled := func(key, recommended, value string) bool {
		return p.Labels[key] == value || p.Labels["app.kubernetes.io/"+recommended] == value
	}
	speaker := labelled("component", "component", "speaker")
	if (!speaker && !labelled("component", "component", "controller")) || labelled("app", "name", "herald") ||
		p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
		return nil
	}
	out := &metalLBPod{ref: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}, speaker: speaker}
	isMetalLB := labelled("app", "name", "metallb")
	for _, c := range p.Spec.Containers {
		// Herald's images may have been put into MetalLB's workloads.
		if name := imageName(c.Image); name == "herald-controller" || name == "herald-speaker" {
			return nil
		}
		// With the chart's nameOverride, only the environment gives a pod away.
		isMetalLB = isMetalLB || slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool {
			return e.Name == "METALLB_DEPLOYMENT" || e.Name == "METALLB_NODE_NAME"
		})
		out.images = append(out.images, c.Image)
	}
	if !isMetalLB {
		return nil
	}
	return out
}

// imageName returns the last part of an image's path, without its tag or digest.
func imageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// HasSpeakers reports whether a speaker of MetalLB's has a pod. If this program's own pod
// looks like MetalLB's, then so do those of Herald's speakers, and none counts.
func (m *MetalLB) HasSpeakers() bool { return m.speakers.Load() > 0 && m.Get(m.ownPod) == nil }

// SubscribeSpeakers calls changed whenever HasSpeakers has a new answer.
func (m *MetalLB) SubscribeSpeakers(changed func()) (cancel func()) {
	var had bool
	return m.Subscribe(func(model.Key, *metalLBPod, *metalLBPod) {
		if has := m.HasSpeakers(); has != had {
			had = has
			changed()
		}
	})
}

func (m *MetalLB) controller() *metalLBPod { return findController(m.All(), m.ownPod.Name) }

// MetalLBController returns the name of the pod, if any, for which Herald's controller in ownPod stands aside.
func MetalLBController(pods []*corev1.Pod, ownPod string) string {
	var found []*metalLBPod
	for _, pod := range pods {
		if p := newMetalLBPod(pod); p != nil {
			found = append(found, p)
		}
	}
	if p := findController(found, ownPod); p != nil {
		return p.ref.Name
	}
	return ""
}

// findController returns a pod of MetalLB's controller, or nil. One that runs the very
// images of ownPod is a replica of ours, whatever it is called.
func findController(pods []*metalLBPod, ownPod string) *metalLBPod {
	own := slices.IndexFunc(pods, func(p *metalLBPod) bool { return p.ref.Name == ownPod })
	for _, p := range pods {
		if !p.speaker && (own < 0 || !slices.Equal(p.images, pods[own].images)) {
			return p
		}
	}
	return nil
}

// RivalAdvice says what to do about a running controller of MetalLB's.
const RivalAdvice = "Herald assigns no address while MetalLB's controller is running; " +
	"stop whatever installs MetalLB, and take over with kubectl herald migrate"

// AwaitControllerGone blocks while MetalLB's controller has a pod, or until ctx ends. That
// controller knows nothing of our Lease, so the two would hand out the same addresses.
func (m *MetalLB) AwaitControllerGone(ctx context.Context) {
	changed := cache.NewSignal()
	defer cache.Notify(m.Cache, changed)()
	if cache.WaitSynced(ctx, m) != nil {
		return
	}
	for rival := m.controller(); rival != nil && ctx.Err() == nil; rival = m.controller() {
		m.log.Warn(RivalAdvice, zap.String("pod", rival.ref.Name))
		reminder, cancel := context.WithTimeout(ctx, time.Minute)
		for reminder.Err() == nil && m.controller() != nil {
			changed.Wait(reminder)
		}
		cancel()
	}
}

// WhileControllerGone returns a task that is ended when MetalLB's controller gets a pod,
// and begun afresh when it has none.
func (m *MetalLB) WhileControllerGone(task func(context.Context) error, events *Recorder) func(context.Context) error {
	return func(ctx context.Context) error {
		for m.AwaitControllerGone(ctx); ctx.Err() == nil; m.AwaitControllerGone(ctx) {
			running, stop := context.WithCancel(ctx)
			unsubscribe := m.Subscribe(func(model.Key, *metalLBPod, *metalLBPod) {
				if rival := m.controller(); rival != nil && running.Err() == nil {
					stop()
					events.Warn(rival.ref, "RivalController", RivalAdvice+".")
				}
			})
			err := task(running)
			unsubscribe()
			interrupted := running.Err() != nil && ctx.Err() == nil
			stop()
			if !interrupted {
				return err
			}
		}
		return nil
	}
}
