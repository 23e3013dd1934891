package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
)

func crdObject(k lab.Kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", k.APIVersion, k.Kind, name, lab.Namespace, spec)
}

// TestCRDs runs no controller: the API server alone accepts and refuses.
func TestCRDs(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: -1, Manual: true})
	oldPeer := lab.Kind{APIVersion: "metallb.io/v1beta1", Kind: "BGPPeer"}
	const router = "myASN: 64512, peerASN: 64513, peerAddress: 10.1.0.1"

	t.Run("the API server and check agree", func(t *testing.T) {
		var most []string
		for i := range 4096 {
			most = append(most, fmt.Sprintf("'2001:db8:aaaa:bbbb:cccc:dddd:%x:1 - 2001:db8:aaaa:bbbb:cccc:dddd:%[1]x:ffff'", i))
		}
		for i, c := range []struct {
			kind          lab.Kind
			spec, refusal string
		}{
			{lab.IPAddressPool, "addresses: [10.0.0.0/24, 10.0.1.5-10.0.1.9, 'fd00::/64', 'FD01::01 - FD01::0A']", ""},
			{lab.IPAddressPool, "addresses: [10.0.0.5, ' 10.0.1.200/28 ', '10.0.2.0/28, 10.0.3.0/28', 'fd00::10.0.0.5/128', '::ffff:10.0.4.0/120']", ""},
			{lab.IPAddressPool, "addresses: [10.0.0.0/8], serviceAllocation: {priority: 1, namespaces: [a, a], serviceSelectors: [{matchLabels: {a: b}}]}", ""},
			{lab.IPAddressPool, "addresses: [" + strings.Join(most, ",") + "]", ""},
			{lab.IPAddressPool, "addresses: [10.0.0.1/32," + strings.Join(most, ",") + "]", "at most 4096"},
			{lab.IPAddressPool, "", "addresses: Required"},
			{lab.IPAddressPool, "addresses: []", "at least 1"},
			{lab.IPAddressPool, "addresses: [10.0.0.5-9]", "write 10.0.0.5-10.0.0.9"},
			{lab.IPAddressPool, "addresses: [10.0.0.5\u201310.0.0.9]", "write 10.0.0.5-10.0.0.9"},
			{lab.IPAddressPool, "addresses: [10.0.0.5-10.0.0.9/24]", "write 10.0.0.5-10.0.0.9"},
			{lab.IPAddressPool, "addresses: [10.0.0.5/24 - 10.0.0.9/24]", "write 10.0.0.5-10.0.0.9"},
			{lab.IPAddressPool, "addresses: [10.0.0.0/24, 10.0.1.251-10.0.1.259]", "10.0.1.251-10.0.1.259"},
			{lab.IPAddressPool, "addresses: [010.0.0.0/24]", "addresses[0]"},
			{lab.IPAddressPool, "addresses: ['10.0.0.1-fd00::1']", "within one family"},
			{lab.IPAddressPool, "addresses: [10.0.0.0/33]", "addresses[0]"},

			{lab.L2Advertisement, "", ""},
			{lab.L2Advertisement, "interfaces: [eth0], preferredNodeSelectors: [{weight: 100, preference: {}}]", ""},
			{lab.L2Advertisement, "preferredNodeSelectors: [{weight: 0, preference: {}}]", "weight"},

			{lab.BGPAdvertisement, "localPref: 4294967295, aggregationLength: 24, communities: ['65535:65535', 'large:4294967295:1:2', no-export]", ""},
			{lab.BGPAdvertisement, "serviceSelectors: [{}]", ""},
			{lab.BGPAdvertisement, "serviceSelectors: [{}], aggregationLengthV6: 64", "remove either"},
			{lab.BGPAdvertisement, "aggregationLength: 33", "aggregationLength"},
			{lab.BGPAdvertisement, "localPref: -1", "localPref"},
			{lab.BGPAdvertisement, "communities: ['65536:1']", "large:"},

			{lab.Community, "communities: [{name: a, value: '1:2'}, {name: b, value: 'large:1:2:3'}]", ""},
			{lab.Community, "communities: [{name: a, value: '1:2:3'}]", "write a community"},

			{lab.BFDProfile, "receiveInterval: 10, transmitInterval: 60000, echoMode: true", ""},
			{lab.BFDProfile, "detectMultiplier: 1", "detectMultiplier"},

			{lab.BGPPeer, router + ", holdTime: 1m30s, keepaliveTime: 0s, connectTime: 10s, passwordSecret: {}", ""},
			{lab.BGPPeer, "myASN: 4294967295, dynamicASN: external, interface: eth1, holdTime: 0s", ""},
			{lab.BGPPeer, "myASN: 1, peerASN: 1, peerAddress: ' FD00::1/128'", ""},
			{lab.BGPPeer, "myASN: 1, peerASN: 2, peerAddress: 'fe80::1%eth1'", ""},
			{lab.BGPPeer, "myASN: 1, peerASN: 2, peerAddress: 'FE80::1', interface: eth1", ""},
			{lab.BGPPeer, "myASN: 1, peerASN: 2, peerAddress: 'fd00::1%eth1'", "write an IP address"},
			{lab.BGPPeer, "myASN: 0, peerASN: 1, peerAddress: 10.1.0.1", "myASN"},
			{lab.BGPPeer, "myASN: 1, peerAddress: 10.1.0.1", "exactly one of peerASN and dynamicASN"},
			{lab.BGPPeer, router + ", interface: eth1", "exactly one of peerAddress and interface"},
			{lab.BGPPeer, "myASN: 1, peerASN: 2, peerAddress: router.lan", "write an IP address"},
			{lab.BGPPeer, "myASN: 1, peerASN: 1, peerAddress: 10.1.0.1, ebgpMultiHop: true", "remove ebgpMultiHop"},
			{lab.BGPPeer, router + ", holdTime: '90'", "with its unit"},
			{lab.BGPPeer, router + ", holdTime: 2s", "at least 3s"},
			{lab.BGPPeer, router + ", holdTime: 9s, keepaliveTime: 10s", "may not exceed"},
			{lab.BGPPeer, router + ", connectTime: 1500ms", "whole seconds"},
			{oldPeer, router + ", holdTime: 9s, nodeSelectors: [{matchExpressions: [{key: a, operator: In, values: [b]}]}]", ""},
			{oldPeer, "myASN: 1, peerASN: 2", "peerAddress"},
		} {
			object := crdObject(c.kind, fmt.Sprint("case-", i), c.spec)
			err := l.Apply(object)
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s %.120s: got %.400v, want %q", c.kind.Kind, c.spec, err, c.refusal)
			}
			checked := labtest.Get(l.KubectlHerald("check", "--offline", "-f", labtest.Get(l.WriteFile("object.yaml", object))(t)))(t)
			if want := min(len(c.refusal), 1); checked.ExitCode != want {
				t.Errorf("%s %.120s: check exits with %d, want %d: %+v", c.kind.Kind, c.spec, checked.ExitCode, want, checked)
			}
		}
	})

	t.Run("defaults", func(t *testing.T) {
		var pool v1beta1.IPAddressPool
		var advert v1beta1.BGPAdvertisement
		labtest.Must(t,
			l.Apply(crdObject(lab.IPAddressPool, "plain", "addresses: [10.9.0.0/24]")), l.Get(lab.IPAddressPool, "plain", &pool),
			l.Apply(crdObject(lab.BGPAdvertisement, "plain", "")), l.Get(lab.BGPAdvertisement, "plain", &advert))
		if !*pool.Spec.AutoAssign || *advert.Spec.AggregationLength != 32 || *advert.Spec.AggregationLengthV6 != 128 {
			t.Errorf("pool %+v, advertisement %+v", pool.Spec, advert.Spec)
		}
	})

	t.Run("a v1beta1 BGPPeer reads alike in both versions", func(t *testing.T) {
		var old v1beta1.BGPPeer
		var peer v1beta2.BGPPeer
		labtest.Must(t,
			l.Apply(crdObject(oldPeer, "old", router+", holdTime: 9s, password: key, nodeSelectors: [{matchLabels: {rack: a}}]")),
			l.Get(oldPeer, "old", &old), l.Get(lab.BGPPeer, "old", &peer))
		if s := peer.Spec; s.PeerPort != 179 || s.HoldTime != "9s" || s.Password != "key" || s.NodeSelectors[0].MatchLabels["rack"] != "a" {
			t.Errorf("as v1beta2: %+v", s)
		}
		if s := old.Spec; s.PeerASN != 64513 || s.HoldTime != "9s" || s.NodeSelectors[0].MatchLabels["rack"] != "a" {
			t.Errorf("as v1beta1: %+v", s)
		}
	})

	t.Run("a write through v1beta1 drops newer fields", func(t *testing.T) {
		labtest.Must(t, l.Apply(crdObject(lab.BGPPeer, "new", router+", vrf: red")))
		peers := labtest.Get(l.Resource(oldPeer, lab.Namespace))(t)
		read := labtest.Get(peers.Get(t.Context(), "new", metav1.GetOptions{}))(t)
		read.SetLabels(map[string]string{"edited": "yes"})
		labtest.Get(peers.Update(t.Context(), read, metav1.UpdateOptions{}))(t)
		var peer v1beta2.BGPPeer
		labtest.Must(t, l.Get(lab.BGPPeer, "new", &peer))
		if peer.Spec.VRF != "" || peer.Spec.PeerASN != 64513 {
			t.Errorf("got %+v; docs/reference/configuration.md says otherwise", peer.Spec)
		}
	})

	t.Run("graceful restart cannot be changed", func(t *testing.T) {
		labtest.Must(t, l.Apply(crdObject(lab.BGPPeer, "graceful", router+", enableGracefulRestart: true")))
		if err := l.Patch(lab.BGPPeer, "graceful", `{"spec":{"enableGracefulRestart":false}}`); err == nil || !strings.Contains(err.Error(), "cannot be changed") {
			t.Errorf("got %v", err)
		}
	})
}
