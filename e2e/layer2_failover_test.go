package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/beacon"
)

// l2Fault takes a node off the LAN in one way.
type l2Fault struct {
	name        string
	cause, mend func(*lab.Node) error
}

var l2Faults = []l2Fault{
	{"node dies", (*lab.Node).Kill, (*lab.Node).Revive},
	{"cable pulled", (*lab.Node).Unplug, (*lab.Node).Mend},
	{"port goes silent", (*lab.Node).Silence, (*lab.Node).Mend},
	{"node sends but does not receive", (*lab.Node).Deafen, (*lab.Node).Mend},
	{"node receives but does not send", (*lab.Node).Mute, (*lab.Node).Mend},
}

// spread gives each node a dual-stack Service that any other may take over, and returns the owners.
func (l *l2Lab) spread(t *testing.T) l2Owners {
	t.Helper()
	pools, addrs := map[*lab.Node]*l2Pool{}, map[*lab.Node][]netip.Addr{}
	for _, n := range l.Nodes {
		pools[n] = l.pool(t, onlyOn(n))
		_, addrs[n] = pools[n].expose(t, lab.Service{})
	}
	owners := l2Owners{}
	for n, p := range pools {
		for addr := range l.waitOn(t, addrs[n], n) {
			owners[addr] = n
		}
		p.advertise(t, "")
	}
	l.waitServed(t, owners)
	l.waitCurrent(t)
	return owners
}

// waitCurrent waits until every speaker has acted on the advertisements so far: it
// then answers for an address that only a later advertisement gives it.
func (l *l2Lab) waitCurrent(t *testing.T) {
	t.Helper()
	if l.marker == nil {
		l.marker = l.pool(t, onlyOn(l.Nodes[0]))
	}
	name, addrs := l.marker.expose(t, lab.Service{Families: lab.IPv4})
	for _, n := range slices.Backward(l.Nodes) {
		l.marker.advertise(t, onlyOn(n))
		l.waitOn(t, addrs, n)
	}
	labtest.Must(t, l.DeleteService(name))
}

// failOver causes a fault, and checks that the victim's addresses, and no others, go to the survivors.
func (l *l2Lab) failOver(t *testing.T, before l2Owners, victim *lab.Node, cause func(*lab.Node) error, survivors ...*lab.Node) l2Owners {
	t.Helper()
	tap := l.tap(t, l.Observer.Port)
	labtest.Must(t, cause(victim))
	after := l.waitOn(t, before.addrs(), survivors...)
	l.waitServed(t, after)
	tap.unmoved(t, before.except(victim))
	return after
}

// failAndReturn is failOver, and then checks that the victim's return moves nothing.
func (l *l2Lab) failAndReturn(t *testing.T, fault l2Fault, victim *lab.Node) {
	t.Helper()
	owners := l.failOver(t, l.spread(t), victim, fault.cause, l.Except(victim)...)
	tap := l.tap(t, l.Observer.Port)
	labtest.Must(t, fault.mend(victim))
	l.waitCalm(t)
	tap.unmoved(t, owners)
	l.waitServed(t, owners)
}

func TestLayer2Failover(t *testing.T) {
	t.Parallel()
	for i, fault := range l2Faults {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			l := startL2Lab(t, 3)
			l.failAndReturn(t, fault, l.Nodes[i%len(l.Nodes)])
		})
	}
}

// Neither of two nodes has a third to ask which of them is at fault.
func TestLayer2FailoverBetweenTwoNodes(t *testing.T) {
	t.Parallel()
	for i, fault := range l2Faults[2:4] {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			l := startL2Lab(t, 2)
			l.failAndReturn(t, fault, l.Nodes[i])
		})
	}
}

func TestLayer2FlappingLinkMovesAddressesOnce(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	victim := l.Nodes[0]
	owners := l.failOver(t, l.spread(t), victim, (*lab.Node).Unplug, l.Except(victim)...)
	tap := l.tap(t, l.Observer.Port)
	for _, up := range []time.Duration{l2Failover / 10, l2Failover / 2, 3 * l2Failover / 2} {
		labtest.Must(t, victim.Mend())
		time.Sleep(up)
		labtest.Must(t, victim.Unplug())
	}
	labtest.Must(t, victim.Mend())
	l.waitCalm(t)
	tap.unmoved(t, owners)
}

func TestLayer2FailoverOfAThousandAddresses(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	victim := l.Nodes[1]
	p := l.pool(t, onlyOn(victim))
	addrs := append(l.exposeMany(t, p.v4.Addr(), 500), l.exposeMany(t, p.v6.Addr(), 500)...)
	l.waitOn(t, addrs, victim)
	p.advertise(t, "")
	l.waitCurrent(t)
	tap := l.tap(t, l.Observer.Port)
	labtest.Must(t, victim.Kill())
	labtest.Eventually(t, "a survivor has announced every address", func() error {
		announced := map[netip.Addr]bool{}
		for _, a := range tap.Where(func(a lab.Answer) bool { return a.Announcement && !slices.Equal(a.MAC, victim.MAC) }) {
			announced[a.Addr] = true
		}
		if i := slices.IndexFunc(addrs, func(addr netip.Addr) bool { return !announced[addr] }); i >= 0 {
			return fmt.Errorf("%s was not announced", addrs[i])
		}
		return nil
	})
	l.waitOn(t, addrs, l.Except(victim)...)
	labtest.Must(t, victim.Revive())
}

func TestLayer2FailoverWithoutTheAPIServer(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	owners := l.spread(t)
	l.API.Kill()
	owners = l.failOver(t, owners, l.Nodes[0], (*lab.Node).Kill, l.Nodes[1:]...)
	l.failOver(t, owners, l.Nodes[1], (*lab.Node).Silence, l.Nodes[2])
}

func TestLayer2WithFilteredBeacons(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	owners := l.spread(t)
	victim := l.Nodes[0]
	labtest.Must(t, l.FilterSwitch(fmt.Sprintf("ether type %#x drop", beacon.EtherType)))
	l.waitProblem(t, victim, heraldv1.ProblemBeaconsBlocked, fmt.Sprintf("%#x", beacon.EtherType))
	time.Sleep(2 * l2Failover)
	owners = l.waitOn(t, owners.addrs(), l.Nodes...)
	l.waitServed(t, owners)

	_, fresh := l.pool(t, "").expose(t, lab.Service{})
	l.waitServed(t, l.waitOn(t, fresh, l.Nodes...))

	victim = owners[owners.addrs()[0]]
	owners = l.failOver(t, owners, victim, (*lab.Node).Kill, l.Except(victim)...)
	labtest.Must(t, l.FilterSwitch(), victim.Revive())
	l.waitCalm(t)
	l.waitOwners(t, owners)
}
