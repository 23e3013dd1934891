package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

func init() {
	register(
		Case{Name: "handback/nftables-mode", HeraldOnly: true, Run: func(r *Run) error { return withAndWithout(r, lab.Options{}, everyEvent) }},
		Case{Name: "handback/iptables-mode", HeraldOnly: true, Run: func(r *Run) error { return withAndWithout(r, lab.Options{IPTables: true}, everyEvent) }},
		Case{Name: "handback/ninth-node", HeraldOnly: true, Run: func(r *Run) error { return withAndWithout(r, lab.Options{Nodes: 8}, ninthNode) }},
	)
}

// outcome is the result of an event, under the name of its row.
type outcome struct {
	name string
	handback.Result
}

// withAndWithout stages the same events in a lab without --nftables and in one with it.
func withAndWithout(r *Run, opts lab.Options, stage func(*Run, *handback.Site) ([]outcome, error)) error {
	var outcomes [2][]outcome
	for i, flags := range [][]string{nil, {lab.NFTables}} {
		opts.KubeProxy, opts.SpeakerFlags = true, flags
		l, err := r.Lab(opts)
		if err != nil {
			return err
		}
		s, err := handback.NewSite(l, 3*time.Second)
		if err == nil && flags != nil {
			err = handback.WaitRules(l, l.Nodes...)
		}
		if err == nil {
			outcomes[i], err = stage(r, s)
		}
		if err != nil {
			return err
		}
		if err := errors.Join(l.Panics(), l.Close()); err != nil {
			return err
		}
	}
	for i, with := range outcomes[1] {
		without := outcomes[0][i]
		for _, family := range lab.DualStack {
			of := func(flows lab.Flows) Quantity {
				return count(len(flows.Where(func(f *lab.Flow) bool { return f.Addr.Is4() == (family == lab.IPv4[0]) })))
			}
			r.Report(Row{
				Name: fmt.Sprintf("%s, %s, connections broken", with.name, family), Value: of(with.Broken), Target: atMost(count(0)),
				Beside: map[string]Quantity{"of": of(with.Flows), "without the flag": of(without.Broken), "without the flag, of": of(without.Flows)},
			})
		}
	}
	return nil
}

func everyEvent(r *Run, s *handback.Site) (outcomes []outcome, err error) {
	events := slices.Concat(handback.Layer2Events, handback.BGPEvents)
	for _, router := range []handback.Router{handback.BIRD, handback.FRR} {
		stop, err := router.Start(s.Lab)
		if err != nil {
			return nil, err
		}
		for i, e := range events {
			if i >= len(events)-len(handback.BGPEvents) {
				e.Name += " (" + router.Name + ")"
			}
			r.Progress("%s", e.Name)
			result, err := e.Run(s)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.Name, err)
			}
			outcomes = append(outcomes, outcome{e.Name, result})
		}
		if err := errors.Join(stop(), s.WaitRouted()); err != nil {
			return nil, err
		}
		events = handback.BGPEvents
	}
	return outcomes, nil
}

func ninthNode(_ *Run, s *handback.Site) ([]outcome, error) {
	if _, err := handback.BIRD.Start(s.Lab); err != nil {
		return nil, err
	}
	result, err := handback.AddNode(s)
	return []outcome{{"a group of 8 becomes 9", result}}, err
}
