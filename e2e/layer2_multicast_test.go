package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

func TestLayer2OpensIPv6SocketsOnlyWhenUsed(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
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

// TestSlowLayer2BehindMLDSnooping needs more groups than the kernel joins for a speaker.
func TestSlowLayer2BehindMLDSnooping(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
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
