package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// forEachRelease runs a test against each commit in hack/releases.
func forEachRelease(t *testing.T, test func(*testing.T, lab.Version)) {
	t.Parallel()
	releases := labtest.Get(lab.Releases())(t)
	if len(releases) == 0 {
		t.Fatal("hack/releases names no commit")
	}
	for _, release := range releases {
		t.Run(release.String(), func(t *testing.T) { test(t, release) })
	}
}

const upgradeBIRD = `
router id 10.1.0.1;
protocol device {}
protocol bfd {}
protocol kernel { merge paths on; ipv4 { export all; }; }
protocol kernel { merge paths on; ipv6 { export all; }; }
template bgp nodes {
	local 10.1.0.1 as 64513;
	passive on;
	bfd graceful;
	error wait time 1, 2;
	ipv4 { import all; export none; };
	ipv6 { import all; export none; };
}
protocol bgp node1 from nodes { neighbor 10.1.0.11 as 64512; }
protocol bgp node2 from nodes { neighbor 10.1.0.12 as 64512; }
`

func upgradePool(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: %s, namespace: %s}, spec: {%s}}\n", name, lab.Namespace, spec)
}

// upgradeSite is a cluster of two nodes, so that each can only fail over to the other.
type upgradeSite struct {
	*lab.Lab
	// addresses and conditions are what the release gave each Service.
	addresses      map[string][]netip.Addr
	conditions     map[string][]string
	layer2, routed []netip.Addr
	monitor        *lab.Process // of the router's kernel
}

// TestUpgrade starts a release, and replaces its parts one by one while clients are connected.
func TestUpgrade(t *testing.T) { forEachRelease(t, testUpgrade) }

func testUpgrade(t *testing.T, release lab.Version) {
	s := startUpgradeSite(t, release)
	first, second := s.Nodes[0], s.Nodes[1]
	s.watchAddresses(t)
	metrics, answers, key := s.series(t), s.pluginAnswers(t, release), s.beaconKey(t)
	s.expectPluginAnswers(t, lab.Checkout, answers)

	s.undisturbed(t, func() {
		s.step(t, "the roles", func() { labtest.Must(t, s.ApplyRoles(lab.Checkout)) })
		s.step(t, "the first speaker, under the old controller and CRDs", func() { s.replaceSpeaker(t, first) })
		s.step(t, "the controller, under the old CRDs", func() { replaceProgram(t, s.Controller(), lab.Checkout) })
		s.step(t, "the CRDs", func() { labtest.Must(t, s.ApplyCRDs(lab.Checkout)) })
		s.step(t, "an old standby leads once more", func() { replaceProgram(t, s.Controller(), release) })
		s.step(t, "the last controller", func() { replaceProgram(t, s.Controller(), lab.Checkout) })
	})
	s.step(t, "the old speaker's node dies", func() { s.failOver(t, second, first) })
	s.step(t, "the new speaker's node dies", func() { s.failOver(t, first, second) })
	s.undisturbed(t, func() {
		s.step(t, "the last speaker", func() { s.replaceSpeaker(t, second) })
	})

	if !reflect.DeepEqual(s.beaconKey(t), key) {
		t.Error("the beacon key has changed")
	}
	labtest.Eventually(t, "the release's series are served", func() error { return lacking(metrics, s.series(t)) })
	s.expectPluginAnswers(t, lab.Checkout, answers)
	s.expectPluginAnswers(t, release, answers)
}

func startUpgradeSite(t *testing.T, release lab.Version) *upgradeSite {
	s := &upgradeSite{
		// With the default time, a busy machine would make a speaker look dead.
		Lab:       labtest.Start(t, lab.Options{Nodes: 2, Version: release, SpeakerFlags: []string{"--failover-time=2s"}}),
		addresses: map[string][]netip.Addr{}, conditions: map[string][]string{},
	}
	for _, p := range s.Programs() {
		expectVersion(t, p)
	}
	s.monitor = labtest.Get(s.Router.Start("routes", "ip", "-oneline", "monitor", "route"))(t)
	labtest.Get(s.Router.StartBIRD(upgradeBIRD))(t)
	labtest.Must(t, s.Apply(lab.BGPConfig), s.Apply(`
{apiVersion: metallb.io/v1beta1, kind: BFDProfile, metadata: {name: slow}, spec: {detectMultiplier: 10}}
---
{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: lan}, spec: {ipAddressPools: [lan, deleted]}}
---
{apiVersion: metallb.io/v1beta1, kind: Community, metadata: {name: misplaced, namespace: default}, spec: {}}
`+upgradePool("lan", `addresses: [10.1.128.10-10.1.128.99, "fd00:1::1:100/120"]`)+upgradePool("deleted", "addresses: [10.1.129.1/32], autoAssign: false")),
		s.Patch(lab.BGPPeer, "router", `{"spec":{"enableGracefulRestart":true,"bfdProfile":"slow"}}`))

	shared := map[string]string{"metallb.io/allow-shared-ip": "key", "herald.lb/ipv4": "10.1.128.90"}
	for _, service := range []lab.Service{
		// The first speaker to be replaced holds this one, whatever the hash says.
		{Name: "dual", Families: lab.DualStack, Local: true, Endpoints: lab.On(s.Nodes[0])},
		{Name: "shared-a", Annotations: shared},
		{Name: "shared-b", Annotations: shared, Edit: func(s *corev1.Service) { s.Spec.Ports = []corev1.ServicePort{{Name: "other", Port: 81}} }},
		{Name: "range-left", Annotations: map[string]string{"metallb.io/loadBalancerIPs": "10.1.128.99"}},
		{Name: "pool-gone", Annotations: map[string]string{"metallb.io/address-pool": "deleted"}},
		{Name: "routed", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/loadBalancerIPs": "10.3.0.1,fd00:3::1"}},
	} {
		s.addresses[service.Name] = labtest.Get(s.Expose(service))(t)
	}
	s.routed = s.addresses["routed"]
	s.layer2 = slices.Concat(s.addresses["dual"], s.addresses["shared-a"], s.addresses["range-left"], s.addresses["pool-gone"])
	labtest.Get(s.WaitOwners(s.layer2...))(t)
	s.addresses["waiting"] = nil
	labtest.Must(t,
		s.SetEndpoints("dual", lab.On(s.Nodes...)...),
		s.CreateService(lab.Service{Name: "waiting", Annotations: map[string]string{"herald.lb/ipv4": "10.1.128.90"}}),
		s.Apply(upgradePool("lan", `addresses: [10.1.128.10-10.1.128.98, "fd00:1::1:100/120"]`)),
		s.Delete(upgradePool("deleted", "")))

	s.awaitSessions(t)
	labtest.Eventually(t, "the release has retired two addresses and announces all", func() error {
		for name, addrs := range s.addresses {
			s.conditions[name] = s.reasons(t, name)
			text := strings.Join(s.conditions[name], " ")
			if len(s.conditions[name]) != 2 || strings.Contains(text, "Announced=True/Announced") != (len(addrs) > 0) ||
				strings.Contains(text, "True/Assigned") == slices.Contains([]string{"range-left", "pool-gone", "waiting"}, name) {
				return fmt.Errorf("%s has %s", name, text)
			}
		}
		return nil
	})
	return s
}

func (s *upgradeSite) reasons(t *testing.T, service string) (reasons []string) {
	for _, c := range labtest.Get(s.Service(service))(t).Status.Conditions {
		reasons = append(reasons, fmt.Sprintf("%s=%s/%s", c.Type, c.Status, c.Reason))
	}
	slices.Sort(reasons)
	return reasons
}

func (s *upgradeSite) beaconKey(t *testing.T) map[string][]byte {
	return labtest.Get(s.Core.Secrets(lab.Namespace).Get(t.Context(), "herald-beacon-key", metav1.GetOptions{}))(t).Data
}

// watchAddresses fails the test if any version of a Service shows other addresses than the release gave it.
func (s *upgradeSite) watchAddresses(t *testing.T) {
	services := s.Core.Services(metav1.NamespaceDefault)
	now := labtest.Get(services.List(s.Context(), metav1.ListOptions{}))(t)
	events := labtest.Get(services.Watch(s.Context(), metav1.ListOptions{ResourceVersion: now.ResourceVersion}))(t)
	var watching sync.WaitGroup
	t.Cleanup(func() { events.Stop(); watching.Wait() })
	watching.Go(func() {
		for e := range events.ResultChan() {
			if o, ok := e.Object.(*corev1.Service); ok {
				if want, known := s.addresses[o.Name]; known && !slices.Equal(lab.Ingress(o), want) {
					t.Errorf("%s went from %v to %v", o.Name, want, lab.Ingress(o))
				}
			}
		}
		if t.Context().Err() == nil {
			t.Error("the watch of the Services ended early")
		}
	})
}

// awaitSessions asks the running speakers, since the router keeps a predecessor's routes.
func (s *upgradeSite) awaitSessions(t *testing.T) {
	t.Helper()
	for _, n := range s.Nodes {
		labtest.Eventually(t, n.Name+" has sent its routes", func() error {
			m, err := n.Speaker.Metrics()
			if routes, bfd := m.Sum("metallb_bgp_announced_prefixes_total"), m.Sum("metallb_bfd_session_up"); err == nil && (int(routes) != len(s.routed) || bfd != 1) {
				err = fmt.Errorf("it has %v routes and %v BFD sessions", routes, bfd)
			}
			return err
		})
	}
	labtest.Eventually(t, "both nodes are paths", func() error { return s.RoutedVia(s.Nodes, s.routed...) })
}

// step makes a change, and waits until the programs that now run have all been at work.
func (s *upgradeSite) step(t *testing.T, name string, change func()) {
	t.Helper()
	t.Log(name)
	change()
	s.awaitSessions(t)

	// A new Service on each node needs the controller, that speaker and its report.
	for _, n := range s.Nodes {
		service := fmt.Sprint("new-", len(s.conditions))
		addr := labtest.Get(s.Expose(lab.Service{Name: service, Local: true, Endpoints: lab.On(n)}))(t)[0]
		if slices.Contains(s.layer2, addr) {
			t.Fatalf("%s got %s, which is in use", service, addr)
		}
		labtest.Must(t, s.Client.WaitServed(addr))
		s.conditions[service] = s.conditions["dual"]
	}
	labtest.Eventually(t, "the conditions are as under the release", func() error {
		for name, want := range s.conditions {
			if got := s.reasons(t, name); !slices.Equal(got, want) {
				return fmt.Errorf("%s has %v, want %v", name, got, want)
			}
		}
		return nil
	})
	labtest.Get(s.Owners(s.layer2...))(t)
}

// undisturbed fails if an address moves, a route changes or a connection breaks during the steps.
func (s *upgradeSite) undisturbed(t *testing.T, steps func()) {
	t.Helper()
	owners := labtest.Get(s.Owners(s.layer2...))(t)
	conns := bgpConnectToAll(t, s.Lab, s.Nodes, s.routed)
	meters := map[netip.Addr]*lab.Meter{}
	for _, addr := range s.layer2 {
		meters[addr] = labtest.Get(s.Client.StartMeter(addr))(t)
		conns = append(conns, labtest.Get(s.Client.Connect(addr))(t))
	}
	before := s.monitor.Log()

	steps()

	for addr, meter := range meters {
		labtest.Must(t, meter.WaitAnswer())
		if got := meter.Stop().Nodes; !slices.Equal(got, []string{owners[addr].Name}) {
			t.Errorf("%s was served by %v, want %s throughout", addr, got, owners[addr])
		}
	}
	changes := strings.TrimPrefix(s.monitor.Log(), before)
	for _, addr := range s.routed {
		// BIRD writes the same route again when another attribute of a path changes.
		events := func(log string) []string {
			return slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return !strings.Contains(line, addr.String()+" ") })
		}
		if was := events(before); len(was) == 0 || slices.ContainsFunc(events(changes), func(e string) bool { return e != was[len(was)-1] }) {
			t.Errorf("the route to %s must come before the steps and then stay. Before:\n%s\nDuring:\n%s", addr, before, changes)
		}
	}
	for _, conn := range conns {
		labtest.Must(t, conn.Check(), conn.Close())
	}
}

func replaceProgram(t *testing.T, p *lab.Program, v lab.Version) {
	t.Helper()
	p.Version = v
	labtest.Must(t, p.Restart())
	expectVersion(t, p)
}

// expectVersion makes sure that the lab runs what it was told to.
func expectVersion(t *testing.T, p *lab.Program) {
	t.Helper()
	info := labtest.Get(p.Metrics())(t).Select("herald_build_info")
	_, want := runOffline(t, labtest.Get(p.Version.Binary("speaker"))(t), nil, "--version")
	if len(info) != 1 || !strings.Contains(want, " "+string(info[0].Metric["version"])+" ") {
		t.Fatalf("%s shows %v, want %s", p.Name, info, want)
	}
}

func (s *upgradeSite) replaceSpeaker(t *testing.T, n *lab.Node) {
	t.Helper()
	if owners := labtest.Get(s.Owners(s.layer2...))(t); !slices.Contains(slices.Collect(maps.Values(owners)), n) {
		t.Fatalf("%s holds no address, so replacing its speaker would show nothing: %v", n, owners)
	}
	replaceProgram(t, n.Speaker, lab.Checkout)
	s.awaitBeacons(t)
}

// awaitBeacons waits until each speaker accepts more of the other's beacons.
func (s *upgradeSite) awaitBeacons(t *testing.T) {
	t.Helper()
	for _, n := range s.Nodes {
		accepted := func() float64 { return labtest.Get(n.Speaker.Metrics())(t).Sum("herald_layer2_beacons_received_total") }
		before := accepted()
		labtest.Eventually(t, n.Name+" accepts beacons", func() error {
			if accepted() == before {
				return fmt.Errorf("the count stays at %v", before)
			}
			return nil
		})
	}
}

// failOver kills a node that holds addresses. They must go to the survivor, and stay when the node returns.
func (s *upgradeSite) failOver(t *testing.T, victim, survivor *lab.Node) {
	t.Helper()
	// Whatever the hash says, the victim holds this one.
	name := "on-" + victim.Name
	addrs := slices.Concat(labtest.Get(s.Expose(lab.Service{Name: name, Families: lab.DualStack, Local: true, Endpoints: lab.On(victim)}))(t), s.layer2)
	heldBy := func(n *lab.Node, addrs []netip.Addr) error {
		owners, err := s.Owners(addrs...)
		for addr, owner := range owners {
			if owner != n {
				return fmt.Errorf("%s answers for %s, want %s", owner, addr, n)
			}
		}
		return err
	}
	labtest.Eventually(t, victim.Name+" answers", func() error { return heldBy(victim, addrs[:2]) })
	labtest.Must(t, s.Client.WaitServed(addrs...), s.SetEndpoints(name, lab.On(s.Nodes...)...), victim.Kill())
	labtest.Eventually(t, survivor.Name+" has taken over", func() error { return heldBy(survivor, addrs) })
	labtest.Must(t, s.Client.WaitServed(addrs...), victim.Revive())
	s.awaitBeacons(t)
	s.awaitSessions(t)
	labtest.Must(t, heldBy(survivor, addrs))
}

// series lists the series that the programs serve, each with its program and the names of its labels.
func (s *upgradeSite) series(t *testing.T) nameSet {
	set := nameSet{}
	for _, p := range s.Programs() {
		m := labtest.Get(p.Metrics())(t)
		for _, sample := range m {
			if name := string(sample.Metric["__name__"]); strings.HasPrefix(name, "herald_") || strings.HasPrefix(name, "metallb_") {
				labels := slices.Sorted(maps.Keys(sample.Metric))[1:]
				set.add("%s: %s%v", m.Select("herald_build_info")[0].Metric["program"], name, labels)
			}
		}
	}
	return set
}

// pluginAnswers lists the exit code of some commands, and the path and type of each field that they print.
func (s *upgradeSite) pluginAnswers(t *testing.T, v lab.Version) nameSet {
	shrunk := labtest.Get(s.WriteFile("shrunk.yaml", upgradePool("lan", `addresses: [10.1.128.90/31]`)))(t)
	wrong := labtest.Get(s.WriteFile("wrong.yaml", upgradePool("lan", `addresses: [10.1.128.9-10.1.128.1]`)))(t)
	set := nameSet{}
	for _, command := range []string{
		"status", "explain dual", "explain shared-a", "explain range-left", "explain pool-gone", "explain routed", "explain waiting", "explain absent",
		"check", "check -f " + shrunk, "check --offline -f " + shrunk, "check --offline -f " + wrong,
	} {
		out := labtest.Get(s.Control.Exec("", labtest.Get(v.Binary("kubectl-herald"))(t), strings.Fields(command+" -o json")...))(t)
		set.add("%s: exit code %d", command, out.ExitCode)
		if out.Stdout != "" {
			var result any
			labtest.Must(t, json.Unmarshal([]byte(out.Stdout), &result))
			set.addJSON(command+": ", result)
		}
	}
	return set
}

func (s *upgradeSite) expectPluginAnswers(t *testing.T, v lab.Version, want nameSet) {
	t.Helper()
	labtest.Eventually(t, "the plugin of "+v.String()+" answers as the release's did", func() error { return lacking(want, s.pluginAnswers(t, v)) })
}
