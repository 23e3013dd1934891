// Bench measures Herald in the lab against its targets, and prints one table.
//
// A file adds cases by calling register from its init function.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Case is a group of measurements that share their set-up.
type Case struct {
	// Name is "area/what", such as "layer2/node-dies".
	Name string
	// HeraldOnly leaves the case out for another implementation.
	HeraldOnly bool
	// FullOnly leaves the case out of the default set, which must stay short.
	FullOnly bool
	// Run is called once for each implementation.
	Run func(*Run) error
}

var cases []Case

func register(more ...Case) { cases = append(cases, more...) }

type settings struct {
	pick, skip  *regexp.Regexp
	trials      int
	otherMax    int
	scale       float64
	other, json string
	list, full  bool
}

func main() {
	s := settings{skip: regexp.MustCompile("^$")}
	flag.Func("run", "run the cases of the full set whose names match this `regexp`", compileInto(&s.pick))
	flag.Func("skip", "leave out the cases whose names match this `regexp`", compileInto(&s.skip))
	flag.IntVar(&s.trials, "trials", 10, "how often to repeat a measurement that varies")
	flag.Float64Var(&s.scale, "scale", 1, "shrink counts and durations by this `factor` to try a case out; it then gets no verdict")
	flag.StringVar(&s.other, "other", "", "also measure the implementation in this `folder`: controller, speaker and crds/*.yaml, with MetalLB's flags")
	flag.IntVar(&s.otherMax, "other-max", 10000, "leave the other implementation out of cases with more Services than this `count`")
	flag.StringVar(&s.json, "json", "bench.json", "write the results to this `file` too")
	flag.BoolVar(&s.full, "full", false, "run the full set of cases, which takes about an hour")
	flag.BoolVar(&s.list, "list", false, "list the cases and exit")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compileInto(re **regexp.Regexp) func(string) error {
	return func(text string) (err error) {
		*re, err = regexp.Compile(text)
		return err
	}
}

func (s settings) run(ctx context.Context) error {
	var picked []Case
	var fullOnly []string
	for _, c := range cases {
		switch {
		case s.skip.MatchString(c.Name), s.pick != nil && !s.pick.MatchString(c.Name):
		case c.FullOnly && !s.full && s.pick == nil:
			fullOnly = append(fullOnly, c.Name)
		default:
			picked = append(picked, c)
		}
	}
	if len(fullOnly) > 0 {
		fmt.Fprintln(os.Stderr, "Left out without -full:", strings.Join(fullOnly, ", "))
	}
	slices.SortStableFunc(picked, func(a, b Case) int { return strings.Compare(area(a), area(b)) })
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; pick cases with -run", flag.Arg(0))
	case s.trials < 1 || s.scale <= 0 || s.scale > 1:
		return errors.New("-trials must be at least 1, and -scale above 0 and at most 1")
	case len(picked) == 0:
		return errors.New("no case matches; -full -list shows their names")
	case s.list:
		for _, c := range picked {
			fmt.Println(c.Name)
		}
		return nil
	}
	results := newResults(s)
	implementations := []string{""}
	if s.other != "" {
		implementations = append(implementations, s.other)
	}
	for i, c := range picked {
		for _, other := range implementations {
			if ctx.Err() == nil && (other == "" || !c.HeraldOnly) {
				r := &Run{Context: ctx, Trials: s.trials, Other: other != "", name: c.Name, other: other, otherMax: s.otherMax, scale: s.scale, results: results}
				if s.scale != 1 {
					r.name += fmt.Sprintf(" scaled by %g", s.scale)
				}
				r.Progress("case %d of %d", i+1, len(picked))
				r.finish(c.Run(r))
			}
		}
		// A run takes long, and should keep its results if it is cut short.
		if err := results.writeJSON(s.json); err != nil {
			return err
		}
	}
	results.print(os.Stdout)
	return errors.Join(ctx.Err(), results.failures())
}

func area(c Case) string {
	name, _, _ := strings.Cut(c.Name, "/")
	return name
}
