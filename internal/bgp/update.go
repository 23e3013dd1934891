package bgp

import (
	"cmp"
	"errors"
	"math"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/herald-lb/herald/internal/bgp/route"
)

const (
	defaultLocalPref = 100
	// bytesPerWeight is 1 Mbit/s in the link bandwidth community's unit.
	bytesPerWeight = 125_000
	// updateOverhead is the most that an UPDATE needs beside its prefixes and ordinary
	// attributes: the header, two lengths, and an MP_REACH_NLRI with two next hops.
	updateOverhead = headerSize + 4 + 4 + 5 + 32
	maxPrefixSize  = 17
)

var errAttributesTooLong = errors.New("the attributes do not fit into one UPDATE")

// announcements packs prefixes of one family that share their attributes. A draining
// route asks the router to prefer any other (RFC 8326).
func (t negotiated) announcements(prefixes []netip.Prefix, a route.Attributes, hop nextHop, draining bool) ([]*wire.BGPMessage, error) {
	classic := hop.addr.Is4()
	attrs := t.pathAttributes(a.Path(), draining)
	if classic {
		attrs = append(attrs, wire.NewPathAttributeNextHop(hop.addr.String()))
	}
	slices.SortFunc(attrs, func(a, b wire.PathAttributeInterface) int { return cmp.Compare(a.GetType(), b.GetType()) })
	room := maxMessageSize - updateOverhead
	for _, attr := range attrs {
		room -= attr.Len()
	}
	if room < maxPrefixSize {
		return nil, errAttributesTooLong
	}
	var messages []*wire.BGPMessage
	for _, batch := range pack(prefixes, room) {
		if classic {
			messages = append(messages, wire.NewBGPUpdateMessage(nil, attrs, classicNLRI(batch)))
			continue
		}
		reach := wire.NewPathAttributeMpReachNLRI(hop.addr.String(), multiprotocolNLRI(batch))
		reach.LinkLocalNexthop = hop.linkLocal.AsSlice()
		// MP_REACH_NLRI goes first (RFC 7606, 5.1).
		messages = append(messages, wire.NewBGPUpdateMessage(nil, append([]wire.PathAttributeInterface{reach}, attrs...), nil))
	}
	return messages, nil
}

// withdrawals packs prefixes of one family.
func withdrawals(prefixes []netip.Prefix) []*wire.BGPMessage {
	var messages []*wire.BGPMessage
	for _, batch := range pack(prefixes, maxMessageSize-updateOverhead) {
		if batch[0].Addr().Is4() {
			messages = append(messages, wire.NewBGPUpdateMessage(classicNLRI(batch), nil, nil))
			continue
		}
		unreach := wire.NewPathAttributeMpUnreachNLRI(multiprotocolNLRI(batch))
		messages = append(messages, wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{unreach}, nil))
	}
	return messages
}

// pack cuts prefixes into batches that each encode in room bytes.
func pack(prefixes []netip.Prefix, room int) [][]netip.Prefix {
	var batches [][]netip.Prefix
	start, used := 0, 0
	for i, p := range prefixes {
		size := 1 + (p.Bits()+7)/8
		if used+size > room {
			batches, start, used = append(batches, prefixes[start:i]), i, 0
		}
		used += size
	}
	if start < len(prefixes) {
		batches = append(batches, prefixes[start:])
	}
	return batches
}

func classicNLRI(prefixes []netip.Prefix) []*wire.IPAddrPrefix {
	nlri := make([]*wire.IPAddrPrefix, len(prefixes))
	for i, p := range prefixes {
		nlri[i] = wire.NewIPAddrPrefix(uint8(p.Bits()), p.Addr().String())
	}
	return nlri
}

func multiprotocolNLRI(prefixes []netip.Prefix) []wire.AddrPrefixInterface {
	nlri := make([]wire.AddrPrefixInterface, len(prefixes))
	for i, p := range prefixes {
		if p.Addr().Is4() {
			nlri[i] = wire.NewIPAddrPrefix(uint8(p.Bits()), p.Addr().String())
		} else {
			nlri[i] = wire.NewIPv6AddrPrefix(uint8(p.Bits()), p.Addr().String())
		}
	}
	return nlri
}

// pathAttributes encodes all but the next hop.
func (t negotiated) pathAttributes(p route.Path, draining bool) []wire.PathAttributeInterface {
	attrs := append(t.asPath(p.Prepend), wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP))
	if p.HasMED {
		attrs = append(attrs, wire.NewPathAttributeMultiExitDisc(p.MED))
	}
	localPref := cmp.Or(p.LocalPref, defaultLocalPref)
	if draining {
		localPref = 0
		if !slices.Contains(p.Communities, route.GracefulShutdown) {
			p.Communities = append(p.Communities, route.GracefulShutdown)
		}
	}
	if t.internal {
		attrs = append(attrs, wire.NewPathAttributeLocalPref(localPref))
	}
	var standard []uint32
	var large []*wire.LargeCommunity
	for _, c := range p.Communities {
		if parts, isLarge := c.Parts(); isLarge {
			large = append(large, wire.NewLargeCommunity(parts[0], parts[1], parts[2]))
		} else {
			standard = append(standard, parts[0]<<16|parts[1])
		}
	}
	if len(standard) > 0 {
		attrs = append(attrs, wire.NewPathAttributeCommunities(standard))
	}
	if len(large) > 0 {
		attrs = append(attrs, wire.NewPathAttributeLargeCommunities(large))
	}
	if p.Weight != 0 {
		// Some makes of router read only the transitive form, others only the non-transitive one.
		asn, bandwidth := twoByteASN(t.asn), float32(p.Weight)*bytesPerWeight
		attrs = append(attrs, wire.NewPathAttributeExtendedCommunities([]wire.ExtendedCommunityInterface{
			wire.NewTwoOctetAsSpecificExtended(wire.EC_SUBTYPE_LINK_BANDWIDTH, asn, math.Float32bits(bandwidth), true),
			wire.NewLinkBandwidthExtended(asn, bandwidth),
		}))
	}
	return attrs
}

// asPath is empty within an AS. An old router gets a big number in AS4_PATH (RFC 6793, 4.2.2).
func (t negotiated) asPath(prepend uint8) []wire.PathAttributeInterface {
	if t.internal {
		return []wire.PathAttributeInterface{wire.NewPathAttributeAsPath(nil)}
	}
	const sequence = wire.BGP_ASPATH_ATTR_TYPE_SEQ
	length := 1 + min(int(prepend), route.MaxPrepend)
	full := wire.NewAs4PathParam(sequence, slices.Repeat([]uint32{t.asn}, length))
	if t.fourByteASN {
		return []wire.PathAttributeInterface{wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{full})}
	}
	short := wire.NewAsPathParam(sequence, slices.Repeat([]uint16{twoByteASN(t.asn)}, length))
	attrs := []wire.PathAttributeInterface{wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{short})}
	if t.asn > math.MaxUint16 {
		attrs = append(attrs, wire.NewPathAttributeAs4Path([]*wire.As4PathParam{full}))
	}
	return attrs
}
