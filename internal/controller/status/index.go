package status

import (
	"net/netip"
	"slices"
	"sync"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/model"
)

// addressIndex finds the Services that list an address in their status.
type addressIndex struct {
	mu       sync.RWMutex
	services map[netip.Addr][]*model.Service // a slice is never changed, so readers may keep it
}

func newAddressIndex() *addressIndex {
	return &addressIndex{services: map[netip.Addr][]*model.Service{}}
}

// update replaces one version of a Service with the next. Either may be nil.
func (x *addressIndex) update(before, after *model.Service) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if before != nil {
		for _, addr := range before.Addresses {
			rest := slices.DeleteFunc(slices.Clone(x.services[addr]), func(s *model.Service) bool { return s.Key == before.Key })
			if x.services[addr] = rest; len(rest) == 0 {
				delete(x.services, addr)
			}
		}
	}
	if after != nil {
		for _, addr := range after.Addresses {
			all := x.services[addr]
			i, _ := slices.BinarySearchFunc(all, after.Key, func(s *model.Service, key model.Key) int { return s.Compare(key) })
			x.services[addr] = slices.Insert(slices.Clip(all), i, after)
		}
	}
}

// At returns the Services on an address, sorted by key.
func (x *addressIndex) At(addr netip.Addr) []*model.Service {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.services[addr]
}

// within returns the Services that have an address in the set; some maybe twice. Its
// cost follows the size of the set or of the index, whichever is smaller.
func (x *addressIndex) within(set *netipx.IPSet) []*model.Service {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if found, ok := x.walk(set); ok {
		return found
	}
	var found []*model.Service
	for addr, services := range x.services {
		if set.Contains(addr) {
			found = append(found, services...)
		}
	}
	return found
}

// walk gives up if the set is larger than the index.
func (x *addressIndex) walk(set *netipx.IPSet) (found []*model.Service, ok bool) {
	budget := len(x.services)
	for _, r := range set.Ranges() {
		for addr := r.From(); r.Contains(addr); addr = addr.Next() {
			if budget--; budget < 0 {
				return nil, false
			}
			found = append(found, x.services[addr]...)
		}
	}
	return found, true
}
