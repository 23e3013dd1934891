package allocator

import (
	"container/list"
	"net/netip"

	"github.com/herald-lb/herald/internal/model"
)

// maxFreed bounds how many freed addresses of one range set are remembered as such.
const maxFreed = 10000

// freedAddresses were in use and are not now. They are handed out again only when no fresh
// one is left, since DNS records and firewall rules may still name them.
type freedAddresses struct {
	byAddr  map[netip.Addr]*list.Element // of rangeSet.freed
	byOwner map[serviceFamily]netip.Addr
}

type freedAddress struct {
	addr  netip.Addr
	owner model.Key // the Service that was deleted with it, if any
	set   *rangeSet
}

// serviceFamily names one family of one Service.
type serviceFamily struct {
	service model.Key
	family  model.Family
}

// add puts an address at the end of its range set's line.
func (x freedAddresses) add(s *rangeSet, addr netip.Addr, owner model.Key) {
	x.byAddr[addr] = s.freed.PushBack(freedAddress{addr, owner, s})
	if owner != (model.Key{}) {
		x.byOwner[serviceFamily{owner, model.FamilyOf(addr)}] = addr
	}
	if s.freed.Len() > maxFreed {
		x.remove(freedAt(s.freed.Front()).addr)
		s.missed = true
	}
}

func (x freedAddresses) remove(addr netip.Addr) {
	el := x.byAddr[addr]
	if el == nil {
		return
	}
	f := freedAt(el)
	f.set.freed.Remove(el)
	delete(x.byAddr, addr)
	if o := (serviceFamily{f.owner, model.FamilyOf(addr)}); x.byOwner[o] == addr {
		delete(x.byOwner, o)
	}
}

// move hands the freed addresses of a range set that is gone to those that have them now.
func (x freedAddresses) move(from *rangeSet, rangeSetOf func(netip.Addr) *rangeSet) {
	for from.freed.Len() > 0 {
		f := freedAt(from.freed.Front())
		x.remove(f.addr)
		if to := rangeSetOf(f.addr); to != nil {
			x.add(to, f.addr, f.owner)
		}
	}
}

func freedAt(el *list.Element) freedAddress {
	f, _ := el.Value.(freedAddress)
	return f
}
