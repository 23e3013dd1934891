package e2e

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

const pluginConfig = `
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: lan, namespace: metallb-system}
spec: {addresses: [10.1.128.10-10.1.128.19, "fd00:1::1:0/120"]}
---
apiVersion: metallb.io/v1beta1
kind: L2Advertisement
metadata: {name: lan, namespace: metallb-system}
spec: {ipAddressPools: [lan]}
`

// pluginSays waits until the plugin exits with a code and prints a match for each pattern.
func pluginSays(t *testing.T, l *lab.Lab, args string, code int, patterns ...string) (out lab.Result) {
	t.Helper()
	labtest.Eventually(t, "kubectl herald "+args, func() (err error) {
		if out, err = l.KubectlHerald(strings.Fields(args)...); err != nil {
			return err
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out.Stdout + out.Stderr) {
				return fmt.Errorf("no match for %q in:\n%s%s", pattern, out.Stdout, out.Stderr)
			}
		}
		if out.ExitCode != code || strings.Contains(out.Stdout, "\x1b") {
			return fmt.Errorf("want exit code %d and no escape sequence, got %+v", code, out)
		}
		return nil
	})
	t.Logf("$ kubectl herald %s\n%s%s", args, out.Stdout, out.Stderr)
	return out
}

// pluginLab has three announced Services. The Service "web" has the address web, which owner holds.
type pluginLab struct {
	*lab.Lab
	web   netip.Addr
	owner *lab.Node
}

func startPluginLab(t *testing.T) pluginLab {
	t.Helper()
	l := labtest.Start(t, lab.Options{})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(pluginConfig), l.Apply(lab.BGPConfig))
	web := labtest.Get(l.Expose(lab.Service{Name: "web", Local: true, Endpoints: lab.On(l.Nodes[0], l.Nodes[1])}))(t)[0]
	labtest.Get(l.Expose(lab.Service{Name: "dns", Families: lab.DualStack}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "api", Annotations: map[string]string{"metallb.io/address-pool": "routed"}}))(t)
	owner := labtest.Get(l.WaitOwners(web))(t)[web]
	explainWaitWell(t, l, "web", "dns", "api")
	return pluginLab{l, web, owner}
}

func (l pluginLab) file(t *testing.T, name, content string) string {
	t.Helper()
	return labtest.Get(l.WriteFile(name, content))(t)
}

func TestPluginStatus(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	pluginSays(t, l.Lab, "status", 0, `3 Services, 3 assigned, 3 announced`, `lan +10.1.128.10-10.1.128.19 +██░{8} +2 +8 +Automatic +layer2`,
		l.owner.Name+` +Running +10.1.128.10`, `node3 .* 1 +router Established`, `No problems`)
	var fromJSON, fromYAML struct {
		Pools []struct {
			Name     string `json:"name"`
			Assigned int    `json:"assigned"`
		} `json:"pools"`
	}
	labtest.Must(t,
		json.Unmarshal([]byte(pluginSays(t, l.Lab, "status -o json", 0).Stdout), &fromJSON),
		yaml.Unmarshal([]byte(pluginSays(t, l.Lab, "status -o yaml", 0).Stdout), &fromYAML))
	if len(fromJSON.Pools) != 4 || fromJSON.Pools[0].Assigned != 2 || !slices.Equal(fromJSON.Pools, fromYAML.Pools) {
		t.Errorf("JSON has %+v, YAML has %+v", fromJSON, fromYAML)
	}
}

func TestPluginExplain(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	pluginSays(t, l.Lab, "explain web", 0, `Covered by +L2Advertisement/lan`, l.owner.Name+` +layer2 +Announced`, `StandingBy`, `node3 +layer2 +NoLocalEndpoint`)
	pluginSays(t, l.Lab, "explain default/api", 0, `from pool routed`, `node2 +bgp +Announced .*router`)
	pluginSays(t, l.Lab, "explain svc/wbe", 2, `did you mean "default/web"`)
	pluginSays(t, l.Lab, "explain kubernetes", 2, `type ClusterIP`)
}

func TestPluginRunsAndCompletesUnderKubectl(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	dir, binary := t.TempDir(), labtest.Get(lab.Binary("kubectl-herald"))(t)
	labtest.Must(t, os.Symlink(binary, filepath.Join(dir, "kubectl-herald")), os.Symlink(binary, filepath.Join(dir, "kubectl_complete-herald")))
	kubectl := func(args ...string) string {
		return labtest.Get(l.Control.Run("env", append([]string{"PATH=" + dir, "KUBECONFIG=" + l.API.Kubeconfig, labtest.Get(lab.Tool("kubectl"))(t)}, args...)...))(t)
	}
	if got := kubectl("herald", "explain", "web"); !strings.Contains(got, l.web.String()) {
		t.Errorf("explain printed %q", got)
	}
	if got := kubectl("__complete", "herald", "explain", "w"); !strings.Contains(got, "web\n") || strings.Contains(got, "dns") {
		t.Errorf("completion printed %q", got)
	}
}

func TestPluginCheckPreviewsAndWritesNothing(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	same, shrunk := l.file(t, "same.yaml", pluginConfig), l.file(t, "shrunk.yaml", strings.Replace(pluginConfig, "128.10-", "128.11-", 1))
	pluginSays(t, l.Lab, "check", 0, `Checked 5 objects: 0 errors`)
	pluginSays(t, l.Lab, "check -f "+same, 0, `No live Service`)
	pluginSays(t, l.Lab, "check -f "+shrunk, 1, `default/web +Stranded`)
	pluginSays(t, l.Lab, "check --prune -f "+same, 1, `default/api +Stranded`, `default/api +Unannounced`)
	pluginSays(t, l.Lab, "check --delete -f "+same, 1, `default/dns +Unannounced`)
	pluginSays(t, l.Lab, "check -f "+l.file(t, "link.yaml", strings.Replace(pluginConfig, "[lan]", "[lan], interfaces: [eth9]", 1)), 1, `default/web +Unannounced .*eth9`)
	pluginSays(t, l.Lab, "check -f "+l.file(t, "overlap.yaml", crdObject(lab.IPAddressPool, "a", "addresses: [10.1.128.0/28]")), 1, `overlap.yaml:4: error: .*"lan", which had it first`)
	pluginSays(t, l.Lab, "status", 0, `3 announced`, `No problems`)

	labtest.Must(t, l.Apply(strings.Replace(pluginConfig, "128.10-", "128.11-", 1)))
	pluginSays(t, l.Lab, "status", 0, `lan +10.1.128.10/32 +- +1 +0 +Retired +layer2`, `warning: Service default/web: AddressRetired`)
}

func TestPluginShowsATenantTheConditions(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	labtest.Get(l.Kubectl("create", "role", "services", "--verb=get", "--resource=services"))(t)
	labtest.Get(l.Kubectl("create", "rolebinding", "services", "--role=services", "--user=tenant"))(t)
	pluginSays(t, l.Lab, "explain web --as tenant", 0, `only the Service's own conditions`, `Announced +yes`)
	pluginSays(t, l.Lab, "status --as tenant", 2, `forbidden`)
}

func TestPluginShowsProblems(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	labtest.Must(t,
		l.SetEndpoints("dns"),
		l.CreateService(lab.Service{Name: "mail", Annotations: map[string]string{"herald.lb/ipv4": l.web.String(), "herald.lb/ipv4-pol": "\x1b[2J"}}),
		l.CreateService(lab.Service{Name: "foreign", Edit: func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }}),
		l.Apply(crdObject(lab.IPAddressPool, "spare", "addresses: [10.1.129.9-10.1.129.1]")),
		l.Apply(strings.Replace(crdObject(lab.L2Advertisement, "stray", ""), lab.Namespace, "default", 1)))
	pluginSays(t, l.Lab, "status", 1, `4 Services, 3 assigned, 2 announced`, `error: Service default/dns: NoEndpoints`, `error: Service default/mail: AddressInUse`,
		`write 10.1.129.1-10.1.129.9`, `default/stray: WrongNamespace`)
	pluginSays(t, l.Lab, "explain mail", 1, `Assigned +no \(AddressInUse\).*default/web`)
	pluginSays(t, l.Lab, "explain foreign", 2, `example.com/other`)
	pluginSays(t, l.Lab, "check", 1, `cluster: error: IPAddressPool "spare"`, `"stray"`)
}

func TestPluginWithoutAController(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	labtest.Must(t, l.Controller().Stop(), l.CreateService(lab.Service{Name: "late"}))
	pluginSays(t, l.Lab, "status", 1, `no controller is running`, `default/late: NoController`)
	pluginSays(t, l.Lab, "explain web", 0, l.owner.Name+` +layer2 +Announced`)
}

func TestPluginWithoutAnAPIServer(t *testing.T) {
	t.Parallel()
	l := startPluginLab(t)
	l.API.Kill()
	pluginSays(t, l.Lab, "check -f "+l.file(t, "same.yaml", pluginConfig), 2, `Checked 2 objects`, `pass --offline`)
}
