package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/herald-lb/herald/e2e/lab"
)

// minSamples is how many rounds a process must have lived through for its trend to be checked.
const minSamples = 6

// watched are the series that must stay flat, and how far each may rise. The collector
// sets its goal from the live heap, so that shows a leak without the garbage's noise.
var watched = []struct {
	series string
	slack  float64
}{
	{"go_goroutines", 10},
	{"process_open_fds", 5},
	{"go_memstats_next_gc_bytes", 6 << 20},
	{"process_resident_memory_bytes", 16 << 20},
}

// usageSamples holds a sample of each watched series after each round, for each process in each role.
type usageSamples map[string][][]float64

func (g usageSamples) sample(l *lab.Lab) error {
	leader, err := l.Leader()
	if err != nil {
		return err
	}
	for _, p := range l.Programs() {
		metrics, err := p.Metrics()
		if err != nil {
			return fmt.Errorf("scraping %s: %w", p.Name, err)
		}
		name := fmt.Sprintf("%s, process %d", p.Name, p.PID())
		if p == leader {
			name += ", leading"
		}
		var sample []float64
		for _, w := range watched {
			if len(metrics.Select(w.series)) == 0 {
				return fmt.Errorf("%s has no series %s", p.Name, w.series)
			}
			sample = append(sample, metrics.Sum(w.series))
		}
		g[name] = append(g[name], sample)
	}
	return nil
}

// checkFlat compares the lowest value in the first third of each life with that in the last third.
func (g usageSamples) checkFlat(logf func(string, ...any)) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(g)) {
		samples := g[name]
		if len(samples) < minSamples {
			continue
		}
		line := fmt.Sprintf("%s, over %d rounds:", name, len(samples))
		for i, w := range watched {
			lowest := func(part [][]float64) float64 {
				return slices.MinFunc(part, func(a, b []float64) int { return cmp.Compare(a[i], b[i]) })[i]
			}
			third := len(samples) / 3
			first, last := lowest(samples[:third]), lowest(samples[len(samples)-third:])
			line += fmt.Sprintf(" %s %.0f to %.0f;", w.series, first, last)
			if last > first+w.slack {
				errs = append(errs, fmt.Errorf("%s: %s rose from %.0f to %.0f", name, w.series, first, last))
			}
		}
		logf("%s", strings.TrimSuffix(line, ";"))
	}
	return errors.Join(errs...)
}
