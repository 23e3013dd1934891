package v1

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFormatRanges(t *testing.T) {
	var addrs []netip.Addr
	for _, text := range []string{"2001:db8::1", "192.0.2.3", "192.0.2.1", "192.0.2.2", "192.0.2.2", "192.0.2.9", "255.255.255.255", "::"} {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	want := []string{"192.0.2.1-192.0.2.3", "192.0.2.9", "255.255.255.255", "::", "2001:db8::1"}
	if got := FormatRanges(addrs); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRangesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		addr := func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, last}) }
		in := rapid.SliceOf(rapid.Map(rapid.ByteMax(40), addr)).Draw(t, "addresses")
		set := ParseRanges(FormatRanges(in))
		for last := range byte(50) {
			if got, want := set.Contains(addr(last)), slices.Contains(in, addr(last)); got != want {
				t.Fatalf("Contains(%s) = %v, want %v", addr(last), got, want)
			}
		}
	})
}

func FuzzParseRanges(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "192.0.2.9-192.0.2.1", "::-ffff::", "fe80::1%eth0", "-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range ParseRanges([]string{text}).Ranges() {
			if !r.IsValid() {
				t.Errorf("%q gave the invalid range %s", text, r)
			}
		}
	})
}
