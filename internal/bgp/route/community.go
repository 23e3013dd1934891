package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Community is a standard (RFC 1997) or large (RFC 8092) community.
type Community struct {
	large bool
	parts [3]uint32 // a standard community has two, of 16 bits each
}

// Standard returns the community asn:value.
func Standard(asn, value uint16) Community {
	return Community{parts: [3]uint32{uint32(asn), uint32(value)}}
}

// Large returns the community large:asn:first:second.
func Large(asn, first, second uint32) Community {
	return Community{large: true, parts: [3]uint32{asn, first, second}}
}

// GracefulShutdown asks routers to prefer any other path (RFC 8326).
var GracefulShutdown = Standard(0xffff, 0)

// wellKnown has IANA's names, and the other names that routers' manuals use for them.
var wellKnown = map[string]Community{
	"graceful-shutdown":   GracefulShutdown,
	"accept-own":          Standard(0xffff, 1),
	"llgr-stale":          Standard(0xffff, 6),
	"no-llgr":             Standard(0xffff, 7),
	"blackhole":           Standard(0xffff, 666),
	"no-export":           Standard(0xffff, 0xff01),
	"no-advertise":        Standard(0xffff, 0xff02),
	"no-export-subconfed": Standard(0xffff, 0xff03),
	"local-as":            Standard(0xffff, 0xff03),
	"no-peer":             Standard(0xffff, 0xff04),
	"nopeer":              Standard(0xffff, 0xff04),
}

// WellKnownCommunities lists the names that ParseCommunity accepts.
func WellKnownCommunities() []string { return slices.Sorted(maps.Keys(wellKnown)) }

// ParseCommunity reads "64512:100", "large:64512:1:2" or a well-known name such as
// "no-export". Case and surrounding spaces do not matter, and "_" may stand for "-".
func ParseCommunity(text string) (Community, error) {
	s := strings.ToLower(strings.TrimSpace(text))
	if c, ok := wellKnown[strings.ReplaceAll(s, "_", "-")]; ok {
		return c, nil
	}
	s, large := strings.CutPrefix(s, "large:")
	fields := strings.SplitN(s, ":", 4)
	c := Community{large: large}
	malformed := fmt.Errorf("community %.64q: want a form such as 64512:100, large:64512:1:2 or no-export", text)
	if len(fields) < 2 || len(fields) > 3 || large && len(fields) == 2 {
		return Community{}, malformed
	}
	for i, field := range fields {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, 32)
		if err != nil {
			return Community{}, malformed
		}
		c.parts[i] = uint32(n)
	}
	switch {
	case large:
	case len(fields) == 3:
		c.large = true
		return Community{}, fmt.Errorf("community %.64q: write a large community as %s", text, c)
	case c.parts[0] > 0xffff || c.parts[1] > 0xffff:
		return Community{}, fmt.Errorf("community %.64q: each part must be at most 65535; for bigger numbers use a large community, such as %s",
			text, Large(c.parts[0], 0, c.parts[1]))
	}
	return c, nil
}

// String gives the numeric form that ParseCommunity reads.
func (c Community) String() string {
	if c.large {
		return fmt.Sprintf("large:%d:%d:%d", c.parts[0], c.parts[1], c.parts[2])
	}
	return fmt.Sprintf("%d:%d", c.parts[0], c.parts[1])
}

// Compare orders communities by number, standard ones first.
func (c Community) Compare(d Community) int {
	size := func(c Community) int {
		if c.large {
			return 12
		}
		return 4
	}
	return cmp.Or(cmp.Compare(size(c), size(d)), slices.Compare(c.parts[:], d.parts[:]))
}

// Parts returns the three numbers of a large community, or the two of a standard one.
func (c Community) Parts() (parts [3]uint32, large bool) { return c.parts, c.large }
