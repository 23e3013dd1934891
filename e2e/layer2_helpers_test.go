package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// l2Failover is longer than the default, so that a busy machine cannot fake a dead node.
// The benchmarks time the default.
const l2Failover = time.Second

// l2Lab is a lab whose client and router keep a MAC until an announcement replaces it.
// So if they are served after a move, that is no thanks to their own probing.
type l2Lab struct {
	*lab.Lab
	pools  atomic.Int32
	marker *l2Pool // see waitCurrent
}

func startL2Lab(t *testing.T, nodes int, flags ...string) *l2Lab {
	t.Helper()
	l := labtest.Start(t, lab.Options{Nodes: nodes, SpeakerFlags: append(flags, "--failover-time="+l2Failover.String())})
	for _, h := range []*lab.Host{l.Client, l.Router} {
		for _, family := range []string{"ipv4", "ipv6"} {
			dir := "net/" + family + "/neigh/eth0/"
			labtest.Must(t, h.Sysctl(dir+"base_reachable_time_ms=3600000", dir+"delay_first_probe_time=3600"))
		}
	}
	return &l2Lab{Lab: l}
}

// l2Pool is a pool that one test has to itself, with an advertisement of the same name.
type l2Pool struct {
	l        *l2Lab
	name     string
	v4, v6   netip.Prefix
	services int
}

// pool makes a pool within the LAN's subnets. spec is added to its advertisement.
func (l *l2Lab) pool(t *testing.T, spec string) *l2Pool {
	t.Helper()
	n := l.pools.Add(1)
	return l.poolOf(t, fmt.Sprintf("10.1.%d.0/22", 128+4*n), fmt.Sprintf("fd00:1::1:%x/118", n<<10), spec)
}

func (l *l2Lab) poolOf(t *testing.T, v4, v6, spec string) *l2Pool {
	t.Helper()
	p := &l2Pool{l: l, v4: netip.MustParsePrefix(v4), v6: netip.MustParsePrefix(v6)}
	p.name = "pool-" + strings.ReplaceAll(p.v4.Addr().String(), ".", "-")
	pool := fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: %s, labels: {pool: %[1]s}},
  spec: {addresses: [%q, %q], autoAssign: false}}`, p.name, v4, v6)
	labtest.Must(t, l.Apply("---\n"+pool))
	p.advertise(t, spec)
	return p
}

// advertise replaces the advertisement. Unless spec selects pools, it names this one.
func (p *l2Pool) advertise(t *testing.T, spec string) {
	t.Helper()
	if !strings.Contains(spec, "ipAddressPool") {
		spec = fmt.Sprintf("ipAddressPools: [%s], %s", p.name, spec)
	}
	labtest.Must(t, p.l.Apply(fmt.Sprintf("---\n{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: %s}, spec: {%s}}", p.name, spec)))
}

// create creates a Service in the pool, dual-stack unless it says otherwise, and returns its name.
func (p *l2Pool) create(t *testing.T, s lab.Service) string {
	t.Helper()
	p.services++
	s.Name = fmt.Sprintf("%s-%d", p.name, p.services)
	if s.Families == nil {
		s.Families = lab.DualStack
	}
	annotations := map[string]string{"metallb.io/address-pool": p.name}
	maps.Copy(annotations, s.Annotations)
	s.Annotations = annotations
	labtest.Must(t, p.l.CreateService(s))
	t.Cleanup(func() { _ = p.l.DeleteService(s.Name) }) // A test may have deleted it, or stopped the API server.
	return s.Name
}

// expose is create, and waits for the addresses.
func (p *l2Pool) expose(t *testing.T, s lab.Service) (string, []netip.Addr) {
	t.Helper()
	name := p.create(t, s)
	return name, labtest.Get(p.l.WaitAddresses(name))(t)
}

// exposeMany puts n addresses from first on into use, for the rest of the lab's life.
func (l *l2Lab) exposeMany(t *testing.T, first netip.Addr, n int) []netip.Addr {
	t.Helper()
	addrs := lab.Consecutive(first, n)
	labtest.Must(t, l.Pin(addrs))
	return addrs
}

// onlyOn is the part of an advertisement that selects nodes by name.
func onlyOn(nodes ...*lab.Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return fmt.Sprintf("nodeSelectors: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]", strings.Join(names, ", "))
}

// l2Owners says which node has each address.
type l2Owners map[netip.Addr]*lab.Node

func (o l2Owners) addrs() []netip.Addr { return slices.SortedFunc(maps.Keys(o), netip.Addr.Compare) }

// except leaves out the addresses of one node.
func (o l2Owners) except(n *lab.Node) l2Owners {
	rest := maps.Clone(o)
	maps.DeleteFunc(rest, func(_ netip.Addr, owner *lab.Node) bool { return owner == n })
	return rest
}

// waitOn waits until each address is answered by exactly one MAC, of one of the nodes.
func (l *l2Lab) waitOn(t *testing.T, addrs []netip.Addr, nodes ...*lab.Node) (owners l2Owners) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("only one of %v answers", nodes), func() (err error) {
		if owners, err = l.Owners(addrs...); err != nil {
			return err
		}
		for addr, owner := range owners {
			if !slices.Contains(nodes, owner) {
				return fmt.Errorf("%s answers for %s", owner, addr)
			}
		}
		return nil
	})
	return owners
}

// waitOwners waits until each address is answered by its owner alone.
func (l *l2Lab) waitOwners(t *testing.T, want l2Owners) {
	t.Helper()
	labtest.Eventually(t, "each address is answered by its owner alone", func() error {
		got, err := l.Owners(want.addrs()...)
		for addr := range got {
			if got[addr] != want[addr] {
				return fmt.Errorf("%s answers for %s, want %s", got[addr], addr, want[addr])
			}
		}
		return err
	})
}

func (l *l2Lab) waitSilent(t *testing.T, addrs []netip.Addr) {
	t.Helper()
	labtest.Eventually(t, "nobody answers", func() error { return l.Unanswered(addrs...) })
}

// waitServed waits until requests from the LAN and from behind the router reach each address's owner.
func (l *l2Lab) waitServed(t *testing.T, owners l2Owners) {
	t.Helper()
	for addr, owner := range owners {
		for _, h := range []*lab.Host{l.Client, l.Remote} {
			labtest.Eventually(t, fmt.Sprintf("%s reaches %s on %s", h, addr, owner), func() error {
				page, err := h.Fetch(addr)
				if err == nil && page.Node != owner.Name {
					err = fmt.Errorf("reached %s", page.Node)
				}
				return err
			})
		}
	}
}

// waitReport waits until a node's report passes check.
func (l *l2Lab) waitReport(t *testing.T, n *lab.Node, what string, check func(heraldv1.SpeakerStatus) bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s reports %s", n, what), func() error {
		var report heraldv1.Speaker
		err := l.Get(lab.SpeakerReport, n.Name, &report)
		if err == nil && !check(report.Status) {
			err = fmt.Errorf("the report is %+v", report.Status)
		}
		return err
	})
}

func (l *l2Lab) waitProblem(t *testing.T, n *lab.Node, reason heraldv1.ProblemReason, text string) {
	t.Helper()
	l.waitReport(t, n, fmt.Sprintf("%s with %q", reason, text), func(s heraldv1.SpeakerStatus) bool {
		return slices.ContainsFunc(s.Problems, func(p heraldv1.Problem) bool { return p.Reason == reason && strings.Contains(p.Message, text) })
	})
}

// waitCalm waits until no speaker has a problem or misses a peer, and then long enough for a wrong move to show.
func (l *l2Lab) waitCalm(t *testing.T) {
	t.Helper()
	for _, n := range l.Nodes {
		l.waitReport(t, n, "nothing amiss", func(s heraldv1.SpeakerStatus) bool {
			return s.State == heraldv1.SpeakerRunning && len(s.Problems) == 0 &&
				!slices.ContainsFunc(s.Interfaces, func(i heraldv1.Interface) bool { return len(i.Lost) > 0 })
		})
	}
	time.Sleep(2 * l2Failover)
}

type l2Tap struct {
	*lab.Tap
	l *l2Lab
}

func (l *l2Lab) tap(t *testing.T, port *lab.Port) *l2Tap {
	t.Helper()
	tap := labtest.Get(port.StartTap())(t)
	t.Cleanup(tap.Stop)
	return &l2Tap{tap, l}
}

// unmoved fails the test unless the addresses are with their owners, and no other node
// has announced one since the tap began, however briefly.
func (tap *l2Tap) unmoved(t *testing.T, owners l2Owners) {
	t.Helper()
	for addr, owner := range owners {
		if names := tap.Announcers(addr); len(names) > 1 || len(names) == 1 && names[0] != owner.Name {
			t.Fatalf("%s of %s was announced by %v", addr, owner, names)
		}
	}
	tap.l.waitOwners(t, owners)
}

func printsText(h *lab.Host, want, program string, args ...string) error {
	out, err := h.Run(program, args...)
	if err == nil && !strings.Contains(out, want) {
		err = fmt.Errorf("no %q in:\n%s", want, out)
	}
	return err
}
