package inspect

import (
	"strings"
	"testing"
)

func TestPreviewOfLosingOneProtocol(t *testing.T) {
	peer, routed := object("BGPPeer", "tor", "myASN: 1, peerASN: 2, peerAddress: 10.1.0.1"), object("BGPAdvertisement", "all", "")
	for deleted, want := range map[string]string{
		routed: "NoAdvertisement 10.0.0.1 is no longer announced by BGP",
		peer:   "NoPeer 10.0.0.1 is no longer announced by BGP",
		layer2: "NoAdvertisement 10.0.0.1 is no longer announced by layer 2",
	} {
		got := Check(proposal(t, Delete, deleted), cluster(t, lan+layer2+peer+routed+service("a", ""))).Changes
		if len(got) != 1 || got[0].Outcome != Withdrawn || got[0].Harmful || !strings.HasPrefix(got[0].Reason+" "+got[0].Message, want) {
			t.Errorf("deleting %s: got %+v, want %q", deleted, got, want)
		}
	}
}

func TestPreviewOfMakingALoadBalancer(t *testing.T) {
	live := cluster(t, lan+layer2+"---\n{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {externalIPs: [10.0.0.1]}}\n")
	got := Check(proposal(t, Apply, service("a", "")), live).Changes
	if len(got) != 1 || !strings.HasPrefix(got[0].Message, "Holds 10.0.0.1 ") {
		t.Errorf("its former spec.externalIPs stay reserved: %+v", got)
	}
}
