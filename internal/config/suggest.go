package config

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// Suggest returns the candidate that a misspelt word most likely stands for, or "" if
// none is close. Of keys such as metallb.io/address-pool, the part after the slash counts most.
func Suggest(word string, candidates []string) string {
	const longest = 320 // more than any name or key
	if len(word) > longest {
		return ""
	}
	prefix, name := splitKey(word)
	best, bestScore := "", 0
	for _, candidate := range candidates {
		otherPrefix, other := splitKey(candidate)
		if a, b := digits(name), digits(other); a != "" && b != "" && a != b {
			continue // rack3 is no misspelling of rack1, nor ipv6 of ipv4
		}
		allowed := min(max(1, len(other)/4), 3)
		edits := allowed + 1
		if len(name)-len(other) <= allowed && len(other)-len(name) <= allowed {
			edits = distance(name, other, allowed)
		}
		cutShort := len(name) >= 4 && 2*len(name) >= len(other) && strings.HasPrefix(other, name)
		if edits > allowed && !cutShort || edits >= len(other) {
			continue
		}
		score := 2 * edits
		if prefix != otherPrefix {
			score++
		}
		if best == "" || score < bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

// DidYouMean returns `; did you mean "x"?` for the end of a message, or "" if Suggest finds nothing.
func DidYouMean(word string, candidates []string) string {
	if found := Suggest(word, candidates); found != "" {
		return "; did you mean " + quote(found) + "?"
	}
	return ""
}

// didYouMean is DidYouMean among names from the configuration, of which there may be thousands.
// So only the first few that are missing get a suggestion.
func (r *report) didYouMean(word string, names iter.Seq[string]) string {
	const maxSearches = 50
	if *r.searches++; *r.searches > maxSearches {
		return ""
	}
	return DidYouMean(word, slices.Sorted(names))
}

func digits(name string) string {
	return strings.TrimLeft(strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return r
		}
		return -1
	}, name), "0")
}

var separators = strings.NewReplacer("-", "", "_", "")

// splitKey also drops what people vary freely: case, and dashes in the name.
func splitKey(key string) (prefix, name string) {
	key = strings.ToLower(key)
	i := strings.LastIndexByte(key, '/') + 1
	return key[:i], separators.Replace(key[i:])
}

// distance counts the insertions, deletions, substitutions and swaps of neighbours that turn a into b.
// Past limit, it returns some greater number.
func distance(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			substitution := last[j]
			if a[i] != b[j] {
				substitution++
			}
			row[j+1] = min(substitution, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		if slices.Min(row) > limit {
			return limit + 1
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
