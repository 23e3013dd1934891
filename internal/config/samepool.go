package config

import "net/netip"

// SamePool reports whether two addresses are of one pool and family. What a pool has
// retired is apart from what it has now.
func (c *Config) SamePool(a, b netip.Addr) bool {
	x, okX := c.Locate(a)
	y, okY := c.Locate(b)
	return okX && okY && a.Is4() == b.Is4() && x.Pool == y.Pool && x.Retired == y.Retired
}
