package mld

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"
)

const (
	// TypeOffset is where an IPv6 packet has its ICMPv6 type if it is MLD: after a
	// hop-by-hop header that holds a Router Alert and nothing else.
	TypeOffset = ipv6.HeaderLen + 8

	hopByHop = 0
	icmpv6   = 58
	hopLimit = 1

	v1Size = 24
	v2Size = 28 // of a query, without its sources
	// maxRecords fill the smallest MTU that IPv6 allows.
	maxRecords = (1280 - TypeOffset - 8) / 20

	modeIsExclude   = 2
	changeToExclude = 4
)

var (
	routerAlert = []byte{5, 2, 0, 0}
	allRouters  = netip.MustParseAddr("ff02::16") // those that speak version 2

	errSize     = errors.New("MLD query has a wrong length")
	errHeader   = errors.New("not an MLD query from a link-local address with hop limit 1 and a Router Alert")
	errChecksum = errors.New("wrong ICMPv6 checksum")
)

// Query is a router or switch asking who listens.
type Query struct {
	// Group is unspecified if all groups are meant.
	Group  netip.Addr
	Within time.Duration
	V1     bool
}

// ParseQuery reads an IPv6 packet, and makes the checks of RFC 3810, 6.2 and 8.1.
func ParseQuery(packet []byte) (Query, error) {
	if len(packet) < TypeOffset+v1Size {
		return Query{}, errSize
	}
	end := ipv6.HeaderLen + int(binary.BigEndian.Uint16(packet[4:]))
	if size := end - TypeOffset; end > len(packet) || size != v1Size && size < v2Size {
		return Query{}, errSize
	}
	src, dst := netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:]))
	options, message := packet[ipv6.HeaderLen:TypeOffset], packet[TypeOffset:end]
	if packet[0]>>4 != ipv6.Version || packet[6] != hopByHop || packet[7] != hopLimit || src.Is4In6() || !src.IsLinkLocalUnicast() ||
		options[0] != icmpv6 || options[1] != 0 || !bytes.Contains(options[2:], routerAlert) ||
		ipv6.ICMPType(message[0]) != ipv6.ICMPTypeMulticastListenerQuery {
		return Query{}, errHeader
	}
	if sound, err := marshalICMPv6(src, dst, ipv6.ICMPTypeMulticastListenerQuery, int(message[1]), message[4:]); err != nil || !bytes.Equal(sound, message) {
		return Query{}, errChecksum
	}
	q := Query{Group: netip.AddrFrom16([16]byte(message[8:])), V1: len(message) == v1Size}
	ms := int64(binary.BigEndian.Uint16(message[4:]))
	if !q.V1 && ms >= 0x8000 {
		ms = (ms&0xfff | 0x1000) << (ms>>12&7 + 3) // RFC 3810, 5.1.3
	}
	q.Within = time.Duration(ms) * time.Millisecond
	return q, nil
}

// Report tells the segment of some groups that we listen to: of exactly one in version 1.
type Report struct {
	V1      bool
	Records []Record
}

// Record is one group in a Report.
type Record struct {
	Group netip.Addr
	// Joined is true in the reports that follow a join, and false in an answer.
	Joined bool
}

// Destination returns the multicast address that r goes to.
func (r Report) Destination() netip.Addr {
	if r.V1 {
		return r.Records[0].Group
	}
	return allRouters
}

// Marshal returns r as an IPv6 packet from the link-local address src.
func (r Report) Marshal(src netip.Addr) ([]byte, error) {
	kind, body := ipv6.ICMPTypeMulticastListenerReport, make([]byte, 4)
	if !r.V1 {
		kind = ipv6.ICMPTypeVersion2MulticastListenerReport
		binary.BigEndian.PutUint16(body[2:], uint16(len(r.Records)))
	}
	for _, record := range r.Records {
		// To exclude no source is to listen to all.
		switch {
		case r.V1:
		case record.Joined:
			body = append(body, changeToExclude, 0, 0, 0)
		default:
			body = append(body, modeIsExclude, 0, 0, 0)
		}
		body = append(body, record.Group.AsSlice()...)
	}
	dst := r.Destination()
	message, err := marshalICMPv6(src, dst, kind, 0, body)
	if err != nil {
		return nil, err
	}
	const padN = 1
	packet := slices.Concat([]byte{ipv6.Version << 4, 6: hopByHop, hopLimit}, src.AsSlice(), dst.AsSlice(),
		[]byte{icmpv6, 0}, routerAlert, []byte{padN, 0}, message)
	binary.BigEndian.PutUint16(packet[4:], uint16(len(packet)-ipv6.HeaderLen))
	return packet, nil
}

// marshalICMPv6 returns an ICMPv6 message with its checksum.
func marshalICMPv6(src, dst netip.Addr, kind ipv6.ICMPType, code int, body []byte) ([]byte, error) {
	m := icmp.Message{Type: kind, Code: code, Body: &icmp.RawBody{Data: body}}
	return m.Marshal(icmp.IPv6PseudoHeader(src.AsSlice(), dst.AsSlice()))
}
