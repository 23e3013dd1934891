package v1

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// FormatRanges writes addresses as a report lists them: sorted, with each run of
// neighbours as "first-last". It sorts its argument.
func FormatRanges(addrs []netip.Addr) []string {
	slices.SortFunc(addrs, netip.Addr.Compare)
	var out []string
	for i := 0; i < len(addrs); {
		first, last := addrs[i], addrs[i]
		for ; i < len(addrs) && (addrs[i] == last || addrs[i] == last.Next()); i++ {
			last = addrs[i]
		}
		if first == last {
			out = append(out, first.String())
		} else {
			out = append(out, netipx.IPRangeFrom(first, last).String())
		}
	}
	return out
}

// ParseRanges reads what FormatRanges wrote, and leaves out what it cannot read.
// Anyone who may write a report can make the set huge: bound any walk over it.
func ParseRanges(ranges []string) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, text := range ranges {
		if addr, err := netip.ParseAddr(text); err == nil {
			b.Add(addr)
		} else if r, err := netipx.ParseIPRange(text); err == nil {
			b.AddRange(r)
		}
	}
	set, _ := b.IPSet() // it fails only on invalid values, and none was added
	return set
}

// ParseAll reads a list in a report, and leaves out what it cannot read.
func ParseAll[T any](texts []string, parse func(string) (T, error)) []T {
	var out []T
	for _, text := range texts {
		if value, err := parse(text); err == nil {
			out = append(out, value)
		}
	}
	return out
}
