package e2e

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// TestLayer2RefreshAndPromiscuousMode is for adapters that withhold requests, and switches and routers that forget.
func TestLayer2RefreshAndPromiscuousMode(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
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
