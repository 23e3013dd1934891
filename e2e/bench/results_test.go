package main

import (
	"testing"
	"time"
)

func TestVerdicts(t *testing.T) {
	limit := atMost(took(time.Second))
	relative := Target{Max: limit.Max, MaxTimesOther: 2}
	for _, tt := range []struct {
		name   string
		scale  float64
		herald Quantity
		other  time.Duration
		target Target
		want   verdict
	}{
		{"at the bound", 1, took(time.Second), 0, limit, met},
		{"past the bound", 1, took(1001 * time.Millisecond), 0, limit, missed},
		{"given up", 1, gaveUpAfter(time.Second), 0, limit, missed},
		{"below a minimum", 1, times(0.9), 0, atLeast(times(1)), missed},
		{"no target", 1, took(time.Hour), 0, Target{}, ""},
		{"scaled down", 0.1, took(time.Millisecond), 0, limit, ""},
		{"nothing to compare with", 1, took(time.Second), 0, relative, met},
		{"slower than the other allows", 1, took(time.Second), 400 * time.Millisecond, relative, missed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			rs := &results{Scale: tt.scale}
			rs.add("case", false, Row{Name: "row", Value: tt.herald, Target: tt.target})
			if tt.other > 0 {
				rs.add("case", true, Row{Name: "row", Value: took(tt.other)})
			}
			if got := rs.Lines[0].Verdict; got != tt.want || (rs.failures() != nil) != (got == missed) {
				t.Errorf("verdict %q with the error %v, want %q", got, rs.failures(), tt.want)
			}
		})
	}
}
