package migrate

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube/client"
)

// The functions and variables here are edits of testdata/cluster.yaml.

func speakerIs(tag, mode string) []string {
	container := "containers: [{name: speaker, image: 'example.com:5000/speaker" + tag + "', env: [{name: METALLB_BGP_TYPE, value: " + mode + "}]}]"
	return []string{
		"containers: [{name: speaker, env: [{name: METALLB_BGP_TYPE, value: frr-k8s}]}]", container,
		"labels: *speaker}, spec: {", "labels: *speaker}, spec: {" + container + ", ",
	}
}

func everyNode(rest string) (edits []string) {
	for _, node := range []string{"a", "b", "c"} {
		edits = append(edits, "{name: "+node+"}}", "{name: "+node+rest+"}")
	}
	return edits
}

var (
	allExcluded    = everyNode(", labels: {node.kubernetes.io/exclude-from-external-load-balancers: ''}}")
	allUnavailable = everyNode("}, status: {conditions: [{type: NetworkUnavailable, status: 'True'}]}")
	routedIPv6     = []string{
		"[192.0.2.64/28]", "[192.0.2.64/28, '2001:db8::/120']", "{ip: 192.0.2.65}", "{ip: 192.0.2.65}, {ip: '2001:db8::65'}",
		"kind: L2Advertisement", "kind: BGPAdvertisement",
	}
)

func TestForecast(t *testing.T) {
	const (
		ignores   = "ignoreExcludeLB: true"
		dualStack = "sends both families unasked: BGPPeer keep"
		ipv6Peer  = `- {apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: six, namespace: lb}, spec: {myASN: 64512, peerAddress: '2001:db8:1::1', peerASN: `
		status    = `, metadata: {name: x, generateName: x, namespace: lb}, status: {node: a, serviceName: keep, serviceNamespace: shop}}`
	)
	classed := []string{"type: LoadBalancer", "type: LoadBalancer, loadBalancerClass: a/b"}
	for name, c := range map[string]struct {
		tag, mode     string
		edits         []string
		more          string
		want, wantNot string
		obstacle      bool
	}{
		"0.13 ignores the exclusion label": {tag: ":v0.13.12", edits: allExcluded, want: ignores},
		"0.14 heeds it":                    {tag: ":v0.14.0", edits: allExcluded, wantNot: ignores},
		"0.13 with no such node":           {tag: ":v0.13.12", wantNot: ignores},
		"a vendor's tag":                   {tag: ":0.14.9-debian-12-r3@sha256:00", edits: allExcluded, wantNot: ignores},
		"a tag that tells nothing":         {tag: ":v4.16", edits: allExcluded, want: ignores},
		"the chart's label tells": {
			tag: "@sha256:00", wantNot: ignores,
			edits: slices.Concat(allExcluded, []string{"&speaker {", "&speaker {app.kubernetes.io/version: v0.14.9, "}),
		},
		"the CRDs tell": {
			tag: ":main", mode: "frr", wantNot: dualStack,
			edits: slices.Concat(routedIPv6, []string{"group: metallb.io,",
				"group: metallb.io, versions: [{schema: {openAPIV3Schema: {properties: {spec: {properties: {dualStackAddressFamily: {}}}}}}}],"}),
		},

		"0.13.9 announces from unavailable nodes": {tag: ":v0.13.9", edits: allUnavailable, want: "192.0.2.65 (shop/keep) by layer 2, and Herald would not: its nodes have", obstacle: true},
		"0.13.10 does not":                        {tag: ":v0.13.10", edits: allUnavailable},
		"nodes that are out of service": {
			tag: ":v0.16.1", edits: everyNode("}, spec: {taints: [{key: node.kubernetes.io/out-of-service}]}"), want: "out-of-service; clear that", obstacle: true,
		},
		"one AS loses its only node": {
			tag: ":v0.13.9", want: "no longer reach the AS of BGPPeer rack", obstacle: true,
			edits: []string{"kind: L2Advertisement", "kind: BGPAdvertisement", "{name: a}}", "{name: a, labels: {rack: a}}, status: {conditions: [{type: NetworkUnavailable, status: 'True'}]}}"},
			more: `- {apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: rack, namespace: lb},
   spec: {myASN: 64512, peerASN: 64600, peerAddress: 198.51.100.2, nodeSelectors: [{matchLabels: {rack: a}}]}}`,
		},

		"FRR sends both families":     {tag: ":v0.14.9", mode: "frr", edits: routedIPv6, want: dualStack},
		"so does frr-k8s":             {tag: ":v0.14.9", mode: "frr-k8s", edits: routedIPv6, want: dualStack},
		"0.15 does not":               {tag: ":v0.15.0", mode: "frr", edits: routedIPv6, wantNot: dualStack},
		"nor with disableMP":          {tag: ":v0.14.9", mode: "frr", edits: slices.Concat(routedIPv6, []string{"myASN:", "disableMP: true, myASN:"}), wantNot: dualStack},
		"a pool that is not used yet": {tag: ":v0.14.9", mode: "frr", edits: slices.Concat(routedIPv6[:2], routedIPv6[4:]), want: dualStack},
		"a session for each family":   {tag: ":v0.14.9", mode: "frr", edits: routedIPv6, more: ipv6Peer + "64513}}", wantNot: "dualStackAddressFamily"},
		"each to another AS":          {tag: ":v0.14.9", mode: "frr", edits: routedIPv6, more: ipv6Peer + "64600}}", want: dualStack + ", BGPPeer six"},

		"0.12 serves every class": {tag: ":v0.12.1", edits: classed, want: "loadBalancerClass: none,a/b"},
		"0.13 serves one":         {tag: ":v0.13.2", edits: classed, want: "Services: 0"},
		"the kind AddressPool": {
			tag: ":v0.13.12", want: "an advertisement: AddressPool old", obstacle: true,
			more: `- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: addresspools.metallb.io}}
- {apiVersion: metallb.io/v1beta1, kind: AddressPool, metadata: {name: old, namespace: lb}}`,
		},
		"only a ServiceL2Status tells": {
			tag: ":v0.16.1", edits: []string{"kind: L2Advertisement", "kind: BGPAdvertisement"}, more: "- {apiVersion: metallb.io/v1beta1, kind: ServiceL2Status" + status,
			want: "by layer 2, and Herald would not: no advertisement", obstacle: true,
		},
		"only a ServiceBGPStatus tells": {
			tag: ":v0.16.1", more: "- {apiVersion: metallb.io/v1beta1, kind: ServiceBGPStatus" + status, want: "by BGP, and Herald would not: no advertisement", obstacle: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, slices.Concat(speakerIs(c.tag, c.mode), c.edits)...)
			w.put("%s", c.more)
			out, err := w.run(Options{})
			if !strings.Contains(out, c.want) || (c.wantNot != "" && strings.Contains(out, c.wantNot)) || errors.Is(err, ErrObstacles) != c.obstacle || (err != nil) != c.obstacle {
				t.Errorf("want %q, not %q, obstacle %t; got %v and:\n%s", c.want, c.wantNot, c.obstacle, err, out)
			}
		})
	}
}

// No status object says what such a MetalLB announces, and Herald is installed without the saved values.
func TestExcludedNodesDoNotGoDark(t *testing.T) {
	for protocol, edits := range map[string][]string{"layer 2": nil, "BGP": {"kind: L2Advertisement", "kind: BGPAdvertisement"}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, slices.Concat(speakerIs(":v0.13.12", "native"), allExcluded, edits)...)
			wantError(t, w.migrate(false), "Herald has no place for 192.0.2.65 (shop/keep) by "+protocol+": its nodes are labelled")
			if !w.exists(daemonSets, "speaker") || !w.exists(pods, "speaker-a") {
				t.Fatal("MetalLB's speakers were touched")
			}
			w.ignoresExclusion = true
			if err := w.migrate(false); err != nil {
				t.Fatal(err)
			}
			w.wantFinished()
		})
	}
}

func TestBothFamiliesStayOnOneSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, slices.Concat(speakerIs(":v0.14.9", "frr"), routedIPv6)...)
		w.routerLacksIPv6 = true
		for range 2 {
			wantError(t, w.migrate(false), "no session of a carries IPv6, which shop/keep needs")
			if !w.exists(pods, "speaker-b") {
				t.Fatal("a second node was given up")
			}
		}
		w.routerLacksIPv6 = false
		if err := w.migrate(false); err != nil {
			t.Fatal(err)
		}
		if peer, _ := w.get(from(client.BGPPeers), "lb", "keep"); !hasDualStack(peer) {
			t.Error("the peer lacks dualStackAddressFamily")
		}
		w.wantFinished()
	})
}

func TestVersionOutlivesTheCRDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, slices.Concat(speakerIs("", "native"), allExcluded)...)
		wantError(t, w.migrate(false), "Herald has no place for 192.0.2.65")
	})
}

// The router knows no session from the fourth node, whether or not Herald runs there.
func TestFRRK8sOnMoreNodes(t *testing.T) {
	for _, heraldNodes := range [][]string{{"a", "b", "c"}, {"a", "b", "c", "d"}} {
		for _, frrOnEach := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				if frrOnEach {
					w.useFRRK8s()
				}
				w.heraldNodes = heraldNodes
				w.put(`- {apiVersion: v1, kind: Node, metadata: {name: d}}
- {apiVersion: v1, kind: Pod, metadata: {name: frr-d, namespace: lb, labels: {app: frr-k8s}}, spec: {nodeName: d, hostNetwork: true}}`)
				if err := w.migrate(false); err != nil {
					t.Fatal(err)
				}
				w.wantFinished()
			})
		}
	}
}

func TestNodeJoinsBetweenTheRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		if _, err := w.run(Options{Apply: true}); err != nil {
			t.Fatal(err)
		}
		w.put(`- {apiVersion: v1, kind: Node, metadata: {name: d}}
- {apiVersion: v1, kind: Pod, metadata: {name: speaker-d, namespace: lb, labels: {app: metallb}}, spec: {nodeName: d, hostNetwork: true}}`)
		w.heraldNodes = append(w.heraldNodes, "d")
		w.installHerald()
		w.routerOff = true
		wantError(t, w.migrate(false), "the session of a with BGPPeer keep is not up")
		hold, _ := w.get(configMaps, "lb", api.MigrationConfigMap)
		// Earlier speakers read only this key.
		if _, released := w.released["d"]; released || hold.text("data", api.HoldBGP) != "b\nc\nd" {
			t.Errorf("d was not held back until its turn: %v", hold.Object["data"])
		}
		w.routerOff = false
		if err := w.migrate(false); err != nil {
			t.Fatal(err)
		}
		w.wantFinished()
	})
}

func TestGoesOnFromAnEarlierReleasesFirstRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		if _, err := w.run(Options{Apply: true}); err != nil {
			t.Fatal(err)
		}
		hold, _ := w.get(configMaps, "lb", api.MigrationConfigMap)
		if err := (cluster{w.client}).patch(t.Context(), hold, fields{"data": fields{api.HoldBGPUnlessListed: nil, versionKey: nil}}); err != nil {
			t.Fatal(err)
		}
		w.installHerald()
		if err := w.migrate(false); err != nil {
			t.Fatal(err)
		}
		w.wantFinished()
	})
}

// The world fails the test if what Herald has is held back again.
func TestMetalLBCameBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "name: controller-1,", "name: controller-2,", "*controller}, spec: {nodeName: a}", "*controller}, status: {phase: Failed}")
		w.put(`- {apiVersion: v1, kind: Node, metadata: {name: d}}`)
		w.heraldNodes, w.heraldWasFirst = append(w.heraldNodes, "d"), true
		w.installHerald()
		w.advance()
		time.Sleep(lag)
		if err := w.migrate(false); err != nil {
			t.Fatal(err)
		}
		w.wantFinished()
	})
}
