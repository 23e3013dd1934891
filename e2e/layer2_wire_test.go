package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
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

// TestLayer2Wire has two nodes, where neither has a third to ask which of them is at fault.
func TestLayer2Wire(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	l.inOrder(t, "IPv6 costs nothing until it is used", l.testNoIPv6Socket)
	l.inOrder(t, "protocols", l.testProtocols)
	l.inOrder(t, "refresh and promiscuous mode", l.testRefresh)
	l.inOrder(t, "forged and replayed beacons", l.testForgedBeacons)
	for i, fault := range l2Faults[2:4] {
		l.inOrder(t, "two nodes: "+fault.name, func(t *testing.T) { l.failAndReturn(t, fault, l.Nodes[i]) })
	}
	l.inOrder(t, "link changes", l.testLinkChanges)
	l.inOrder(t, "pod churn", l.testPodChurn)
	l.inOrder(t, "host warnings", l.testHostWarnings)
	l.inOrder(t, "3,000 addresses behind a switch that snoops MLD", l.testSnooping)
}

func (l *l2Lab) testNoIPv6Socket(t *testing.T) {
	n := l.Nodes[0]
	sockets := func(want int) func() error {
		return func() error {
			table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/packet", n.Speaker.PID()))
			// The fourth column is the protocol: IPv6, or all.
			if got := strings.Count(string(table), " 86dd ") + strings.Count(string(table), " 0003 "); got != want {
				err = errors.Join(err, fmt.Errorf("%d packet sockets take IPv6, want %d:\n%s", got, want, table))
			}
			return err
		}
	}
	p := l.pool(t, onlyOn(n))
	_, addrs := p.expose(t, lab.Service{Families: lab.IPv4})
	l.waitOn(t, addrs, n)
	labtest.Must(t, sockets(0)())

	name, addrs := p.expose(t, lab.Service{Families: lab.IPv6})
	l.waitOn(t, addrs, n)
	labtest.Must(t, sockets(1)(), l.DeleteService(name))
	labtest.Eventually(t, "the socket is closed", sockets(0))
}

func (l *l2Lab) testProtocols(t *testing.T) {
	n, asker := l.Nodes[0], l.Observer
	name, addrs := l.pool(t, onlyOn(n)).expose(t, lab.Service{})
	l.waitOn(t, addrs, n)
	v4, v6 := addrs[0], addrs[1]
	request := func(from netip.Addr) []byte {
		return labtest.Get(labtest.Get(arp.NewPacket(arp.OperationRequest, asker.MAC, from, make(net.HardwareAddr, 6), v4))(t).MarshalBinary())(t)
	}
	solicitation := func(hopLimit byte) []byte {
		icmp := labtest.Get(ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{TargetAddress: v6}, asker.V6, v6))(t)
		return slices.Concat([]byte{0x60, 0, 0, 0, 0, byte(len(icmp)), unix.IPPROTO_ICMPV6, hopLimit}, asker.V6.AsSlice(), v6.AsSlice(), icmp)
	}
	// exchange sends frames that must be ignored and then one that must be answered. Each
	// socket handles frames in order, so one answer in all shows that the others got none.
	exchange := func(t *testing.T, addr netip.Addr, send func(*l2Tap) error) {
		t.Helper()
		tap := l.tap(t, asker.Port)
		labtest.Must(t, send(tap))
		one := func() error {
			answers := tap.Where(func(a lab.Answer) bool { return a.Addr == addr && !a.Announcement })
			if len(answers) != 1 || !slices.Equal(answers[0].MAC, n.MAC) || !slices.Equal(answers[0].Source, n.MAC) {
				return fmt.Errorf("got %v, want one from and for %s", answers, n.MAC)
			}
			return nil
		}
		labtest.Eventually(t, "the answer comes", one)
		labtest.Consistently(t, "no other answer comes", 200*time.Millisecond, one)
	}

	t.Run("the kernel's unicast probes are answered", func(t *testing.T) {
		for _, addr := range addrs {
			labtest.Must(t, asker.IP(fmt.Sprintf("neighbour replace %s lladdr %s dev eth0 nud probe", addr, n.MAC)))
			labtest.Eventually(t, "the entry is confirmed", func() error {
				return printsText(asker, "REACHABLE", "ip", "neighbour", "show", addr.String())
			})
		}
	})
	t.Run("an address probe is answered", func(t *testing.T) {
		exchange(t, v4, func(tap *l2Tap) error {
			return tap.Send(ethernet.Broadcast, ethernet.EtherTypeARP, request(netip.IPv4Unspecified()))
		})
	})
	t.Run("duplicate address detection fails on another host", func(t *testing.T) {
		labtest.Must(t, asker.Sysctl("net/ipv6/conf/eth0/accept_dad=1", "net/ipv6/conf/eth0/dad_transmits=100"), asker.IP(fmt.Sprintf("address add %s/64 dev eth0", v6)))
		labtest.Eventually(t, "the address is refused", func() error { return printsText(asker, "dadfailed", "ip", "address") })
		labtest.Must(t, asker.IP(fmt.Sprintf("address delete %s/64 dev eth0", v6)))
	})
	t.Run("frames for other VLANs, hosts and sub-interfaces are ignored", func(t *testing.T) {
		child, unknown := net.HardwareAddr{2, 0, 0, 0xc0, 0, 1}, net.HardwareAddr{2, 0, 0, 0xc0, 0, 2}
		labtest.Must(t, n.IP(fmt.Sprintf("link add vethchild link eth0 address %s up type macvlan", child)))
		exchange(t, v4, func(tap *l2Tap) error {
			return errors.Join(tap.Send(ethernet.Broadcast, ethernet.EtherTypeVLAN, append([]byte{0, 7, 0x08, 0x06}, request(asker.V4)...)),
				tap.AskAt(v4, child), tap.AskAt(v4, unknown), tap.AskAt(v4, n.MAC))
		})
		tagged := func(vlan byte) []byte { return append([]byte{0xa0, vlan, 0x86, 0xdd}, solicitation(ndp.HopLimit)...) }
		exchange(t, v6, func(tap *l2Tap) error {
			return errors.Join(tap.Send(n.MAC, ethernet.EtherTypeVLAN, tagged(7)), tap.AskAt(v6, child), tap.AskAt(v6, unknown),
				tap.Send(n.MAC, ethernet.EtherTypeVLAN, tagged(0))) // VLAN 0 is no VLAN
		})
		labtest.Must(t, n.IP("link delete vethchild"))
	})
	t.Run("malformed frames are counted and dropped", func(t *testing.T) {
		wrongType, wrongLength, wrongSum := request(asker.V4), request(asker.V4), solicitation(ndp.HopLimit)
		wrongType[1], wrongLength[4] = 32, 255
		wrongSum[42]++
		exchange(t, v4, func(tap *l2Tap) error {
			return errors.Join(tap.Send(n.MAC, ethernet.EtherTypeARP, wrongType), tap.Send(n.MAC, ethernet.EtherTypeARP, wrongLength), tap.Ask(v4))
		})
		exchange(t, v6, func(tap *l2Tap) error {
			return errors.Join(tap.Send(n.MAC, ethernet.EtherTypeIPv6, wrongSum), tap.Send(n.MAC, ethernet.EtherTypeIPv6, solicitation(254)),
				tap.Send(n.MAC, ethernet.EtherTypeIPv6, solicitation(ndp.HopLimit))) // sound, and without the source MAC option
		})
		metrics := labtest.Get(n.Speaker.Metrics())(t)
		for _, protocol := range []string{"ARP", "NDP"} {
			if got := metrics.Sum("herald_layer2_malformed_frames_total", "protocol", protocol); got != 2 {
				t.Errorf("counted %v malformed %s frames, want 2", got, protocol)
			}
		}
	})
	t.Run("no interface has the address", func(t *testing.T) {
		for _, addr := range addrs {
			if out := labtest.Get(n.Run("ip", "address", "show", "to", addr.String()))(t); out != "" {
				t.Error(out)
			}
		}
	})
	t.Run("a stranger is reported, and we go on", func(t *testing.T) {
		tap := l.tap(t, asker.Port)
		labtest.Must(t, asker.IP(fmt.Sprintf("address add %s/32 dev eth0", v4)), tap.Send(ethernet.Broadcast, ethernet.EtherTypeARP, request(v4)))
		l.waitProblem(t, n, heraldv1.ProblemAddressConflict, asker.MAC.String())
		labtest.Must(t, asker.IP(fmt.Sprintf("address delete %s/32 dev eth0", v4)))
		l.waitOn(t, addrs, n)
	})
	t.Run("series go with their address", func(t *testing.T) {
		series := func(want int) func() error {
			return func() error {
				metrics, err := n.Speaker.Metrics()
				for _, name := range []string{"requests_received", "responses_sent", "gratuitous_sent"} {
					if got := metrics.Select("metallb_layer2_"+name, "ip", v6.String()); len(got) != want {
						return errors.Join(err, fmt.Errorf("%s has the series %v, want %d", name, got, want))
					}
				}
				return err
			}
		}
		labtest.Must(t, series(1)(), l.DeleteService(name))
		labtest.Eventually(t, "the series are gone", series(0))
	})
}

func printsText(h *lab.Host, want, program string, args ...string) error {
	out, err := h.Run(program, args...)
	if err == nil && !strings.Contains(out, want) {
		err = fmt.Errorf("no %q in:\n%s", want, out)
	}
	return err
}

// testRefresh is for adapters that withhold requests, and switches and routers that forget.
func (l *l2Lab) testRefresh(t *testing.T) {
	n := l.Nodes[0]
	labtest.Must(t, n.Speaker.Restart("--refresh-interval=1s", "--promiscuous"))
	tap := l.tap(t, l.Observer.Port)
	_, addrs := l.pool(t, onlyOn(n)).expose(t, lab.Service{})
	// A takeover alone makes four rounds of two frames, or three advertisements.
	for addr, burst := range map[netip.Addr]int{addrs[0]: 8, addrs[1]: 3} {
		labtest.Eventually(t, "announcements outlast the burst", func() error {
			if heard := tap.Where(func(a lab.Answer) bool { return a.Announcement && a.Addr == addr }); len(heard) <= burst {
				return fmt.Errorf("%s was announced %d times", addr, len(heard))
			}
			return nil
		})
	}
	unfiltered := func() bool {
		return printsText(n.Host, "promiscuity 0", "ip", "-details", "link", "show", "eth0") != nil
	}
	if !unfiltered() {
		t.Error("eth0 is not promiscuous")
	}
	if labtest.Must(t, n.Speaker.Restart()); unfiltered() {
		t.Error("eth0 stays promiscuous")
	}
}

// testSnooping needs more groups than the kernel joins for a speaker.
func (l *l2Lab) testSnooping(t *testing.T) {
	const count = 3000
	n := l.Nodes[0]
	labtest.Must(t, n.Speaker.Restart("--refresh-interval=0"), // so that only a query brings a report back
		l.Switch.Sysctl("net/ipv6/conf/lan/disable_ipv6=0"), // the querier needs a link-local address
		l.Switch.IP("link set lan type bridge mcast_snooping 1 mcast_stats_enabled 1 mcast_query_response_interval 100 "+
			"mcast_query_interval 500 mcast_startup_query_interval 500"))
	p := l.poolOf(t, "10.3.2.0/24", "fd00:1::2:0/116", onlyOn(n))
	addrs := l.exposeMany(t, p.v6.Addr(), count)
	learnt := func(want int) func() error {
		return func() error {
			table, err := l.Switch.Run("bridge", "mdb", "show")
			if got := strings.Count(table, "port "+n.SwitchPort+" grp ff02::1:ff02:"); err == nil && got != want {
				err = fmt.Errorf("it has %d", got)
			}
			return err
		}
	}
	labtest.Eventually(t, "the switch has learnt every group unasked", learnt(count))
	table := string(labtest.Get(os.ReadFile(fmt.Sprintf("/proc/%d/net/igmp6", n.Speaker.PID())))(t))
	if got := strings.Count(table, "ff0200000000000000000001ff02"); got == 0 || got > 256 {
		t.Errorf("the node's kernel has %d of the groups, want 1 to 256", got)
	}
	switch details := labtest.Get(n.Run("ip", "-details", "link", "show", "eth0"))(t); {
	case strings.Contains(details, "allmulti 0"):
		t.Error("eth0 still filters multicast")
	case !strings.Contains(details, "allmulti"):
		t.Log("the multicast filter is not checked: this ip or kernel does not show it")
	}

	// Version 1 comes last, for hosts keep to it for minutes.
	for _, version := range []string{"2", "1"} {
		labtest.Must(t, l.Switch.IP("link set lan type bridge mcast_querier 0 mcast_mld_version "+version))
		labtest.Eventually(t, "the switch has forgotten the groups", func() error {
			labtest.Must(t, l.Switch.IP("link set "+n.SwitchPort+" nomaster"), l.Switch.IP("link set "+n.SwitchPort+" master lan"))
			return learnt(0)()
		})
		labtest.Must(t, l.Switch.IP("link set lan type bridge mcast_querier 1"))
		labtest.Eventually(t, "queries of version "+version+" have brought every group back", learnt(count))
	}
	// A Linux bridge would also learn from answers in the wrong version. Its counts began when the port rejoined.
	stats := labtest.Get(l.Switch.Run("ip", "link", "xstats", "type", "bridge_slave", "mcast", "dev", n.SwitchPort))(t)
	if !regexp.MustCompile(`MLD reports:\s+RX: v1 \d{4}`).MatchString(stats) {
		t.Errorf("the switch got no thousands of version 1 reports:\n%s", stats)
	}
	l.waitOn(t, addrs, n)
}
