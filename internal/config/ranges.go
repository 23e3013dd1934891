package config

import (
	"net/netip"
	"sort"

	"go4.org/netipx"
)

// spanner is a value that stands for a range of addresses.
type spanner interface{ span() netipx.IPRange }

func single(addr netip.Addr) netipx.IPRange { return netipx.IPRangeFrom(addr, addr) }

// firstReaching returns the index of the first element that ends at or after addr. The list is sorted and disjoint.
func firstReaching[T spanner](list []T, addr netip.Addr) int {
	return sort.Search(len(list), func(i int) bool { return !list[i].span().To().Less(addr) })
}

// overlapping returns the part of a sorted, disjoint list that shares addresses with r.
func overlapping[T spanner](list []T, r netipx.IPRange) []T {
	list = list[firstReaching(list, r.From()):]
	return list[:sort.Search(len(list), func(i int) bool { return r.To().Less(list[i].span().From()) })]
}

func byAddress[T spanner](a, b T) int { return a.span().From().Compare(b.span().From()) }

// common returns the addresses that two overlapping ranges share.
func common(a, b netipx.IPRange) netipx.IPRange {
	from, to := a.From(), a.To()
	if from.Less(b.From()) {
		from = b.From()
	}
	if b.To().Less(to) {
		to = b.To()
	}
	return netipx.IPRangeFrom(from, to)
}

// gaps returns the parts of r that no element of a sorted, disjoint list covers.
func gaps[T spanner](list []T, r netipx.IPRange) []netipx.IPRange {
	var out []netipx.IPRange
	from := r.From()
	for _, t := range overlapping(list, r) {
		taken := t.span()
		if from.Less(taken.From()) {
			out = append(out, netipx.IPRangeFrom(from, taken.From().Prev()))
		}
		if !taken.To().Less(r.To()) {
			return out
		}
		from = taken.To().Next()
	}
	return append(out, netipx.IPRangeFrom(from, r.To()))
}

// enclosing returns the smallest network that holds all of r.
func enclosing(r netipx.IPRange) netip.Prefix {
	for bits := r.From().BitLen(); bits > 0; bits-- {
		if p := netip.PrefixFrom(r.From(), bits).Masked(); p.Contains(r.To()) {
			return p
		}
	}
	return netip.PrefixFrom(r.From(), 0).Masked()
}
