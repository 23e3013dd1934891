package model

import (
	"maps"
	"net/netip"
	"slices"
)

// Subnets tell which interfaces are on the network where an address's clients are.
// They are masked, sorted and distinct. They stand for an interface or for a segment.
type Subnets []netip.Prefix

// SubnetsOf returns the subnets of addresses. It leaves out those that say nothing
// about the network: link-local ones, and /32 and /128.
func SubnetsOf(addrs ...[]netip.Prefix) Subnets {
	var out Subnets
	for _, p := range slices.Concat(addrs...) {
		if p.IsValid() && !p.IsSingleIP() && !p.Addr().IsLinkLocalUnicast() {
			out = append(out, p.Masked())
		}
	}
	slices.SortFunc(out, netip.Prefix.Compare)
	return slices.Compact(out)
}

// Contains reports whether addr lies in one of the subnets.
func (s Subnets) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(s, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Meets reports whether the two have a subnet in common, and so are on one segment.
func (s Subnets) Meets(other Subnets) bool {
	return slices.ContainsFunc(s, func(p netip.Prefix) bool { return slices.ContainsFunc(other, p.Overlaps) })
}

// MayMeet is false only if the two have subnets of one family, and none in common.
func (s Subnets) MayMeet(other Subnets) bool {
	return s.Meets(other) || !slices.ContainsFunc(s, func(p netip.Prefix) bool {
		return slices.ContainsFunc(other, func(q netip.Prefix) bool { return p.Addr().Is4() == q.Addr().Is4() })
	})
}

// Segments has, for each subnet of some node, all the subnets that share an interface with it.
type Segments map[netip.Prefix]Subnets

// Add records the subnets of one interface.
func (m Segments) Add(subnets Subnets) {
	for _, p := range subnets {
		if !slices.Equal(m[p], subnets) {
			m[p] = SubnetsOf(m[p], subnets)
		}
	}
}

// Of returns the segment on which some node has addr's subnet, or nil.
func (m Segments) Of(addr netip.Addr) Subnets {
	var out Subnets
	for p, beside := range m {
		switch {
		case !p.Contains(addr):
		case out == nil:
			out = beside
		default:
			out = SubnetsOf(out, beside)
		}
	}
	return out
}

// Equal reports whether two maps say the same.
func (m Segments) Equal(other Segments) bool { return maps.EqualFunc(m, other, slices.Equal) }
