package link

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestUplinks(t *testing.T) {
	gateway := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	host, pod := Namespace{0, true}, Namespace{1, true}
	var (
		hardware  = Link{Name: "eno1", Ethernet: true, Addrs: prefixes("192.0.2.11/24"), Gateways: gateway}
		container = Link{Name: "eth0", Kind: "veth", Peer: host, Addrs: hardware.Addrs, Gateways: gateway}
		other     = prefixes("198.51.100.1/24")
	)
	for name, tc := range map[string]struct {
		links []Link // indexed from 1
		want  string
	}{
		"hardware and what is stacked on it": {[]Link{hardware, {Name: "eno2"}, {Name: "v5", Kind: "vlan"}, {Name: "b", Kind: "bond"}, {Name: "m", Kind: "macvlan"}}, "eno1 eno2 v5 b m"},
		"pod links": {[]Link{
			hardware,
			{Name: "eni1", Kind: "veth", Peer: pod, Addrs: prefixes("fe80::1/64")},
			{Name: "gke1", Kind: "veth", Peer: pod, Addrs: prefixes("10.4.0.1/32")},
			{Name: "eth9", Kind: "veth", Peer: pod, Addrs: other},
			{Name: "unmoved", Kind: "veth"},
			{Name: "nk", Kind: "netkit", Peer: pod},
			{Name: "tap0", Kind: "tun"},
		}, "eno1"},
		"a node in a container": {[]Link{
			container, {Name: "bare", Kind: "veth", Peer: host}, {Name: "eni1", Kind: "veth", Peer: pod}, {Name: "unmoved", Kind: "veth"},
		}, "eth0 bare"},
		"a container with no default route": {[]Link{
			{Name: "eth0", Kind: "veth", Peer: host, Addrs: other}, {Name: "bare", Kind: "veth", Peer: host}, {Name: "eni1", Kind: "veth", Peer: pod},
		}, "eth0 bare"},
		"a container with a host address": {[]Link{{Name: "eth0", Kind: "veth", Peer: host, Addrs: prefixes("192.0.2.11/32"), Gateways: gateway}}, "eth0"},
		"a bridge of pods":                {[]Link{hardware, {Name: "kube-bridge", Kind: "bridge", Addrs: other}, {Name: "p", Kind: "veth", Peer: pod, Master: 2}}, "eno1"},
		"a bridge with a cable":           {[]Link{hardware, {Name: "br0", Kind: "bridge"}, {Name: "eno2", Master: 2}, {Name: "tap0", Kind: "tun", Master: 2}}, "eno1 br0 eno2"},
		"a bridge in a container":         {[]Link{container, {Name: "br0", Kind: "bridge"}, {Name: "eth1", Kind: "veth", Peer: host, Master: 2}}, "eth0 br0 eth1"},
		"overlays of pods": {[]Link{
			hardware, {Name: "vxlan.calico", Kind: "vxlan", Addrs: prefixes("10.4.0.0/32")}, {Name: "genev_sys_6081", Kind: "geneve"}, {Name: "br-int", Kind: "openvswitch"},
		}, "eno1"},
		"overlays with a subnet": {[]Link{hardware, {Name: "vx", Kind: "vxlan", Addrs: other}, {Name: "zt0", Kind: "tun", Addrs: other}}, "eno1 vx zt0"},
	} {
		for i := range tc.links {
			tc.links[i].Index = i + 1
		}
		check := func(when string, uplinks map[int]bool) {
			var got []string
			for _, l := range tc.links {
				if uplinks[l.Index] {
					got = append(got, l.Name)
				}
			}
			if !slices.Equal(got, strings.Fields(tc.want)) {
				t.Errorf("%s, %s: got %v, want %s", name, when, got, tc.want)
			}
		}
		first := Uplinks(tc.links, nil)
		check("at first", first)
		tc.links[0].Addrs, tc.links[0].Gateways = nil, nil
		check("after the first link has lost its address", Uplinks(tc.links, first))
	}
}
