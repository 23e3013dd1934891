package reachability

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxListed and maxQuoted keep a condition's message short whatever the input.
	maxListed = 6
	maxQuoted = 400 // bytes of a speaker's own words
)

// Finding is a reason with its explanation.
type Finding struct {
	Reason Reason
	// Text begins in lower case and has no final full stop.
	Text string
}

func findingf(reason Reason, format string, args ...any) Finding {
	return Finding{reason, fmt.Sprintf(format, args...)}
}

// nearer returns the obstacle that is nearer to success; a, if they are level.
func nearer(a, b Finding) Finding {
	if slices.Index(Reasons, b.Reason) > slices.Index(Reasons, a.Reason) {
		return b
	}
	return a
}

// list joins items as a sentence does.
func list(items []string) string {
	switch n := len(items); {
	case n == 0:
		return "none"
	case n == 1:
		return items[0]
	case n > maxListed:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed-1], ", "), n-maxListed+1)
	default:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
}

func quoted(names []string) string {
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = strconv.Quote(name)
	}
	return list(items)
}

// plain makes text from a report fit for a terminal. Some of it came from a router.
func plain(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, strings.TrimSuffix(text, "."))
}
