package speaker

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"go4.org/netipx"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/layer2"
	"github.com/herald-lb/herald/internal/model"
)

func TestInterfacesSurviveAReport(t *testing.T) {
	want := []layer2.Interface{{
		Name: "eth0", MAC: model.MAC{2, 0, 0, 0, 0, 1}, Carrier: true, Lost: []string{"b"},
		Addrs: []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")},
		Held:  []layer2.Claims{{Term: 3, Addrs: []netip.Addr{address(1), address(2), address(9), netip.MustParseAddr("2001:db8::1")}}},
	}}
	if got := readInterfaces(writeInterfaces(want)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAReportCannotNameAWholeNetwork(t *testing.T) {
	everything := heraldv1.Claims{Ranges: []string{"::-ffff::"}}
	got := readInterfaces([]heraldv1.Interface{{Name: "eth0", MAC: "02:00:00:00:00:01", Held: []heraldv1.Claims{everything, everything}}})
	if n := len(got[0].Held[0].Addrs) + len(got[0].Held[1].Addrs); n != maxReportedAddresses {
		t.Errorf("read %d addresses, want %d", n, maxReportedAddresses)
	}
}

func TestStrictARPMattersWhereverRequestsArrive(t *testing.T) {
	own := []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24"), netip.MustParsePrefix("2001:db8::11/64")}
	idle := layer2.Interface{Carrier: true, Addrs: own}
	holder := layer2.Interface{Carrier: true, Addrs: own, Held: []layer2.Claims{{Addrs: []netip.Addr{netip.MustParseAddr("198.51.100.1")}}}}
	advertised := []*config.L2Advertisement{{}}
	for name, c := range map[string]struct {
		iface layer2.Interface
		pool  string
		l2    []*config.L2Advertisement
		want  bool
	}{
		"idle, on the pool's subnet": {idle, "192.0.2.1-192.0.2.9", advertised, true},
		"idle, on another subnet":    {idle, "198.51.100.1-198.51.100.9", advertised, false},
		"holding, on another subnet": {holder, "198.51.100.1-198.51.100.9", advertised, true},
		"a pool for BGP alone":       {idle, "192.0.2.1-192.0.2.9", nil, false},
		"an IPv6 pool":               {idle, "2001:db8::1-2001:db8::9", advertised, false},
		"unplugged":                  {layer2.Interface{Addrs: own}, "192.0.2.1-192.0.2.9", advertised, false},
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
