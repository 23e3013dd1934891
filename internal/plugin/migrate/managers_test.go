package migrate

import (
	"errors"
	"strings"
	"testing"
)

func TestWhatWouldPutMetalLBBack(t *testing.T) {
	const (
		controller, crd = "metadata: {name: controller, namespace: lb,", "metadata: {name: bgppeers.metallb.io"
		speaker         = "metadata: {name: speaker, namespace: lb,"
		release         = controller + " annotations: {meta.helm.sh/release-name: metallb, meta.helm.sh/release-namespace: lb},"
		helmChart       = `- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: helmcharts.helm.cattle.io}}
- {apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: metallb, namespace: kube-system}, spec: {targetNamespace: `
	)
	for name, c := range map[string]struct{ from, to, more, want string }{
		"a k3s manifest":            {controller, controller + " annotations: {objectset.rio.cattle.io/id: ''},", "", "managed by k3s, RKE2"},
		"a k3s HelmChart":           {controller, release, helmChart + "lb}}", "managed by HelmChart kube-system/metallb"},
		"another HelmChart":         {controller, release, helmChart + "other}}", ""},
		"Flux, by field manager":    {controller, controller + " managedFields: [{manager: helm-controller}],", "", "managed by Flux"},
		"only the speakers":         {speaker, speaker + " annotations: {argocd.argoproj.io/tracking-id: x},", "", "DaemonSet speaker is managed by Argo CD"},
		"only the CRDs, by Flux":    {crd, crd + ", labels: {kustomize.toolkit.fluxcd.io/name: x}", "", "bgppeers.metallb.io is managed by Flux"},
		"k3s's own field ownership": {controller, controller + " managedFields: [{manager: k3s}],", "", ""},
	} {
		w := newWorld(t, c.from, c.to)
		w.put("%s", c.more)
		if out, err := w.run(Options{}); !strings.Contains(out, c.want) || errors.Is(err, ErrObstacles) != (c.want != "") {
			t.Errorf("%s: want %q; got %v and:\n%s", name, c.want, err, out)
		}
	}
}
