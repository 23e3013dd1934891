package speaker

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go4.org/netipx"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

func TestForwardingMattersWhereRoutersSend(t *testing.T) {
	subnets := func(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }
	links := []link.Link{
		{Index: 1, Name: "eth0", Addrs: subnets("192.0.2.11/24"), Gateways: []netip.Addr{netip.MustParseAddr("192.0.2.1")}},
		{Index: 2, Name: "eth1", Addrs: subnets("198.51.100.11/24")},
		{Index: 3, Name: "swp1", Addrs: subnets("fe80::11/64")},
		{Index: 4, Name: "eni1", Addrs: subnets("fe80::12/64")},
	}
	const up, routed = heraldv1.PeerEstablished, "203.0.113.1-203.0.113.9"
	for name, c := range map[string]struct {
		peer, state, carries, routed string
		want                         []int
	}{
		"on a subnet":             {"198.51.100.1:179", up, "IPv4", routed, []int{2}},
		"multihop":                {"10.0.0.1:179", up, "IPv4", routed, []int{1}},
		"unnumbered":              {"swp1", up, "IPv4", routed, []int{3}},
		"link-local":              {"[fe80::1%swp1]:179", up, "IPv4", routed, []int{3}},
		"down":                    {"198.51.100.1:179", "Active", "IPv4", routed, nil},
		"without the family":      {"198.51.100.1:179", up, "IPv6", routed, nil},
		"no route of that family": {"198.51.100.1:179", up, "IPv4", "2001:db8::1", nil},
	} {
		status := &heraldv1.SpeakerStatus{Routed: []string{c.routed}, Peers: []heraldv1.Peer{{Address: c.peer, State: c.state, Families: []string{c.carries}}}}
		if got := routedOn(status, model.IPv4, links); !slices.Equal(got, c.want) {
			t.Errorf("%s: got links %v, want %v", name, got, c.want)
		}
	}
}

func TestStrictARPMattersWhereverRequestsArrive(t *testing.T) {
	own := []string{"192.0.2.11/24", "2001:db8::11/64"}
	idle := heraldv1.Interface{Carrier: true, Subnets: own}
	holder := heraldv1.Interface{Carrier: true, Subnets: own, Held: []heraldv1.Claims{{Ranges: []string{"198.51.100.1"}}}}
	advertised := []*config.L2Advertisement{{}}
	for name, c := range map[string]struct {
		iface heraldv1.Interface
		pool  string
		l2    []*config.L2Advertisement
		want  bool
	}{
		"idle, on the pool's subnet": {idle, "192.0.2.1-192.0.2.9", advertised, true},
		"idle, on another subnet":    {idle, "198.51.100.1-198.51.100.9", advertised, false},
		"holding, on another subnet": {holder, "198.51.100.1-198.51.100.9", advertised, true},
		"a pool for BGP alone":       {idle, "192.0.2.1-192.0.2.9", nil, false},
		"an IPv6 pool":               {idle, "2001:db8::1-2001:db8::9", advertised, false},
		"unplugged":                  {heraldv1.Interface{Subnets: own}, "192.0.2.1-192.0.2.9", advertised, false},
	} {
		cfg := &config.Config{Origins: []config.Origin{{Range: netipx.MustParseIPRange(c.pool), L2: c.l2}}}
		if got := askedForIPv4(c.iface, cfg); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestParseExclusions(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		patterns int
		err      string
	}{
		"as MetalLB installs it": {"announcedInterfacesToExclude:\r\n- ^docker.*\r\n- ^lo$\r\n", 2, ""},
		"empty":                  {"", 0, ""},
		"an empty pattern":       {`announcedInterfacesToExclude: [" ", wg]`, 1, ""},
		"a glob":                 {`announcedInterfacesToExclude: ["*veth", wg]`, 1, `"*veth" is no regular expression`},
		"a misspelt key":         {`announcedInterfaceToExclude: [wg]`, 0, "want a list of regular expressions"},
	} {
		patterns, err := parseExclusions(cache.ConfigMapData{exclusionsKey: c.text})
		if len(patterns) != c.patterns || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %v and %v, want %d patterns and %q", name, patterns, err, c.patterns, c.err)
		}
	}
}
