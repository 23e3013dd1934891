package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// bgpSessions gives each case a session of its own between one node and one FRR, by giving
// it a source address of its own.
type bgpSessions struct {
	*lab.Lab
	node    *lab.Node
	frr     *lab.FRR
	addrs   []netip.Addr
	sources int
}

const (
	bgpEBGP      = "myASN: 64512, peerASN: 64513, "
	bgpNeighbour = "remote-as 64512"
)

// open adds a BGPPeer and, with the given commands, its neighbor on the router.
func (s *bgpSessions) open(t *testing.T, name, router, spec string, commands ...string) netip.Addr {
	t.Helper()
	s.sources++
	source := netip.MustParsePrefix(fmt.Sprintf("10.1.1.%d/16", s.sources))
	if strings.Contains(router, ":") {
		source = netip.MustParsePrefix(fmt.Sprintf("fd00:1::2:%d/64", s.sources))
	}
	labtest.Must(t, s.node.IP(fmt.Sprintf("address add %s dev eth0", source)))
	s.configure(t, source.Addr(), commands...)
	labtest.Must(t, s.Apply(bgpObject(lab.BGPPeer, name, fmt.Sprintf("%speerAddress: %q, sourceAddress: %q", spec, router, source.Addr()))))
	return source.Addr()
}

func (s *bgpSessions) configure(t *testing.T, source netip.Addr, commands ...string) {
	t.Helper()
	if len(commands) == 0 {
		return
	}
	config := "router bgp 64513\n"
	for _, command := range append(commands, "passive") {
		config += fmt.Sprintf("neighbor %s %s\n", source, command)
	}
	labtest.Must(t, s.frr.Configure(fmt.Sprintf("%saddress-family ipv6 unicast\nneighbor %s activate", config, source)))
}

// path waits for a session's route to one of the Service's addresses.
func (s *bgpSessions) path(t *testing.T, source, addr netip.Addr) (path lab.FRRPath) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("the router has %s from %s", addr, source), func() error {
		paths, err := s.frr.Paths(bgpHostRoute(addr))
		var ok bool
		path, ok = paths[source]
		return bgpExpect(ok, paths, err)
	})
	return path
}

func (s *bgpSessions) neighbor(t *testing.T, source netip.Addr, what string, ok func(lab.FRRNeighbor) bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("neighbor %s %s", source, what), func() error {
		n, err := s.frr.Neighbor(source.String())
		return bgpExpect(ok(n), n, err)
	})
}

func (s *bgpSessions) bfd(t *testing.T, want lab.FRRBFDPeer) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("the router has %+v", want), func() error {
		got, err := s.frr.BFDPeer(want.Peer)
		return bgpExpect(got == want, got, err)
	})
}

// deleteAll deletes the last peers, and waits until their ports are free for other programs.
func (s *bgpSessions) deleteAll(t *testing.T, peers ...string) {
	t.Helper()
	for _, name := range peers {
		labtest.Must(t, s.Delete(bgpObject(lab.BGPPeer, name, "")))
	}
	labtest.Eventually(t, "the speaker listens on no port of BGP or BFD", func() error {
		out, err := s.node.Run("ss", "-Hlntu", "sport = :179 or sport = :3784 or sport = :4784")
		return bgpExpect(strings.TrimSpace(out) == "", out, err)
	})
}

func bgpWant[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func startBGPSessions(t *testing.T) *bgpSessions {
	t.Helper()
	s := &bgpSessions{Lab: labtest.Start(t, lab.Options{Nodes: 1})}
	s.node = s.Nodes[0]
	s.frr = labtest.Get(s.Router.StartFRR("router bgp 64513\nbgp router-id 10.1.0.1\nno bgp ebgp-requires-policy"))(t)
	labtest.Must(t, s.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "routed", "localPref: 250")+
		bgpObject(lab.BFDProfile, "odd", "receiveInterval: 410, transmitInterval: 420, detectMultiplier: 7, echoMode: true, echoInterval: 60")))
	s.addrs = labtest.Get(s.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	return s
}

func TestBGPPeerASNumbers(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	for _, tc := range []struct {
		name, spec, remoteAS, path string
		localPref                  uint32
	}{
		{"ebgp", bgpEBGP, "64512", "64512", 0},
		{"ibgp", "myASN: 64513, peerASN: 64513, ", "64513", "Local", 250},
		{"four-byte", "myASN: 4200000001, peerASN: 64513, ", "4200000001", "4200000001", 0},
		{"local-asn", bgpEBGP + "localASN: 65010, ", "65010", "65010", 0},
		{"external", "myASN: 64512, dynamicASN: external, ", "64512", "64512", 0},
		{"internal", "myASN: 64513, dynamicASN: internal, ", "64513", "Local", 250},
	} {
		source := s.open(t, tc.name, "10.1.0.1", tc.spec, "remote-as "+tc.remoteAS)
		path := s.path(t, source, s.addrs[0])
		bgpWant(t, tc.name+": AS path", path.ASPath.String, tc.path)
		bgpWant(t, tc.name+": local preference", path.LocalPref, tc.localPref)
		bgpWant(t, tc.name+": next hop", path.NextHops[0].IP, source)
	}
	s.open(t, "not-internal", "10.1.0.1", "myASN: 64512, dynamicASN: internal, ", bgpNeighbour)
	s.open(t, "their-as", "10.1.0.1", "myASN: 64512, peerASN: 64999, ", bgpNeighbour)
	s.open(t, "our-as", "10.1.0.1", bgpEBGP, "remote-as 64999")
	s.open(t, "unknown", "10.1.0.1", bgpEBGP)
	bgpFails(t, s.Lab, s.node, "not-internal", "dynamicASN: internal accepts only AS 64512")
	bgpFails(t, s.Lab, s.node, "their-as", "the router is in AS 64513, but peerASN is 64999")
	bgpFails(t, s.Lab, s.node, "our-as", "the router expects another AS")
	bgpFails(t, s.Lab, s.node, "unknown", "add this node's address as a neighbor")
}

func TestBGPPeerRouterIDAndTimers(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	source := s.open(t, "timers", "10.1.0.1", bgpEBGP+"routerID: 9.9.9.9, holdTime: 600s, keepaliveTime: 1s, ", bgpNeighbour, "timers 300 900")
	s.neighbor(t, source, "has our ID and hold time, and a keepalive a second", func(n lab.FRRNeighbor) bool {
		return n.RouterID == "9.9.9.9" && n.HoldMillis == 600_000 && n.Messages.Keepalives >= 3
	})
	before := labtest.Get(s.frr.Neighbor(source.String()))(t)
	labtest.Get(s.frr.Command(fmt.Sprintf("clear bgp ipv4 unicast %s soft in", source)))(t)
	s.neighbor(t, source, "has sent its routes again", func(n lab.FRRNeighbor) bool {
		return n.Messages.Updates > before.Messages.Updates && n.Established == 1
	})

	// Without connectTime, the next attempt would come within the time watched.
	late := s.open(t, "late", "10.1.0.1", bgpEBGP+"connectTime: 1h, ")
	bgpFails(t, s.Lab, s.node, "late", "add this node's address")
	time.Sleep(500 * time.Millisecond) // for the one immediate redial
	s.configure(t, late, bgpNeighbour)
	labtest.Consistently(t, "the peer waits", 2*time.Second, func() error {
		n, err := s.frr.Neighbor(late.String())
		return bgpExpect(n.Established == 0, n, err)
	})
	labtest.Must(t, s.Patch(lab.BGPPeer, "late", `{"spec":{"connectTime":"1s"}}`))
	s.path(t, late, s.addrs[0])
}

func TestBGPPeerFamilies(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	v4, v6 := s.addrs[0], s.addrs[1]
	only4 := s.open(t, "only4", "10.1.0.1", bgpEBGP+"disableMP: true, ", bgpNeighbour)
	only6 := s.open(t, "only6", "fd00:1::1", bgpEBGP, bgpNeighbour)
	both4 := s.open(t, "both4", "10.1.0.1", bgpEBGP+"dualStackAddressFamily: true, ", bgpNeighbour)
	both6 := s.open(t, "both6", "fd00:1::1", bgpEBGP+"dualStackAddressFamily: true, ", bgpNeighbour)
	s.path(t, only4, v4)
	bgpWant(t, "IPv6 over IPv6", s.path(t, only6, v6).NextHops[0].IP, only6)
	bgpWant(t, "IPv6 over IPv4", s.path(t, both4, v6).NextHops[0].IP, s.node.V6)
	bgpWant(t, "IPv4 over IPv6", s.path(t, both6, v4).NextHops[0].IP, s.node.V4)
	for source, addr := range map[netip.Addr]netip.Addr{only4: v6, only6: v4} {
		if _, has := labtest.Get(s.frr.Paths(bgpHostRoute(addr)))(t)[source]; has {
			t.Errorf("%s sent %s, which is of the other family", source, addr)
		}
	}
	labtest.Must(t, s.Remote.WaitServed(v4, v6))

	labtest.Must(t, s.frr.Configure(fmt.Sprintf("router bgp 64513\naddress-family ipv4 unicast\nno neighbor %s activate", both6)))
	bgpNotes(t, s.Lab, s.node, "both6", "activate IPv4")
	s.path(t, both6, v6)
}

func TestBGPPeerPasswords(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	secret := func(password string) {
		labtest.Must(t, s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth,
			metadata: {name: key, namespace: %s}, stringData: {password: %s}}`, lab.Namespace, password)))
	}
	const fromSecret = bgpEBGP + "passwordSecret: {name: key}, "
	// This router would take a session without a password.
	open := s.open(t, "no-fallback", "10.1.0.1", fromSecret, bgpNeighbour)
	s.open(t, "wrong", "fd00:1::1", bgpEBGP+"password: wrong, ", bgpNeighbour, "password right")
	s.open(t, "missing", "10.1.0.1", bgpEBGP, bgpNeighbour, "password right")
	v4 := s.open(t, "secret4", "10.1.0.1", fromSecret, bgpNeighbour, "password first-key")
	v6 := s.open(t, "secret6", "fd00:1::1", fromSecret, bgpNeighbour, "password first-key")
	bgpFails(t, s.Lab, s.node, "no-fallback", "no Secret")
	secret("first-key")
	s.path(t, v4, s.addrs[0])
	s.path(t, v6, s.addrs[1])

	secret("second-key")
	bgpFails(t, s.Lab, s.node, "secret4", "with an MD5 password set")
	for _, source := range []netip.Addr{v4, v6} {
		s.configure(t, source, "password second-key")
		s.neighbor(t, source, "is back", func(n lab.FRRNeighbor) bool { return n.State == "Established" && n.Established == 2 })
	}
	bgpFails(t, s.Lab, s.node, "wrong", "with an MD5 password set")
	bgpFails(t, s.Lab, s.node, "missing", "expects an MD5 password")
	bgpWant(t, "sessions without the password", labtest.Get(s.frr.Neighbor(open.String()))(t).Established, 0)
	if log := s.node.Speaker.Log(); strings.Contains(log, "first-key") || strings.Contains(log, "second-key") {
		t.Error("the speaker logged a password")
	}
}

// TestBGPPeerVRF binds to ordinary interfaces, which is the same socket option and needs no VRFs in the kernel.
func TestBGPPeerVRF(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	s.open(t, "vrf-absent", "10.1.0.1", bgpEBGP+"vrf: red, ", bgpNeighbour)
	s.open(t, "vrf-elsewhere", "10.1.0.1", bgpEBGP+"vrf: mgmt0, ", bgpNeighbour)
	s.path(t, s.open(t, "vrf", "10.1.0.1", bgpEBGP+"vrf: eth0, ", bgpNeighbour), s.addrs[0])
	bgpFails(t, s.Lab, s.node, "vrf-absent", `no device "red"`)
	bgpFails(t, s.Lab, s.node, "vrf-elsewhere", "no answer")
	bgpWant(t, "session_up", labtest.Get(s.node.Speaker.Metrics())(t).Sum("metallb_bgp_session_up", "peer", "10.1.0.1:179", "vrf", "eth0"), 1)
}

func TestBGPPeerWithBFD(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	for name, router := range map[string]string{"bfd4": "10.1.0.1", "bfd6": "fd00:1::1"} {
		source := s.open(t, name, router, bgpEBGP+"bfdProfile: odd, ", bgpNeighbour, "bfd")
		s.bfd(t, lab.FRRBFDPeer{Peer: source, Status: "up", RemoteReceive: 410, RemoteTransmit: 420, RemoteMultiplier: 7})
		bgpNotes(t, s.Lab, s.node, name, "without echo")
	}

	// Two passive ends never meet.
	labtest.Must(t, s.Apply(bgpObject(lab.BFDProfile, "passive", "passiveMode: true")), s.frr.Configure("bfd\nprofile quiet\npassive-mode"))
	source := s.open(t, "passive", "10.1.0.1", bgpEBGP+"bfdProfile: passive, ", bgpNeighbour, "bfd profile quiet")
	s.path(t, source, s.addrs[0])
	labtest.Consistently(t, "BFD stays down", 1500*time.Millisecond, func() error {
		p, err := s.frr.BFDPeer(source)
		return bgpExpect(p.Status == "down", p, err)
	})
	labtest.Must(t, s.frr.Configure("bfd\nprofile quiet\nno passive-mode"))
	s.bfd(t, lab.FRRBFDPeer{Peer: source, Status: "up", RemoteReceive: 300, RemoteTransmit: 300, RemoteMultiplier: 3})
	s.deleteAll(t, "bfd4", "bfd6", "passive")
}

// TestBGPPeerMultihop peers with a BIRD behind the router.
func TestBGPPeerMultihop(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	// BIRD sends multihop BFD with the system's TTL, 64, so it arrives with 63.
	labtest.Must(t, s.Apply(bgpObject(lab.BFDProfile, "far", "minimumTtl: 63")+bgpObject(lab.BFDProfile, "any", "")+bgpObject(lab.BFDProfile, "near", "minimumTtl: 64")))
	const spec = "myASN: 64512, peerASN: 64514, peerPort: 1179, "
	far4 := s.open(t, "far4", s.Remote.V4.String(), spec+"bfdProfile: far, ")
	far6 := s.open(t, "far6", s.Remote.V6.String(), spec+"bfdProfile: any, ebgpMultiHop: true, ")
	bird := labtest.Get(s.Remote.StartBIRD(fmt.Sprintf(`
		router id 10.2.0.100;
		protocol device {}
		protocol bfd { multihop { interval 300 ms; multiplier 10; }; }
		template bgp far { multihop; passive on; bfd on; error wait time 1, 1; }
		protocol bgp far4 from far { local %s port 1179 as 64514; neighbor %s as 64512; enable as4 off; ipv4 { import all; export none; }; }
		protocol bgp far6 from far { local %s port 1179 as 64514; neighbor %s as 64512; ipv6 { import all; export none; }; }`,
		s.Remote.V4, far4, s.Remote.V6, far6)))(t)
	// As in MetalLB's native mode, BGP needs no ebgpMultiHop. BFD does.
	bgpShows(t, bird.Command, "show route protocol far4", bgpHostRoute(s.addrs[0]).String())
	bgpNotes(t, s.Lab, s.node, "far4", "set ebgpMultiHop")
	labtest.Must(t, s.Patch(lab.BGPPeer, "far4", `{"spec":{"ebgpMultiHop":true}}`))
	for i, name := range []string{"far4", "far6"} {
		bgpShows(t, bird.Command, "show route all protocol "+name, bgpHostRoute(s.addrs[i]).String(), "BGP.as_path: 64512")
		bgpReported(t, s.Lab, s.node, name, "with BFD", func(p heraldv1.Peer) bool { return p.BFD == "Up" })
	}

	labtest.Must(t, s.Patch(lab.BGPPeer, "far4", `{"spec":{"bfdProfile":"near"}}`))
	labtest.Eventually(t, "BFD has sent for seconds and accepted nothing", func() error {
		m, err := s.node.Speaker.Metrics()
		peer := s.Remote.V4.String()
		got := [2]float64{m.Sum("metallb_bfd_control_packet_output", "peer", peer), m.Sum("metallb_bfd_control_packet_input", "peer", peer)}
		return bgpExpect(got[0] >= 3 && got[1] == 0, got, err)
	})
	bgpReported(t, s.Lab, s.node, "far4", "with the TTL named", func(p heraldv1.Peer) bool {
		return strings.Contains(strings.Join(p.Notes, "\n"), "arrive with TTL 63 and minimumTtl is 64")
	})
	s.deleteAll(t, "far4", "far6")
}

// TestBGPBesideAnotherDaemon does as Calico does: it listens on port 179 and peers with the same router.
func TestBGPBesideAnotherDaemon(t *testing.T) {
	t.Parallel()
	s := startBGPSessions(t)
	s.configure(t, s.node.V4, bgpNeighbour)
	bird := labtest.Get(s.node.StartBIRD(`
		router id 10.1.0.11;
		protocol device {}
		protocol bfd {}
		protocol bgp { local 10.1.0.11 as 64512; neighbor 10.1.0.1 as 64513; connect delay time 1; ipv4 { import none; export none; }; }`))(t)
	source := s.open(t, "beside", "10.1.0.1", bgpEBGP+"bfdProfile: odd, ", bgpNeighbour, "bfd")
	s.path(t, source, s.addrs[0])
	s.neighbor(t, s.node.V4, "is up too", func(n lab.FRRNeighbor) bool { return n.State == "Established" })
	bgpNotes(t, s.Lab, s.node, "beside", "running without BFD: another program on this node holds UDP port 3784")
	labtest.Must(t, bird.Stop())
	bgpReported(t, s.Lab, s.node, "beside", "with BFD", func(p heraldv1.Peer) bool { return p.BFD == "Up" })
	bgpWant(t, "sessions", labtest.Get(s.frr.Neighbor(source.String()))(t).Established, 1)
}
