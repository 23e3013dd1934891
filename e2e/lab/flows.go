package lab

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// busyInterval is the pause between the lines of a busy Flow.
const busyInterval = 20 * time.Millisecond

// Flow is a Connection that looks after itself. A busy one exchanges lines all the time;
// an idle one says nothing until it is stopped.
type Flow struct {
	*Connection
	Busy bool

	stop context.CancelFunc
	done chan struct{}
	err  error
}

// Flows are connections that are opened and judged together.
type Flows []*Flow

// StartFlows opens n connections to each address, every second one busy. One counts as
// broken when it is reset, or has waited for an answer for longer than patience.
func (h *Host) StartFlows(n int, patience time.Duration, addrs ...netip.Addr) (flows Flows, err error) {
	for _, addr := range addrs {
		for i := range n {
			c, err := h.Connect(addr)
			if err != nil {
				flows.Close()
				return nil, err
			}
			c.timeout = patience
			ctx, stop := context.WithCancel(h.lab.ctx)
			f := &Flow{Connection: c, Busy: i%2 == 1, stop: stop, done: make(chan struct{})}
			flows = append(flows, f)
			go f.run(ctx)
		}
	}
	return flows, nil
}

func (f *Flow) run(ctx context.Context) {
	defer close(f.done)
	for f.Busy && f.err == nil && Sleep(ctx, busyInterval) == nil {
		f.err = f.Check()
	}
}

// Where returns the flows that keep accepts.
func (flows Flows) Where(keep func(*Flow) bool) Flows {
	return slices.DeleteFunc(slices.Clone(flows), func(f *Flow) bool { return !keep(f) })
}

// Stop uses each flow once more, closes it, and returns those that have broken.
func (flows Flows) Stop() (broken Flows) {
	var wg sync.WaitGroup
	for _, f := range flows {
		wg.Go(func() {
			f.stop()
			if <-f.done; f.err == nil {
				f.err = f.Check()
			}
		})
	}
	wg.Wait()
	broken = flows.Where(func(f *Flow) bool { return f.err != nil })
	flows.Close()
	return broken
}

// Close ends the flows without judging them.
func (flows Flows) Close() {
	for _, f := range flows {
		f.stop()
		_ = f.Close() // It may be broken.
	}
}

// Err says why the flows that Stop has returned broke. It is nil if there are none.
func (flows Flows) Err() error {
	var errs []error
	for _, f := range flows {
		errs = append(errs, f.err)
	}
	return errors.Join(errs...)
}
