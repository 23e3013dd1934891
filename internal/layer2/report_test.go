package layer2

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/election"
)

func TestInterfacesSurviveAReport(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		n := c.nodes[0]
		addrs := []netip.Addr{onLAN, onLAN.Next(), netip.MustParseAddr("10.1.128.9"), onLAN6}
		for _, addr := range addrs {
			c.set(addr, addr, one)
		}
		status, eth0 := n.Status(), n.Links()[0]
		if status.Interfaces[0].NeighborSubnets == nil {
			t.Error("the report looks like one of a speaker that cannot tell its neighbors' subnets")
		}
		r := parseReport(n.name, &heraldv1.SpeakerStatus{Interfaces: status.Interfaces})
		if want := (election.Member{Node: n.name, Interface: "eth0", MAC: eth0.MAC, Addrs: eth0.Addrs}); !reflect.DeepEqual(r.members[0], want) {
			t.Errorf("got %v, want %v", r.members[0], want)
		}
		var held []netip.Addr
		for _, claim := range claimsAmong(append(slices.Clone(addrs), onLAN6.Next()), r.held[0]) {
			held = append(held, claim.Addr)
		}
		if !slices.Equal(held, addrs) || !slices.Equal(status.Held, addrs) {
			t.Errorf("the report has %v and the status %v, want %v", held, status.Held, addrs)
		}
	})
}

func TestAReportCannotNameAWholeNetwork(t *testing.T) {
	everything := heraldv1.Claims{Term: 3, Ranges: []string{"::-ffff::"}}
	got := claimsAmong([]netip.Addr{onLAN, onLAN6}, slices.Repeat([]heraldv1.Claims{everything}, 100))
	if len(got) > 2 || len(got) == 0 || got[0] != (election.Claim{Addr: onLAN6, Term: 3}) {
		t.Errorf("got %v, want the claim to %s, and no more claims than there are addresses", got, onLAN6)
	}
}
