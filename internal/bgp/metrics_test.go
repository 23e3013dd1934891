package bgp

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func TestEachBFDSessionHasItsOwnSeries(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		profile := &route.BFDProfile{}
		r.SetPeers([]route.Peer{
			{Name: "numbered", Address: addr("10.0.0.1"), BFD: profile},
			{Name: "unnumbered", Interface: "eth1", BFD: profile},
			{Name: "first", Address: addr("fe80::1"), Interface: "eth0", BFD: profile},
			{Name: "second", Address: addr("fe80::2"), Interface: "eth0", BFD: profile},
			{Name: "without BFD", Address: addr("10.0.0.2")},
		})
		const want = `
# HELP metallb_bfd_session_up Whether the BFD session is up (1) or not (0).
# TYPE metallb_bfd_session_up gauge
metallb_bfd_session_up{peer="10.0.0.1",vrf=""} 0
metallb_bfd_session_up{peer="eth1",vrf=""} 0
metallb_bfd_session_up{peer="fe80::1%eth0",vrf=""} 0
metallb_bfd_session_up{peer="fe80::2%eth0",vrf=""} 0
`
		if err := testutil.GatherAndCompare(r.registry, strings.NewReader(want), "metallb_bfd_session_up"); err != nil {
			t.Error(err)
		}
	})
}
