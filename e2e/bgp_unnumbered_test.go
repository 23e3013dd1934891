package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// unnumberedLab has a link without addresses between its one node and the router.
type unnumberedLab struct {
	*lab.Lab
	uplink *lab.Port
	addrs  []netip.Addr
}

func startUnnumberedLab(t *testing.T) unnumberedLab {
	t.Helper()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	node := l.Nodes[0]
	labtest.Must(t, l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "")+bgpObject(lab.BFDProfile, "standard", "")),
		l.Apply(bgpDocBlock(t, "herald-unnumbered.yaml")))
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	bgpFails(t, l, node, "uplink", `no interface "uplink0"`)
	labtest.Must(t, l.AddSegment("p2p"))
	uplink := labtest.Get(node.Attach("uplink0", "p2p"))(t)
	labtest.Get(l.Router.Attach("swp1", "p2p"))(t)
	return unnumberedLab{l, uplink, addrs}
}

func (l unnumberedLab) works(t *testing.T) {
	t.Helper()
	bgpReported(t, l.Lab, l.Nodes[0], "uplink", "with BFD and two routes", func(p heraldv1.Peer) bool { return p.BFD == "Up" && p.Routes == 2 })
	bgpRouted(t, l.Lab, l.Nodes, l.addrs...)
	for _, addr := range l.addrs {
		if route := labtest.Get(l.Router.Run("ip", "route", "get", addr.String()))(t); !strings.Contains(route, " dev swp1 ") {
			t.Errorf("the router's route is %s", route)
		}
	}
	labtest.Must(t, l.Remote.WaitServed(l.addrs...))
}

func TestBGPUnnumberedWithFRR(t *testing.T) {
	t.Parallel()
	l := startUnnumberedLab(t)
	frr := labtest.Get(l.Router.StartFRR(bgpDocBlock(t, "frr.conf") + bgpDocBlock(t, "frr-unnumbered.conf")))(t)
	l.works(t)
	labtest.Must(t, frr.Stop())
	bgpRouted(t, l.Lab, nil, l.addrs...)
}

// BIRD does not advertise itself.
func TestBGPUnnumberedWithBIRD(t *testing.T) {
	t.Parallel()
	l := startUnnumberedLab(t)
	labtest.Get(l.Router.StartBIRD(fmt.Sprintf(`
			router id 10.1.0.1;
			protocol device {}
			protocol bfd { interface "*" { interval 300 ms; }; }
			protocol kernel { ipv4 { export all; }; }
			protocol kernel { ipv6 { export all; }; }
			protocol bgp {
				local as 64513; neighbor %s as 64512; interface "swp1"; bfd on;
				ipv4 { extended next hop on; import all; export none; };
				ipv6 { import all; export none; };
			}`, l.uplink.LinkLocal())))(t)
	l.works(t)
}
