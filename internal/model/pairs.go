package model

import (
	"cmp"
	"iter"
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
)

// intern lets the many objects that repeat a short string share one copy of it.
func intern[S ~string](s S) S { return S(unique.Make(string(s)).Value()) }

// Pairs is a set of labels or annotations, sorted by key. It takes a fraction of
// a small map's memory, and label selectors accept it.
type Pairs []Pair

// Pair is one label or annotation.
type Pair struct{ Key, Value string }

var _ labels.Labels = Pairs(nil)

// NewPairs copies a map.
func NewPairs(m map[string]string) Pairs { return newPairsIf(m, func(string) bool { return true }) }

func newPairsIf(m map[string]string, keep func(key string) bool) Pairs {
	var out Pairs
	for k, v := range m {
		if keep(k) {
			out = append(out, Pair{intern(k), v})
		}
	}
	slices.SortFunc(out, func(a, b Pair) int { return cmp.Compare(a.Key, b.Key) })
	return out
}

// Lookup returns the value of a key, and whether the key is present.
func (p Pairs) Lookup(key string) (string, bool) {
	for _, pair := range p {
		if pair.Key == key {
			return pair.Value, true
		}
	}
	return "", false
}

// Has reports whether the key is present.
func (p Pairs) Has(key string) bool { _, ok := p.Lookup(key); return ok }

// Get returns the value of a key, or "" if it is absent.
func (p Pairs) Get(key string) string { v, _ := p.Lookup(key); return v }

// All yields the pairs in key order.
func (p Pairs) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, pair := range p {
			if !yield(pair.Key, pair.Value) {
				return
			}
		}
	}
}
