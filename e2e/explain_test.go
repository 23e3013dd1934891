package e2e

import (
	"errors"
	"fmt"
	"net"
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

// reasonLab has the Services "web", "local" and "routed", and another host on the LAN.
type reasonLab struct {
	*lab.Lab
	otherHost *lab.Host
	taken     string // the IPv4 address of "web", as a prefix
}

var otherHostMAC = net.HardwareAddr{2, 0, 0, 0xc0, 0, 1}

func startReasonLab(t *testing.T) *reasonLab {
	t.Helper()
	l := labtest.Start(t, lab.Options{})
	node := l.Nodes[0]
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig))
	web := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "local", Local: true, Endpoints: lab.On(node)}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "routed", Families: lab.DualStack, Annotations: map[string]string{"metallb.io/address-pool": "routed"}}))(t)
	otherHost := labtest.Get(l.AddHost("other", lab.LAN, 200))(t)
	labtest.Must(t, otherHost.SetMAC(otherHostMAC))
	return &reasonLab{l, otherHost, netip.PrefixFrom(web[0], 32).String()}
}

type reasonStep func(*reasonLab) error

// TestExplainReasons breaks each prerequisite in a lab of its own, and mends it.
func TestExplainReasons(t *testing.T) {
	t.Parallel()
	const misplaced = `{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: stray, namespace: default}, spec: {}}`
	const nobody = `[{"matchLabels": {"no": "match"}}]`
	patch := func(kind lab.Kind, name, spec string) reasonStep {
		return func(l *reasonLab) error { return l.Patch(kind, name, `{"spec": {`+spec+`}}`) }
	}
	advertise := func(spec string) reasonStep { return patch(lab.L2Advertisement, "layer2", spec) }
	everyNode := func(do func(*lab.Node) error) reasonStep {
		return func(l *reasonLab) (err error) {
			for _, n := range l.Nodes {
				err = errors.Join(err, do(n))
			}
			return err
		}
	}

	for _, c := range []struct {
		reason      reachability.Reason
		service     string
		words       string
		warning     bool
		cause, mend reasonStep
	}{{
		reason: reachability.NoAdvertisement, service: "web", words: "L2Advertisement default/stray is ignored",
		cause: func(l *reasonLab) error {
			return errors.Join(advertise(`"ipAddressPools": ["other"]`)(l), l.Apply(misplaced))
		},
		mend: func(l *reasonLab) error {
			return errors.Join(advertise(`"ipAddressPools": ["layer2"]`)(l), l.Delete(misplaced))
		},
	}, {
		reason: reachability.ServiceNotSelected, service: "web", words: `serviceSelectors of L2Advertisement "layer2"`,
		cause: advertise(`"serviceSelectors": ` + nobody), mend: advertise(`"serviceSelectors": null`),
	}, {
		reason: reachability.NoEndpoints, service: "web", words: "no ready endpoint",
		cause: func(l *reasonLab) error { return l.SetEndpoints("web", lab.Endpoint{Node: l.Nodes[0], NotReady: true}) },
		mend:  func(l *reasonLab) error { return l.SetEndpoints("web", lab.On(l.Nodes...)...) },
	}, {
		reason: reachability.NodeExcluded, service: "web", words: "--ignore-exclude-lb",
		cause: everyNode(func(n *lab.Node) error { return n.Label(corev1.LabelNodeExcludeBalancers, "") }),
		mend:  everyNode(func(n *lab.Node) error { return n.Unlabel(corev1.LabelNodeExcludeBalancers) }),
	}, {
		reason: reachability.NodeNotSelected, service: "web", words: `nodeSelectors of L2Advertisement "layer2"`,
		cause: advertise(`"nodeSelectors": ` + nobody), mend: advertise(`"nodeSelectors": null`),
	}, {
		reason: reachability.NoInterface, service: "web", words: `"eno1"`,
		cause: advertise(`"interfaces": ["eno1"]`), mend: advertise(`"interfaces": ["eth0"]`),
	}, {
		reason: reachability.NoCarrier, service: "local", words: `"eth0" of node node1`,
		cause: func(l *reasonLab) error {
			return errors.Join(advertise(`"interfaces": ["eth0"]`)(l), l.Nodes[0].Unplug())
		},
		mend: func(l *reasonLab) error { return l.Nodes[0].Mend() },
	}, {
		reason: reachability.NoPeer, service: "routed", words: "takes IPv6 routes",
		cause: patch(lab.BGPPeer, "router", `"dualStackAddressFamily": false`), mend: patch(lab.BGPPeer, "router", `"dualStackAddressFamily": true`),
	}, {
		reason: reachability.PeerDown, service: "routed", words: "64999",
		cause: patch(lab.BGPPeer, "router", `"peerASN": 64999`), mend: patch(lab.BGPPeer, "router", `"peerASN": 64513`),
	}, {
		reason: reachability.IPVSWithoutStrictARP, service: "web", words: "strictARP", warning: true,
		cause: func(l *reasonLab) error { return l.Nodes[0].IP("link add kube-ipvs0 type bridge") },
		mend:  func(l *reasonLab) error { return l.Nodes[0].IP("link del kube-ipvs0") },
	}, {
		reason: reachability.StrictReversePathFilter, service: "local", words: "rp_filter", warning: true,
		cause: func(l *reasonLab) error {
			return errors.Join(l.Nodes[0].Sysctl("net/ipv4/conf/eth0/rp_filter=1"), l.Nodes[0].IP("route replace default via "+l.Control.V4.String()))
		},
		mend: func(l *reasonLab) error { return l.Nodes[0].IP("route replace default via " + l.Router.V4.String()) },
	}, {
		reason: reachability.AddressConflict, service: "web", words: otherHostMAC.String(), warning: true,
		cause: func(l *reasonLab) error {
			return errors.Join(l.otherHost.Sysctl("net/ipv4/conf/eth0/arp_notify=1"), l.otherHost.IP("link set eth0 down", "address add "+l.taken+" dev eth0", "link set eth0 up"))
		},
		mend: func(l *reasonLab) error { return l.otherHost.IP("address del " + l.taken + " dev eth0") },
	}, {
		reason: reachability.NoSpeaker, service: "local", words: "node node1 has stopped",
		cause: func(l *reasonLab) error { return l.Nodes[0].Speaker.Stop() },
		mend:  func(l *reasonLab) error { return l.Nodes[0].Speaker.Start() },
	}, {
		reason: reachability.NodeLost, service: "local", words: "no longer hear node node1",
		cause: func(l *reasonLab) error { return l.Nodes[0].Kill() },
		mend:  func(l *reasonLab) error { return l.Nodes[0].Revive() },
	}} {
		t.Run(string(c.reason), func(t *testing.T) {
			t.Parallel()
			l := startReasonLab(t)
			explainWaitWell(t, l.Lab, "web", "local", "routed")
			labtest.Must(t, c.cause(l))
			status, event := metav1.ConditionFalse, "announceFailed"
			if c.warning {
				status, event = metav1.ConditionTrue, string(c.reason)
			}
			explainWait(t, l.Lab, c.service, status, c.reason, c.words)
			explainWaitEvent(t, l.Lab, c.service, event, c.words)
			labtest.Eventually(t, "the plugin to agree", func() error {
				out, err := l.KubectlHerald("explain", c.service)
				if err == nil && !strings.Contains(out.Stdout, string(c.reason)) {
					err = fmt.Errorf("it printed\n%s%s", out.Stdout, out.Stderr)
				}
				return err
			})
			if c.reason == reachability.NoAdvertisement {
				explainWaitEvent(t, l.Lab, "stray", "WrongNamespace", "metallb-system")
			}
			labtest.Must(t, c.mend(l))
			explainWaitWell(t, l.Lab, c.service)
		})
	}
}
