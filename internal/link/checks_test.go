package link

import (
	"net/netip"
	"strings"
	"testing"
	"testing/fstest"
)

func checkerOf(dir, assignments string, links []Link) Checker {
	files := fstest.MapFS{}
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		files[dir+name] = &fstest.MapFile{Data: []byte(value + "\n")}
	}
	return Checker{links, files, func(netip.Addr) int { return 7 }}
}

func TestHostChecks(t *testing.T) {
	gateway := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	var (
		lan    = Link{Name: "eth1.10", Addrs: prefixes("192.0.2.11/24")}
		bare   = Link{Name: "eth1.10", Addrs: prefixes("fe80::1/64")}
		routed = Link{Name: "eth1.10", Addrs: lan.Addrs, Gateways: gateway}
		uplink = Link{Name: "eth0", Gateways: gateway}
		twin   = Link{Index: 7, Name: "mv0", Addrs: prefixes("192.0.2.12/24")}
		ipvs   = Link{Name: "kube-ipvs0"}
	)
	arp, path := Checker.StrictARP, Checker.ReversePath
	for name, tc := range map[string]struct {
		check    func(Checker, Link) error
		settings string
		links    []Link // the first announces
		want     string
	}{
		"no IPVS":                     {arp, "", []Link{lan}, ""},
		"IPVS with defaults":          {arp, "", []Link{lan, ipvs}, "ipvs.strictARP"},
		"IPVS with strict ARP":        {arp, "all/arp_ignore=1 all/arp_announce=2", []Link{lan, ipvs}, ""},
		"strict ARP on the link":      {arp, "eth1.10/arp_ignore=2 eth1.10/arp_announce=2", []Link{lan, ipvs}, ""},
		"half of strict ARP":          {arp, "all/arp_ignore=1", []Link{lan, ipvs}, "arp_announce is 0"},
		"arp_ignore 3 still answers":  {arp, "all/arp_ignore=3 all/arp_announce=2", []Link{lan, ipvs}, "arp_ignore is 3"},
		"no filter":                   {path, "", []Link{bare, uplink}, ""},
		"strict, default elsewhere":   {path, "all/rp_filter=1", []Link{lan, uplink}, `leaves by "eth0"`},
		"strict, default here too":    {path, "all/rp_filter=1", []Link{routed, uplink}, ""},
		"strict, subnet elsewhere":    {path, "all/rp_filter=1", []Link{routed, twin}, `192.0.2.0/24 leaves by "mv0"`},
		"strict, subnet here":         {path, "all/rp_filter=1", []Link{twin, lan}, ""},
		"loose, subnet elsewhere":     {path, "all/rp_filter=2", []Link{routed, twin}, ""},
		"strict, no default":          {path, "all/rp_filter=1", []Link{lan}, ""},
		"loose overrides strict":      {path, "all/rp_filter=1 eth1.10/rp_filter=2", []Link{lan, uplink}, ""},
		"loose on a link, no address": {path, "all/rp_filter=2", []Link{bare, uplink}, "no IPv4 address"},
	} {
		t.Run(name, func(t *testing.T) {
			err := tc.check(checkerOf("ipv4/conf/", tc.settings, tc.links), tc.links[0])
			if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want %q", err, tc.want)
			}
		})
	}
}
