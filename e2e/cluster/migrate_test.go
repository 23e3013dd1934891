package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

const metalLBPods = "app.kubernetes.io/name=metallb"

// migratedConfig has a Secret that is labelled as MetalLB's own are, and a status object of MetalLB's.
const migratedConfig = lab.Layer2Config + "---" + lab.BGPConfig + `---
apiVersion: v1
kind: Secret
metadata: {name: router-password, namespace: metallb-system, labels: {app: metallb}}
---
apiVersion: metallb.io/v1beta1
kind: ServiceL2Status
metadata: {name: l2-x7k2p, generateName: l2-, namespace: metallb-system}
`

// standInChart completes testdata/metallb with CRDs that the release owns, one of them converted by a webhook.
func (f fixture) standInChart(t *testing.T) string {
	t.Helper()
	chart := filepath.Join(t.TempDir(), "metallb")
	labtest.Must(t, os.CopyFS(chart, os.DirFS("testdata/metallb")))
	var text []byte
	for _, crd := range labtest.Get(lab.Decode(labtest.Get(lab.ReadFiles("manifests/crds/metallb.io_*.yaml"))(t)))(t) {
		if crd.GetName() == "bgppeers.metallb.io" {
			labtest.Must(t, unstructured.SetNestedMap(crd.Object, map[string]any{"strategy": "Webhook", "webhook": map[string]any{
				"conversionReviewVersions": []any{"v1beta1"},
				"clientConfig":             map[string]any{"service": map[string]any{"name": "metallb-webhook-service", "namespace": lab.Namespace}},
			}}, "spec", "conversion"))
		}
		text = fmt.Appendf(text, "---\n%s\n", labtest.Get(json.MarshalIndent(crd, "", " "))(t))
	}
	labtest.Must(t, os.WriteFile(filepath.Join(chart, "templates", "crds.yaml"), text, 0o644))
	return chart
}

// assign does what MetalLB's controller did.
func (f fixture) assign(t *testing.T, service, pool string, addrs ...string) (out []netip.Addr) {
	t.Helper()
	s := f.createService(t, service, pool)
	for _, addr := range addrs {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr})
		out = append(out, netip.MustParseAddr(addr))
	}
	labtest.Get(f.Core.Services(s.Namespace).UpdateStatus(f.Context(), s, metav1.UpdateOptions{}))(t)
	return out
}

func migrate(t *testing.T, l *lab.Lab, exitCode int, want string, args ...string) {
	t.Helper()
	got := labtest.Get(l.KubectlHerald(append([]string{"migrate"}, args...)...))(t)
	if got.ExitCode != exitCode || !strings.Contains(got.Stdout+got.Stderr, want) {
		t.Fatalf("migrate %v: want exit code %d and %q, got %d and:\n%s%s", args, exitCode, want, got.ExitCode, got.Stdout, got.Stderr)
	}
}

// webhooksBlock reports whether each of the dead webhooks refuses a request.
func (f fixture) webhooksBlock() (validating, conversion bool) {
	_, write := f.Kubectl("label", "--dry-run=server", "--namespace", lab.Namespace, "ipaddresspool/layer2", "tried=yes")
	_, read := f.Kubectl("get", "--namespace", lab.Namespace, "bgppeers.v1beta1.metallb.io/router")
	return write != nil, read != nil
}

func (f fixture) waitWebhooks(t *testing.T, block bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprint("the webhooks' blocking is ", block), func() error {
		if validating, conversion := f.webhooksBlock(); validating != block || conversion != block {
			return fmt.Errorf("validating: %t, conversion: %t", validating, conversion)
		}
		return nil
	})
}

func (f fixture) testMigration(t *testing.T) {
	chart := f.standInChart(t)
	f.kubectl(t, "create", "namespace", lab.Namespace)
	f.kubectl(t, "label", "namespace", lab.Namespace, "pod-security.kubernetes.io/enforce=privileged")
	f.helm(t, "install", "metallb", chart)
	labtest.Eventually(t, "the configuration is in", func() error { return f.Apply(migratedConfig) })
	f.helm(t, "upgrade", "metallb", chart, "--set", "webhook=true", "--wait")
	f.waitWebhooks(t, true)

	// None is the address that Herald would choose, and both nodes own some.
	var near [][]netip.Addr
	for i := range 6 {
		near = append(near, f.assign(t, fmt.Sprint("near", i), "layer2", fmt.Sprintf("10.1.200.%d", 7+i), fmt.Sprintf("fd00:1::1:c%d", i)))
	}
	far := f.assign(t, "far", "routed", "10.3.9.9", "fd00:3::99")
	config, saved := f.configUIDs(t), filepath.Join(t.TempDir(), "saved")
	defer f.watchAddresses(t)()

	migrate(t, f.Lab, 0, "Nothing was changed")
	migrate(t, f.Lab, 0, "Install Herald", "--apply", "--save-to", saved)
	if pods := f.pods(t, metalLBPods); len(pods) != len(f.Nodes) || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return !p.Spec.HostNetwork }) {
		t.Fatalf("want only MetalLB's speakers left, got %d pods", len(pods))
	}
	f.waitWebhooks(t, false)

	f.helm(t, "install", "herald", f.path("manifests/chart"), "--set", "speaker.failoverTime=2s")
	f.waitRolledOut(t)
	labtest.Must(t, f.Unanswered(slices.Concat(near...)...), f.RoutedVia(nil, far...))

	// The router refuses the second node, so the run ends half way.
	labtest.Get(f.bird.Command("disable node2"))(t)
	migrate(t, f.Lab, 2, "the session of node2 with BGPPeer router is not up", "--apply", "--timeout=20s")
	labtest.Get(f.bird.Command("enable node2"))(t)
	migrate(t, f.Lab, 0, "Herald has taken over", "--apply")
	migrate(t, f.Lab, 0, "nothing is left of MetalLB", "--apply")

	owners := labtest.Get(f.WaitOwners(slices.Concat(near...)...))(t)
	for _, addrs := range near {
		for _, addr := range addrs {
			if want := f.metalLBOwner(addrs[0]); owners[addr] != want {
				t.Errorf("%s is on %s, but MetalLB had it on %s", addr, owners[addr], want)
			}
		}
	}
	labtest.Must(t, f.Client.WaitServed(slices.Concat(near...)...), f.Remote.WaitServed(far...))
	labtest.Eventually(t, "both nodes are routed to", func() error { return f.RoutedVia(f.Nodes, far...) })
	f.wantConfig(t, config)
	f.kubectl(t, "get", "--namespace", lab.Namespace, "secret/router-password")
	labtest.Eventually(t, "the garbage collector has removed the rest", func() error {
		left := f.kubectl(t, "get", "--all-namespaces", "--output=name", "all,secrets,serviceaccounts,clusterroles,clusterrolebindings,validatingwebhookconfigurations,servicel2statuses")
		for name := range strings.Lines(left) {
			if _, name, _ := strings.Cut(name, "/"); strings.Contains(name, "metallb") || strings.Contains(name, "l2-x7k2p") {
				return fmt.Errorf("left behind: %s", name)
			}
		}
		return nil
	})
	labtest.Eventually(t, "the speakers have the metrics port", func() error {
		var errs []error
		for _, n := range f.Nodes {
			if _, err := f.Control.Get(fmt.Sprintf("http://%s:9120", n.Management.V4)); err == nil || !strings.Contains(err.Error(), "HTTPS server") {
				errs = append(errs, fmt.Errorf("%s: %w", n, err))
			}
		}
		return errors.Join(errs...)
	})

	t.Run("Helm can upgrade the CRDs afterwards", func(t *testing.T) {
		chart, checkCRDs := f.chartWithNewCRDs(t)
		f.helm(t, "upgrade", "herald", chart, "--reuse-values")
		checkCRDs()
	})

	t.Run("the way back", func(t *testing.T) {
		f.helm(t, "uninstall", "herald")
		f.waitNoPods(t, heraldPods)
		f.kubectl(t, "apply", "--server-side", "--force-conflicts", "--field-manager=helm", "--filename", filepath.Join(saved, "metallb.yaml"))
		f.helm(t, "upgrade", "metallb", chart, "--reuse-values", "--wait")
		if pods := f.pods(t, metalLBPods); len(pods) != len(f.Nodes)+1 {
			t.Errorf("got %d pods of MetalLB's, want a controller and the speakers", len(pods))
		}
		f.waitWebhooks(t, true)
		f.wantConfig(t, config)
	})

	t.Run("uninstalling MetalLB half way deletes no pool", func(t *testing.T) {
		migrate(t, f.Lab, 0, "Install Herald", "--apply", "--save-to", saved+"-again")
		f.helm(t, "uninstall", "metallb", "--wait")
		f.wantConfig(t, config)
	})
}

// metalLBOwner is the node with the smallest digest of its name and a Service's first address.
func (f fixture) metalLBOwner(first netip.Addr) *lab.Node {
	digest := func(n *lab.Node) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(n.Name+"#"+first.String()))) }
	return slices.MinFunc(f.Nodes, func(a, b *lab.Node) int { return strings.Compare(digest(a), digest(b)) })
}
