package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/config"
)

const (
	poolHead = "apiVersion: metallb.io/v1beta1\nkind: IPAddressPool\nmetadata:\n  name: lan\n"
	peerHead = "apiVersion: metallb.io/v1beta2\nkind: BGPPeer\nmetadata: {name: r}\nspec:\n"
	pool     = poolHead + "spec:\n  autoAssign: false\n  addresses:\n    - 10.0.0.0/24\n    - fd00::/64\n"
	poolJSON = `{"apiVersion": "metallb.io/v1beta1", "kind": "IPAddressPool", "metadata": {"name": "lan"},` +
		"\n\t" + `"spec": {"autoAssign": false, "addresses": ["10.0.0.0/24", "fd00::/64"]}}`
)

func read(t testing.TB, text string) *File {
	t.Helper()
	files, err := ReadPaths([]string{"-"}, false, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return files[0]
}

func TestEveryFormReadsAlike(t *testing.T) {
	encode := func(e encoding.Encoding, text string) string {
		out, err := e.NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	item := "- " + strings.ReplaceAll(pool, "\n", "\n  ")
	want := &v1beta1.IPAddressPool{
		TypeMeta:   metav1.TypeMeta{APIVersion: "metallb.io/v1beta1", Kind: "IPAddressPool"},
		ObjectMeta: metav1.ObjectMeta{Name: "lan"},
		Spec:       v1beta1.IPAddressPoolSpec{Addresses: []string{"10.0.0.0/24", "fd00::/64"}, AutoAssign: new(false)},
	}
	for name, c := range map[string]struct {
		text string
		line int // of the second address
	}{
		"plain":         {pool, 9},
		"CRLF":          {strings.ReplaceAll(pool, "\n", "\r\n"), 9},
		"CR":            {strings.ReplaceAll(pool, "\n", "\r"), 9},
		"BOM":           {"\ufeff" + pool, 9},
		"UTF-16":        {encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), strings.ReplaceAll(pool, "\n", "\r\n")), 9},
		"UTF-16BE":      {encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), pool), 9},
		"Latin-1":       {encode(charmap.Windows1252, "# Büro\n"+pool), 10},
		"no last break": {strings.TrimSpace(pool), 9},
		"documents":     {"---\n# nothing\n--- # next\napiVersion: apps/v1\nkind: Deployment\n---\n" + pool + "...\n---\n", 15},
		"List":          {"apiVersion: v1\nkind: List\nitems:\n" + item, 12},
		"JSON":          {poolJSON, 2},
		"YAML 1.1":      {strings.Replace(pool, "false", "no", 1), 9},
		"merge":         {poolHead + "spec:\n  <<: {autoAssign: true, addresses: [10.0.0.0/24, 'fd00::/64']}\n  autoAssign: false\n", 6},
		"from a server": {strings.Replace(pool, "  name:", "  creationTimestamp: 2026-01-01T00:00:00Z\n  name:", 1) + "status: {assignedIPv4: 1}\n", 10},
	} {
		t.Run(name, func(t *testing.T) {
			f := read(t, c.text)
			if len(f.Diagnostics) != 0 || len(f.Documents) != 1 {
				t.Fatalf("%d documents, diagnostics %v", len(f.Documents), f.Diagnostics)
			}
			if diff := cmp.Diff(want, f.Documents[0].Object); diff != "" {
				t.Error(diff)
			}
			if got := f.Documents[0].Diagnostic(config.Error, "spec.addresses[1]", "").Line; got != c.line {
				t.Errorf("line = %d, want %d", got, c.line)
			}
		})
	}
}

var mistakes = map[string]struct{ text, want string }{
	"outdented":         {poolHead + "spec:\naddresses: [10.0.0.0/24]\n", "6: addresses: is not a field here; check its indentation: it belongs under spec"},
	"indented":          {poolHead + "  spec:\n    addresses: [10.0.0.0/24]\n", "5: metadata.spec: is not a field here; check its indentation: it belongs at the top level"},
	"off by one":        {pool + " avoidBuggyIPs: true\n", "10: : not valid YAML"},
	"misspelt":          {pool + "  avoidBuggyIps: true\n", `10: spec.avoidBuggyIps: is not a field here; did you mean "avoidBuggyIPs"?`},
	"tab":               {poolHead + "spec:\n\taddresses: []\n", "6: : this line is indented with a tab"},
	"fence":             {"```yaml\n" + pool, "1: : this is a Markdown fence"},
	"no-break space":    {strings.Replace(pool, ": ", ":\u00a0", 1), "1: : a no-break space"},
	"template":          {poolHead + "spec:\n  {{- toYaml .Values | nindent 2 }}\n", "6: : this looks like a template"},
	"no dash":           {poolHead + "spec:\n  addresses: 10.0.0.0/24\n", "6: spec.addresses: must be a list"},
	"empty item":        {pool + "    -\n", "10: spec.addresses[2]: is empty"},
	"quoted bool":       {pool + "  avoidBuggyIPs: 'true'\n", "10: spec.avoidBuggyIPs: must be true or false"},
	"bare bool":         {poolHead + "  annotations: {herald.lb/disabled: true}\n", "5: metadata.annotations[herald.lb/disabled]: must be text"},
	"quoted number":     {peerHead + "  myASN: '64512'\n", "5: spec.myASN: must be a whole number"},
	"number as text":    {peerHead + "  password: 271828\n", "5: spec.password: must be text"},
	"twice":             {pool + "  autoAssign: true\n", "10: spec.autoAssign: appears twice"},
	"no separator":      {pool + pool, "11: : a second object starts here"},
	"later document":    {pool + "---\na: b: c\n---\n" + pool, "11: : not valid YAML"},
	"no name":           {"apiVersion: metallb.io/v1beta1\nkind: L2Advertisement\n", "1: metadata.name: is missing"},
	"bad name":          {strings.Replace(pool, "lan", "My_LAN", 1), "4: metadata.name: may hold only"},
	"version":           {strings.Replace(pool, "v1beta1", "v1", 1), `1: apiVersion: "metallb.io/v1" is not served; write metallb.io/v1beta1`},
	"kind":              {strings.Replace(pool, "IPAddressPool", "IpAddressPools", 1), `2: kind: is not a kind that Herald reads; did you mean "IPAddressPool"?`},
	"old kind":          {strings.Replace(pool, "IPAddressPool", "AddressPool", 1), "2: kind: is no longer read"},
	"old ConfigMap":     {"apiVersion: v1\nkind: ConfigMap\ndata:\n  config: |\n    address-pools: []\n", "kubectl herald migrate"},
	"old peer":          {strings.Replace(peerHead, "v1beta2", "v1beta1", 1) + "  vrf: red\n", "5: spec.vrf: is not a field here; it needs apiVersion metallb.io/v1beta2"},
	"plain Secret":      {"apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {password: 271828!}\n", "4: data[password]: is not base64"},
	"no object":         {"- a\n", "1: : this is not a Kubernetes object"},
	"group misspelt":    {strings.Replace(pool, "metallb", "metalb", 1), "is not served; write metallb.io/v1beta1"},
	"Service's version": {"apiVersion: apps/v1\nkind: Service\nspec: {type: LoadBalancer}", "needs apiVersion: v1"},
	"joined JSON":       {poolJSON + "\n" + poolJSON, "3: : something follows the end of an object"},
	"bare list":         {"- {apiVersion: metallb.io/v1beta1, kind: IPAddressPool}", "not a Kubernetes object"},
	"no kind":           {strings.Replace(pool, "kind: IPAddressPool\n", "", 1), "needs both apiVersion and kind"},
	"old text":          {"address-pools: []", "kubectl herald migrate convert -f"},
	"old protocol":      {pool + "  protocol: layer2\n", "announce the pool with an L2Advertisement"},
	"singular":          {pool + "  serviceAllocation: {namespace: [a]}\n", `did you mean "namespaces"?`},
	"plural":            {poolHead + "  namespaces: a\n", `did you mean "namespace"?`},
	"templated value":   {poolHead + "  namespace: {{ .Release.Namespace }}\n", "5: metadata.namespace: looks like a template"},
	"braces elsewhere":  {poolHead + "  annotations:\n    a: |\n      {{ x }}\n      \ty\nspec:\n  addresses: []\n a: b\n", "11: : not valid YAML"},
	"raw control":       {pool + "# \u009b\n", "10: : not valid YAML: there is a control character"},
	"UTF-16 unmarked":   {"a\x00:\x00 \x00b\x00", "save it as UTF-8"},
	"type misspelt":     {"apiVersion: v1\nkind: Service\nmetadata: {name: s}\nspec:\n  type: Loadbalancer\n", "5: spec.type: is not a type of Service; write LoadBalancer"},
	"type outdented":    {"apiVersion: v1\nkind: Service\nmetadata: {name: s}\ntype: LoadBalancer\n", "4: type: is not a field here; check its indentation: it belongs under spec"},
}

func TestMistakes(t *testing.T) {
	for name, c := range mistakes {
		t.Run(name, func(t *testing.T) {
			var errs []string
			for _, f := range read(t, c.text).Diagnostics {
				if f.Severity == config.Error {
					errs = append(errs, fmt.Sprintf("%d: %s: %s", f.Line, f.Field, f.Message))
				}
			}
			if len(errs) != 1 || !strings.Contains(errs[0], c.want) || strings.Contains(errs[0], "271828") {
				t.Errorf("got %q, want one with %q", errs, c.want)
			}
		})
	}
}

func TestOtherObjectsAreCounted(t *testing.T) {
	f := read(t, "apiVersion: projectcalico.org/v3\nkind: BGPPeer\nspec: {peerIP: x}\n---\napiVersion: v1\nkind: Service\nspec: {type: NodePort}\n")
	if f.Others != 2 || len(f.Documents)+len(f.Diagnostics) != 0 {
		t.Errorf("got %+v", f)
	}
}

func TestLargeFileIsRefused(t *testing.T) {
	if _, err := new(Input).Read("f.yaml", strings.NewReader(strings.Repeat("#", maxFileBytes+1))); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(poolJSON)
	f.Add("apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {type: LoadBalancer, ports: [{port: 80, targetPort: http}]}")
	f.Add(poolHead + "spec: &a {<<: [*a, *a]}")
	for _, c := range mistakes {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files, err := ReadPaths([]string{"-"}, false, strings.NewReader(text))
		if err != nil {
			return // past a limit
		}
		for _, diagnostic := range files[0].Diagnostics {
			if diagnostic.Line < 1 || diagnostic.Message == "" {
				t.Errorf("diagnostic without a line or a message: %+v", diagnostic)
			}
		}
	})
}
