package speaker

import (
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

func TestOnlyTheAddressesOfALongReportWait(t *testing.T) {
	status := func() *heraldv1.SpeakerStatus {
		return &heraldv1.SpeakerStatus{
			State:      heraldv1.SpeakerRunning,
			Interfaces: []heraldv1.Interface{{Name: "eth0", Carrier: true, Held: []heraldv1.Claims{{Term: 1, Ranges: []string{"192.0.2.1"}}}}},
			Peers:      []heraldv1.Peer{{Name: "router", State: heraldv1.PeerEstablished}},
		}
	}
	type edit func(*heraldv1.SpeakerStatus)
	addresses := func(s *heraldv1.SpeakerStatus) {
		s.Interfaces[0].Held, s.Routed, s.Peers[0].Routes = nil, []string{"192.0.2.9"}, 1
	}
	const long = 1 << 20
	for name, c := range map[string]struct {
		size  int
		age   time.Duration
		edit  edit
		waits bool
	}{
		"short":               {4 << 10, 0, addresses, false},
		"middling and young":  {24 << 10, 2 * time.Second, addresses, true},
		"middling and old":    {24 << 10, 3 * time.Second, addresses, false},
		"long and young":      {long, 4 * time.Second, addresses, true},
		"long and old":        {long, 5 * time.Second, addresses, false},
		"the carrier is gone": {long, 0, func(s *heraldv1.SpeakerStatus) { s.Interfaces[0].Carrier = false }, false},
		"a node is lost":      {long, 0, func(s *heraldv1.SpeakerStatus) { s.Interfaces[0].Lost = []string{"b"} }, false},
		"a session is down":   {long, 0, func(s *heraldv1.SpeakerStatus) { s.Peers[0].State = "Idle" }, false},
		"the speaker stops":   {long, 0, func(s *heraldv1.SpeakerStatus) { s.State = heraldv1.SpeakerStopped }, false},
	} {
		written, next := stored{body: make([]byte, c.size), status: *status(), at: time.Now()}, status()
		c.edit(next)
		if waits := written.mayStand(next, written.at.Add(c.age)); waits != c.waits {
			t.Errorf("%s: the report waits: %t, want %t", name, waits, c.waits)
		}
		if len(written.status.Interfaces[0].Held) == 0 {
			t.Errorf("%s: comparing has changed the stored report", name)
		}
	}
}
