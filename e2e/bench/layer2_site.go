package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
)

// site is a lab in which a few dual-stack Services are answered by layer 2.
type site struct {
	*lab.Lab
	r *Run
	// addrs starts with the two of the Service "web".
	addrs  []netip.Addr
	owners map[netip.Addr]*lab.Node
}

func newSite(r *Run, opts lab.Options) (*site, error) {
	l, addrs, err := serveOne(r, opts)
	if err != nil {
		return nil, err
	}
	s := &site{Lab: l, r: r, addrs: addrs}
	for i := range 5 {
		addrs, err := l.Expose(lab.Service{Name: fmt.Sprint("other-", i), Families: lab.DualStack})
		if err != nil {
			return nil, err
		}
		s.addrs = append(s.addrs, addrs...)
	}
	return s, s.findOwners()
}

func (s *site) findOwners() (err error) {
	s.owners, err = s.WaitOwners(s.addrs...)
	return err
}

// countMoves runs disturb, and counts how often an address changed hands, however briefly.
func (s *site) countMoves(disturb func() error) (moves int, err error) {
	before := maps.Clone(s.owners)
	tap, err := s.Observer.StartTap()
	if err != nil {
		return 0, err
	}
	defer tap.Stop()
	if err := disturb(); err != nil {
		return 0, err
	}
	if err := s.findOwners(); err != nil {
		return 0, err
	}
	for addr, owner := range before {
		moves += len(slices.Compact(slices.Concat([]string{owner.Name}, tap.Announcers(addr), []string{s.owners[addr].Name}))) - 1
	}
	return moves, nil
}

// randomPause waits a little, so that what follows falls at any point between two heartbeats.
func randomPause(r *Run) error { return lab.Sleep(r, rand.N(100*time.Millisecond)) }

// meters measure one client's outage, for an IPv4 and an IPv6 address.
type meters []*lab.Meter

func startMeters(client *lab.Host, addrs []netip.Addr) (ms meters, err error) {
	for _, addr := range addrs {
		m, err := client.StartMeter(addr)
		if err != nil {
			ms.stop()
			return nil, err
		}
		ms = append(ms, m)
	}
	return ms, nil
}

func (ms meters) stop() (outages []time.Duration) {
	for _, m := range ms {
		outages = append(outages, m.Stop().Outage)
	}
	return outages
}

// waitLeft reports whether each meter gets answers from another host than from within limit.
func (ms meters) waitLeft(r *Run, from string, limit time.Duration) bool {
	return lab.Within(r, limit, func() error {
		for _, m := range ms {
			if nodes := m.Read().Nodes; len(nodes) == 0 || nodes[len(nodes)-1] == from {
				return errors.New("not yet")
			}
		}
		return nil
	}) == nil
}

// series are the samples of a measurement, by family.
type series struct {
	samples [2][]time.Duration
	gaveUp  bool // the last samples are lower bounds
}

func (s *series) add(byFamily []time.Duration) {
	for i, d := range byFamily {
		s.samples[i] = append(s.samples[i], d)
	}
}

func (s *series) median(family int) Quantity {
	q := took(median(s.samples[family]))
	q.Exceeded = s.gaveUp && q == took(s.samples[family][len(s.samples[family])-1])
	return q
}

func (s *series) worst(family int) Quantity {
	q := took(slices.Max(s.samples[family]))
	q.Exceeded = s.gaveUp
	return q
}

// report adds the median and the worst of each family. keepalived may be nil.
func (s *series) report(r *Run, name string, medianLimit, worstLimit time.Duration, keepalived *series) {
	for i, family := range lab.DualStack {
		middle := Row{Name: fmt.Sprintf("%s, %s, median", name, family), Value: s.median(i), Target: atMost(took(medianLimit))}
		worst := Row{Name: fmt.Sprintf("%s, %s, worst", name, family), Value: s.worst(i), Target: atMost(took(worstLimit))}
		if keepalived != nil {
			middle.Beside = map[string]Quantity{"keepalived": keepalived.median(i)}
			worst.Beside = map[string]Quantity{"keepalived": keepalived.worst(i)}
		}
		r.Report(middle)
		r.Report(worst)
	}
}

func reportNone(r *Run, name string, n int) {
	r.Report(Row{Name: name, Value: count(n), Target: atMost(count(0))})
}
