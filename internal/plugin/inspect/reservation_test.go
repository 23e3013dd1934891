package inspect

import (
	"fmt"
	"slices"
	"testing"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/reachability"
)

func TestPreviewSkipsReservedAddresses(t *testing.T) {
	const external = "---\n{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {externalIPs: [10.0.0.2]}}\n"
	s := cluster(t, lan+layer2)
	s.Reports = []*reachability.Report{reachability.NewReport(&heraldv1.Speaker{Status: heraldv1.SpeakerStatus{
		Interfaces: []heraldv1.Interface{{Name: "eth0", Gateways: []string{"10.0.0.1"}}},
	}})}
	var got []string
	for _, change := range Check(proposal(t, Apply, external+service("a", "")+service("b", "")), s).Changes {
		if change.Outcome != Unannounced { // no speaker runs here
			got = append(got, fmt.Sprint(change.Service, " ", change.Outcome))
		}
	}
	if want := []string{"default/a Assigned", "default/b Waiting"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
