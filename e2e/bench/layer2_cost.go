package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
)

func init() {
	register(Case{Name: "layer2/answer-time", FullOnly: true, Run: answerTime, HeraldOnly: true}, Case{Name: "layer2/idle", Run: idleSpeaker})
}

// burstTail outlasts the announcements that follow a claim.
const burstTail = 8 * time.Second

// answerTime asks, in turn, a node with one address of each family, a node with 10,000
// of each, and the kernels of both, so that all meet the same noise and are woken equally often.
func answerTime(r *Run) error {
	few, one, err := serveMany(r, 1, 1)
	if err != nil {
		return err
	}
	loaded, many, err := serveMany(r, 1, r.Size(10_000))
	if err != nil {
		return err
	}
	if err := lab.Sleep(r, r.Period(burstTail)); err != nil {
		return err
	}
	var probers []*lab.Prober
	for _, l := range []*lab.Lab{few, loaded} {
		p, err := l.Observer.NewProber()
		if err != nil {
			return err
		}
		defer p.Close()
		probers = append(probers, p)
	}
	// A unicast solicitation needs no multicast group, so it shows what the groups cost.
	for _, kind := range []struct {
		name    string
		family  int
		unicast bool
	}{{"ARP", 0, false}, {"NDP", 1, false}, {"unicast NDP", 1, true}} {
		family := kind.family
		subjects := []struct {
			prober  *lab.Prober
			node    *lab.Node
			addrs   []netip.Addr
			samples []time.Duration
		}{
			{prober: probers[0], node: few.Nodes[0], addrs: one[family]},
			{prober: probers[1], node: loaded.Nodes[0], addrs: many[family]},
			{prober: probers[0], node: few.Nodes[0], addrs: few.Nodes[0].Both()[family:][:1]},
			{prober: probers[1], node: loaded.Nodes[0], addrs: loaded.Nodes[0].Both()[family:][:1]},
		}
		for range 100 * r.Trials {
			for _, i := range rand.Perm(len(subjects)) {
				s := &subjects[i]
				ask := s.prober.Ask
				if kind.unicast {
					ask = func(addr netip.Addr) error { return s.prober.AskAt(addr, s.node.MAC) }
				}
				d, err := roundTrip(s.prober, ask, s.addrs[rand.N(len(s.addrs))])
				if err != nil {
					return err
				}
				s.samples = append(s.samples, d)
				time.Sleep(time.Millisecond) // so that every question finds the speaker asleep
			}
		}
		withOne, withMany := median(subjects[0].samples), median(subjects[1].samples)
		r.Report(Row{
			Name: fmt.Sprintf("%s answer with %d addresses, median", kind.name, len(many[family])), Value: took(withMany), Target: atMost(took(withOne * 12 / 10)),
			Beside: map[string]Quantity{
				"with one": took(withOne), "kernel": took(median(subjects[2].samples)), "kernel beside them": took(median(subjects[3].samples)),
			},
		})
	}
	return nil
}

// roundTrip ends when the answer reaches the asker's interface. Unlike a cable, a veth
// keeps the asker itself busy until the other kernel has finished with the question.
func roundTrip(p *lab.Prober, ask func(netip.Addr) error, addr netip.Addr) (time.Duration, error) {
	// Announcements that have queued up must not be read on the clock.
	for err := error(nil); err == nil; {
		_, err = p.Next(time.Now().Add(100 * time.Microsecond))
	}
	start := time.Now()
	if err := ask(addr); err != nil {
		return 0, err
	}
	for {
		a, err := p.Next(start.Add(giveUp))
		if err != nil {
			return 0, fmt.Errorf("asking for %s: %w", addr, err)
		}
		if a.Addr == addr && !a.Announcement {
			at, err := p.Arrival()
			return at.Sub(start), err
		}
	}
}

func idleSpeaker(r *Run) error {
	s, err := newSite(r, lab.Options{})
	if err != nil {
		return err
	}
	period := r.Period(15 * time.Second)
	used := make([]time.Duration, len(s.Nodes))
	for _, wait := range []time.Duration{r.Period(burstTail), period} {
		if err := lab.Sleep(r, wait); err != nil {
			return err
		}
		for i, n := range s.Nodes {
			usage, err := n.Speaker.Usage()
			if err != nil {
				return err
			}
			used[i] = usage.CPU - used[i]
		}
	}
	percent := func(v float64) Quantity { return Quantity{Value: v, Unit: "% of a core"} }
	r.Report(Row{Name: "CPU of the busiest of 3 speakers", Value: percent(100 * slices.Max(used).Seconds() / period.Seconds()), Target: atMost(percent(1))})
	return nil
}
