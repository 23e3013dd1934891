package mld

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/ipv6"
)

// Queries that a Linux bridge sent.
const (
	fromBridge = `fe80000000000000000000fffe00000b`
	linuxV1    = `60000000 0020 00 01` + fromBridge + `ff020000000000000000000000000001 3a00 05020000 0000
		82 00 7d35 03e8 0000 00000000000000000000000000000000`
	linuxV2 = `60000000 0024 00 01` + fromBridge + `ff020000000000000000000000000001 3a00 05020000 0000
		82 00 7b2e 03e8 0000 00000000000000000000000000000000 02 03 0000`
	linuxV2ForGroup = `60000000 0024 00 01` + fromBridge + `ff0200000000000000000001ff000100 3a00 05020000 0000
		82 00 7c28 03e8 0000 ff0200000000000000000001ff000100 02 03 0000`
)

var (
	all       = netip.IPv6Unspecified()
	someGroup = netip.MustParseAddr("ff02::1:ff00:100")
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		panic(err)
	}
	return b
}

// resealed corrects the length and the checksum of a changed query.
func resealed(packet []byte) []byte {
	packet = bytes.Clone(packet)
	size := len(packet) - ipv6.HeaderLen
	packet[4], packet[5] = byte(size>>8), byte(size)
	message, err := marshalICMPv6(netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])),
		ipv6.ICMPType(packet[TypeOffset]), int(packet[TypeOffset+1]), packet[TypeOffset+4:])
	if err != nil {
		panic(err)
	}
	return append(packet[:TypeOffset], message...)
}

func changed(packet string, at int, to string) []byte {
	b := unhex(packet)
	copy(b[at:], unhex(to))
	return resealed(b)
}

func TestParseQuery(t *testing.T) {
	for name, tc := range map[string]struct {
		packet []byte
		want   Query
		err    error
	}{
		"version 1":           {packet: unhex(linuxV1), want: Query{all, time.Second, true}},
		"version 2":           {packet: unhex(linuxV2), want: Query{all, time.Second, false}},
		"for one group":       {packet: unhex(linuxV2ForGroup), want: Query{someGroup, time.Second, false}},
		"with a source":       {packet: resealed(unhex(linuxV2ForGroup + fromBridge)), want: Query{someGroup, time.Second, false}},
		"padded by the link":  {packet: unhex(linuxV1 + "00000000"), want: Query{all, time.Second, true}},
		"padding first":       {packet: changed(linuxV2, 42, "0100 05020000"), want: Query{all, time.Second, false}},
		"long delay":          {packet: changed(linuxV1, 52, "ffff"), want: Query{all, 65535 * time.Millisecond, true}},
		"delay with exponent": {packet: changed(linuxV2, 52, "ffff"), want: Query{all, 8387584 * time.Millisecond, false}},

		"cut short":           {packet: unhex(linuxV2)[:74], err: errSize},
		"of neither version":  {packet: resealed(unhex(linuxV1 + "0000")), err: errSize},
		"routed":              {packet: changed(linuxV2, 7, "40"), err: errHeader},
		"from another subnet": {packet: changed(linuxV2, 8, "2001"), err: errHeader},
		"no Router Alert":     {packet: changed(linuxV2, 42, "0104 00000000"), err: errHeader},
		"a report":            {packet: changed(linuxV1, TypeOffset, "83"), err: errHeader},
		"damaged":             {packet: unhex(strings.Replace(linuxV2, "03e8", "03e9", 1)), err: errChecksum},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := ParseQuery(tc.packet); got != tc.want || !errors.Is(err, tc.err) {
				t.Errorf("ParseQuery() = %+v, %v; want %+v, %v", got, err, tc.want, tc.err)
			}
		})
	}
}

func TestReportsAreThoseOfLinux(t *testing.T) {
	const from = `fe80000000000000000000fffe00000a`
	for name, tc := range map[string]struct {
		report Report
		want   string
	}{
		"version 1": {Report{V1: true, Records: []Record{{Group: someGroup, Joined: true}}},
			`60000000 0020 00 01` + from + `ff0200000000000000000001ff000100 3a00 05020000 0100
			83 00 8118 0000 0000 ff0200000000000000000001ff000100`},
		"after a join": {Report{Records: []Record{{Group: someGroup, Joined: true}}},
			`60000000 0024 00 01` + from + `ff020000000000000000000000000016 3a00 05020000 0100
			8f 00 70ff 0000 0001 04000000 ff0200000000000000000001ff000100`},
		"an answer": {Report{Records: []Record{{Group: someGroup}, {Group: netip.MustParseAddr("ff02::1:ff00:a")}}},
			`60000000 0038 00 01` + from + `ff020000000000000000000000000016 3a00 05020000 0100
			8f 00 72db 0000 0002 02000000 ff0200000000000000000001ff000100 02000000 ff0200000000000000000001ff00000a`},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := tc.report.Marshal(netip.MustParseAddr("fe80::ff:fe00:a")); err != nil || !bytes.Equal(got, unhex(tc.want)) {
				t.Errorf("Marshal() = %x, %v\nwant %x", got, err, unhex(tc.want))
			}
		})
	}
}

// FuzzParseQuery checks that no packet panics, and that a general query is answered in the time that it allows.
func FuzzParseQuery(f *testing.F) {
	for _, packet := range []string{linuxV1, linuxV2, linuxV2ForGroup} {
		f.Add(unhex(packet), true)
	}
	f.Fuzz(func(t *testing.T, packet []byte, marshalICMPv6 bool) {
		if marshalICMPv6 && len(packet) >= TypeOffset+4 {
			packet = resealed(packet)
		}
		q, err := ParseQuery(packet)
		if err != nil {
			return
		}
		s := newSegment(t, 0, 1)
		s.run(time.Minute)
		s.HandleQuery(s.now, q)
		if answered, want := len(s.run(q.Within)) == 1, q.Group == all || q.Group == someGroup; answered != want {
			t.Fatalf("%+v answered = %v, want %v", q, answered, want)
		}
	})
}
