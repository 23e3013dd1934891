package cluster

import (
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

const chartDir = "../../manifests/chart"

func render(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(labtest.Get(lab.Tool("helm"))(t), append([]string{"template", "herald", chartDir, "--namespace=lb", "--values=-"}, flags...)...)
	cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// everything turns on each option of the chart.
const everything = `
image: {registry: registry.example.com/team/, tag: v9}
imagePullSecrets: [{name: pull}]
loadBalancerClass: example.com/edge
bgpPeers: [{name: router, labels: {a: b}, spec: {myASN: 4200000000, peerASN: 64513, peerAddress: 192.0.2.1}}]
l2Advertisements: [{name: all}]
controller: {extraArgs: [--kube-api-qps=50], labels: {team: net}, affinity: {nodeAffinity: {}}, image: {repository: other/controller, tag: null}}
speaker: {failoverTime: 2s, ignoreExcludeLB: true, nodeSelector: {edge: "yes"}, tolerations: [{operator: Exists}], tolerateMaster: false}
tls: {minVersion: VersionTLS12, speakerMetricsTLSSecret: cert}
prometheus:
  scrapeAnnotations: true
  serviceAccount: prometheus
  namespace: monitoring
  serviceMonitor: {enabled: true, interval: 10s, additionalLabels: {release: p}, relabelings: [{action: labeldrop, regex: x}]}
  prometheusRule: {enabled: true, additionalLabels: {release: p}}
dashboard: {enabled: true, annotations: {folder: net}}
`

func TestChartRenders(t *testing.T) {
	for name, c := range map[string]struct {
		values       string
		flags        []string
		want, absent []string
	}{
		"defaults": {want: []string{"replicas: 2", "add: [NET_RAW]", "enforce: privileged"}, absent: []string{"limits:\n              cpu", "ServiceMonitor", "helm.sh/hook"}},
		"everything": {values: everything, want: []string{
			`"registry.example.com/team/herald-speaker:v9"`, `"other/controller:v9"`, `"--lb-class=example.com/edge"`, "--ignore-exclude-lb", "--failover-time=2s",
			"myASN: 4200000000", "kind: ServiceMonitor", "interval: 10s", "alert: ", "herald.json: |", "--metrics-cert-dir", "nonResourceURLs", "helm.sh/hook",
		}},
		"once the CRDs exist": {
			values: "l2Advertisements: [{name: all}]", flags: []string{"--api-versions=metallb.io/v1beta1/L2Advertisement"},
			want: []string{"\nkind: L2Advertisement"}, absent: []string{"helm.sh/hook"},
		},
		"allocation only":     {values: "speaker: {enabled: false}", want: []string{"kind: Deployment"}, absent: []string{"herald-speaker", "enforce: privileged"}},
		"in MetalLB's folder": {values: "speaker: {image: {repository: example.com/metallb/herald-speaker}}", want: []string{"metallb/herald-speaker:"}},
		"plain HTTP":          {values: "prometheus: {plainHTTP: true}", want: []string{"--metrics-plain-http"}, absent: []string{"tokenreviews"}},
		"bare":                {values: "{crds: {enabled: false}, namespace: {create: false}}", absent: []string{"CustomResourceDefinition", "kind: Namespace"}},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := render(t, c.values, c.flags...)
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			if again, _ := render(t, c.values, c.flags...); again != out {
				t.Error("two renderings differ")
			}
			for _, text := range slices.Concat(c.want, c.absent) {
				if want := slices.Contains(c.want, text); strings.Contains(out, text) != want {
					t.Errorf("the presence of %q should be %t", text, want)
				}
			}
		})
	}
}

func TestChartRefuses(t *testing.T) {
	for values, want := range map[string]string{
		"speakers: {enabled: false}":                              `"speakers": unknown; use one of image,`,
		"speaker: {failover: 2s}":                                 "failoverTime",
		"speaker: {frr: {enabled: true}}":                         `"speaker.frr": remove it`,
		"configInline: {address-pools: []}":                       "kubectl herald migrate convert",
		"prometheus: {podMonitor: {enabled: true}}":               "use prometheus.serviceMonitor",
		"prometheus: {serviceAccount: p}":                         "set both or neither",
		"ipAddressPools: [{name: a, addresses: [192.0.2.0/28]}]":  "move it under spec",
		"ipAddressPools: [{spec: {}}]":                            "name",
		"speaker: {image: {repository: quay.io/metallb/speaker}}": "set image.registry",
		"speaker: {image: {repository: bitnami/metallb-speaker}}": "set image.registry",
		"controller: {enabled: false}":                            "set controller.replicas to 0",
		"rbac: {create: false}":                                   "always makes its roles",
		"speaker: {livenessProbe: {enabled: true, port: 1}}":      "speaker.healthPort",
		"frrk8s: {enabled: false, external: true}":                "without FRR",
		"speakers: {}":                        "unknown",
		"bgpPeers: [{name: a, namespace: b}]": "so remove it",
		"controller: {logLevel: loud}":        "logLevel",
	} {
		if out, err := render(t, values); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: want a failure with %q, got %v: %.300s", values, want, err, out)
		}
	}
}

func TestChartIgnoresHarmlessValues(t *testing.T) {
	const harmless = `
nameOverride: ""
configInline: {}
rbac: {create: true}
frrk8s: {enabled: false, namespace: frr}
controller: {enabled: true, extraContainers: [], serviceAccount: {create: true, name: "", annotations: {}}, securityContext: {runAsUser: 65532}}
speaker: {frr: {enabled: false, metricsPort: 9121}, memberlist: {enabled: true}, reloader: {resources: {}}, bgpDebounceTimeout: null}
prometheus: {rbacPrometheus: true, podMonitor: {enabled: false, jobLabel: x}}
`
	want, _ := render(t, "")
	if got, err := render(t, harmless); err != nil || got != want {
		t.Errorf("%v: %.600s", err, got)
	}
	if out, err := render(t, "speaker: {image: {repository: example.com/metallb/herald-speaker}}"); err != nil {
		t.Errorf("Herald's image in a folder named metallb: %.300s", out)
	}
}

func TestChartWarnsOfACPULimit(t *testing.T) {
	for values, want := range map[string]bool{
		"speaker: {resources: {limits: {cpu: 20m}}}": true, "speaker: {resources: {limits: {memory: 1Gi}}}": false, "speaker: {resources: null}": false,
	} {
		cmd := exec.Command(labtest.Get(lab.Tool("helm"))(t), "install", "herald", chartDir, "--dry-run=client", "--values=-")
		cmd.Env, cmd.Stdin = []string{"HOME=" + t.TempDir()}, strings.NewReader(values)
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "WARNING: speaker.resources.limits.cpu") != want {
			t.Errorf("%s: want a warning: %t, got %v: %s", values, want, err, out[max(len(out)-600, 0):])
		}
	}
}

func TestChartKeysAgree(t *testing.T) {
	type schema struct{ Properties map[string]schema }
	var (
		top    schema
		values map[string]any
		keys   struct{ Known map[string][]string }
	)
	labtest.Must(t,
		json.Unmarshal([]byte(readFile(t, chartDir+"/values.schema.json")), &top),
		yaml.Unmarshal([]byte(readFile(t, chartDir+"/values.yaml")), &values),
		yaml.Unmarshal([]byte(readFile(t, chartDir+"/files/keys.yaml")), &keys),
	)
	var compare func(path string, s schema, values map[string]any)
	compare = func(path string, s schema, values map[string]any) {
		inSchema, inValues, known := slices.Sorted(maps.Keys(s.Properties)), slices.Sorted(maps.Keys(values)), slices.Sorted(slices.Values(keys.Known[path]))
		if !slices.Equal(inSchema, inValues) || !slices.Equal(inSchema, known) {
			t.Errorf("%q:\nschema %v\nvalues %v\nkeys   %v", path, inSchema, inValues, known)
		}
		for key, below := range s.Properties {
			if below.Properties != nil {
				section, _ := values[key].(map[string]any)
				compare(strings.TrimPrefix(path+"."+key, "."), below, section)
			}
		}
	}
	compare("", top, values)
}
