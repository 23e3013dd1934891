package bgp

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"strings"
	"testing"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func testUplink(router, addrs string) uplink {
	isService := func(a netip.Addr) bool { return a == addr("fd00::7") || a == addr("10.0.0.7") }
	return uplink{eth0(addrs), addr(router), isService}
}

func TestNextHops(t *testing.T) {
	const both = "10.0.0.11/24 fd00::11/64 fe80::11/64"
	for name, tc := range map[string]struct {
		local, router, addrs, inUse string
		extended, configured        bool
		want                        string // IPv4's, then IPv6's
	}{
		"over IPv4":              {addrs: both, want: "10.0.0.11, fd00::11 fe80::11"},
		"a distant router":       {router: "10.9.0.1", addrs: both, want: "10.0.0.11, fd00::11"},
		"deprecated":             {addrs: "10.0.0.11/24 2001:db8::11/64,deprecated fd00::5/64,deprecated fd00::11/64", want: "10.0.0.11, fd00::11"},
		"temporary":              {addrs: "10.0.0.11/24 fd00::5/64,temporary fd00::11/64", want: "10.0.0.11, fd00::11"},
		"only deprecated":        {addrs: "10.0.0.11/24 fd00::5/64,deprecated", want: "10.0.0.11, fd00::5"},
		"a host address":         {addrs: "10.0.0.11/24 fd00::5/128 fd00::11/64", want: "10.0.0.11, fd00::11"},
		"a Service's address":    {addrs: "10.0.0.11/24 fd00::7/64 fd00::11/128", want: "10.0.0.11, fd00::11"},
		"only a Service's":       {addrs: "10.0.0.11/24 fd00::7/128 fe80::11/64", want: "10.0.0.11, "},
		"the gateway's subnet":   {addrs: "10.0.0.11/24 2001:db8::11/64 fd00::11/64 via=fd00::1", inUse: "2001:db8::11", want: "10.0.0.11, fd00::11"},
		"an equal one is added":  {addrs: "10.0.0.11/24 fd00::5/64 fd00::11/64", inUse: "fd00::11", want: "10.0.0.11, fd00::11"},
		"over IPv6":              {local: "fd00::11", addrs: "10.0.0.7/24 " + both, extended: true, want: "10.0.0.11, fd00::11 fe80::11"},
		"RFC 8950":               {local: "fd00::11", addrs: "fd00::11/64 fe80::11/64", extended: true, want: "fd00::11 fe80::11, fd00::11 fe80::11"},
		"no IPv4":                {local: "fd00::11", want: ", fd00::11"},
		"deprecated source":      {local: "fd00::5", addrs: "2001:db8::11/64 fd00::5/64,deprecated fd00::11/64", want: ", fd00::11"},
		"a Service's as source":  {local: "fd00::7", addrs: "fd00::7/128 fd00::11/64", want: ", fd00::11"},
		"a /128 as source":       {local: "fd00::5", addrs: "fd00::5/128 fd00::11/64", want: ", fd00::5"},
		"sourceAddress":          {local: "fd00::5", addrs: "fd00::5/64,deprecated fd00::11/64", configured: true, want: ", fd00::5"},
		"link-local":             {local: "fe80::11%2", addrs: both, extended: true, want: "fe80::11 fe80::11, fe80::11 fe80::11"},
		"link-local, no RFC8950": {local: "fe80::11%2", addrs: both, want: "10.0.0.11, fe80::11 fe80::11"},
	} {
		local := addr(cmp.Or(tc.local, "10.0.0.11"))
		router := cmp.Or(tc.router, perFamily[string]{"10.0.0.1", "fd00::1"}[familyOf(local)])
		var peer route.Peer
		if tc.configured {
			peer.Source = local
		}
		var inUse perFamily[nextHop]
		inUse[ipv6].addr, _ = netip.ParseAddr(tc.inUse)
		var got []string
		for _, hop := range (negotiated{families: perFamily[bool]{true, true}, extendedNextHop: tc.extended}).nextHops(peer, local, testUplink(router, tc.addrs), inUse) {
			got = append(got, strings.TrimSpace(strings.ReplaceAll(fmt.Sprint(hop.addr, hop.linkLocal), "invalid IP", "")))
		}
		if got := strings.Join(got, ", "); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestRouterID(t *testing.T) {
	numbered := testUplink("fd00::1", "10.0.0.11/24")
	got := fmt.Sprint(
		routerID(route.Peer{RouterID: addr("1.2.3.4")}, "", addr("10.0.0.12"), numbered),
		routerID(route.Peer{}, "", addr("10.0.0.12"), numbered),
		routerID(route.Peer{}, "", addr("fd00::11"), numbered),
		routerID(route.Peer{}, "123456789", addr("fd00::11"), uplink{}), // CRC-32's check value is cbf43926
	)
	if want := "1.2.3.4 10.0.0.12 10.0.0.11 38.57.244.203"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHashedRouterIDChangesOnlyIfInvalid(t *testing.T) {
	valid := func(a netip.Addr) bool { return !prefix("0.0.0.0/8").Contains(a) && !prefix("224.0.0.0/3").Contains(a) }
	for i := range 5000 {
		node := fmt.Sprint("node", i)
		hash, _ := netip.AddrFromSlice(binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(node))))
		if id := routerID(route.Peer{}, node, addr("fd00::11"), uplink{}); !valid(id) || valid(hash) && id != hash {
			t.Fatalf("%s hashes to %s, and got the ID %s", node, hash, id)
		}
	}
}
