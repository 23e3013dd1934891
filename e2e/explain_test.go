package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/reachability"
)

// explainWait waits until a Service's Announced condition has a status, a reason and some words.
func explainWait(t *testing.T, l *lab.Lab, service string, status metav1.ConditionStatus, reason reachability.Reason, words string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s to be %s, %s, %q", service, status, reason, words), func() error {
		c, err := l.Condition(service, api.ConditionAnnounced)
		if err == nil && (c.Status != status || c.Reason != string(reason) || !strings.Contains(c.Message, words)) {
			err = fmt.Errorf("it is %s, %s: %s", c.Status, c.Reason, c.Message)
		}
		return err
	})
}

func explainWaitWell(t *testing.T, l *lab.Lab, services ...string) {
	t.Helper()
	for _, service := range services {
		explainWait(t, l, service, metav1.ConditionTrue, reachability.Announced, "")
	}
}

func explainWaitEvent(t *testing.T, l *lab.Lab, object, reason, words string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("an Event %s on %s with %q", reason, object, words), func() error {
		events, err := l.Events(object)
		if err == nil && !slices.ContainsFunc(events, func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, words) }) {
			err = fmt.Errorf("none among %d", len(events))
		}
		return err
	})
}

// TestExplainReasons breaks each prerequisite in turn, and mends it.
func TestExplainReasons(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{})
	node := l.Nodes[0]
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig))
	web := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "local", Local: true, Endpoints: lab.On(node)}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "routed", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/address-pool": "routed"}}))(t)

	const misplaced = `{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: stray, namespace: default}, spec: {}}`
	const nobody = `[{"matchLabels": {"no": "match"}}]`
	patch := func(kind lab.Kind, name, spec string) func() error {
		return func() error { return l.Patch(kind, name, `{"spec": {`+spec+`}}`) }
	}
	advertise := func(spec string) func() error { return patch(lab.L2Advertisement, "layer2", spec) }
	everyNode := func(do func(*lab.Node) error) func() error {
		return func() (err error) {
			for _, n := range l.Nodes {
				err = errors.Join(err, do(n))
			}
			return err
		}
	}
	stranger := labtest.Get(l.AddHost("stranger", lab.LAN, 200))(t)
	taken := netip.PrefixFrom(web[0], 32).String()

	for _, c := range []struct {
		reason      reachability.Reason
		service     string
		words       string
		warning     bool
		spoil, mend func() error
	}{{
		reason: reachability.NoAdvertisement, service: "web", words: "L2Advertisement default/stray is ignored",
		spoil: func() error { return errors.Join(advertise(`"ipAddressPools": ["other"]`)(), l.Apply(misplaced)) },
		mend:  func() error { return errors.Join(advertise(`"ipAddressPools": ["layer2"]`)(), l.Delete(misplaced)) },
	}, {
		reason: reachability.ServiceNotSelected, service: "web", words: `serviceSelectors of L2Advertisement "layer2"`,
		spoil: advertise(`"serviceSelectors": ` + nobody), mend: advertise(`"serviceSelectors": null`),
	}, {
		reason: reachability.NoEndpoints, service: "web", words: "no ready endpoint",
		spoil: func() error { return l.SetEndpoints("web", lab.Endpoint{Node: node, NotReady: true}) },
		mend:  func() error { return l.SetEndpoints("web", lab.On(l.Nodes...)...) },
	}, {
		reason: reachability.NodeExcluded, service: "web", words: "--ignore-exclude-lb",
		spoil: everyNode(func(n *lab.Node) error { return n.Label(corev1.LabelNodeExcludeBalancers, "") }),
		mend:  everyNode(func(n *lab.Node) error { return n.Unlabel(corev1.LabelNodeExcludeBalancers) }),
	}, {
		reason: reachability.NodeNotSelected, service: "web", words: `nodeSelectors of L2Advertisement "layer2"`,
		spoil: advertise(`"nodeSelectors": ` + nobody), mend: advertise(`"nodeSelectors": null`),
	}, {
		reason: reachability.NoInterface, service: "web", words: `"eno1"`,
		spoil: advertise(`"interfaces": ["eno1"]`), mend: advertise(`"interfaces": ["eth0"]`),
	}, {
		reason: reachability.NoCarrier, service: "local", words: `"eth0" of node node1`,
		spoil: node.Unplug, mend: node.Mend,
	}, {
		reason: reachability.NoPeer, service: "routed", words: "takes IPv6 routes",
		spoil: patch(lab.BGPPeer, "router", `"dualStackAddressFamily": false`), mend: patch(lab.BGPPeer, "router", `"dualStackAddressFamily": true`),
	}, {
		reason: reachability.PeerDown, service: "routed", words: "64999",
		spoil: patch(lab.BGPPeer, "router", `"peerASN": 64999`), mend: patch(lab.BGPPeer, "router", `"peerASN": 64513`),
	}, {
		reason: reachability.IPVSWithoutStrictARP, service: "web", words: "strictARP", warning: true,
		spoil: func() error { return node.IP("link add kube-ipvs0 type bridge") },
		mend:  func() error { return node.IP("link del kube-ipvs0") },
	}, {
		reason: reachability.StrictReversePathFilter, service: "local", words: "rp_filter", warning: true,
		spoil: func() error {
			return errors.Join(node.Sysctl("net/ipv4/conf/eth0/rp_filter=1"), node.IP("route replace default via "+l.Control.V4.String()))
		},
		mend: func() error { return node.IP("route replace default via " + l.Router.V4.String()) },
	}, {
		reason: reachability.AddressConflict, service: "web", words: stranger.MAC.String(), warning: true,
		spoil: func() error {
			return errors.Join(stranger.Sysctl("net/ipv4/conf/eth0/arp_notify=1"), stranger.IP("link set eth0 down", "address add "+taken+" dev eth0", "link set eth0 up"))
		},
		mend: func() error { return stranger.IP("address del " + taken + " dev eth0") },
	}, {
		reason: reachability.NoSpeaker, service: "local", words: "node node1 has stopped",
		spoil: node.Speaker.Stop, mend: func() error { return node.Speaker.Start() },
	}, {
		reason: reachability.NodeLost, service: "local", words: "no longer hear node node1",
		spoil: node.Kill, mend: node.Revive,
	}} {
		passed := t.Run(string(c.reason), func(t *testing.T) {
			explainWaitWell(t, l, "web", "local", "routed")
			labtest.Must(t, c.spoil())
			status, event := metav1.ConditionFalse, "announceFailed"
			if c.warning {
				status, event = metav1.ConditionTrue, string(c.reason)
			}
			explainWait(t, l, c.service, status, c.reason, c.words)
			explainWaitEvent(t, l, c.service, event, c.words)
			labtest.Eventually(t, "the plugin to agree", func() error {
				out, err := l.KubectlHerald("explain", c.service)
				if err == nil && !strings.Contains(out.Stdout, string(c.reason)) {
					err = fmt.Errorf("it printed\n%s%s", out.Stdout, out.Stderr)
				}
				return err
			})
			labtest.Must(t, c.mend())
			explainWaitWell(t, l, c.service)
		})
		if !passed {
			return // the cluster is left broken
		}
	}
	explainWaitEvent(t, l, "stray", "WrongNamespace", "metallb-system")
}
