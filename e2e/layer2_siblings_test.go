package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

func TestLayer2ReportsANodeWhoseKernelAnswersToo(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	holder, other := l.Nodes[0], l.Nodes[1]
	_, addrs := l.pool(t, onlyOn(holder)).expose(t, lab.Service{})
	owners := l.waitOn(t, addrs, holder)
	tap := l.tap(t, l.Observer.Port)
	change := func(verb string) {
		for _, addr := range addrs {
			labtest.Must(t, other.IP(fmt.Sprintf("address %s %s dev eth0", verb, netip.PrefixFrom(addr, addr.BitLen()))))
		}
	}
	change("add")
	for _, addr := range addrs {
		l.waitProblem(t, holder, heraldv1.ProblemAddressConflict, fmt.Sprintf("Node %s also answers for %s,", other.Name, addr))
	}
	change("delete")
	l.waitCalm(t)
	tap.unmoved(t, owners)
}

func TestNodeAnswersOnceOnEachSegment(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	n := l.Nodes[0]
	macs := map[string]string{"eth0": l.NameOf(n.MAC), "mv0": "02:00:00:aa:00:00", "mv1": "02:00:00:aa:00:01"}
	labtest.Must(t, n.Sysctl("net/ipv4/conf/all/rp_filter=1"))
	for i, name := range []string{"mv0", "mv1"} {
		own := lab.LAN.Addresses(210 + i)
		labtest.Must(t, n.IP(fmt.Sprintf("link add %s link eth0 address %s up type macvlan", name, macs[name]),
			fmt.Sprintf("address add %s dev %s", own[0], name), fmt.Sprintf("address add %s dev %s", own[1], name)))
	}
	second := labtest.Get(n.Attach("eth1", lab.LAN, lab.LAN.Addresses(212)...))(t)
	macs[second.Interface] = l.NameOf(second.MAC)
	p := l.pool(t, onlyOn(n))
	var addrs []netip.Addr
	for range 3 {
		_, pair := p.expose(t, lab.Service{})
		addrs = append(addrs, pair...)
	}
	for _, name := range []string{"mv1", "eth1", "eth0"} {
		t.Logf("the kernel routes by %s", name)
		labtest.Must(t, n.IP("route replace 10.1.0.0/24 dev "+name, "route replace fd00:1::/112 dev "+name))
		l.waitAnswersAt(t, l.Observer, addrs, macs[name])
		for _, addr := range addrs {
			labtest.Eventually(t, fmt.Sprintf("the client reaches %s", addr), func() error { _, err := l.Client.Fetch(addr); return err })
		}
	}
	l.waitCalm(t)

	t.Log("an address in no subnet")
	_, offSubnet := l.poolOf(t, "10.3.1.0/24", "fd00:3::100/120", onlyOn(n)).expose(t, lab.Service{})
	l.waitAnswersAt(t, l.Observer, offSubnet, n.Name)

	t.Log("the advertisement names an interface that the kernel does not route by")
	p.advertise(t, onlyOn(n)+", interfaces: [mv0]")
	l.waitProblem(t, n, heraldv1.ProblemReversePathFilter, `10.1.0.0/16 leaves by "eth0"`)
	if _, err := l.Client.Fetch(addrs[slices.IndexFunc(addrs, netip.Addr.Is4)]); err == nil {
		t.Error("the client is served in spite of the warning")
	}
}
