package daemon

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Check returns nil when all is well, and otherwise what is wrong. It must not block.
type Check func() error

// Until makes a Check that fails with the given text until done returns true.
func Until(done func() bool, waiting string) Check {
	return func() error {
		if !done() {
			return errors.New(waiting)
		}
		return nil
	}
}

// Checks is the set of named checks behind one probe.
type Checks struct {
	failWhileEmpty bool

	mu     sync.Mutex
	checks []namedCheck
}

type namedCheck struct {
	name  string
	check Check
}

// Add adds a check. It may be called while the probe is served.
func (c *Checks) Add(name string, check Check) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checks = append(c.checks, namedCheck{name, check})
}

// ServeHTTP answers 200 or 503, with a line for each check as the API server does.
func (c *Checks) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	c.mu.Lock()
	checks := slices.Clone(c.checks)
	c.mu.Unlock()

	if len(checks) == 0 && c.failWhileEmpty {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	var body strings.Builder
	status, summary := http.StatusOK, "ok"
	for _, named := range checks {
		if err := named.check(); err != nil {
			fmt.Fprintf(&body, "[-] %s: %v\n", named.name, err)
			status, summary = http.StatusServiceUnavailable, "failed"
		} else {
			fmt.Fprintf(&body, "[+] %s\n", named.name)
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, body.String()+summary)
}

// Health holds a daemon's two probes.
type Health struct {
	// Live is behind /healthz. Failing it gets the process restarted.
	Live Checks
	// Ready is behind /readyz. Failing it holds back a rolling update.
	Ready Checks
}

// newHealth returns probes that say "alive, not ready" until checks are added.
func newHealth() *Health { return &Health{Ready: Checks{failWhileEmpty: true}} }
