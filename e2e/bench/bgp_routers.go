package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
)

func init() {
	register(
		Case{Name: "bgp/failures-bird", HeraldOnly: true, Run: func(r *Run) error { return bgpFailures(r, startFastBIRD) }},
		Case{Name: "bgp/failures-frr", FullOnly: true, HeraldOnly: true, Run: func(r *Run) error { return bgpFailures(r, startFastFRR) }},
		Case{Name: "bgp/tables", HeraldOnly: true, Run: bgpTables},
	)
}

const fastBFDProfile = `
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: fast, namespace: metallb-system}
spec: {receiveInterval: 50, transmitInterval: 50, detectMultiplier: 3}
`

// routingDaemon takes sessions once Start has returned.
type routingDaemon interface {
	Start() error
	Stop() error
}

func startFastBIRD(l *lab.Lab) (routingDaemon, error) {
	return l.Router.StartBIRD(strings.Replace(lab.DefaultBIRD, "error wait time 1, 2;", "error wait time 1, 1; bfd on;", 1) +
		`protocol bfd { interface "*" { interval 50 ms; multiplier 3; }; }`)
}

func startFastFRR(l *lab.Lab) (routingDaemon, error) {
	var config strings.Builder
	config.WriteString(`bfd
profile fast
receive-interval 50
transmit-interval 50
router bgp 64513
bgp router-id 10.1.0.1
no bgp ebgp-requires-policy
neighbor nodes peer-group
neighbor nodes remote-as 64512
neighbor nodes passive
neighbor nodes bfd profile fast
address-family ipv6 unicast
neighbor nodes activate
exit-address-family
`)
	for _, n := range l.Nodes {
		fmt.Fprintf(&config, "neighbor %s peer-group nodes\n", n.V4)
	}
	return l.Router.StartFRR(config.String())
}

// pollSince asks without pause, and returns the time from start to the end of the first check that passed.
func pollSince(r *Run, start time.Time, check func() error) (time.Duration, error) {
	for {
		err := check()
		if err == nil || time.Since(start) > lab.Patience || r.Err() != nil {
			return time.Since(start), err
		}
	}
}

func bgpFailures(r *Run, startRouter func(*lab.Lab) (routingDaemon, error)) error {
	l, err := r.Lab(lab.Options{})
	if err != nil {
		return err
	}
	router, err := startRouter(l)
	if err != nil {
		return err
	}
	if err := errors.Join(l.Apply(fastBFDProfile), l.Apply(lab.BGPConfig), l.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":"fast"}}`)); err != nil {
		return err
	}
	addrs, err := l.Expose(lab.Service{Name: "web", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/address-pool": "routed"}})
	if err != nil {
		return err
	}
	var deaths, restarts []time.Duration
	for i := range r.Trials {
		d, err := timeNodeDeath(r, l, l.Nodes[i%len(l.Nodes)], addrs)
		if err != nil {
			return err
		}
		deaths = append(deaths, d)
	}
	reportWorst(r, "dead node's paths gone, BFD 50 ms x 3", deaths, 250*time.Millisecond)
	for range (r.Trials + 1) / 2 {
		d, err := timeRouterRestart(r, l, router, addrs)
		if err != nil {
			return err
		}
		restarts = append(restarts, d)
	}
	reportWorst(r, "all paths back after the router's restart", restarts, 1500*time.Millisecond)
	return nil
}

func reportWorst(r *Run, name string, samples []time.Duration, limit time.Duration) {
	r.Report(Row{
		Name: name + ", worst", Value: took(slices.Max(samples)), Target: atMost(took(limit)),
		Beside: map[string]Quantity{"median": took(median(samples))},
	})
}

func timeNodeDeath(r *Run, l *lab.Lab, n *lab.Node, addrs []netip.Addr) (time.Duration, error) {
	if err := l.Eventually(func() error {
		m, err := n.Speaker.Metrics()
		if err == nil && m.Sum("metallb_bfd_session_up") != 1 {
			err = fmt.Errorf("%s has no BFD session", n)
		}
		return errors.Join(err, l.RoutedVia(l.Nodes, addrs...))
	}); err != nil {
		return 0, err
	}
	// Let both ends reach their fast rate, and die at any point between two packets.
	if err := lab.Sleep(r, 200*time.Millisecond+rand.N(50*time.Millisecond)); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := n.Kill(); err != nil {
		return 0, err
	}
	d, err := pollSince(r, start, func() error { return l.RoutedVia(l.Except(n), addrs...) })
	return d, errors.Join(err, n.Revive())
}

func timeRouterRestart(r *Run, l *lab.Lab, router routingDaemon, addrs []netip.Addr) (time.Duration, error) {
	// The router stays away until the speakers redial at their slowest.
	if err := errors.Join(
		router.Stop(), l.Eventually(func() error { return l.RoutedVia(nil, addrs...) }),
		lab.Sleep(r, 1500*time.Millisecond+rand.N(time.Second)), router.Start(),
	); err != nil {
		return 0, err
	}
	return pollSince(r, time.Now(), func() error { return l.RoutedVia(l.Nodes, addrs...) })
}

// tableBIRD keeps routes in its own table, and would send the node the static ones.
const tableBIRD = `
router id 10.1.0.1;
protocol device {}
protocol bgp node {
	local 10.1.0.1 as 64513; neighbor 10.1.0.11 as 64512; passive on;
	ipv4 { import all; export where source = RTS_STATIC; };
	ipv6 { import all; export none; };
}
`

func bgpTables(r *Run) error {
	l, err := r.Lab(lab.Options{Nodes: 1})
	if err != nil {
		return err
	}
	bird, err := l.Router.StartBIRD(tableBIRD)
	if err != nil {
		return err
	}
	if err := l.Apply(lab.BGPConfig); err != nil {
		return err
	}
	if err := receiveFullFeed(r, l, bird); err != nil {
		return err
	}
	routes := r.Size(10_000)
	if err := errors.Join(bird.Configure(tableBIRD), pinAddresses(r, l, routes)); err != nil {
		return err
	}
	if _, err := timeFirstTable(r, bird, routes); err != nil { // waits for the assignments too
		return err
	}
	if err := settle(r, l); err != nil {
		return err
	}
	var samples []time.Duration
	for range r.Trials {
		d, err := timeFirstTable(r, bird, routes)
		if err != nil {
			return err
		}
		samples = append(samples, d)
	}
	reportWorst(r, fmt.Sprintf("session up to %d routes of each family in BIRD", routes), samples, time.Second)
	return nil
}

// pinAddresses makes Services that hold n addresses of each family between them.
func pinAddresses(r *Run, l *lab.Lab, n int) error {
	const each = 8
	r.Progress("creating Services with %d addresses of each family", n)
	return inParallel(r, (n+each-1)/each, func(service int) error {
		var v4, v6 []string
		for i := service * each; i < min(n, (service+1)*each); i++ {
			v4, v6 = append(v4, fmt.Sprintf("10.3.%d.%d", i/250, 1+i%250)), append(v6, fmt.Sprintf("fd00:3::%x", 1+i))
		}
		return l.CreateService(lab.Service{Name: serviceName(service), Families: lab.DualStack, Annotations: map[string]string{
			"herald.lb/ipv4": strings.Join(v4, ","), "herald.lb/ipv6": strings.Join(v6, ","),
		}})
	})
}

// timeFirstTable resets the session, and counts from the last moment at which it was seen down.
func timeFirstTable(r *Run, bird *lab.BIRD, routes int) (time.Duration, error) {
	_, err := bird.Command("disable node")
	if err == nil {
		_, err = pollSince(r, time.Now(), func() error { return birdShows(bird, 1, "BGP state:          Down") })
	}
	if err != nil {
		return 0, err
	}
	down := time.Now()
	if _, err := bird.Command("enable node"); err != nil {
		return 0, err
	}
	if _, err := pollSince(r, down, func() error {
		asked := time.Now()
		err := birdShows(bird, 1, "BGP state:          Established")
		if err != nil {
			down = asked
		}
		return err
	}); err != nil {
		return 0, err
	}
	return pollSince(r, down, func() error { return birdShows(bird, 2, fmt.Sprintf(" %d imported", routes)) })
}

func birdShows(bird *lab.BIRD, times int, text string) error {
	out, err := bird.Command("show protocols all node")
	if err == nil && strings.Count(out, text) != times {
		err = fmt.Errorf("BIRD does not show %q %d times:\n%s", text, times, out)
	}
	return err
}

func receiveFullFeed(r *Run, l *lab.Lab, bird *lab.BIRD) error {
	speaker, routes := l.Nodes[0].Speaker, r.Size(500_000)
	// quiet waits until the session is up and a second passes with no UPDATE.
	var updates float64
	quiet := func() error {
		m, err := speaker.Metrics()
		before := updates
		if updates = m.Sum("metallb_bgp_updates_total_received"); err == nil && (updates != before || m.Sum("metallb_bgp_session_up") != 1) {
			err = errors.Join(errors.New("the session is down or busy"), lab.Sleep(r, time.Second))
		}
		return err
	}
	if err := l.Eventually(quiet); err != nil {
		return err
	}
	before, err := speaker.Usage()
	if err != nil {
		return err
	}
	r.Progress("sending %d routes", routes)
	var feed strings.Builder
	for i := range routes {
		fmt.Fprintf(&feed, "route %d.%d.%d.0/24 blackhole;\n", 20+i>>16, i>>8&255, i&255)
	}
	if err := bird.Configure(tableBIRD + "protocol static { ipv4;\n" + feed.String() + "}"); err != nil {
		return err
	}
	if err := errors.Join(l.Eventually(func() error { return birdShows(bird, 1, fmt.Sprintf(" %d exported", routes)) }),
		lab.Sleep(r, time.Second), l.Eventually(quiet)); err != nil {
		return err
	}
	after, err := speaker.Usage()
	if err != nil {
		return err
	}
	r.Report(Row{
		Name: fmt.Sprintf("speaker's growth when sent %d routes", routes), Value: mebibytes(after.Resident - before.Resident),
		Target: atMost(mebibytes(5 << 20)), Beside: map[string]Quantity{"UPDATEs": count(updates)},
	})
	return nil
}
