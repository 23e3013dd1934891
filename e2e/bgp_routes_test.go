package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// bgpRoutes has two nodes that peer with FRR, as "router", and with a BIRD, as "other".
type bgpRoutes struct {
	*lab.Lab
	frr   *lab.FRR
	bird  *lab.BIRD
	cases int
}

// offer makes a pool with one Service, and an advertisement with a spec for that pool.
func (r *bgpRoutes) offer(t *testing.T, service lab.Service, spec string) []netip.Addr {
	t.Helper()
	r.cases++
	pool := bgpObject(lab.IPAddressPool, service.Name, fmt.Sprintf(`addresses: [10.3.%d.0/24, "fd00:3::%[1]d:0/112"], avoidBuggyIPs: true`, r.cases))
	labtest.Must(t, r.Apply(pool), r.Patch(lab.IPAddressPool, service.Name, fmt.Sprintf(`{"metadata":{"labels":{"case":%q}}}`, service.Name)))
	if !strings.Contains(spec, "ipAddressPoolSelectors") {
		spec = fmt.Sprintf("ipAddressPools: [%s], %s", service.Name, spec)
	}
	labtest.Must(t, r.Apply(bgpObject(lab.BGPAdvertisement, service.Name, spec)))
	service.Families, service.Annotations = lab.DualStack, map[string]string{"metallb.io/address-pool": service.Name}
	return labtest.Get(r.Expose(service))(t)
}

func (r *bgpRoutes) annotate(t *testing.T, advertisement, annotations string) {
	t.Helper()
	labtest.Must(t, r.Patch(lab.BGPAdvertisement, advertisement, `{"metadata":{"annotations":{`+annotations+`}}}`))
}

// awaitPath waits until FRR's path from the first node satisfies ok.
func (r *bgpRoutes) awaitPath(t *testing.T, addr netip.Addr, what string, ok func(lab.FRRPath) bool) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s has %s", addr, what), func() error {
		paths, err := r.frr.Paths(bgpHostRoute(addr))
		return bgpExpect(ok(paths[r.Nodes[0].V4]), paths, err)
	})
}

func startBGPRoutes(t *testing.T) *bgpRoutes {
	t.Helper()
	r := &bgpRoutes{Lab: labtest.Start(t, lab.Options{Nodes: 2})}
	r.frr = labtest.Get(r.Router.StartFRR(bgpDocBlock(t, "frr.conf")))(t)
	other := labtest.Get(r.AddHost("other", lab.LAN, 200))(t)
	r.bird = labtest.Get(other.StartBIRD(`
		router id 10.1.0.200;
		protocol device {}
		template bgp nodes {
			local 10.1.0.200 as 64512; direct; passive on;
			ipv4 { import filter { if (65535, 0) ~ bgp_community then print "draining ", net, " at ", bgp_local_pref; accept; }; };
			ipv6 { import all; };
		}
		protocol bgp node1 from nodes { neighbor 10.1.0.11 as 64512; }
		protocol bgp node2 from nodes { neighbor 10.1.0.12 as 64512; }`))(t)
	labtest.Must(t, r.Apply(
		bgpObject(lab.BGPPeer, "router", bgpEBGP+"peerAddress: 10.1.0.1, password: change-me, dualStackAddressFamily: true")+
			bgpObject(lab.BGPPeer, "other", "myASN: 64512, peerASN: 64512, peerAddress: 10.1.0.200, dualStackAddressFamily: true, "+bgpOnNode(r.Nodes[0]))))
	return r
}

func TestBGPRouteAttributes(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	labtest.Must(t, r.Apply(bgpObject(lab.Community, "names", `communities: [{name: gold, value: "64512:1"}, {name: big, value: "large:4200000000:1:2"}]`)))
	addrs := r.offer(t, lab.Service{Name: "attributes"}, `localPref: 250, communities: [gold, big, "64512:2", no-export]`)
	labtest.Must(t, r.Apply(bgpObject(lab.BGPAdvertisement, "more", `ipAddressPools: [attributes], communities: ["64512:3", "large:7:8:9"]`)))
	r.annotate(t, "attributes", `"herald.lb/med":"50","herald.lb/as-path-prepend":"2"`)
	for _, addr := range addrs {
		r.awaitPath(t, addr, "the attributes of both advertisements", func(p lab.FRRPath) bool {
			return p.Community.String == "64512:1 64512:2 64512:3 no-export" && p.LargeCommunity.String == "7:8:9 4200000000:1:2" &&
				p.MED == 50 && p.ASPath.String == "64512 64512 64512"
		})
		bgpShows(t, r.bird.Command, "show route all "+bgpHostRoute(addr).String(), "BGP.local_pref: 250", "BGP.med: 50", "BGP.as_path: \n",
			"(64512,1) (64512,2) (64512,3) (65535,65281)", "(7, 8, 9) (4200000000, 1, 2)")
	}
	labtest.Must(t, r.Delete(bgpObject(lab.BGPAdvertisement, "attributes", "")))
	r.awaitPath(t, addrs[0], "the remaining attributes", func(p lab.FRRPath) bool {
		return p.Community.String == "64512:3" && p.MED == 0 && p.ASPath.String == "64512"
	})
}

func TestBGPAggregation(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	addrs := r.offer(t, lab.Service{Name: "wide"}, "aggregationLength: 24, aggregationLengthV6: 112")
	second := lab.Service{Name: "wide2", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/address-pool": "wide"}, Endpoints: lab.On(r.Nodes[0]), Local: true}
	secondAddrs := labtest.Get(r.Expose(second))(t)
	aggregated := func(nodes ...string) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprint("only the aggregates lead to ", nodes), func() error {
			table, err := r.Router.Routes()
			return bgpExpect(slices.Equal(table[netip.PrefixFrom(addrs[0], 24).Masked()], nodes) &&
				slices.Equal(table[netip.PrefixFrom(addrs[1], 112).Masked()], nodes) && table.Via(addrs[0]) == nil && table.Via(addrs[1]) == nil, table, err)
		})
	}
	aggregated("node1", "node2")
	labtest.Must(t, r.Remote.WaitServed(addrs...), r.DeleteService("wide"))
	aggregated("node1")
	labtest.Must(t, r.Remote.WaitServed(secondAddrs...), r.DeleteService("wide2"))
	aggregated()
}

func TestBGPSelectors(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	bgpRouted(t, r.Lab, r.Nodes[1:], r.offer(t, lab.Service{Name: "nodes"}, bgpOnNode(r.Nodes[1]))...)
	bgpRouted(t, r.Lab, r.Nodes, r.offer(t, lab.Service{Name: "pools"}, "ipAddressPoolSelectors: [{matchLabels: {case: pools}}]")...)

	addrs := r.offer(t, lab.Service{Name: "services", Labels: map[string]string{"tier": "edge"}}, "serviceSelectors: [{matchLabels: {tier: edge}}]")
	bgpRouted(t, r.Lab, r.Nodes, addrs...)
	labtest.Must(t, r.PatchService("services", `{"metadata":{"labels":{"tier":"inner"}}}`))
	bgpRouted(t, r.Lab, nil, addrs...)

	addrs = r.offer(t, lab.Service{Name: "peers"}, "")
	bgpRouted(t, r.Lab, r.Nodes, addrs...)
	labtest.Must(t, r.Patch(lab.BGPAdvertisement, "peers", `{"spec":{"peers":["other"]}}`))
	bgpRouted(t, r.Lab, nil, addrs...)
	bgpShows(t, r.bird.Command, "show route protocol node1", bgpHostRoute(addrs[0]).String(), bgpHostRoute(addrs[1]).String())

	// The peer's own selector leaves the second node out.
	bgpShows(t, r.bird.Command, "show protocols node2", "Passive")
	labtest.Must(t, r.Patch(lab.BGPPeer, "other", `{"spec":{"nodeSelectors":null}}`))
	bgpShows(t, r.bird.Command, "show route protocol node2", bgpHostRoute(addrs[0]).String())
}

func TestBGPTrafficPolicies(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	one, two := r.Nodes[0], r.Nodes[1]
	addrs := r.offer(t, lab.Service{Name: "policy", Endpoints: lab.On(one)}, "")
	bgpRouted(t, r.Lab, r.Nodes, addrs...)
	labtest.Must(t, r.PatchService("policy", `{"spec":{"externalTrafficPolicy":"Local"}}`))
	bgpRouted(t, r.Lab, r.Nodes[:1], addrs...)
	for _, step := range []struct {
		endpoints []lab.Endpoint
		via       []*lab.Node
	}{
		{[]lab.Endpoint{{Node: one}, {Node: two}}, r.Nodes},
		{[]lab.Endpoint{{Node: one, Terminating: true}, {Node: two}}, r.Nodes[1:]},
		{[]lab.Endpoint{{Node: one, Terminating: true}, {Node: two, NotReady: true}}, r.Nodes[:1]},
		{[]lab.Endpoint{{Node: two, NotReady: true}}, nil},
	} {
		labtest.Must(t, r.SetEndpoints("policy", step.endpoints...))
		bgpRouted(t, r.Lab, step.via, addrs...)
	}
}

// walk sets a Service's endpoints, and watches the router until it sends addr to the wanted nodes
// alone. Every table seen on the way must be sound, given the most time that can have passed.
func (r *bgpRoutes) walk(t *testing.T, service string, addr netip.Addr, endpoints []lab.Endpoint, want []string, sound func([]string, time.Duration) bool) {
	t.Helper()
	start := time.Now()
	labtest.Must(t, r.SetEndpoints(service, endpoints...))
	labtest.Eventually(t, fmt.Sprint("the router sends ", addr, " to ", want), func() error {
		table, err := r.Router.Routes()
		via, passed := table.Via(addr), time.Since(start)
		if err == nil && !sound(via, passed) {
			return lab.Permanent(fmt.Errorf("%v after the change it sends it to %v", passed, via))
		}
		return bgpExpect(slices.Equal(via, want), via, err)
	})
}

// TestBGPRollingUpdates moves a Local Service's pod from the first node to the second. It checks only that
// nothing comes too early, which a slow machine cannot cause. It watches IPv4, since FRR changes
// an IPv6 route by deleting it first.
func TestBGPRollingUpdates(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	one, two := r.Nodes[0], r.Nodes[1]
	surge := r.offer(t, lab.Service{Name: "surge", Local: true, Endpoints: lab.On(one)}, "")[0]
	swap := r.offer(t, lab.Service{Name: "swap", Local: true, Endpoints: lab.On(one)}, "")[0]
	// Once both speakers announce a later Service, they know where these two are served.
	bgpRouted(t, r.Lab, r.Nodes, r.offer(t, lab.Service{Name: "later"}, "")...)
	bgpRouted(t, r.Lab, r.Nodes[:1], surge, swap)

	second, both := []string{two.Name}, []string{one.Name, two.Name}
	waitsForProxy := func(via []string, passed time.Duration) bool {
		return passed >= time.Second || !slices.Contains(via, two.Name)
	}
	keepsSecond := func(via []string, _ time.Duration) bool { return slices.Contains(via, two.Name) }
	labtest.Must(t, r.SetEndpoints("surge", lab.Endpoint{Node: one}, lab.Endpoint{Node: two, NotReady: true}))
	labtest.Consistently(t, "a pod that is not ready draws no traffic", 1500*time.Millisecond, func() error { return r.RoutedVia(r.Nodes[:1], surge) })
	r.walk(t, "surge", surge, lab.On(one, two), both, func(via []string, passed time.Duration) bool {
		return slices.Contains(via, one.Name) && waitsForProxy(via, passed)
	})
	r.walk(t, "surge", surge, []lab.Endpoint{{Node: one, Terminating: true}, {Node: two}}, second, keepsSecond)
	labtest.Must(t, r.SetEndpoints("surge", lab.Endpoint{Node: two}))

	// A Deployment ends the old pod as soon as the new one is ready.
	r.walk(t, "swap", swap, []lab.Endpoint{{Node: one, Terminating: true}, {Node: two}}, second, func(via []string, passed time.Duration) bool {
		return (passed >= 2*time.Second || slices.Contains(via, one.Name)) && waitsForProxy(via, passed)
	})
	labtest.Must(t, r.RoutedVia(r.Nodes[1:], surge), r.Remote.WaitServed(surge, swap))
}

func TestBGPWeights(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	addrs := r.offer(t, lab.Service{Name: "weights", Local: true}, "")
	r.annotate(t, "weights", `"herald.lb/weight-by-endpoints":"true"`)
	// Two more pods on the first node.
	for _, slice := range lab.EndpointSlices(labtest.Get(r.Service("weights"))(t), nil) {
		pod := r.Nodes[0].Pod.V4
		if slice.AddressType == "IPv6" {
			pod = r.Nodes[0].Pod.V6
		}
		const add = `{"op":"add","path":"/endpoints/-","value":{"addresses":[%q],"nodeName":"node1"}}`
		patch := fmt.Sprintf("["+add+","+add+"]", pod.Next(), pod.Next().Next())
		labtest.Get(r.Slices.EndpointSlices("default").Patch(t.Context(), slice.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{}))(t)
	}
	for _, addr := range addrs {
		r.awaitPath(t, addr, "3 Mbit/s", func(p lab.FRRPath) bool { return strings.Contains(p.ExtendedCommunity.String, "LB:64512:375000") })
		labtest.Eventually(t, "the router's kernel weighs three to one", func() error {
			weights, err := r.Router.Weights(addr)
			ratio := float64(weights["node1"]) / float64(weights["node2"])
			return bgpExpect(ratio > 2.9 && ratio < 3.1, weights, err)
		})
	}
}

func TestBGPDrainsAStoppingSpeaker(t *testing.T) {
	t.Parallel()
	r := startBGPRoutes(t)
	leaving := r.Nodes[0]
	addrs := r.offer(t, lab.Service{Name: "drain"}, "")
	bgpRouted(t, r.Lab, r.Nodes, addrs...)
	bgpShows(t, r.bird.Command, "show route protocol node1", bgpHostRoute(addrs[0]).String())
	labtest.Must(t, leaving.Speaker.Stop())
	bgpRouted(t, r.Lab, r.Nodes[1:], addrs...)
	if want := fmt.Sprintf("draining %s at 0", bgpHostRoute(addrs[0])); !strings.Contains(r.bird.Log(), want) {
		t.Errorf("BIRD's log lacks %q", want)
	}
	bgpShows(t, r.bird.Command, "show protocols all node1", "Administrative shutdown", "Herald's speaker is stopping")
	labtest.Eventually(t, "FRR has one path left", func() error {
		paths, err := r.frr.Paths(bgpHostRoute(addrs[0]))
		return bgpExpect(len(paths) == 1, slices.Collect(maps.Keys(paths)), err)
	})
}
