package allocator

import (
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/model"
)

// counter has no entry for a count of zero.
type counter[K comparable] map[K]int

func (c counter[K]) add(key K, delta int) {
	if c[key] += delta; c[key] == 0 {
		delete(c, key)
	}
}

type ordered[T any] interface{ Compare(T) int }

// counted is an element of a multiset.
type counted[T ordered[T]] struct {
	item  T
	count int
}

// multisets has a sorted multiset for each key, and none that is empty.
type multisets[K comparable, T ordered[T]] map[K][]counted[T]

func (m multisets[K, T]) add(key K, item T, delta int) {
	list := m[key]
	i, found := findCounted(list, item)
	if !found {
		list = slices.Insert(list, i, counted[T]{item: item})
	}
	if list[i].count += delta; list[i].count == 0 {
		list = slices.Delete(list, i, i+1)
	}
	if m[key] = list; len(list) == 0 {
		delete(m, key)
	}
}

func findCounted[T ordered[T]](list []counted[T], item T) (int, bool) {
	return slices.BinarySearchFunc(list, item, func(c counted[T], item T) int { return c.item.Compare(item) })
}

func ofFamily(addrs []netip.Addr, f model.Family) []netip.Addr {
	return filter(addrs, func(a netip.Addr) bool { return model.FamilyOf(a) == f })
}

func without(addrs, drop []netip.Addr) []netip.Addr {
	return filter(addrs, func(a netip.Addr) bool { return !slices.Contains(drop, a) })
}

func filter[T any](list []T, keep func(T) bool) []T {
	var out []T
	for _, item := range list {
		if keep(item) {
			out = append(out, item)
		}
	}
	return out
}
