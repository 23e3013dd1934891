package route

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unique"
)

// Limits on what one advertisement may ask for.
const (
	MaxCommunities = 63
	MaxPrepend     = 32
)

// Path spells out a route's attributes. NewAttributes turns it into the stored form.
type Path struct {
	// LocalPref is sent over iBGP only. Zero means unset, and is sent as 100.
	LocalPref uint32
	// Communities may mix standard and large ones, in any order.
	Communities []Community
	// MED is the multi-exit discriminator. It is sent if HasMED is true.
	MED    uint32
	HasMED bool
	// Prepend is how many more times our AS appears in the path, over eBGP only.
	Prepend uint8
	// Weight, if not zero, is sent as a link bandwidth of that many Mbit/s.
	Weight uint32
}

// Attributes is an interned Path: it is the size of a pointer, and equal paths
// compare equal with ==. The zero value is a route with nothing special.
type Attributes struct {
	handle unique.Handle[packedPath]
}

// packedPath is a Path that can be a map key.
type packedPath struct {
	communities string // sorted and distinct, packedCommunitySize bytes each
	localPref   uint32
	med         uint32
	weight      uint32
	hasMED      bool
	prepend     uint8
}

const packedCommunitySize = 13

// NewAttributes interns p.
func NewAttributes(p Path) Attributes {
	var packed []byte
	for _, c := range slices.Compact(slices.SortedFunc(slices.Values(p.Communities), Community.Compare)) {
		kind := byte(0)
		if c.large {
			kind = 1
		}
		packed = append(packed, kind)
		for _, part := range c.parts {
			packed = binary.BigEndian.AppendUint32(packed, part)
		}
	}
	if !p.HasMED {
		p.MED = 0
	}
	return intern(packedPath{string(packed), p.LocalPref, p.MED, p.Weight, p.HasMED, p.Prepend})
}

func intern(p packedPath) Attributes {
	if p == (packedPath{}) {
		return Attributes{}
	}
	return Attributes{unique.Make(p)}
}

func (a Attributes) packed() packedPath {
	if a == (Attributes{}) {
		return packedPath{}
	}
	return a.handle.Value()
}

// Path spells a out again, with its communities sorted.
func (a Attributes) Path() Path {
	p := a.packed()
	path := Path{LocalPref: p.localPref, MED: p.med, HasMED: p.hasMED, Prepend: p.prepend, Weight: p.weight}
	for b := range slices.Chunk([]byte(p.communities), packedCommunitySize) {
		c := Community{large: b[0] == 1}
		for i := range c.parts {
			c.parts[i] = binary.BigEndian.Uint32(b[1+4*i:])
		}
		path.Communities = append(path.Communities, c)
	}
	return path
}

// Equal reports whether a == b.
func (a Attributes) Equal(b Attributes) bool { return a == b }

// WithWeight returns a with its Weight replaced.
func (a Attributes) WithWeight(weight uint32) Attributes {
	p := a.packed()
	p.weight = weight
	return intern(p)
}

// Merge gives the attributes of a prefix that two advertisements cover. Communities are
// united. Any other attribute comes from the one that sets it; if both do, the value that
// attracts more traffic wins. The order of merging does not matter.
func (a Attributes) Merge(b Attributes) Attributes {
	switch {
	case a == b || b == Attributes{}:
		return a
	case a == Attributes{}:
		return b
	}
	p, q := a.Path(), b.Path()
	p.Communities = append(p.Communities, q.Communities...)
	p.LocalPref = max(p.LocalPref, q.LocalPref)
	p.Weight = max(p.Weight, q.Weight)
	if q.HasMED && (!p.HasMED || q.MED < p.MED) {
		p.MED, p.HasMED = q.MED, true
	}
	if q.Prepend != 0 && (p.Prepend == 0 || q.Prepend < p.Prepend) {
		p.Prepend = q.Prepend
	}
	return NewAttributes(p)
}

// String lists the attributes that are set, and is empty if none is.
func (a Attributes) String() string {
	p := a.Path()
	var parts []string
	if p.LocalPref != 0 {
		parts = append(parts, fmt.Sprintf("local preference %d", p.LocalPref))
	}
	if p.HasMED {
		parts = append(parts, fmt.Sprintf("MED %d", p.MED))
	}
	if p.Prepend != 0 {
		parts = append(parts, fmt.Sprintf("prepend %d", p.Prepend))
	}
	if p.Weight != 0 {
		parts = append(parts, fmt.Sprintf("weight %d", p.Weight))
	}
	if len(p.Communities) > 0 {
		parts = append(parts, fmt.Sprintf("communities %v", p.Communities))
	}
	return strings.Join(parts, ", ")
}
