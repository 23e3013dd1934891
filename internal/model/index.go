package model

import (
	"maps"
	"net/netip"
	"slices"
	"sync"

	"go4.org/netipx"
)

// AddressIndex finds the Services that list an address in their status. It is safe for concurrent use.
type AddressIndex struct {
	mu       sync.RWMutex
	services map[netip.Addr][]*Service // a slice is never changed, so readers may keep it
}

// NewAddressIndex returns an empty index.
func NewAddressIndex() *AddressIndex { return &AddressIndex{services: map[netip.Addr][]*Service{}} }

// Update replaces one version of a Service with the next. Either may be nil.
func (x *AddressIndex) Update(before, after *Service) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if before != nil {
		for _, addr := range before.Addresses {
			rest := slices.DeleteFunc(slices.Clone(x.services[addr]), func(s *Service) bool { return s.Key == before.Key })
			if x.services[addr] = rest; len(rest) == 0 {
				delete(x.services, addr)
			}
		}
	}
	if after != nil {
		for _, addr := range after.Addresses {
			all := x.services[addr]
			i, _ := slices.BinarySearchFunc(all, after.Key, func(s *Service, key Key) int { return s.Compare(key) })
			x.services[addr] = slices.Insert(slices.Clip(all), i, after)
		}
	}
}

// At returns the Services on an address, sorted by key.
func (x *AddressIndex) At(addr netip.Addr) []*Service {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.services[addr]
}

// All returns the addresses in use.
func (x *AddressIndex) All() []netip.Addr {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return slices.Collect(maps.Keys(x.services))
}

// Within returns the addresses in use that lie in a set. Its cost follows the size of
// the set or of the index, whichever is smaller.
func (x *AddressIndex) Within(set *netipx.IPSet) []netip.Addr {
	x.mu.RLock()
	defer x.mu.RUnlock()
	addrs, whole := Expand(set, len(x.services))
	if !whole {
		addrs = slices.Collect(maps.Keys(x.services))
	}
	return slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return x.services[addr] == nil || !set.Contains(addr) })
}

// Expand lists a set's addresses up to a limit, and reports whether that was all.
func Expand(set *netipx.IPSet, limit int) (addrs []netip.Addr, whole bool) {
	for _, r := range set.Ranges() {
		for addr := r.From(); r.Contains(addr); addr = addr.Next() {
			if len(addrs) == limit {
				return addrs, false
			}
			addrs = append(addrs, addr)
		}
	}
	return addrs, true
}
