package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// waitAnswersAt waits until a host is told that each address is at one MAC, or at none.
func (l *l2Lab) waitAnswersAt(t *testing.T, asker *lab.Host, addrs []netip.Addr, want ...string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s is answered by %v", asker, want), func() error {
		names, err := asker.WhoAnswers(addrs...)
		for _, addr := range addrs {
			if !slices.Equal(names[addr], want) {
				return errors.Join(err, fmt.Errorf("%s is answered by %v", addr, names[addr]))
			}
		}
		return err
	})
}

func TestLayer2ChoiceOfInterfaces(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3, "--exclude-interfaces=^storage")
	n := l.Nodes[0]
	p := l.pool(t, onlyOn(n))
	_, inSubnet := p.expose(t, lab.Service{})
	_, offSubnet := l.poolOf(t, "10.3.1.0/24", "fd00:3::100/120", onlyOn(n)).expose(t, lab.Service{})

	// With no interface named: the one whose subnet holds the address, or else all.
	l.waitOn(t, slices.Concat(inSubnet, offSubnet), n)
	l.waitAnswersAt(t, l.Control, offSubnet, n.Name)
	l.waitAnswersAt(t, l.Control, inSubnet)

	p.advertise(t, onlyOn(n)+", interfaces: [mgmt0]")
	l.waitAnswersAt(t, l.Control, inSubnet, n.Name)
	l.waitSilent(t, inSubnet)

	// An exclusion overrides the advertisement.
	const exclusion = `
apiVersion: v1
kind: ConfigMap
metadata: {name: metallb-excludel2, namespace: metallb-system}
data: {excludel2.yaml: 'announcedInterfacesToExclude: ["^mgmt.*"]'}`
	labtest.Must(t, l.Apply(exclusion))
	l.waitAnswersAt(t, l.Control, slices.Concat(inSubnet, offSubnet))
	l.waitOn(t, offSubnet, n)
	labtest.Must(t, l.Delete(exclusion))
	l.waitAnswersAt(t, l.Control, offSubnet, n.Name)

	// So does one by flag.
	storage := labtest.Get(n.Attach("storage0", lab.WAN))(t)
	p.advertise(t, onlyOn(n)+", interfaces: [storage0, eth0]")
	l.waitOn(t, inSubnet, n)
	l.waitAnswersAt(t, l.Remote, slices.Concat(inSubnet, offSubnet))
	labtest.Must(t, n.IP("link delete "+storage.Interface))

	// Only a node that has the named interface is chosen, whatever its rank.
	for _, n := range l.Nodes[1:] {
		name := "edge-" + n.Name
		labtest.Get(n.Attach(name, lab.WAN))(t)
		p.advertise(t, "interfaces: ["+name+"]")
		l.waitAnswersAt(t, l.Remote, inSubnet, n.Name)
		labtest.Must(t, n.IP("link delete "+name))
	}
}

func TestLayer2TwoInterfacesOnOneSegment(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	n := l.Nodes[0]
	second := labtest.Get(n.Attach("eth1", lab.LAN, lab.LAN.Addresses(210)...))(t)
	_, addrs := l.pool(t, onlyOn(n)).expose(t, lab.Service{})
	for _, port := range []*lab.Port{n.Port, second} {
		l.waitCalm(t)
		l.waitOn(t, addrs, n)
		labtest.Must(t, port.Unplug())
		l.waitOn(t, addrs, n)
		labtest.Must(t, port.Mend())
	}
}

// TestLayer2FollowsAnInterfacesChanges follows one interface that has no address through its whole life.
func TestLayer2FollowsAnInterfacesChanges(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	n, asker := l.Nodes[0], l.Remote
	_, addrs := l.pool(t, "interfaces: [edge, br-edge]").expose(t, lab.Service{})
	tap := l.tap(t, asker.Port)
	at := func(mac net.HardwareAddr) {
		t.Helper()
		for _, addr := range addrs {
			labtest.Eventually(t, fmt.Sprintf("%s is announced at %s", addr, mac), func() error {
				if len(tap.Where(func(a lab.Answer) bool { return a.Announcement && a.Addr == addr && slices.Equal(a.MAC, mac) })) == 0 {
					return fmt.Errorf("announced by %v", tap.Announcers(addr))
				}
				return nil
			})
		}
		l.waitAnswersAt(t, asker, addrs, l.NameOf(mac))
	}

	t.Log("it appears with IPv6 turned off")
	labtest.Must(t, n.Sysctl("net/ipv6/conf/default/disable_ipv6=1"))
	port := labtest.Get(n.Attach("edge", lab.WAN))(t)
	labtest.Must(t, n.Sysctl("net/ipv6/conf/default/disable_ipv6=0"))
	at(port.MAC)

	t.Log("its MAC changes, and its link-local address stays tentative")
	labtest.Must(t, n.Sysctl("net/ipv6/conf/edge/accept_dad=1", "net/ipv6/conf/edge/dad_transmits=1000", "net/ipv6/conf/edge/disable_ipv6=0"),
		port.SetMAC(net.HardwareAddr{2, 0, 0, 0xed, 0, 1}))
	at(port.MAC)

	t.Log("it goes down and up")
	labtest.Must(t, n.IP("link set edge down"))
	l.waitAnswersAt(t, asker, addrs)
	labtest.Must(t, n.IP("link set edge up"))
	at(port.MAC)

	t.Log("it joins a bridge")
	bridge := net.HardwareAddr{2, 0, 0, 0xed, 0, 2}
	labtest.Must(t, n.IP(fmt.Sprintf("link add br-edge address %s up type bridge", bridge), "link set edge master br-edge"))
	at(bridge)

	t.Log("it is made anew")
	labtest.Must(t, n.IP("link delete edge", "link delete br-edge"))
	at(labtest.Get(n.Attach("edge", lab.WAN))(t).MAC)
	labtest.Must(t, n.IP("link delete edge"))
}

// TestLayer2SurvivesNetlinkOverflow makes more events than the kernel can queue, among them one that matters.
func TestLayer2SurvivesNetlinkOverflow(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	owners := l.spread(t)
	tap := l.tap(t, l.Observer.Port)
	n := l.Nodes[0]
	const group = " group 7"
	commands := []string{"link add odd0" + group + " arp off up type bridge"}
	for i := range 150 {
		commands = append(commands, fmt.Sprintf("link add vetha%d%s up type veth peer name vethb%[1]d", i, group))
	}
	labtest.Must(t, n.IP(commands...), n.Speaker.Pause())
	flood := slices.Repeat([]string{"link set vetha0 mtu 1400", "link set vetha0 mtu 1500"}, 1000)
	labtest.Eventually(t, "the speaker's netlink socket overflows", func() error {
		return errors.Join(n.IP(flood...), overflowed(n.Speaker.PID()))
	})
	const added = "10.9.0.1/24"
	labtest.Must(t, n.IP("address add "+added+" dev eth0"), n.Speaker.Resume())
	l.waitReport(t, n, "the new subnet, and no other interface", func(s heraldv1.SpeakerStatus) bool {
		return len(s.Interfaces) == 2 && strings.Contains(fmt.Sprint(s.Interfaces), "10.9.0.")
	})
	labtest.Must(t, n.IP("link delete"+group, "address delete "+added+" dev eth0"))
	tap.unmoved(t, owners)
}

// overflowed passes once a netlink socket in the process's namespace has dropped a message.
func overflowed(pid int) error {
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/netlink", pid))
	const drops = 8
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); fields[drops] != "0" && fields[drops] != "Drops" {
			return nil
		}
	}
	return errors.Join(err, errors.New("no drops yet"))
}

func TestLayer2WarnsOfHostSettings(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	n := l.Nodes[0]
	_, addrs := l.pool(t, onlyOn(n)).expose(t, lab.Service{})
	l.waitOn(t, addrs, n)
	labtest.Must(t, n.Sysctl("net/ipv4/conf/eth0/rp_filter=1"),
		n.IP("route replace default via "+l.Control.V4.String(), "link add kube-ipvs0 type bridge"))
	l.waitProblem(t, n, heraldv1.ProblemIPVSStrictARP, "strictARP")
	l.waitProblem(t, n, heraldv1.ProblemReversePathFilter, `"mgmt0"`)
	labtest.Must(t, n.IP("route replace default via "+l.Router.V4.String(), "link delete kube-ipvs0"))
	l.waitCalm(t)
}
