package link

import (
	"net/netip"
	"testing"

	"github.com/herald-lb/herald/internal/model"
)

func prefixes(texts ...string) []netip.Prefix {
	var out []netip.Prefix
	for _, text := range texts {
		out = append(out, netip.MustParsePrefix(text))
	}
	return out
}

func TestCanAnnounce(t *testing.T) {
	mac := model.MAC{2, 0, 0, 0, 0, 1}
	for name, tc := range map[string]struct {
		link Link
		want bool
	}{
		"Ethernet without carrier": {Link{Ethernet: true, MAC: mac}, true},
		"tunnel":                   {Link{Kind: "ipip"}, false},
		"bond with no MAC yet":     {Link{Ethernet: true, Kind: "bond"}, false},
		"bridge port":              {Link{Ethernet: true, MAC: mac, Master: 3, MasterKind: "bridge"}, false},
		"bond member":              {Link{Ethernet: true, MAC: mac, Master: 3, MasterKind: "bond"}, false},
		"VRF member":               {Link{Ethernet: true, MAC: mac, Master: 3, MasterKind: "vrf"}, true},
	} {
		if got := tc.link.CanAnnounce(); got != tc.want {
			t.Errorf("%s: CanAnnounce() = %v", name, got)
		}
	}
}

func TestAddresses(t *testing.T) {
	l := Link{Addrs: prefixes("169.254.0.1/16", "192.0.2.1/24", "2001:db8::1/64", "fe80::1/64")}
	if got, _ := l.SourceFor(netip.MustParseAddr("192.0.2.200")); got.String() != "192.0.2.1" {
		t.Errorf("SourceFor() = %v", got)
	}
	if got, _ := l.LinkLocal(); got.String() != "fe80::1" {
		t.Errorf("LinkLocal() = %v", got)
	}
	if l.Covers(netip.MustParseAddr("2001:db8:1::1")) {
		t.Error("covers an address of another subnet")
	}
}
