package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
)

func TestRestartGrace(t *testing.T) {
	t.Parallel()
	// The default for this failover time is 100 s, which is longer than the lab waits for anything.
	const grace = 10 * time.Second
	l := labtest.Start(t, lab.Options{Nodes: 2, SpeakerFlags: []string{"--failover-time=1s", "--restart-grace=" + grace.String()}})
	labtest.Must(t, l.Apply(lab.Layer2Config))
	first, second := l.Nodes[0], l.Nodes[1]
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Local: true, Endpoints: lab.On(first)}))(t)
	answeredBy := func(n *lab.Node) {
		t.Helper()
		labtest.Eventually(t, n.Name+" answers", func() error {
			c, err := l.Condition("web", api.ConditionAnnounced)
			if err == nil && !strings.Contains(c.Message, "answered by node "+n.Name) {
				err = fmt.Errorf("the condition says %s", c.Message)
			}
			return err
		})
	}
	answeredBy(first)
	labtest.Must(t, l.SetEndpoints("web", lab.On(first, second)...))
	labtest.Eventually(t, "the reports carry the grace", func() error {
		r, err := l.Kubectl("get", "speakers", "--namespace", lab.Namespace, "--output", "jsonpath={.items[*].status.restartGraceSeconds}")
		if err == nil && r != "10 10" {
			err = fmt.Errorf("they say %q", r)
		}
		return err
	})

	stopping := time.Now()
	labtest.Must(t, first.Speaker.Stop())
	answeredBy(second)
	if waited := time.Since(stopping); waited < grace {
		t.Errorf("the address moved after %s, within the grace of %s", waited, grace)
	}
	labtest.Must(t, l.Client.WaitServed(addrs...))

	labtest.Must(t, first.Speaker.Start("--restart-grace=9s"))
	labtest.Eventually(t, "too short a grace is refused", func() error {
		if log := first.Speaker.Log(); first.Speaker.Running() || !strings.Contains(log, "--restart-grace 9s: want 10s (10 times --failover-time) to 2h") {
			return fmt.Errorf("the speaker has logged: %s", log)
		}
		return nil
	})
}
