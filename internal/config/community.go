package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/bgp/route"
)

// aliases are the names that Community objects define.
type aliases map[string]alias

type alias struct {
	value  route.Community
	object string
	broken bool // such an alias must not fall back to the well-known name that it hides
}

// readAliases lets the oldest object define a name.
func (b *builder) readAliases(objs []*v1beta1.Community) aliases {
	all := aliases{}
	for _, obj := range byAge(objs) {
		r := b.begin(KindCommunity, obj)
		if !r.fits("spec.communities", len(obj.Spec.Communities), maxAliases) {
			continue
		}
		r.effect = AliasIgnored
		for i, entry := range obj.Spec.Communities {
			field, name := index("spec.communities", i), strings.TrimSpace(entry.Name)
			value, err := r.community(field+".value", entry.Value)
			earlier, defined := all[name]
			switch {
			case name == "":
				r.errorf(field+".name", "is empty; give the alias a name")
			case err != nil:
				r.errorf(field+".value", "%v", err)
				if !defined {
					all[name] = alias{object: obj.Name, broken: true}
				}
			case !defined || earlier.broken:
				all[name] = alias{value: value, object: obj.Name}
			case earlier.value == value:
				r.beyondMetalLB(field+".name", "%s is already defined in Community %s; remove one", quote(name), quote(earlier.object))
			default:
				r.errorf(field+".name", "%s already stands for %s in Community %s; rename one", quote(name), earlier.value, quote(earlier.object))
			}
		}
	}
	return all
}

// community reads a literal or a well-known name.
func (r *report) community(field, text string) (route.Community, error) {
	c, err := route.ParseCommunity(text)
	if err == nil && strings.Trim(strings.TrimPrefix(text, "large:"), "0123456789:") != "" {
		r.beyondMetalLB(field, "%s is read as %s", quote(text), c)
	}
	return c, err
}

// resolve reads an advertisement's communities. One that is unknown is an error, since a
// route that lacks it may travel further than was meant.
func (all aliases) resolve(r *report, entries []string) []route.Community {
	const field, maxEntries = "spec.communities", 256
	if !r.fits(field, len(entries), maxEntries) {
		return nil
	}
	var out []route.Community
	seen := map[string]bool{}
	for i, entry := range entries {
		at, items := index(field, i), []string{strings.TrimSpace(entry)}
		if _, isAlias := all[items[0]]; !isAlias {
			if items = SplitList(entry); len(items) != 1 || items[0] != entry {
				r.beyondMetalLB(at, "%s is not one community; give each an entry of its own, with no padding", quote(entry))
			}
		}
		for _, item := range items {
			if seen[item] {
				r.beyondMetalLB(at, "%s is listed twice; remove one", quote(item))
			} else if c, ok := all.lookUp(r, at, item); ok && !slices.Contains(out, c) {
				out = append(out, c)
			}
			seen[item] = true
			if len(out) > route.MaxCommunities || len(r.errors) == maxFaults {
				r.errorf(field, "lists more than %d communities; remove some", route.MaxCommunities)
				return nil
			}
		}
	}
	return out
}

func (all aliases) lookUp(r *report, field, text string) (route.Community, bool) {
	if a, ok := all[text]; ok {
		if a.broken {
			r.errorf(field, "the alias %s has a bad value; mend it in Community %s", quote(text), quote(a.object))
		}
		return a.value, !a.broken
	}
	c, err := r.community(field, text)
	switch {
	case err == nil:
	case strings.Contains(text, ":"):
		r.errorf(field, "%v", err)
	default:
		hint := cmp.Or(r.didYouMean(text, maps.Keys(all)), DidYouMean(text, route.WellKnownCommunities()))
		r.danglingf(field, "%s is not a community such as 64512:100, a well-known name, or an alias that a Community defines%s", quote(text), hint)
	}
	return c, err == nil
}
