package reachability

import (
	"slices"
	"strings"
	"testing"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

func TestARollingUpdateIsAnnouncedThroughout(t *testing.T) {
	c := newCluster()
	c.addBGP()
	web := c.services[0]
	web.Local, c.endpoints["web"] = true, model.Endpoints{{Node: "a", Terminating: 1}, {Node: "b", Ready: 1}}
	routed := c.speakers["a"].Status.Routed
	c.speakers["b"].Status.Routed, c.speakers["c"].Status.Routed = nil, nil
	check := func(step, holder string, want ...Reason) {
		t.Helper()
		if v := c.evaluator().Service(web); v.Reason != Announced || !strings.Contains(v.Message, "node "+holder+" on eth0, and routed") {
			t.Errorf("%s: %s: %s", step, v.Reason, v.Message)
		}
		var got []Reason
		for _, n := range c.evaluator().Nodes(web, v4) {
			got = append(got, n.Layer2.Reason, n.BGP.Reason)
		}
		if want = append(want, NoLocalEndpoint, NoLocalEndpoint); !slices.Equal(got, want) {
			t.Errorf("%s: the nodes are %v, want %v", step, got, want)
		}
	}
	check("during the warm-up", "a", Announced, Announced, StandingBy, StandingBy)
	c.hold("b", 2)
	c.speakers["b"].Status.Routed = routed
	check("after it", "b", NoLocalEndpoint, NoLocalEndpoint, Announced, Announced)
}

func TestWithdrawingLastsWhileSpeakersAnnounce(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*cluster)
		want bool
	}{
		"no edit":                      {func(*cluster) {}, false},
		"the L2Advertisement is gone":  {func(c *cluster) { c.objects.L2Advertisements = nil }, true},
		"and the holder has let go":    {func(c *cluster) { c.objects.L2Advertisements, c.eth0("a").Held = nil, nil }, false},
		"the BGPAdvertisement is gone": {func(c *cluster) { c.objects.BGPAdvertisements = nil }, true},
		"the peer is gone":             {func(c *cluster) { c.objects.Peers = nil }, true},
		"endpoints have no grace":      {func(c *cluster) { c.endpoints["web"] = nil }, false},
	} {
		cluster := newCluster()
		cluster.addBGP()
		c.edit(cluster)
		if got := cluster.evaluator().Service(cluster.services[0]).Withdrawing(); got != c.want {
			t.Errorf("%s: withdrawing is %t", name, got)
		}
		a := cluster.evaluator().Nodes(cluster.services[0], v4)[0]
		if said := strings.Contains(a.Layer2.Text+a.BGP.Text, "goes on"); said != c.want {
			t.Errorf("%s: node a is explained as %v", name, a)
		}
	}
}

func TestPlacementsReasonsAreConditionReasons(t *testing.T) {
	first := slices.Index(Reasons, NotInPool)
	for r := range placement.Placed {
		if got := nodeObstacle(r); got.Reason != Reasons[first+int(r)] || got.Text == "" {
			t.Errorf("%s gives %v, want the reason %s with a text", r, got, Reasons[first+int(r)])
		}
	}
}
