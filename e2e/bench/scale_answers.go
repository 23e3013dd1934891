package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/herald-lb/herald/e2e/lab"
)

// stages are the times from the start of an act until each stage was reached.
type stages struct{ firstAssigned, allAssigned, allAnswered time.Duration }

// timeToAnswers runs act, and waits until n new addresses have been assigned and each has
// been answered. It asks for an address once it is both assigned and announced. Those that
// are only assigned it asks for at an interval, at no more than 20 questions a millisecond:
// every question costs each host on the LAN some of the same CPU.
func timeToAnswers(r *Run, l *lab.Lab, n int, interval time.Duration, act func() error) (stages, error) {
	prober, err := l.Observer.NewProber()
	if err != nil {
		return stages{}, err
	}
	defer prober.Close()
	ctx, cancel := context.WithTimeout(r, longWait)
	defer cancel()
	// The watch has the group's context, so it never ends before the group knows why.
	g, ctx := errgroup.WithContext(ctx)
	list, err := l.Core.Services("").List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return stages{}, err
	}
	events, err := l.Core.Services("").Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return stages{}, err
	}

	assigned, answers := make(chan netip.Addr, 1024), make(chan lab.Answer, 1024)
	g.Go(func() error { return followAssignments(ctx, l, events, list.ResourceVersion, assigned) })
	g.Go(func() error {
		for ctx.Err() == nil {
			if a, err := prober.Next(time.Now().Add(50 * time.Millisecond)); err == nil {
				send(ctx, answers, a)
			} else if !errors.Is(err, os.ErrDeadlineExceeded) {
				return err
			}
		}
		return nil
	})
	start := time.Now()
	g.Go(act)

	type question struct {
		addr netip.Addr
		due  time.Time
	}
	step := min(interval, 10*time.Millisecond)
	var (
		queue          []question              // in order of time
		answered       = map[netip.Addr]bool{} // has a key for each assigned address
		announced      = map[netip.Addr]bool{}
		done           int
		reached        stages
		tick, progress = time.NewTicker(step), time.NewTicker(5 * time.Second)
	)
	defer tick.Stop()
	defer progress.Stop()
	for done < n && err == nil {
		select {
		case addr := <-assigned:
			if _, known := answered[addr]; !known {
				reached.allAssigned = time.Since(start)
				reached.firstAssigned = cmp.Or(reached.firstAssigned, reached.allAssigned)
				if answered[addr], queue = false, append(queue, question{addr, time.Now().Add(interval)}); announced[addr] {
					err = prober.Ask(addr)
				}
			}
		case a := <-answers:
			announced[a.Addr] = announced[a.Addr] || a.Announcement
			switch was, known := answered[a.Addr]; {
			case was || !known:
			case a.Announcement:
				err = prober.Ask(a.Addr)
			default:
				answered[a.Addr], done, reached.allAnswered = true, done+1, a.At.Sub(start)
			}
		case now := <-tick.C:
			for budget := 20 * step.Milliseconds(); budget > 0 && len(queue) > 0 && !queue[0].due.After(now) && err == nil; {
				addr := queue[0].addr
				if queue = queue[1:]; !answered[addr] {
					queue, budget, err = append(queue, question{addr, now.Add(interval)}), budget-1, prober.Ask(addr)
				}
			}
		case <-progress.C:
			r.Progress("%d of %d assigned, %d answered", len(answered), n, done)
		case <-ctx.Done():
			err = fmt.Errorf("%d of %d assigned and %d answered: %w", len(answered), n, done, ctx.Err())
		}
	}
	cancel()
	return reached, errors.Join(err, g.Wait())
}

// followAssignments sends the addresses of each Service that changes. The API server ends
// a watch whose reader falls behind, so it resumes.
func followAssignments(ctx context.Context, l *lab.Lab, events watch.Interface, version string, out chan<- netip.Addr) (err error) {
	for err == nil {
		for e := range events.ResultChan() {
			s, ok := e.Object.(*corev1.Service)
			if !ok {
				err = fmt.Errorf("watching Services: %v", e.Object)
				break
			}
			version = s.ResourceVersion
			for _, addr := range lab.Ingress(s) {
				send(ctx, out, addr)
			}
		}
		events.Stop()
		if err == nil {
			events, err = l.Core.Services("").Watch(ctx, metav1.ListOptions{ResourceVersion: version})
		}
	}
	select {
	case <-ctx.Done():
		return nil // That is what ended the watch.
	default:
		return err
	}
}

func send[T any](ctx context.Context, ch chan<- T, value T) {
	select {
	case ch <- value:
	case <-ctx.Done():
	}
}
