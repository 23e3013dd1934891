package bgp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"pgregory.net/rapid"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func TestPathAttributes(t *testing.T) {
	external := negotiated{asn: 64512, fourByteASN: true}
	for name, tc := range map[string]struct {
		negotiated negotiated
		path       route.Path
		draining   bool
		want       string // each attribute in hex
	}{
		"eBGP has no local preference": {external, route.Path{LocalPref: 7}, false, "40020602010000fc00 40010100"},
		"iBGP has no path":             {negotiated{asn: 64512, internal: true}, route.Path{Prepend: 3}, false, "400200 40010100 40050400000064"},
		"iBGP draining":                {negotiated{internal: true}, route.Path{LocalPref: 7}, true, "400200 40010100 40050400000000 c00804ffff0000"},
		"prepend and MED 0":            {external, route.Path{Prepend: 1, HasMED: true}, false, "40020a02020000fc000000fc00 40010100 80040400000000"},
		"old router":                   {negotiated{asn: 64512}, route.Path{}, false, "4002040201fc00 40010100"},
		"old router, big AS":           {negotiated{asn: 65536}, route.Path{}, false, "40020402015ba0 c01106020100010000 40010100"},
		"communities": {
			external, route.Path{Communities: []route.Community{route.Standard(1, 2), route.Large(3, 4, 5)}}, false,
			"40020602010000fc00 40010100 c0080400010002 c0200c000000030000000400000005",
		},
		"weight": {external, route.Path{Weight: 8}, false, "40020602010000fc00 40010100 c010100004fc00497424004004fc0049742400"},
	} {
		var got []string
		for _, attr := range tc.negotiated.pathAttributes(tc.path, tc.draining) {
			b, err := attr.Serialize()
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprintf("%x", b))
		}
		if got := strings.Join(got, " "); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc.want)
		}
	}
}

func TestEveryUpdateFitsAndDecodes(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		path := route.Path{Prepend: uint8(rapid.IntRange(0, route.MaxPrepend).Draw(rt, "prepend")), Weight: rapid.Uint32().Draw(rt, "weight"), HasMED: true}
		for i := range rapid.Uint16Range(0, 220).Draw(rt, "communities") {
			path.Communities = append(path.Communities, route.Standard(1, i), route.Large(1, 2, uint32(i)))
		}
		kind := rapid.SampledFrom([][2]string{
			{"10.0.0.0", "10.9.9.9"}, {"10.0.0.0", "fe80::1"}, {"2001:db8::", "fd00::1"}, {"2001:db8::", "fe80::1"},
		}).Draw(rt, "routes and next hop")
		var prefixes []netip.Prefix
		for i := range rapid.IntRange(1, 1000).Draw(rt, "routes") {
			prefixes = append(prefixes, nth(kind[0], i))
		}
		v := newView()
		deliver := func(messages []*wire.BGPMessage) {
			for _, m := range messages {
				parsed, err := wire.ParseBGPMessage(encode(t, m))
				if err != nil {
					rt.Fatal(err)
				}
				v.hear(parsed)
			}
		}
		messages, err := negotiated{asn: 4200000000, fourByteASN: true}.announcements(prefixes, route.NewAttributes(path), nextHop{addr(kind[1]), addr("fe80::11")}, true)
		if err != nil {
			rt.Fatal(err)
		}
		deliver(messages)
		if hop := v.routes[prefixes[0].String()].nextHop; len(v.routes) != len(prefixes) || hop != kind[1] {
			rt.Fatalf("%d of %d routes arrived, by %s", len(v.routes), len(prefixes), hop)
		}
		deliver(withdrawals(prefixes))
		if len(v.routes) != 0 {
			rt.Fatalf("%d routes were not withdrawn", len(v.routes))
		}
	})
}

func TestNegotiateASN(t *testing.T) {
	for _, tc := range []struct {
		peer         route.Peer
		theirs       uint32
		ok, internal bool
	}{
		{route.Peer{MyASN: 1, PeerASN: 1}, 1, true, true},
		{route.Peer{MyASN: 1, PeerASN: 2}, 1, false, false},
		{route.Peer{MyASN: 1, LocalASN: 3, PeerASN: 1}, 1, true, false},
		{route.Peer{MyASN: 1, DynamicASN: route.Internal}, 1, true, true},
		{route.Peer{MyASN: 1, DynamicASN: route.Internal}, 2, false, false},
		{route.Peer{MyASN: 1, DynamicASN: route.External}, 2, true, false},
		{route.Peer{MyASN: 1, DynamicASN: route.External}, 1, false, false},
		{route.Peer{MyASN: 1, DynamicASN: route.External}, 0, false, false},
	} {
		got, err := negotiate(tc.peer, open{asn: tc.peer.EffectiveASN(), id: addr("1.1.1.1")}, open{asn: tc.theirs, id: addr("2.2.2.2")})
		if (err == nil) != tc.ok || got.internal != tc.internal {
			t.Errorf("%+v: internal %t, error %v", tc, got.internal, err)
		}
	}
}

// extendedOpen is in the form of RFC 9072, with an unknown capability before the AS.
var extendedOpen = []byte{4, 0x5b, 0xa0, 0, 90, 1, 2, 3, 4, 255, 255, 0, 12, 2, 0, 9, 200, 1, 0, 65, 4, 0, 1, 0, 0}

func TestOpenWithExtendedParameters(t *testing.T) {
	if o, err := parseOpen(extendedOpen); err != nil || o.asn != 65536 {
		t.Errorf("got %+v, %v", o, err)
	}
}

func FuzzFraming(f *testing.F) {
	f.Add(slices.Concat(encode(f, routerOpen().message(true)), rawMessage(19, 4), rawMessage(23, 5, 0, 1, 0, 1)))
	f.Add(rawMessage(18, 4))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var again []byte
		for frames := newFrameReader(bytes.NewReader(stream)); ; {
			m, err := frames.next()
			if errors.Is(err, io.EOF) || errors.As(err, new(*notification)) {
				break
			}
			size := headerSize + len(m.body)
			if minimum, known := minimumSize[m.kind]; err != nil || !known || size < minimum || size > maxMessageSize {
				t.Fatalf("type %d, %d bytes, error %v", m.kind, size, err)
			}
			again = append(again, rawMessage(uint16(size), m.kind, m.body...)...)
		}
		if !bytes.HasPrefix(stream, again) {
			t.Fatalf("the frames % x are not how the stream begins", again)
		}
	})
}

func FuzzOpen(f *testing.F) {
	full := routerOpen()
	full.extendedNextHop = true
	f.Add(encode(f, full.message(true))[headerSize:])
	f.Add(extendedOpen)
	f.Fuzz(func(t *testing.T, body []byte) {
		if headerSize+len(body) < minimumSize[wire.BGP_MSG_OPEN] {
			return
		}
		theirs, err := parseOpen(body)
		var agreed negotiated
		if err == nil {
			agreed, err = negotiate(route.Peer{MyASN: 1, DynamicASN: route.External}, open{asn: 1, hold: route.DefaultHoldTime}, theirs)
		}
		if n, ok := errors.AsType[*notification](err); err != nil && (!ok || n.code != wire.BGP_ERROR_OPEN_MESSAGE_ERROR) {
			t.Fatalf("error %v is no OPEN error", err)
		}
		if agreed.hold > route.DefaultHoldTime || agreed.families != (perFamily[bool]{}) || agreed.gracefulRestart || agreed.extendedNextHop {
			t.Fatalf("agreed to more than we offered: %+v", agreed)
		}
	})
}

func FuzzNotification(f *testing.F) {
	f.Add(uint8(6), uint8(2), []byte("\x03bye"))
	f.Add(uint8(6), uint8(9), []byte("\x06\x04\xff\n"))
	f.Fuzz(func(t *testing.T, code, subcode uint8, data []byte) {
		text := parseNotification(append([]byte{code, subcode}, data...)).Error()
		if text == "" || len(text) > 1200 || strings.ContainsFunc(text, unicode.IsControl) {
			t.Fatalf("%q is not fit for a terminal", text)
		}
	})
}
