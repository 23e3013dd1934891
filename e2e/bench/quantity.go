package main

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Quantity is a measured or wanted amount.
type Quantity struct {
	Value float64 `json:"value"`
	Unit  string  `json:"unit,omitempty"`
	// Exceeded is true if the wait was given up at Value, so that the truth is more.
	Exceeded bool `json:"exceeded,omitempty"`
}

func took(d time.Duration) Quantity { return Quantity{Value: d.Seconds(), Unit: "s"} }

func gaveUpAfter(d time.Duration) Quantity {
	return Quantity{Value: d.Seconds(), Unit: "s", Exceeded: true}
}

func mebibytes(bytes int64) Quantity { return Quantity{Value: float64(bytes) / (1 << 20), Unit: "MiB"} }

func count[N int | float64](n N) Quantity { return Quantity{Value: float64(n)} }

func times(ratio float64) Quantity { return Quantity{Value: ratio, Unit: "times"} }

// String gives about three digits.
func (q Quantity) String() string {
	value, unit := q.Value, q.Unit
	if unit == "s" && value != 0 {
		switch size := math.Abs(value); {
		case size < 1e-3:
			value, unit = value*1e6, "µs"
		case size < 1:
			value, unit = value*1e3, "ms"
		}
	}
	text := strconv.FormatFloat(value, 'g', 3, 64)
	if math.Abs(value) >= 100 {
		text = strconv.FormatFloat(value, 'f', 0, 64)
	}
	if q.Exceeded {
		text = "over " + text
	}
	return strings.TrimSpace(text + " " + unit)
}

// median returns the middle sample, or the higher of the middle two.
func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// Target is a bound on a row's value. The zero value is none.
type Target struct {
	Min *Quantity `json:"min,omitempty"`
	Max *Quantity `json:"max,omitempty"`
	// MaxTimesOther, if another implementation was measured, replaces Max by this multiple
	// of its value in the row named OtherRow, or else in the same row.
	MaxTimesOther float64 `json:"-"`
	OtherRow      string  `json:"-"`
}

func atMost(q Quantity) Target { return Target{Max: &q} }

func atLeast(q Quantity) Target { return Target{Min: &q} }

func (t Target) metBy(q Quantity) bool {
	return (t.Min == nil || q.Value >= t.Min.Value) && (t.Max == nil || (!q.Exceeded && q.Value <= t.Max.Value))
}

// String gives the bounds.
func (t Target) String() string {
	var bounds []string
	if t.Min != nil {
		bounds = append(bounds, "≥ "+t.Min.String())
	}
	if t.Max != nil {
		bounds = append(bounds, "≤ "+t.Max.String())
	}
	return strings.Join(bounds, ", ")
}
