package inspect

import (
	"strings"
	"testing"
)

func TestCheckWarnsOfLocalServicesInAnAggregate(t *testing.T) {
	local := func(name string) string {
		return strings.Replace(service(name, ""), "type: LoadBalancer", "type: LoadBalancer, externalTrafficPolicy: Local", 1)
	}
	pool := object("IPAddressPool", "p", "addresses: [192.0.2.0/24]") + object("BGPPeer", "tor", "myASN: 1, peerASN: 2, peerAddress: 10.0.0.1")
	wide, hosts := object("BGPAdvertisement", "wide", "aggregationLength: 24"), object("BGPAdvertisement", "hosts", "communities: [no-export]")
	for name, tc := range map[string]struct{ live, files, want string }{
		"offline":             {"", pool + wide + local("a") + local("b"), "a b"},
		"alone in it":         {"", pool + wide + local("a"), ""},
		"with host routes":    {"", pool + wide + hosts + local("a") + local("b"), ""},
		"under Cluster":       {"", pool + wide + service("a", "") + service("b", ""), ""},
		"a new advertisement": {pool + local("a") + service("b", ""), wide, "wide"},
		"a new neighbor":      {pool + wide + local("a"), service("b", ""), "default/a"},
		"no news":             {pool + wide + local("a") + service("b", ""), service("c", ""), ""},
	} {
		var live *Snapshot
		if tc.live != "" {
			live = cluster(t, tc.live)
		}
		var got []string
		for _, f := range Check(proposal(t, Apply, tc.files), live).Diagnostics {
			if strings.Contains(f.Message, "its only route is 192.0.2.0/24") {
				got = append(got, f.Name)
			}
		}
		if got := strings.Join(got, " "); got != tc.want {
			t.Errorf("%s: warnings at %q, want %q", name, got, tc.want)
		}
	}
}
