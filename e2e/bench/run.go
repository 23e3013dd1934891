package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
)

// Run is one case on one implementation. It ends at a Ctrl-C.
type Run struct {
	context.Context
	// Trials is how often to repeat a measurement that varies.
	Trials int
	// Other is true while another implementation is measured in Herald's place.
	Other bool

	name, other string
	otherMax    int
	scale       float64
	results     *results
	labs        []*lab.Lab
}

// Lab starts a lab with the implementation being measured. It is closed when the case
// ends, unless the case does that sooner.
func (r *Run) Lab(opts lab.Options) (*lab.Lab, error) {
	opts.Other = r.other
	l, err := lab.Start(r, opts)
	if err == nil {
		r.labs = append(r.labs, l)
	}
	return l, err
}

// Size scales a count by -scale.
func (r *Run) Size(full int) int { return int(math.Ceil(float64(full) * r.scale)) }

// tooMany reports, and says, that the other implementation is to be spared this many Services.
func (r *Run) tooMany(services int) bool {
	spared := r.Other && services > r.otherMax
	if spared {
		r.Progress("leaving out %d Services, which is more than -other-max", services)
	}
	return spared
}

// Period scales a long duration by -scale.
func (r *Run) Period(full time.Duration) time.Duration { return time.Duration(float64(full) * r.scale) }

// Progress tells the user what is going on.
func (r *Run) Progress(format string, args ...any) {
	name := r.name
	if r.Other {
		name += " (" + filepath.Base(r.other) + ")"
	}
	fmt.Fprintf(os.Stderr, "%7s  %s: %s\n", time.Since(r.results.Started).Round(time.Second), name, fmt.Sprintf(format, args...))
}

// Report adds a row to the table. Rows of both implementations with one name are put side by side.
func (r *Run) Report(row Row) {
	r.Progress("%s: %s", row.Name, row.Value)
	r.results.add(r.name, r.Other, row)
}

func (r *Run) finish(err error) {
	for _, l := range r.labs {
		if err != nil && r.Err() == nil && l.Context().Err() == nil {
			fmt.Fprint(os.Stderr, l.LogTails(10))
		}
		err = errors.Join(err, l.Panics(), l.Close())
	}
	if err != nil && r.Err() == nil {
		r.Progress("failed: %v", err)
		r.results.Errors = append(r.results.Errors, caseError{Case: r.name, Other: r.Other, Error: err.Error()})
	}
}
