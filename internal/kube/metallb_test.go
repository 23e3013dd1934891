package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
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
		if err := yaml.Unmarshal([]byte("{metadata: {name: pod, labels: {"+c.labels+"}}, spec: {containers: ["+c.containers+"]}}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := MetalLBController([]*corev1.Pod{&pod}, "own") == "pod"; got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}

// The elector must learn of a write in flight, or it hands the Lease over too soon.
func TestATasksErrorAtShutdownIsPassedOn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			<-r.Context().Done()
			return
		}
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "PodList"}`)
	}))
	defer server.Close()
	c, err := client.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	m := NewMetalLB(cache.NewFactory(c), model.Key{Namespace: "lb"}, zap.NewNop())
	go cache.RunAll(ctx, m)
	err = m.WhileControllerGone(func(context.Context) error {
		shutDown()
		return client.ErrWriteInFlight
	}, nil)(ctx)
	if !errors.Is(err, client.ErrWriteInFlight) {
		t.Errorf("got %v", err)
	}
}
