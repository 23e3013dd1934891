package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// Row is one measurement.
type Row struct {
	// Name is unique within the case, and the same for every implementation.
	Name   string
	Value  Quantity
	Target Target
	// Beside are other figures from the same run, by name, such as the floor or keepalived's.
	Beside map[string]Quantity
}

type results struct {
	Started time.Time   `json:"started"`
	Machine string      `json:"machine"`
	Other   string      `json:"other,omitempty"`
	Trials  int         `json:"trials"`
	Scale   float64     `json:"scale"`
	Lines   []*line     `json:"rows"`
	Errors  []caseError `json:"errors,omitempty"`
}

type line struct {
	Case   string              `json:"case"`
	Name   string              `json:"name"`
	Herald *Quantity           `json:"herald,omitempty"`
	Other  *Quantity           `json:"other,omitempty"`
	Beside map[string]Quantity `json:"beside,omitempty"`
	// BesideOther are the same figures from the other implementation's turn.
	BesideOther map[string]Quantity `json:"besideOther,omitempty"`
	Target      Target              `json:"target,omitzero"`
	Verdict     verdict             `json:"verdict,omitempty"`
}

type verdict string

const (
	met    verdict = "met"
	missed verdict = "MISSED"
)

type caseError struct {
	Case  string `json:"case"`
	Other bool   `json:"other,omitempty"`
	Error string `json:"error"`
}

func newResults(s settings) *results {
	machine := fmt.Sprintf("%d cores", runtime.NumCPU())
	info, _ := os.ReadFile("/proc/cpuinfo") // Not every architecture names its model.
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		machine += " of " + string(model[1])
	}
	if release, err := os.ReadFile("/proc/sys/kernel/osrelease"); err == nil {
		machine += ", Linux " + strings.TrimSpace(string(release))
	}
	rs := &results{Started: time.Now(), Machine: machine, Trials: s.trials, Scale: s.scale}
	if s.other != "" {
		rs.Other = filepath.Base(s.other)
	}
	return rs
}

func (rs *results) find(caseName, name string) *line {
	if i := slices.IndexFunc(rs.Lines, func(l *line) bool { return l.Case == caseName && l.Name == name }); i >= 0 {
		return rs.Lines[i]
	}
	return nil
}

func (rs *results) add(caseName string, other bool, row Row) {
	l := rs.find(caseName, row.Name)
	if l == nil {
		l = &line{Case: caseName, Name: row.Name}
		rs.Lines = append(rs.Lines, l)
	}
	if other {
		l.Other, l.BesideOther = &row.Value, row.Beside
	} else {
		l.Herald, l.Target, l.Beside = &row.Value, row.Target, row.Beside
	}
	for _, l := range rs.Lines {
		rs.setVerdict(l)
	}
}

func (rs *results) setVerdict(l *line) {
	if t := &l.Target; t.MaxTimesOther > 0 {
		if basis := rs.find(l.Case, cmp.Or(t.OtherRow, l.Name)); basis != nil && basis.Other != nil {
			t.Max = &Quantity{Value: basis.Other.Value * t.MaxTimesOther, Unit: basis.Other.Unit}
		}
	}
	switch {
	case l.Herald == nil || rs.Scale != 1 || (l.Target.Min == nil && l.Target.Max == nil):
	case l.Target.metBy(*l.Herald):
		l.Verdict = met
	default:
		l.Verdict = missed
	}
}

// failures counts Herald's missed targets and the cases that it could not finish.
func (rs *results) failures() error {
	var misses, broken int
	for _, l := range rs.Lines {
		if l.Verdict == missed {
			misses++
		}
	}
	for _, e := range rs.Errors {
		if !e.Other {
			broken++
		}
	}
	if misses+broken == 0 {
		return nil
	}
	return fmt.Errorf("targets missed: %d; cases that failed: %d", misses, broken)
}

func (rs *results) writeJSON(path string) error {
	text, err := json.MarshalIndent(rs, "", "  ")
	if err != nil {
		return err
	}
	_, absent := os.Lstat(path)
	if err := os.WriteFile(path, append(text, '\n'), 0o644); err != nil {
		return err
	}
	// A file made under sudo is still the user's.
	if user, err := strconv.Atoi(os.Getenv("SUDO_UID")); err == nil && absent != nil {
		return os.Chown(path, user, -1)
	}
	return nil
}

func (rs *results) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s; %d trials\n", rs.Machine, rs.Trials)
	if rs.Scale != 1 {
		fmt.Fprintf(out, "Counts and durations were scaled by %g, so there are no verdicts.\n", rs.Scale)
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.DiscardEmptyColumns)
	fmt.Fprintf(w, "\nCASE\vMEASURE\vHERALD\v%s\vTARGET\vVERDICT\vBESIDE\n", strings.ToUpper(rs.Other))
	previous := ""
	for _, l := range rs.Lines {
		name := l.Case
		if name == previous {
			name = ""
		}
		previous = l.Case
		var beside []string
		for _, label := range slices.Sorted(maps.Keys(l.Beside)) {
			beside = append(beside, label+" "+l.Beside[label].String())
		}
		fmt.Fprintf(w, "%s\v%s\v%s\v%s\v%s\v%s\v%s\n", name, l.Name, cell(l.Herald), cell(l.Other), l.Target, l.Verdict, strings.Join(beside, "; "))
	}
	_ = w.Flush() // There is nowhere to say that the terminal is gone.
	for _, e := range rs.Errors {
		who := "Herald"
		if e.Other {
			who = rs.Other
		}
		fmt.Fprintf(out, "\n%s failed for %s: %s\n", e.Case, who, e.Error)
	}
}

func cell(q *Quantity) string {
	if q == nil {
		return ""
	}
	return q.String()
}
