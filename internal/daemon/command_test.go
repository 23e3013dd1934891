package daemon

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/herald-lb/herald/internal/model"
)

type outcome struct {
	code           int
	stdout, stderr string
	daemon         *Daemon // nil if it never ran
	node           string
}

func speaker(t *testing.T, args string, env map[string]string, result error) outcome {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	err := os.WriteFile(kubeconfig, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "http://127.0.0.1:1"}}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	var (
		out            outcome
		stdout, stderr strings.Builder
	)
	c := New(Speaker)
	c.Flags.StringVar(&out.node, "node-name", "", "This node's `name`.")
	c.Env("node-name", "METALLB_NODE_NAME")
	c.Require("node-name")
	all := append([]string{"--kubeconfig", kubeconfig, "--port=0", "--health-probe-port=0"}, strings.Fields(args)...)
	out.code = c.execute(t.Context(), all, func(name string) string { return env[name] }, &stdout, &stderr, func(_ context.Context, d *Daemon) error {
		out.daemon = d
		return result
	})
	out.stdout, out.stderr = stdout.String(), stderr.String()
	return out
}

func TestFlagsWinOverVariables(t *testing.T) {
	got := speaker(t, "--node-name n1", map[string]string{"METALLB_NODE_NAME": "n2", "METALLB_NAMESPACE": "lb\n", "METALLB_POD_NAME": "speaker-x"}, nil)
	if got.code != 0 || got.node != "n1" || got.daemon.Namespace != "lb" || got.daemon.PodName != "speaker-x" {
		t.Errorf("got %+v, daemon %+v", got, got.daemon)
	}
}

func TestEverySpellingOfAFlag(t *testing.T) {
	for args, want := range map[string]string{
		"-node-name n1":                                  "n1",
		"-node-name=n1":                                  "n1",
		"--node-name=n1 --":                              "n1",
		"-node-name -h":                                  "-h",
		"--node-name -port":                              "-port",
		"-node-name=-x=y":                                "-x=y",
		"-pod-name -- -node-name n1":                     "n1",
		"-metrics-plain-http -node-name n1":              "n1",
		"-ml-wan-config -node-name n1":                   "n1",
		"-ml-wan-config=yes -ml-labels -a -node-name n1": "n1",
	} {
		if got := speaker(t, args, nil, nil); got.code != 0 || got.daemon == nil || got.node != want {
			t.Errorf("%q: got %+v, want the node %q", args, got, want)
		}
	}
}

func TestClasses(t *testing.T) {
	for args, want := range map[string]model.Classes{
		"":                                   model.DefaultClasses(),
		"--lb-class=":                        model.DefaultClasses(),
		"--lb-class example.com/a":           {"example.com/a"},
		"--lb-class none,example.com/a,":     {"", "example.com/a"},
		"--lb-class a --lb-class example/b ": {"a", "example/b"},
	} {
		if got := speaker(t, "--node-name n1 "+args, nil, nil); got.code != 0 || !slices.Equal(got.daemon.Classes, want) {
			t.Errorf("%q: got %+v, want %q", args, got, want)
		}
	}
}

func TestMetalLBsOwnSettingsGetOneLineEach(t *testing.T) {
	got := speaker(t, "--ml-wan-config --ml-bindport 7946 --node-name n1", map[string]string{"METALLB_ML_BIND_PORT": "1", "METALLB_BGP_TYPE": "frr", "METALLB_DEPLOYMENT": "the controller's"}, nil)
	if got.code != 0 || strings.Count(got.stderr, "is not needed") != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestMistakesNameTheFlag(t *testing.T) {
	for args, want := range map[string]string{
		"":            "--node-name or $METALLB_NODE_NAME is required",
		"--node n1":   "unknown flag: --node",
		"--node-name": "needs an argument: --node-name",
		"--node-name n1 --metrics-plain-http false": `unexpected argument "false"`,
		"--node-name n1 --log-level loud":           `--log-level "loud": want all, debug`,
		"--node-name n1 --port 70000":               "--port 70000",
		"--node-name n1 --kube-api-qps -1":          "--kube-api-qps -1",
		"--node-name n1 --namespace Metal_LB":       `--namespace "Metal_LB"`,
		"--node-name n1 --lb-class a/b/c":           `the class "a/b/c"`,
		"--node-name n1 --pprof-bind-address 6060":  `--pprof-bind-address "6060"`,
		"--node-name n1 --kubeconfig /no/such/file": "/no/such/file",
	} {
		if got := speaker(t, args, nil, nil); got.code == 0 || got.daemon != nil || !strings.Contains(got.stderr, want) {
			t.Errorf("%q: got %+v, want an error with %q", args, got, want)
		}
	}
}

func TestHelpAndVersionNeedNothingElse(t *testing.T) {
	for args, want := range map[string]string{
		"--help":    "This node's name. [$METALLB_NODE_NAME] (required)\n",
		"-h":        "(default 9120)",
		"--h":       "--log-level level",
		"-help":     "--ml-bindport\n",
		"-version":  "herald speaker",
		"--version": "herald speaker dev (go",
	} {
		if got := speaker(t, args, nil, nil); got.code != 0 || got.daemon != nil || !strings.Contains(got.stdout, want) {
			t.Errorf("%q: got %+v, want %q", args, got, want)
		}
	}
}

func TestFailureIsLoggedAndSetsTheExitCode(t *testing.T) {
	if got := speaker(t, "--node-name n1", nil, errors.New("no raw socket")); got.code != exitFailure || !strings.Contains(got.stderr, "no raw socket") {
		t.Errorf("got %+v", got)
	}
}
