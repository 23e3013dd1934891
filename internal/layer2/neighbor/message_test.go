package neighbor

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/herald-lb/herald/internal/model"
)

var (
	ourMAC    = model.MAC{2, 0, 0, 0, 0, 0x0a}
	clientMAC = model.MAC{2, 0, 0, 0, 0, 0x0b}
	peerMAC   = model.MAC{2, 0, 0, 0, 0, 0x0c}

	service4 = netip.MustParseAddr("192.0.2.100")
	service6 = netip.MustParseAddr("2001:db8::100")
	client4  = netip.MustParseAddr("192.0.2.2")
	client6  = netip.MustParseAddr("2001:db8::2")
)

// Frames that a Linux kernel sent.
const (
	linuxARPRequest = `ffffffffffff 02000000000b 0806 0001 0800 06 04 0001 02000000000b c0000202 000000000000 c0000264`
	linuxARPReply   = `02000000000a 02000000000b 0806 0001 0800 06 04 0002 02000000000b c0000202 02000000000a 00000000`
	linuxSolicit    = `3333ff000100 02000000000b 86dd 60000000 0020 3a ff 20010db8000000000000000000000002 ff0200000000000000000001ff000100
		87 00 1a20 00000000 20010db8000000000000000000000100 0101 02000000000b`
	linuxDAD = `3333ff000100 02000000000b 86dd 60000000 0020 3a ff 00000000000000000000000000000000 ff0200000000000000000001ff000100
		87 00 215f 00000000 20010db8000000000000000000000100 0e01 a90f6b9206e5`
	linuxAdvert = `02000000000a 02000000000b 86dd 60000000 0018 3a ff 20010db8000000000000000000000002 fe80000000000000000000fffe00000a
		88 00 deab 40000000 20010db8000000000000000000000002`
)

// Offsets in an NDP frame.
const (
	atLength   = ethernetHeader + 4
	atHopLimit = ethernetHeader + 7
	atSource   = ethernetHeader + 8
	atDest     = ethernetHeader + 24
	atICMP     = ethernetHeader + ipv6Header
	atTarget   = atICMP + 8
	atOptions  = atICMP + ndpFixed
)

func unhex(s string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		panic(err)
	}
	return b
}

func patched(frame string, at int, with string) []byte {
	b := unhex(frame)
	copy(b[at:], unhex(with))
	return b
}

// sealed mends the length and checksum of an edited NDP frame.
func sealed(frame []byte) []byte {
	binary.BigEndian.PutUint16(frame[atLength:], uint16(len(frame)-atICMP))
	binary.BigEndian.PutUint16(frame[atICMP+2:], 0)
	binary.BigEndian.PutUint16(frame[atICMP+2:], checksum(frame[atSource:]))
	return frame
}

func TestParse(t *testing.T) {
	solicit := message{kind: Request, source: clientMAC, dest: requestDest(service6), mac: clientMAC, target: service6, asker: client6}
	dad, unicast := solicit, solicit
	dad.asker, unicast.dest = netip.IPv6Unspecified(), ourMAC
	optionless := patched(linuxSolicit, 0, "02000000000a")[:atOptions]
	copy(optionless[atDest:], service6.AsSlice())

	for name, tc := range map[string]struct {
		frame []byte
		want  message
	}{
		"ARP request": {unhex(linuxARPRequest),
			message{kind: Request, source: clientMAC, dest: broadcast, mac: clientMAC, target: service4, asker: client4}},
		"ARP reply to a probe": {unhex(linuxARPReply),
			message{kind: Reply, source: clientMAC, dest: ourMAC, mac: clientMAC, target: client4, asker: netip.IPv4Unspecified()}},
		"ARP announcement": {patched(linuxARPRequest, 28, "c0000264"),
			message{kind: Announcement, source: clientMAC, dest: broadcast, mac: clientMAC, target: service4}},
		"broadcast ARP reply": {patched(linuxARPReply, 0, "ffffffffffff"),
			message{kind: Announcement, source: clientMAC, dest: broadcast, mac: clientMAC, target: client4}},
		"solicitation":                        {unhex(linuxSolicit), solicit},
		"solicitation with Ethernet padding":  {append(unhex(linuxSolicit), 1, 2, 3), solicit},
		"solicitation with a foreign option":  {sealed(append(unhex(linuxSolicit), unhex("1f01 ffffffffffff")...)), solicit},
		"unicast solicitation with no option": {sealed(optionless), unicast},
		"duplicate address detection":         {unhex(linuxDAD), dad},
		"advertisement with no option": {unhex(linuxAdvert),
			message{kind: Reply, source: clientMAC, dest: ourMAC, mac: clientMAC, target: client6, asker: linkLocalFor(ourMAC)}},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := parse(tc.frame); err != nil || got != tc.want {
				t.Errorf("parse() = %+v, %v\nwant %+v", got, err, tc.want)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	const allNodes = "ff020000000000000000000000000001"
	for name, tc := range map[string]struct {
		frame []byte
		want  error
	}{
		"empty frame":                   {nil, errShort},
		"multicast source":              {patched(linuxARPRequest, 6, "01"), errSource},
		"IPv4":                          {patched(linuxARPRequest, 12, "0800"), errEtherType},
		"short ARP":                     {unhex(linuxARPRequest)[:41], io.ErrUnexpectedEOF},
		"ARP for InfiniBand":            {patched(linuxARPRequest, 14, "0020"), errARPTypes},
		"ARP for another protocol":      {patched(linuxARPRequest, 16, "809b"), errARPTypes},
		"ARP with a 4-byte MAC":         {patched(linuxARPRequest, 18, "04"), errARPTypes},
		"reverse ARP":                   {patched(linuxARPRequest, 20, "0003"), errARPOperation},
		"short solicitation":            {unhex(linuxSolicit)[:atOptions], errShort},
		"routed solicitation":           {patched(linuxSolicit, atHopLimit, "fe"), errNDPHeader},
		"ICMP code 1":                   {sealed(patched(linuxSolicit, atICMP+1, "01")), errNDPHeader},
		"wrong checksum":                {patched(linuxSolicit, atICMP+2, "1a21"), errNDPChecksum},
		"multicast target":              {sealed(patched(linuxSolicit, atTarget, "ff02")), errNDPAddress},
		"multicast asker":               {sealed(patched(linuxSolicit, atSource, "ff02")), errNDPAddress},
		"option of length 0":            {sealed(patched(linuxSolicit, atOptions+1, "00")), errNDPOption},
		"option past the end":           {sealed(patched(linuxSolicit, atOptions+1, "02")), errNDPOption},
		"DAD with a source MAC":         {sealed(patched(linuxDAD, atOptions, "01")), errNDPAddress},
		"DAD to the wrong group":        {sealed(patched(linuxDAD, atDest, allNodes)), errNDPAddress},
		"solicited answer to multicast": {sealed(patched(linuxAdvert, atDest, allNodes)), errNDPAddress},
		"router advertisement":          {sealed(patched(linuxAdvert, atICMP, "86")), errNDPType},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := parse(tc.frame); !errors.Is(err, tc.want) {
				t.Errorf("parse() = %+v, %v; want %v", got, err, tc.want)
			}
		})
	}
}

func TestMarshal(t *testing.T) {
	const padding = "000000000000000000000000000000000000"
	const announce6 = `333300000001 02000000000a 86dd 60000000 0020 3a ff 20010db8000000000000000000000100 ff020000000000000000000000000001
		88 00 f723 20000000 20010db8000000000000000000000100 0201 02000000000a`
	answer := func(frame string, mac model.MAC) message {
		req, err := parse(unhex(frame))
		if err != nil {
			t.Fatal(err)
		}
		m := req.answer(mac)
		m.source = ourMAC
		return m
	}
	for name, tc := range map[string]struct {
		m    message
		want string
	}{
		"ARP answer": {answer(linuxARPRequest, ourMAC),
			`02000000000b 02000000000a 0806 0001 0800 06 04 0002 02000000000a c0000264 02000000000b c0000202` + padding},
		"ARP answer for another": {answer(linuxARPRequest, peerMAC),
			`02000000000b 02000000000a 0806 0001 0800 06 04 0002 02000000000c c0000264 02000000000b c0000202` + padding},
		"gratuitous request": {message{kind: Announcement, source: ourMAC, dest: broadcast, mac: ourMAC, target: service4},
			`ffffffffffff 02000000000a 0806 0001 0800 06 04 0001 02000000000a c0000264 000000000000 c0000264` + padding},
		"gratuitous reply": {message{kind: Reply, source: ourMAC, dest: broadcast, mac: ourMAC, target: service4, asker: service4},
			`ffffffffffff 02000000000a 0806 0001 0800 06 04 0002 02000000000a c0000264 02000000000a c0000264` + padding},
		"advertisement": {answer(linuxSolicit, ourMAC),
			`02000000000b 02000000000a 86dd 60000000 0020 3a ff 20010db8000000000000000000000100 20010db8000000000000000000000002
			88 00 886c 60000000 20010db8000000000000000000000100 0201 02000000000a`},
		"answer to DAD": {answer(linuxDAD, ourMAC), announce6},
		"solicitation, as Linux writes it": {
			message{kind: Request, source: clientMAC, dest: requestDest(service6), mac: clientMAC, target: service6, asker: client6}, linuxSolicit},
	} {
		t.Run(name, func(t *testing.T) {
			if got, err := tc.m.marshal(); err != nil || string(got) != string(unhex(tc.want)) {
				t.Errorf("marshal() = %x, %v\nwant %x", got, err, unhex(tc.want))
			}
		})
	}
}

// FuzzParse checks that no frame panics, and that every request gets an answer that says what it should.
func FuzzParse(f *testing.F) {
	for _, frame := range []string{linuxARPRequest, linuxARPReply, linuxSolicit, linuxDAD, linuxAdvert} {
		f.Add(unhex(frame), true)
	}
	f.Fuzz(func(t *testing.T, frame []byte, marshalICMPv6 bool) {
		if marshalICMPv6 && len(frame) >= atOptions {
			frame = sealed(frame)
		}
		req, err := parse(frame)
		if err != nil || req.kind != Request {
			return
		}
		if !req.asker.IsValid() || req.asker.Is4() != req.target.Is4() {
			t.Fatalf("request %+v mixes families", req)
		}
		m := req.answer(peerMAC)
		m.source = ourMAC
		out, err := m.marshal()
		if err != nil {
			t.Fatalf("cannot answer %+v: %v", req, err)
		}
		if got, err := parse(out); err != nil || got != m {
			t.Fatalf("answer reads back as %+v, %v\nwant %+v", got, err, m)
		}
	})
}
