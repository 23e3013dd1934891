package config

import (
	"iter"
	"net/netip"
	"slices"
)

// Grant is a Service's own record that the controller gave it an address from a pool.
// Grants make up for a Memory that has been deleted, damaged or replaced by an older copy.
type Grant struct {
	Addr netip.Addr
	Pool string
	// AdvertisedAs is what Origin.AdvertisedAs returned when the record was written.
	AdvertisedAs []PoolIdentity
}

// WithGrants returns the Memory with the grants that Build is to find a range for. They are not part of its Data.
func (m Memory) WithGrants(grants iter.Seq[Grant]) Memory {
	m.grants = grants
	return m
}

// AdvertisedAs returns the pools whose advertisements cover the range, its own first.
// It returns nil if all that follows from the pool's name.
func (o Origin) AdvertisedAs() []PoolIdentity {
	if len(o.formerly) == 0 && (!o.Retired || len(o.pool.Labels) == 0) {
		return nil
	}
	return o.identities()
}

// addGrants completes the known ranges, so that each granted address is in one, as part of the pool that granted it.
func (b *builder) addGrants(known []Origin) []Origin {
	grants := b.memory.grants
	if grants == nil {
		return known
	}
	b.memory.grants = nil // or the Config would keep the Services in memory

	var mended, forgotten []Origin
	for g := range grants {
		var stored provenance
		if found := overlapping(known, single(g.Addr)); len(found) > 0 {
			stored = found[0].provenance
		} else if o, ok := b.previous.Locate(g.Addr); ok {
			stored, forgotten = o.provenance, append(forgotten, o)
		}
		if p, differs := stored.with(b.identitiesOf(g)); differs {
			mended = append(mended, record(single(g.Addr), p))
		}
	}
	return layOver(mended, layOver(known, forgotten))
}

// identitiesOf takes the labels that a grant lacks from what this process knows of the address.
func (b *builder) identitiesOf(g Grant) []PoolIdentity {
	if len(g.AdvertisedAs) > 0 {
		return slices.Clone(g.AdvertisedAs)
	}
	if o, _ := b.previous.Locate(g.Addr); o.Retired && o.Pool == g.Pool {
		return o.identities()
	}
	return []PoolIdentity{{Name: g.Pool}}
}

// with puts the pools that p lacks before its own, and reports whether there were any.
func (p provenance) with(ids []PoolIdentity) (provenance, bool) {
	var own []PoolIdentity
	if p.pool.Name != "" {
		own = p.identities()
	}
	ids = slices.DeleteFunc(ids, func(id PoolIdentity) bool {
		return slices.ContainsFunc(own, func(o PoolIdentity) bool { return o.Equal(id) || o.Name == id.Name && len(id.Labels) == 0 })
	})
	if len(ids) == 0 {
		return p, false
	}
	return provenance{ids[0], append(ids[1:], own...)}, true
}

// layOver returns top and the parts of below that it does not cover, sorted. In each list, ranges are equal or disjoint.
func layOver(top, below []Origin) []Origin {
	distinct := func(list []Origin) []Origin {
		return slices.CompactFunc(slices.SortedFunc(slices.Values(list), byAddress), func(a, b Origin) bool { return a.Range == b.Range })
	}
	top = distinct(top)
	all := slices.Clone(top)
	for _, rec := range distinct(below) {
		for _, r := range gaps(top, rec.Range) {
			all = append(all, record(r, rec.provenance))
		}
	}
	return distinct(all)
}
