// Package daemon is what the controller and the speaker share as programs: flags,
// MetalLB's variables, start-up and shutdown, logs, metrics and probes.
package daemon

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/model"
)

// Program names one of the two daemons.
type Program string

// The two daemons.
const (
	Controller Program = "controller"
	Speaker    Program = "speaker"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Command is a daemon's command line.
type Command struct {
	// Flags takes the daemon's own flags. A `backquoted` word in a usage text names the value in --help.
	Flags *flag.FlagSet

	program   Program
	variables map[string]string // by flag
	required  []string

	namespace  string
	podName    string
	kubeconfig string
	qps        float64
	classes    classes
	logLevel   LogLevel
	server     serverOptions
	version    bool
}

// New returns a command with the flags that both daemons have.
func New(program Program) *Command {
	f := flag.NewFlagSet(string(program), flag.ContinueOnError)
	f.SetOutput(io.Discard)
	c := &Command{Flags: f, program: program, variables: map[string]string{}}
	if program == Speaker {
		c.server.HealthHost = "127.0.0.1" // it shares the node's network, and only the kubelet asks
	}

	f.StringVar(&c.namespace, "namespace", "", "The `namespace` of the configuration. Without it: the pod's own, else "+api.DefaultNamespace+".")
	f.StringVar(&c.podName, "pod-name", "", "The `name` of the pod that this process runs in, if any.")
	f.StringVar(&c.kubeconfig, "kubeconfig", "", "The kubeconfig `file`. Without it: $KUBECONFIG, else the pod's service account.")
	f.Float64Var(&c.qps, "kube-api-qps", 0, "The most `requests` a second to send to the API server. With 0, only the number in flight is bounded.")
	f.Var(&c.classes, "lb-class", "The load balancer `classes` to serve, separated by commas; "+model.Classless+" stands for Services without one. Without it: "+model.Classless+","+api.Class+".")
	f.Var(&c.logLevel, "log-level", "The least `level` to log: all, debug, info, warn, error or none.")
	f.BoolVar(&c.version, "version", false, "Print the version and exit.")

	t := &c.server
	f.IntVar(&t.MetricsPort, "port", 9120, "The `port` of /metrics; 0 turns it off.")
	f.BoolVar(&t.PlainHTTP, "metrics-plain-http", false, "Serve /metrics over HTTP to anyone, instead of over HTTPS to tokens that the API server allows.")
	f.StringVar(&t.TLS.CertDir, "metrics-cert-dir", "", "The `folder` with tls.crt and tls.key for /metrics, reread when they change. Without it: a self-signed certificate.")
	f.StringVar(&t.TLS.MinVersion, "tls-min-version", "VersionTLS13", "The oldest TLS `version` for /metrics: VersionTLS12 or VersionTLS13.")
	f.StringVar(&t.TLS.CipherSuites, "tls-cipher-suites", "", "The IANA `names` of the TLS 1.2 cipher suites for /metrics, separated by commas. Without it: Go's.")
	f.StringVar(&t.TLS.Curves, "tls-curve-preferences", "", "The `names` or IANA numbers of the key exchanges for /metrics, separated by commas. Without it: Go's.")
	f.IntVar(&t.HealthPort, "health-probe-port", 17472, "The `port` of /healthz and /readyz; 0 turns them off.")
	f.StringVar(&t.PprofAddr, "pprof-bind-address", "", "The `address` of Go's profiler, such as 127.0.0.1:6060. It asks for no token. Without it: off.")

	c.Env("namespace", "METALLB_NAMESPACE")
	c.Env("pod-name", "METALLB_POD_NAME")
	c.acceptRetired()
	return c
}

// Env lets an environment variable stand in for a flag that is not given.
func (c *Command) Env(flagName, variable string) { c.variables[flagName] = variable }

// Require makes it an error to leave a flag empty.
func (c *Command) Require(flagName string) { c.required = append(c.required, flagName) }

func (c *Command) parse(args []string, getenv func(string) string) error {
	if err := c.Flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			return err
		}
		return errors.New(strings.NewReplacer("flag provided but not defined: -", "unknown flag --", " for flag -", " for --", " for -", " for --", "argument: -", "argument: --").Replace(err.Error()))
	}
	if c.Flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; a switch takes its value as --name=false", c.Flags.Arg(0))
	}
	if c.version {
		return nil
	}
	given := c.given()
	for name, variable := range c.variables {
		if value := strings.TrimSpace(getenv(variable)); value != "" && !given[name] {
			if err := c.Flags.Set(name, value); err != nil {
				return fmt.Errorf("invalid value %q in $%s: %w", value, variable, err)
			}
		}
	}
	for _, name := range c.required {
		if c.Flags.Lookup(name).Value.String() != "" {
			continue
		}
		if variable := c.variables[name]; variable != "" {
			return fmt.Errorf("--%s or $%s is required", name, variable)
		}
		return fmt.Errorf("--%s is required", name)
	}
	if c.namespace == "" {
		own, _ := os.ReadFile(podNamespaceFile) // absent outside a pod
		c.namespace = cmp.Or(strings.TrimSpace(string(own)), api.DefaultNamespace)
	}
	if len(c.classes) == 0 {
		c.classes = classes(model.DefaultClasses())
	}
	return c.validate()
}

func (c *Command) validate() error {
	var errs []error
	if problems := validation.IsDNS1123Label(c.namespace); len(problems) > 0 {
		errs = append(errs, fmt.Errorf("--namespace %q is not the name of a namespace: %s", c.namespace, problems[0]))
	}
	if !(c.qps >= 0) { // also catches NaN
		errs = append(errs, fmt.Errorf("--kube-api-qps %v: want a positive number, or 0 for no limit", c.qps))
	}
	metrics, health := c.server.MetricsPort, c.server.HealthPort
	errs = append(errs, checkPort("port", metrics), checkPort("health-probe-port", health))
	if metrics != 0 && metrics == health {
		errs = append(errs, fmt.Errorf("--port and --health-probe-port are both %d; give each its own", metrics))
	}
	return errors.Join(errs...)
}

func checkPort(name string, port int) error {
	if port < 0 || port > 65535 {
		return fmt.Errorf("--%s %d: want 1 to 65535, or 0 to turn it off", name, port)
	}
	return nil
}

func (c *Command) given() map[string]bool {
	given := map[string]bool{}
	c.Flags.Visit(func(f *flag.Flag) { given[f.Name] = true })
	return given
}
