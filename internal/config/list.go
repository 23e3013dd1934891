package config

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Limits on lists. The CRDs state the same ones.
const (
	maxAddresses  = 4096
	maxNames      = 4096
	maxNamespaces = 10000
	maxSelectors  = 1024
	maxAliases    = 1024
	maxEntryBytes = 256 // of one entry of a pool
)

// SplitList splits a list as people type it: at commas, semicolons and white space.
// Empty items are dropped, as are the brackets and quotes of a list written as JSON or YAML.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;[]"'`, r) })
}

// ParseBool reads the value of an annotation that switches something on or off.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf(`%s is neither "true" nor "false"`, quote(text))
}

// reference is a name in a list, with the field that it was written in.
type reference struct{ name, field string }

// names reads a list of names and drops repeats.
func (r *report) names(field string, entries []string, limit int) []reference {
	if !r.fits(field, len(entries), limit) {
		return nil
	}
	var out []reference
	seen := map[string]bool{}
	for i, entry := range entries {
		at, items := index(field, i), SplitList(entry)
		switch {
		case len(items) == 0:
			r.warnf(at, "is empty; remove it")
		case len(items) > 1:
			r.beyondMetalLB(at, "%s holds %d names; give each an entry of its own", quote(entry), len(items))
		case items[0] != entry:
			r.beyondMetalLB(at, "%s is read as %s", quote(entry), quote(items[0]))
		}
		for _, name := range items {
			if seen[name] {
				r.beyondMetalLB(at, "%s is listed twice; remove one", quote(name))
				continue
			}
			seen[name] = true
			out = append(out, reference{name, at})
		}
	}
	// An empty list means "all", which a template that expanded to nothing did not ask for.
	if len(out) == 0 && len(entries) > 0 {
		r.errorf(field, "holds only empty entries; name something, or remove the list to mean all")
	}
	if !r.fits(field, len(out), limit) {
		return nil
	}
	return out
}

func sortedNames(refs []reference) []string {
	var names []string
	for _, ref := range refs {
		names = append(names, ref.name)
	}
	slices.Sort(names)
	return names
}

func hasName(sorted []string, name string) bool {
	_, ok := slices.BinarySearch(sorted, name)
	return ok
}
