package kube

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
)

// AwaitMetalLBGone blocks while MetalLB's controller has a pod in the namespace, or until
// ctx ends. That controller knows nothing of our Lease, so the two would hand out the same addresses.
func AwaitMetalLBGone(ctx context.Context, c *Client, namespace, ownPod string, log *zap.Logger) {
	const interval, remindEvery = time.Second, time.Minute
	var reminded time.Time
	for {
		var rival string
		_, err := Each(ctx, c, Query{Resource: Pods, Namespace: namespace}, func(p *corev1.Pod) {
			if p.Name != ownPod && isMetalLBController(p) {
				rival = p.Name
			}
		})
		if ctx.Err() != nil || (err == nil && rival == "") {
			return
		}
		if time.Since(reminded) >= remindEvery {
			reminded = time.Now()
			if err != nil {
				log.Warn("cannot tell yet whether MetalLB's controller is running", zap.Error(err))
			} else {
				log.Warn("assigning no address while MetalLB's controller is running; take over with kubectl herald migrate", zap.String("pod", rival))
			}
		}
		Sleep(ctx, interval)
	}
}

func isMetalLBController(p *corev1.Pod) bool {
	labelled := func(key, recommended, value string) bool {
		return p.Labels[key] == value || p.Labels["app.kubernetes.io/"+recommended] == value
	}
	// Herald's image may have been put into MetalLB's Deployment.
	isHerald := slices.ContainsFunc(p.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, "herald") })
	ended := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	return labelled("app", "name", "metallb") && labelled("component", "component", "controller") && !isHerald && !ended
}
