package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/yaml"
)

// numbered repeats a format, in which %[1]d counts.
func numbered(format string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func inConfigMap(text string) string {
	return "apiVersion: v1\nkind: ConfigMap\ndata:\n  config: |\n    " + strings.ReplaceAll(text, "\n", "\n    ")
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func wantOutput(t *testing.T, stdin, args string, code int, want string) {
	t.Helper()
	if out, got := runOffline(t, stdin, strings.Fields("kubectl-herald "+args)...); got != code || !strings.Contains(out, want) || len(out) > 1<<20 {
		t.Errorf("%s: exit code %d, want %d and %q in these %d bytes:\n%.1000s", args, got, code, want, len(out), out)
	}
}

func TestYAMLPastALimitIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"one long scalar":   {"a: [&a " + strings.Repeat("x", 100_000) + strings.Repeat(",*a", 20_000) + "]", "500000 values or 16 MiB"},
		"merges":            {"a: &a {" + numbered("k%d: v,", 2000) + "}\nb: {<<: [" + strings.Repeat("*a,", 2000) + "]}", "500000 values"},
		"empty merges":      {"a: &a {}\nb: &b {<<: [" + strings.Repeat("*a,", 2000) + "]}\nc: {<<: [" + strings.Repeat("*b,", 2000) + "]}", "500000 values"},
		"spread out":        {strings.Repeat("---\na: [&a "+strings.Repeat("x", 10_000)+strings.Repeat(",*a", 100)+"]\n", 20), "16 MiB"},
		"a cycle":           {"&a {kind: List, items: [*a]}", "inside its own anchor"},
		"nested":            {strings.Repeat("- ", 300) + "a", "more than 200 deep"},
		"never closed":      {strings.Repeat("[", 20_000), "more than 200 deep"},
		"nested by aliases": {"a: &a " + strings.Repeat("[", 150) + strings.Repeat("]", 150) + "\nb:\n" + strings.Repeat("- ", 150) + "*a", "more than 200 deep"},
		"dense":             {"{" + strings.Repeat("a,", 1_000_001) + "}", "more than 1000000 keys and list items"},
		"one mapping":       {"{" + strings.Repeat("a,", 100_001) + "}", "more than 100000 keys"},
		"documents":         {strings.Repeat("\n---", 100_001), "past 100000 documents"},
		"directives":        {numbered("%%TAG !a%d! x\n", 101), "more than 100 %TAG"},
	} {
		t.Run(name, func(t *testing.T) {
			wantOutput(t, c.text, "check -f -", 2, c.want)
			wantOutput(t, c.text, "migrate convert -f -", 2, c.want)
			wantOutput(t, inConfigMap(c.text), "migrate convert -f -", 2, c.want)
		})
	}
}

func TestWorkAfterParsingIsBounded(t *testing.T) {
	object := func(kind, spec string) string {
		return "---\n{apiVersion: metallb.io/v1beta1, kind: " + kind + ", metadata: {name: o%[1]d, namespace: metallb-system}, spec: {" + spec + "}}\n"
	}
	pools := numbered(object("IPAddressPool", "addresses: ['fd00:%[1]d::/64']"), 300)
	wantOutput(t, pools+numbered(object("BGPAdvertisement", ""), 300), "check -f -", 2, "10000000 combinations")
	wantOutput(t, pools+numbered(object("BGPAdvertisement", "ipAddressPools: [o%[1]d]"), 300), "check -f -", 0, "600 objects: 0 errors")
	wantOutput(t, numbered(object("Community", ""), 5001), "check -f -", 2, "more than 5000 configuration objects")
	wantOutput(t, goodPool+numbered("  k%d: v\n", 5000), "check -f -", 1, "limit of 1000 errors")
	wantOutput(t, strings.Replace(goodPool, "lan", strings.Repeat("n", 100_000), 1)+numbered("  k%d: v\n", 500), "check -f -", 1, "501 errors")
	wantOutput(t, "bgp-communities:\n"+strings.Repeat("  a: b\n", 20_000), "migrate convert -f -", 2, "limit of 1000 errors")
	large := filepath.Join(folder(t, map[string]string{"a.yaml": strings.Repeat("#", 15<<20)}), "a.yaml")
	wantOutput(t, "", "check"+strings.Repeat(" -f "+large, 5), 2, "past 64 MiB")
}

func TestOrdinaryAnchorsWork(t *testing.T) {
	list := "apiVersion: v1\nkind: List\nitems:\n- &s {apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: LoadBalancer, ports: [{port: 80}]}}\n"
	wantOutput(t, list+numbered("- {<<: *s, metadata: {name: s%d}}\n", 2000), "check -f -", 0, "2001 objects: 0 errors, 0 warnings")
}

func TestFolders(t *testing.T) {
	for name, c := range map[string]struct {
		file, text string
		code       int
		want       string
	}{
		"values":             {"values.yaml", "speaker: {ignoreExcludeLB: true}", 0, "0 errors, 0 warnings. Skipped 1 object"},
		"values with a kind": {"values.yaml", "kind: DaemonSet\nimage: a", 0, "0 errors"},
		"a kustomization":    {"base.yaml", "kind: Kustomization\nmetadata: {name: a}", 0, "0 errors"},
		"a JSON patch":       {"patch.json", `[{"op": "remove", "path": "/spec"}]`, 0, "0 errors"},
		"a template":         {"templates/a.yaml", "{{- if .Values.a }}\nkind: Pod", 0, "0 errors, 0 warnings"},
		"a templated pool":   {"templates/a.yaml", "{{- if .Values.a }}\n" + goodPool, 0, "warning: this was not checked"},
		"no kind":            {"b.yaml", strings.Replace(goodPool, "kind: IPAddressPool\n", "", 1), 1, "needs both apiVersion and kind"},
		"no kind or version": {"b.yaml", "metadata: {name: a}\nspec: {}", 1, "needs both apiVersion and kind"},
		"capitals":           {"b.yaml", "ApiVersion: v1\nKind: Service", 1, "needs both apiVersion and kind"},
		"cut in two":         {"b.yaml", goodPool + "---\nspec: {autoAssign: false}", 1, "b.yaml:10: error: this is not a Kubernetes object"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"a.yaml": goodPool, c.file: c.text}
			if name != "values" {
				files["Chart.yaml"] = "apiVersion: v2\nname: a\nversion: 1.0.0"
			}
			wantOutput(t, "", "check -R -f "+folder(t, files), c.code, c.want)
		})
	}
	dir := folder(t, map[string]string{"values.yaml": "a: b"})
	wantOutput(t, "", "check -f "+dir, 2, "there is no object")
	wantOutput(t, "", "check -f "+filepath.Join(dir, "values.yaml"), 1, "not a Kubernetes object")
}

func TestLinksInAFolder(t *testing.T) {
	for target, c := range map[string]struct {
		code int
		want string
	}{".": {0, "Checked 1 object"}, "a.yaml": {0, "Checked 2 objects"}, "link.yaml": {2, "link.yaml"}, os.DevNull: {2, "only regular files"}} {
		dir := folder(t, map[string]string{"a.yaml": goodPool})
		if err := os.Symlink(target, filepath.Join(dir, "link.yaml")); err != nil {
			t.Fatal(err)
		}
		wantOutput(t, "", "check -R -f "+dir, c.code, c.want)
	}
}

func TestAnInterruptEndsARead(t *testing.T) {
	for _, args := range []string{"check -f -", "migrate convert -f -"} {
		ctx, interrupt := context.WithCancel(t.Context())
		in, typing := io.Pipe()
		go func() {
			_, _ = io.WriteString(typing, "kind:") // it returns once the command is reading
			interrupt()
		}()
		var out strings.Builder
		code := Run(ctx, strings.Fields("kubectl-herald "+args), genericiooptions.IOStreams{In: in, Out: &out, ErrOut: &out})
		if code != exitFailed || out.String() != "error: interrupted\n" {
			t.Errorf("%s: exit code %d, and %q", args, code, out.String())
		}
		in.Close()
	}
}

func TestControlsStayOffTheTerminal(t *testing.T) {
	const controls, typed = "\x1b\x7f\u009b\u202e", `\e\x7f\u009b\u202e`
	pool := strings.Replace(goodPool, "  name: lan\n", "  name: lan\n  annotations: {\"herald.lb/"+typed+"\": a}\n", 1)
	for _, c := range []struct {
		args, stdin string
		data        bool
	}{
		{"check -f -", pool, false},
		{"check -f - -o json", pool, true},
		{"check -f - -o yaml", pool, true},
		{"check -f " + controls, "", false},
		{"migrate convert -f -", `peers: [{my-asn: 1, peer-asn: 2, peer-address: 10.0.0.1, password: "` + typed + `"}]`, true},
		{"migrate convert -f -", `"` + typed + `": a`, false},
	} {
		out, _ := runOffline(t, c.stdin, strings.Fields("kubectl-herald "+c.args)...)
		if strings.ContainsAny(out, controls) || !strings.Contains(out, "u202e") {
			t.Errorf("%q printed %q", c.args, out)
		}
		var value any
		if err := yaml.Unmarshal([]byte(out), &value); c.data && (err != nil || !strings.Contains(fmt.Sprint(value), controls)) {
			t.Errorf("%q is read back as %q, %v", out, value, err)
		}
	}
	// kubectl get -o json leaves some of them raw.
	wantOutput(t, `{"apiVersion": "metallb.io/v1beta1", "kind": "Community", "metadata": {"name": "a", "annotations": {"a": "`+"\x7f\u009b"+`"}}}`, "check -f -", 0, "0 errors")
}
