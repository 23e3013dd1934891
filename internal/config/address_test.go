package config

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"
)

var rangeCases = []struct{ text, want, refusal string }{
	{text: "10.0.0.0/24", want: "10.0.0.0/24"},
	{text: " 10.0.0.0/24\t", want: "10.0.0.0/24"},
	{text: "10.0.0.200/28", want: "10.0.0.192/28"},
	{text: "10.0.0.5 - 10.0.0.9", want: "10.0.0.5-10.0.0.9"},
	{text: "10.0.0.5", want: "10.0.0.5/32"},
	{text: "10.0.0.5-10.0.0.5", want: "10.0.0.5/32"},
	{text: "FD00:0000::0001-FD00::A", want: "fd00::1-fd00::a"},
	{text: "fd00::10.0.0.5", want: "fd00::a00:5/128"},
	{text: "fd00::/8", want: "fd00::/8"},
	{text: "::ffff:10.0.0.0/120", want: "10.0.0.0/24"},
	{text: "::ffff:10.0.0.1-10.0.0.2", want: "10.0.0.1-10.0.0.2"},
	{text: "10.0.0.9-10.0.0.5", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.120.5.10-10.12.5.29", refusal: "ends before it starts; check both ends"},
	{text: "10.0.0.200-10.0.0.25", refusal: "ends before it starts; check both ends"},
	{text: "10.0.2.10-10.0.1.29", refusal: "ends before it starts; check both ends"},
	{text: "10.0.0.200-25", refusal: "ends before it starts; check both ends"},
	{text: "fd00:10::1-fd00:1::ff", refusal: "ends before it starts; check both ends"},
	{text: "10.0.0.0/24-10.0.3.0/24", refusal: "write 10.0.0.0-10.0.3.255"},
	{text: "10.0.0.200/255.255.255.0", refusal: "write 10.0.0.200/32 for that one address"},
	{text: "10.0.0.5/0.0.0.0", refusal: "from 0 to 32"},
	{text: "10.0.0.0:24", refusal: "a prefix length takes a slash"},
	{text: "10.0.0.251-10.0.0.259", refusal: "has the part 259"},
	{text: "10.0.0.5-9", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "fd00::5-f", refusal: "write fd00::5-fd00::f"},
	{text: "10.0.0.5\u201310.0.0.9", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.0.0.5 \u2014 10.0.0.9", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.0.0.5..10.0.0.9", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.0.0.5 to 10.0.0.9", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "\u200b10.0.0.0/24", refusal: "write 10.0.0.0/24"},
	{text: "10.0.0.5-10.0.0.9/24", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.0.0.5/32-10.0.0.9/32", refusal: "write 10.0.0.5-10.0.0.9"},
	{text: "10.0.0.0/255.255.255.0", refusal: "write 10.0.0.0/24"},
	{text: "010.000.000.005", refusal: "write 10.0.0.5"},
	{text: "10.0.0.010/31", refusal: "write 10.0.0.10 in its place"},
	{text: "10.0.0.5-fd00::9", refusal: "one address family to the other"},
	{text: "10.0.0.0/24 10.0.1.0/24", refusal: "give each an entry of its own"},
	{text: "10.0.0.1-10.0.0.5\nfd00::/64\n", refusal: "give each an entry of its own"},
	{text: "10.0.0.0/33", refusal: "from 0 to 32"},
	{text: "fe80::1%eth0", refusal: "write fe80::1"},
	{text: "10.0.0.5:80", refusal: "has a port"},
	{text: "not-an-address", refusal: "is not a network"},
	{text: "10.0.0.5-", refusal: "is not a network"},
	{text: "", refusal: "is not a network"},
	{text: strings.Repeat("1", 1000), refusal: "longer than 256"},
}

func TestParseRange(t *testing.T) {
	for _, c := range rangeCases {
		got, err := ParseRange(c.text)
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("ParseRange(%q) = %v, %v; want an error with %q", c.text, got, err, c.refusal)
		}
		if c.refusal == "" && (err != nil || FormatRange(got) != c.want) {
			t.Errorf("ParseRange(%q) = %v, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestParseAddr(t *testing.T) {
	for text, want := range map[string]string{
		"\t10.0.0.5\n": "10.0.0.5", "10.0.0.5/32": "10.0.0.5", "FD00::05/128": "fd00::5", "::ffff:10.0.0.5": "10.0.0.5",
	} {
		if got, err := ParseAddr(text); err != nil || got != netip.MustParseAddr(want) {
			t.Errorf("ParseAddr(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"10.0.0.0/24": "name one of its addresses", "10.0.0.5/24": "write 10.0.0.5", "fd00::5/32": "write fd00::5", "10.0.0.05": "write 10.0.0.5", "router.lan": "not an IP address", "": "not an IP address",
	} {
		if _, err := ParseAddr(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseAddr(%q): %v; want an error with %q", text, err, want)
		}
	}
}

func TestDoubtAbout(t *testing.T) {
	for text, want := range map[string]string{
		"10.12.5.10-10.120.5.29": "holds 7077908 addresses", "10.0.1.10-10.0.111.29": "check both ends", "10.0.0.240/24": "write 10.0.0.240/32 for that one address",
		"10.0.0.0/8": "", "10.0.0.1-10.9.255.254": "", "10.0.0.10-10.0.3.20": "", "fd00::1-fd00::1:1": "",
	} {
		span, err := ParseRange(text)
		if got := likelyMistake(text, span); err != nil || !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("likelyMistake(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestSplitList(t *testing.T) {
	for _, text := range []string{"a,b", " a, b, ", "a;b", "a b", "a\r\nb\n", `["a", "b"]`, "a,,b"} {
		if got := SplitList(text); !slices.Equal(got, []string{"a", "b"}) {
			t.Errorf("SplitList(%q) = %q", text, got)
		}
	}
}

func TestSuggest(t *testing.T) {
	known := []string{"metallb.io/allow-shared-ip", "metallb.universe.tf/allow-shared-ip", "metallb.io/loadBalancerIPs", "herald.lb/ipv4", "herald.lb/ipv4-pool", "herald.lb/med"}
	for word, want := range map[string]string{
		"metallb.io/allow-shared":          "metallb.io/allow-shared-ip",
		"metallb.universe.tf/allow-shared": "metallb.universe.tf/allow-shared-ip",
		"metallb.io/loadbalancerip":        "metallb.io/loadBalancerIPs",
		"metallb.io/load-balancer-ips":     "metallb.io/loadBalancerIPs",
		"herald.lb/ipv4_pools":             "herald.lb/ipv4-pool",
		"metallb.io/ipv4":                  "herald.lb/ipv4",
		"herald.lb/mde":                    "herald.lb/med",
		"herald.lb/ipv6-pool":              "",
		"herald.lb/owner":                  "",
		"":                                 "",
	} {
		if got := Suggest(word, known); got != want {
			t.Errorf("Suggest(%q) = %q, want %q", word, got, want)
		}
	}
}

func FuzzParseRange(f *testing.F) {
	for _, c := range rangeCases {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRange(text)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error holds a control character: %q", err)
			}
			return
		}
		if again, err := ParseRange(FormatRange(r)); !r.IsValid() || err != nil || again != r {
			t.Errorf("%q is read as %v, and that as %v, %v", text, r, again, err)
		}
		if addr, err := ParseAddr(text); err == nil && r != single(addr) {
			t.Errorf("%q is the address %s but the range %s", text, addr, r)
		}
	})
}
