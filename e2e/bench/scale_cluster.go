package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/e2e/lab"
)

// longWait bounds a wait for work on thousands of Services, by any implementation.
const longWait = 20 * time.Minute

// inParallel calls do for 0 to n-1 from eight goroutines.
func inParallel(ctx context.Context, n int, do func(i int) error) error {
	g, failed := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i := 0; i < n && failed.Err() == nil; i++ {
		g.Go(func() error { return do(i) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func serviceName(i int) string { return fmt.Sprintf("service-%d", i) }

// createServices makes n Services like the template, with one port and an endpoint on each node.
func createServices(r *Run, l *lab.Lab, n int, template lab.Service) error {
	r.Progress("creating %d Services", n)
	return inParallel(r, n, func(i int) error {
		s := template
		s.Name, s.Edit = serviceName(i), func(o *corev1.Service) {
			o.Spec.Ports = o.Spec.Ports[:1]
			if template.Edit != nil {
				template.Edit(o)
			}
		}
		return l.CreateService(s)
	})
}

// usage is what the programs have used, summed over them, and the most memory of each sort.
type usage struct {
	cpu                 time.Duration
	controller, speaker lab.Usage
}

func usageOf(l *lab.Lab) (u usage, err error) {
	for _, p := range l.Programs() {
		one, err := p.Usage()
		if err != nil {
			return u, err
		}
		u.cpu += one.CPU
		if p == l.Controller() {
			u.controller = one
		} else if one.Resident > u.speaker.Resident {
			u.speaker = one
		}
	}
	return u, nil
}

// cpuDuring returns the CPU time that the programs use while f runs, and how long it ran.
func cpuDuring(l *lab.Lab, f func() error) (cpu, wall time.Duration, err error) {
	before, err := usageOf(l)
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if err := f(); err != nil {
		return 0, 0, err
	}
	after, err := usageOf(l)
	return after.cpu - before.cpu, time.Since(start), err
}

// settle waits until the programs have stopped writing, for longer than a speaker may hold back its report.
func settle(r *Run, l *lab.Lab) error {
	r.Progress("waiting for the writes to end")
	return lab.Within(r, longWait, func() error { return l.API.Quiet(7 * time.Second) })
}

func writesSince(l *lab.Lab, since time.Time) (lab.Requests, error) {
	requests, err := l.API.Requests(since)
	return requests.Writes(), err
}

func countsOf(writes lab.Requests, per int) map[string]Quantity {
	counts := map[string]Quantity{}
	for resource, n := range writes.ByResource() {
		if share := float64(n) / float64(per); share >= 0.01 {
			counts[resource] = count(share)
		}
	}
	return counts
}
