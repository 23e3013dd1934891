package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// responderLab has one dual-stack Service on one node, and a host that asks for its addresses.
type responderLab struct {
	*l2Lab
	node    *lab.Node
	asker   *lab.Host
	service string
	addrs   []netip.Addr
	v4, v6  netip.Addr
}

func startResponderLab(t *testing.T) *responderLab {
	t.Helper()
	l := startL2Lab(t, 2)
	name, addrs := l.pool(t, onlyOn(l.Nodes[0])).expose(t, lab.Service{})
	l.waitOn(t, addrs, l.Nodes[0])
	return &responderLab{l2Lab: l, node: l.Nodes[0], asker: l.Observer, service: name, addrs: addrs, v4: addrs[0], v6: addrs[1]}
}

func (r *responderLab) request(t *testing.T, from netip.Addr) []byte {
	t.Helper()
	return labtest.Get(labtest.Get(arp.NewPacket(arp.OperationRequest, r.asker.MAC, from, make(net.HardwareAddr, 6), r.v4))(t).MarshalBinary())(t)
}

func (r *responderLab) solicitation(t *testing.T, hopLimit byte) []byte {
	t.Helper()
	icmp := labtest.Get(ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{TargetAddress: r.v6}, r.asker.V6, r.v6))(t)
	return slices.Concat([]byte{0x60, 0, 0, 0, 0, byte(len(icmp)), unix.IPPROTO_ICMPV6, hopLimit}, r.asker.V6.AsSlice(), r.v6.AsSlice(), icmp)
}

// exchange sends frames that must be ignored and then one that must be answered. Each
// socket handles frames in order, so one answer in all shows that the others got none.
func (r *responderLab) exchange(t *testing.T, addr netip.Addr, send func(*l2Tap) error) {
	t.Helper()
	tap := r.tap(t, r.asker.Port)
	labtest.Must(t, send(tap))
	one := func() error {
		answers := tap.Where(func(a lab.Answer) bool { return a.Addr == addr && !a.Announcement })
		if len(answers) != 1 || !slices.Equal(answers[0].MAC, r.node.MAC) || !slices.Equal(answers[0].Source, r.node.MAC) {
			return fmt.Errorf("got %v, want one from and for %s", answers, r.node.MAC)
		}
		return nil
	}
	labtest.Eventually(t, "the answer comes", one)
	labtest.Consistently(t, "no other answer comes", 200*time.Millisecond, one)
}

func TestResponderAnswersUnicastProbes(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	for _, addr := range r.addrs {
		labtest.Must(t, r.asker.IP(fmt.Sprintf("neighbour replace %s lladdr %s dev eth0 nud probe", addr, r.node.MAC)))
		labtest.Eventually(t, "the entry is confirmed", func() error {
			return printsText(r.asker, "REACHABLE", "ip", "neighbour", "show", addr.String())
		})
	}
}

func TestResponderAnswersAddressProbes(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	r.exchange(t, r.v4, func(tap *l2Tap) error {
		return tap.Send(ethernet.Broadcast, ethernet.EtherTypeARP, r.request(t, netip.IPv4Unspecified()))
	})
}

func TestResponderFailsOthersDuplicateAddressDetection(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	labtest.Must(t, r.asker.Sysctl("net/ipv6/conf/eth0/accept_dad=1", "net/ipv6/conf/eth0/dad_transmits=100"), r.asker.IP(fmt.Sprintf("address add %s/64 dev eth0", r.v6)))
	labtest.Eventually(t, "the address is refused", func() error { return printsText(r.asker, "dadfailed", "ip", "address") })
	labtest.Must(t, r.asker.IP(fmt.Sprintf("address delete %s/64 dev eth0", r.v6)))
}

func TestResponderIgnoresFramesForOthers(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	child, unknown := net.HardwareAddr{2, 0, 0, 0xc0, 0, 1}, net.HardwareAddr{2, 0, 0, 0xc0, 0, 2}
	labtest.Must(t, r.node.IP(fmt.Sprintf("link add vethchild link eth0 address %s up type macvlan", child)))
	r.exchange(t, r.v4, func(tap *l2Tap) error {
		return errors.Join(tap.Send(ethernet.Broadcast, ethernet.EtherTypeVLAN, append([]byte{0, 7, 0x08, 0x06}, r.request(t, r.asker.V4)...)),
			tap.AskAt(r.v4, child), tap.AskAt(r.v4, unknown), tap.AskAt(r.v4, r.node.MAC))
	})
	tagged := func(vlan byte) []byte {
		return append([]byte{0xa0, vlan, 0x86, 0xdd}, r.solicitation(t, ndp.HopLimit)...)
	}
	r.exchange(t, r.v6, func(tap *l2Tap) error {
		return errors.Join(tap.Send(r.node.MAC, ethernet.EtherTypeVLAN, tagged(7)), tap.AskAt(r.v6, child), tap.AskAt(r.v6, unknown),
			tap.Send(r.node.MAC, ethernet.EtherTypeVLAN, tagged(0))) // VLAN 0 is no VLAN
	})
	labtest.Must(t, r.node.IP("link delete vethchild"))
}

func TestResponderCountsAndDropsMalformedFrames(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	wrongType, wrongLength, wrongSum := r.request(t, r.asker.V4), r.request(t, r.asker.V4), r.solicitation(t, ndp.HopLimit)
	wrongType[1], wrongLength[4] = 32, 255
	wrongSum[42]++
	r.exchange(t, r.v4, func(tap *l2Tap) error {
		return errors.Join(tap.Send(r.node.MAC, ethernet.EtherTypeARP, wrongType), tap.Send(r.node.MAC, ethernet.EtherTypeARP, wrongLength), tap.Ask(r.v4))
	})
	r.exchange(t, r.v6, func(tap *l2Tap) error {
		return errors.Join(tap.Send(r.node.MAC, ethernet.EtherTypeIPv6, wrongSum), tap.Send(r.node.MAC, ethernet.EtherTypeIPv6, r.solicitation(t, 254)),
			tap.Send(r.node.MAC, ethernet.EtherTypeIPv6, r.solicitation(t, ndp.HopLimit))) // sound, and without the source MAC option
	})
	metrics := labtest.Get(r.node.Speaker.Metrics())(t)
	for _, protocol := range []string{"ARP", "NDP"} {
		if got := metrics.Sum("herald_layer2_malformed_frames_total", "protocol", protocol); got != 2 {
			t.Errorf("counted %v malformed %s frames, want 2", got, protocol)
		}
	}
}

func TestResponderAddsNoAddressToAnInterface(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	for _, addr := range r.addrs {
		if out := labtest.Get(r.node.Run("ip", "address", "show", "to", addr.String()))(t); out != "" {
			t.Error(out)
		}
	}
}

func TestResponderReportsAConflictAndGoesOn(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	tap := r.tap(t, r.asker.Port)
	labtest.Must(t, r.asker.IP(fmt.Sprintf("address add %s/32 dev eth0", r.v4)), tap.Send(ethernet.Broadcast, ethernet.EtherTypeARP, r.request(t, r.v4)))
	r.waitProblem(t, r.node, heraldv1.ProblemAddressConflict, r.asker.MAC.String())
	labtest.Must(t, r.asker.IP(fmt.Sprintf("address delete %s/32 dev eth0", r.v4)))
	r.waitOn(t, r.addrs, r.node)
}

func TestResponderDropsTheSeriesOfADeletedAddress(t *testing.T) {
	t.Parallel()
	r := startResponderLab(t)
	series := func(want int) func() error {
		return func() error {
			metrics, err := r.node.Speaker.Metrics()
			for _, name := range []string{"requests_received", "responses_sent", "gratuitous_sent"} {
				if got := metrics.Select("metallb_layer2_"+name, "ip", r.v6.String()); len(got) != want {
					return errors.Join(err, fmt.Errorf("%s has the series %v, want %d", name, got, want))
				}
			}
			return err
		}
	}
	labtest.Must(t, series(1)(), r.DeleteService(r.service))
	labtest.Eventually(t, "the series are gone", series(0))
}
