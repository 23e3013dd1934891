package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

func newTracker() *Tracker {
	return &Tracker{Node: "a", Session: func(peer string) string { return peer }, EditGrace: 5 * time.Second}
}

func candidates(out Outcome) string {
	var names []string
	for _, c := range out.Layer2.Candidates {
		names = append(names, c.Node)
	}
	return fmt.Sprint(names)
}

func TestANewEndpointWaitsOnlyWhileAnotherServes(t *testing.T) {
	p, tracker, now := New(build(t, l2("")), nodes(), nil), newTracker(), time.Unix(1, 0)
	ready := func(node string) model.NodeEndpoints { return model.NodeEndpoints{Node: node, Ready: 1} }
	draining := model.NodeEndpoints{Node: "a", Terminating: 1}
	check := func(step, want string, endpoints ...model.NodeEndpoints) time.Time {
		t.Helper()
		u := user("web", true)
		u.Endpoints = endpoints
		out, next := tracker.Place(p, v4, []User{u}, Previous{}, now)
		if got := candidates(out); got != want {
			t.Errorf("%s: got %s, want %s", step, got, want)
		}
		return next
	}
	check("the first counts at once", "[a]", ready("a"))
	check("the second waits", "[a]", ready("a"), ready("b"))
	next := check("also behind a terminating one", "[a]", draining, ready("b"))
	if next.Sub(now) != EndpointWarmup {
		t.Errorf("due again after %s, want %s", next.Sub(now), EndpointWarmup)
	}
	now = next
	check("then it counts", "[b]", draining, ready("b"))
	check("a third waits", "[b]", ready("b"), ready("c"))
	check("but not once it is alone", "[c]", ready("c"))
	check("and then never again", "[c]", ready("a"), ready("c"))
	if check("none", "[]"); len(tracker.histories) > 0 {
		t.Errorf("left behind: %v", tracker.histories)
	}
}

func TestALabelThatIsRemovedCountsForTheGracePeriod(t *testing.T) {
	p, tracker, now := New(build(t, l2("serviceSelectors: [{matchLabels: {public: x}}]")), nodes(), nil), newTracker(), time.Unix(1, 0)
	before, after := user("web", false, "a"), []User{user("web", false, "a")}
	before.Service.Labels = model.NewPairs(map[string]string{"public": "x"})

	out, next := tracker.Place(p, v4, after, Previous{p, []*model.Service{before.Service}}, now)
	if out.Layer2.Reason != Placed || next.Sub(now) != tracker.EditGrace {
		t.Errorf("at once: %s until %s", out.Layer2.Reason, next)
	}
	out, next = tracker.Place(p, v4, after, Previous{p, []*model.Service{after[0].Service}}, next)
	if out.Layer2.Reason != ServiceNotSelected || !next.IsZero() || len(tracker.histories) > 0 {
		t.Errorf("afterwards: %s until %s, with %v left behind", out.Layer2.Reason, next, tracker.histories)
	}
}
