package reachability

import (
	"net/netip"
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/model"
)

func sessionDown(c *cluster, node string) {
	c.speakers[node].Status.Peers[0] = heraldv1.Peer{Name: "tor", Address: "192.0.2.1:179", State: "Connect", LastError: "refused"}
}

func withBFD(c *cluster, stateOnB string) {
	c.addBGP()
	c.objects.BFDProfiles = []*v1beta1.BFDProfile{{ObjectMeta: named("fast")}}
	c.objects.Peers[0].Spec.BFDProfile = "fast"
	for _, s := range c.speakers {
		s.Status.Peers[0].BFD = "Up"
	}
	c.speakers["b"].Status.Peers[0].BFD = stateOnB
}

func secondPeerDown(c *cluster) {
	c.onlyBGP()
	second := c.objects.Peers[0].DeepCopy()
	second.Name, second.Spec.PeerAddress = "tor2", "192.0.2.2"
	c.objects.Peers = append(c.objects.Peers, second)
	for _, s := range c.speakers {
		s.Status.Peers = append(s.Status.Peers, heraldv1.Peer{Name: "tor2", State: "Connect", LastError: "refused"})
	}
}

// aggregate makes web Local, with its pod on a, and has b route the given addresses.
func aggregate(c *cluster, onB ...string) {
	c.onlyBGP()
	c.objects.BGPAdvertisements[0].Spec.AggregationLength = new(int32(29))
	c.services[0].Local = true
	c.speakers["b"].Status.Routed, c.speakers["c"].Status.Routed = onB, nil
}

func TestWarningOutlastsARestartOfItsSpeaker(t *testing.T) {
	c := newCluster()
	c.addBGP()
	verdict := func() Verdict { return c.evaluator().Service(c.services[0]) }
	clean := verdict().Condition()
	sessionDown(c, "b")
	warned := verdict().Condition()

	stop(c, "b", time.Second)
	if v := verdict(); !v.Confirms(warned) || !v.Confirms(clean) || v.Confirms(model.Condition{}) {
		t.Errorf("while b restarts, the verdict is %+v", v)
	}
	c.speakers["b"].Status.State, c.speakers["b"].Status.Peers[0].LastError = heraldv1.SpeakerRunning, ""
	if v := verdict(); !v.Confirms(warned) || !v.Confirms(clean) {
		t.Errorf("while b dials, the verdict is %+v", v)
	}
	c.addBGP()
	if v := verdict(); v.Confirms(warned) || !v.Confirms(clean) {
		t.Errorf("with b's session up, the verdict is %+v", v)
	}
}

func TestAggregateIsEvaluatedAgainOnlyWhenItsSendersChange(t *testing.T) {
	c := newCluster()
	aggregate(c)
	for _, step := range []struct {
		onB  []string
		want bool
	}{{[]string{"192.0.2.12"}, true}, {[]string{"192.0.2.12-192.0.2.13"}, false}, {[]string{"192.0.2.14"}, false}, {nil, true}} {
		before := c.evaluator()
		c.speakers["b"].Status.Routed = step.onB
		changed := Changed(before.Config, before.Speakers, c.evaluator().Speakers).Addresses
		if changed.Contains(v4) != step.want || changed.Contains(netip.MustParseAddr("192.0.2.16")) {
			t.Errorf("b routes %v: changed %v", step.onB, changed.Prefixes())
		}
	}
}
