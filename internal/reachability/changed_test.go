package reachability

import (
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/model"
)

// disturb changes one thing about one speaker.
func disturb(t *rapid.T, c *cluster, addrs []string) {
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	some := rapid.SliceOfN(rapid.SampledFrom(addrs), 0, 3)
	node := names.Draw(t, "node")
	status, eth0 := &c.speakers[node].Status, c.eth0(node)
	switch rapid.IntRange(0, 14).Draw(t, "what") {
	case 0, 1, 2:
		eth0.Held = []heraldv1.Claims{{Term: rapid.Int64Range(1, 3).Draw(t, "term"), Ranges: some.Draw(t, "held")}}
	case 3:
		status.Routed = some.Draw(t, "routed")
	case 4:
		eth0.Lost = rapid.SliceOfN(names, 0, 2).Draw(t, "lost")
	case 5:
		eth0.Carrier = !eth0.Carrier
	case 6:
		status.State = rapid.SampledFrom([]heraldv1.SpeakerState{heraldv1.SpeakerRunning, heraldv1.SpeakerStopped}).Draw(t, "state")
	case 7:
		ages := rapid.SampledFrom([]time.Duration{time.Second, time.Minute, time.Hour})
		c.times(node, ages.Draw(t, "started"), ages.Draw(t, "written"))
	case 8:
		status.Peers[0].State = rapid.SampledFrom([]string{heraldv1.PeerEstablished, "Idle"}).Draw(t, "session")
		status.Peers[0].LastError = rapid.SampledFrom([]string{"", "refused"}).Draw(t, "error")
		status.Peers[0].BFD = rapid.SampledFrom([]string{"Up", "Down"}).Draw(t, "BFD")
	case 9:
		c.nodes[node].NotReady = !c.nodes[node].NotReady
	case 10:
		status.Problems = nil
	case 12:
		// Two nodes at once, so that some runs leave the pool in no subnet.
		c.readdress(rapid.SampledFrom([]string{"192.0.2.200/24", "198.51.100.1/24", "203.0.113.1/24", "192.0.2.200/32"}).Draw(t, "subnet"), node, names.Draw(t, "other"))
	case 13:
		eth0.NeighborSubnets = rapid.SampledFrom([][]string{nil, {}, {"192.0.2.0/24"}}).Draw(t, "neighbors")
	case 14:
		eth0.Asked = some.Draw(t, "asked")
	case 11:
		reasons := []heraldv1.ProblemReason{heraldv1.ProblemAddressConflict, heraldv1.ProblemCutOff, heraldv1.ProblemIPVSStrictARP, heraldv1.ProblemReversePathFilter}
		c.problem(node, heraldv1.Problem{Reason: rapid.SampledFrom(reasons).Draw(t, "problem"), Address: rapid.SampledFrom(addrs).Draw(t, "address")})
	}
}

// The controller looks only at the Services that Changed names, so one that it
// missed would keep a wrong condition for good.
func TestChangedMissesNoVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster()
		withBFD(c, "Up")
		c.objects.BGPAdvertisements[0].Spec.AggregationLength = new(rapid.Int32Range(29, 32).Draw(t, "length"))
		c.objects.Peers[0].Spec.EnableGracefulRestart = rapid.Bool().Draw(t, "graceful")
		addrs := []string{v4.String(), v6.String()}
		for i := 11; i < 14; i++ {
			addrs = append(addrs, fmt.Sprint("192.0.2.", i))
			c.addService(fmt.Sprint(i), netip.MustParseAddr(addrs[len(addrs)-1])).Local = i == 11
		}
		before := c.evaluator()
		for range 30 {
			disturb(t, c, addrs)
			after := c.evaluator()
			// A cache keeps the value of a report that has not changed.
			for _, s := range after.Speakers.All() {
				if old := before.Speakers.On(s.Node).Report; reflect.DeepEqual(old, s.Report) {
					s.Report = old
				}
			}
			change := Changed(after.Config, before.Speakers, after.Speakers)
			for _, s := range c.services {
				if old, now := before.Service(s), after.Service(s); !reflect.DeepEqual(old, now) && !names(change, s, old) {
					t.Fatalf("%s was not named, but went from\n%+v\nto\n%+v", s.Name, old, now)
				}
			}
			before = after
		}
	})
}

func names(change Change, s *model.Service, old Verdict) bool {
	for _, addr := range s.Addresses {
		if change.Addresses.Contains(addr) {
			return true
		}
	}
	return change.Obstacles && old.NeedsSpeakers()
}

func TestOneMoreAddressConcernsOnlyThatAddress(t *testing.T) {
	c := newCluster()
	c.addBGP()
	before := c.evaluator().Speakers
	c.eth0("a").Held[0].Ranges[0] = "192.0.2.9-192.0.2.12"
	c.speakers["b"].Status.Routed = append(c.speakers["b"].Status.Routed, "192.0.2.12")
	c.speakers["b"].Status.Peers[0].Routes++

	change := Changed(c.evaluator().Config, before, c.evaluator().Speakers)
	if got := fmt.Sprint(change.Addresses.Prefixes()); got != "[192.0.2.12/32]" || change.Obstacles {
		t.Errorf("got %s, obstacles %v", got, change.Obstacles)
	}
}
