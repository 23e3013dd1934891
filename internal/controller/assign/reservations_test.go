package assign

import (
	"slices"
	"testing"

	"github.com/herald-lb/herald/internal/allocator"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

func TestOnlyARunningSpeakerEndsAReservation(t *testing.T) {
	report := func(state heraldv1.SpeakerState, interfaces ...heraldv1.Interface) *Network {
		return newNetwork(&heraldv1.Speaker{Status: heraldv1.SpeakerStatus{State: state, Interfaces: interfaces}})
	}
	uplink := heraldv1.Interface{Name: "eth0", Carrier: true, Subnets: []string{"10.0.0.5/24"}, Gateways: []string{"10.0.0.1"}}
	bare := heraldv1.Interface{Name: "eth0", Carrier: true}
	known := report(heraldv1.SpeakerRunning, uplink).over(nil)
	for name, c := range map[string]struct {
		next *Network
		kept bool
	}{
		"the same":          {report(heraldv1.SpeakerRunning, uplink), true},
		"deleted":           {nil, true},
		"stopped":           {report(heraldv1.SpeakerStopped, bare), true},
		"no interfaces yet": {report(heraldv1.SpeakerRunning), true},
		"cable pulled":      {report(heraldv1.SpeakerRunning, heraldv1.Interface{Name: "eth0"}), true},
		"addresses removed": {report(heraldv1.SpeakerRunning, bare), false},
		"interface removed": {report(heraldv1.SpeakerRunning, heraldv1.Interface{Name: "eth1", Carrier: true}), false},
	} {
		var want []allocator.Reservation
		if c.kept {
			want = allocator.InterfaceReservations("", uplink)
		}
		if got := c.next.over(known)["eth0"]; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
