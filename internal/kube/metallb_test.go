package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestWhichPodsAreMetalLBs(t *testing.T) {
	const manifest, chart = "app: metallb, component: controller", "app.kubernetes.io/component: controller, app.kubernetes.io/name: "
	for name, c := range map[string]struct {
		labels, containers string
		phase              corev1.PodPhase
		want               bool
	}{
		"from the manifest":         {manifest, "{image: 'quay.io/metallb/controller:v0.14.9'}", "", true},
		"from the chart":            {chart + "metallb", "{image: controller}", corev1.PodRunning, true},
		"a registry named herald":   {manifest, "{image: 'herald.example.com:5000/metallb/controller:v0.14.9'}", "", true},
		"a project named herald":    {manifest, "{image: 'example.com/herald-controller/controller@sha256:00'}", "", true},
		"a sidecar named herald":    {manifest, "{image: controller}, {image: example.com/herald-logs}", "", true},
		"renamed by the chart":      {chart + "lb", "{image: controller, env: [{name: METALLB_DEPLOYMENT}]}", "", true},
		"ended":                     {manifest, "{image: controller}", corev1.PodFailed, false},
		"Herald in its Deployment":  {manifest, "{image: 'example.com:5000/metallb/herald-controller:v1@sha256:00'}", "", false},
		"Herald under another name": {chart + "herald", "{image: lb, env: [{name: METALLB_DEPLOYMENT}]}", "", false},
		"another program":           {chart + "ingress-nginx", "{image: controller}", "", false},
	} {
		pod := corev1.Pod{Status: corev1.PodStatus{Phase: c.phase}}
		if err := yaml.Unmarshal([]byte("{metadata: {labels: {"+c.labels+"}}, spec: {containers: ["+c.containers+"]}}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := newMetalLBPod(&pod) != nil; got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
