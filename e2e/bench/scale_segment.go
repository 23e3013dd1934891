package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
)

func init() {
	register(
		Case{Name: "scale/30-speakers", FullOnly: true, Run: func(r *Run) error { return manySpeakers(r, false) }},
		Case{Name: "scale/30-holders", FullOnly: true, Run: func(r *Run) error { return manySpeakers(r, true) }, HeraldOnly: true},
		Case{Name: "scale/node-throughput", FullOnly: true, Run: nodeThroughput},
	)
}

// serveOne starts a lab in which one dual-stack Service is answered by layer 2.
func serveOne(r *Run, opts lab.Options) (*lab.Lab, []netip.Addr, error) {
	l, err := r.Lab(opts)
	if err != nil {
		return nil, nil, err
	}
	if err := l.Apply(lab.Layer2Config); err != nil {
		return nil, nil, err
	}
	addrs, err := l.Expose(lab.Service{Name: "web", Families: lab.DualStack})
	if err == nil {
		_, err = l.WaitOwners(addrs...)
	}
	return l, addrs, err
}

// holdOnEach gives every node an address that no other may hold. A holder sends ten times an idle speaker's beacons.
func holdOnEach(l *lab.Lab) (all []netip.Addr, err error) {
	for _, n := range l.Nodes {
		addrs, err := l.Expose(lab.Service{Name: "on-" + n.Name, Local: true, Endpoints: lab.On(n)})
		if err != nil {
			return nil, err
		}
		all = append(all, addrs...)
	}
	return all, nil
}

func manySpeakers(r *Run, allHold bool) error {
	l, addrs, err := serveOne(r, lab.Options{Nodes: max(3, r.Size(30))})
	var others []netip.Addr
	if err == nil && allHold {
		others, err = holdOnEach(l)
	}
	if err != nil {
		return err
	}
	outages := make([][]time.Duration, len(addrs))
	for trial := range r.Trials {
		r.Progress("death %d of %d", trial+1, r.Trials)
		if err := lab.Sleep(r, 3*time.Second); err != nil {
			return err
		}
		owners, err := l.WaitOwners(slices.Concat(addrs, others)...)
		if err != nil {
			return err
		}
		victim := owners[addrs[0]]
		if owners[addrs[1]] != victim {
			return fmt.Errorf("the Service's addresses are on different nodes: %v", owners)
		}
		ms, err := startMeters(l.Client, addrs)
		if err != nil {
			return err
		}
		if err := victim.Kill(); err != nil {
			return err
		}
		for i, m := range ms {
			if err := m.WaitAnswer(); err != nil {
				return err
			}
			outages[i] = append(outages[i], m.Stop().Outage)
		}
		if err := victim.Revive(); err != nil {
			return err
		}
	}
	for i, family := range lab.DualStack {
		r.Report(Row{
			Name: fmt.Sprintf("outage when a node dies, %s, median", family), Value: took(median(outages[i])),
			Target: atMost(took(300 * time.Millisecond)), Beside: map[string]Quantity{"worst": took(slices.Max(outages[i]))},
		})
	}
	return nil
}

// nodeThroughput compares TCP to a node's own address with and without a speaker that
// holds addresses there. Pairs alternate their order, so that a drift cancels.
func nodeThroughput(r *Run) error {
	l, addrs, err := serveOne(r, lab.Options{Nodes: 1})
	if err != nil {
		return err
	}
	node := l.Nodes[0]
	toggle := func() error {
		if node.Speaker.Running() {
			node.Speaker.Kill()
			return nil
		}
		if err := node.Speaker.Start(); err != nil {
			return err
		}
		_, err := l.WaitOwners(addrs...)
		return err
	}
	pairs := max(2, 2*r.Trials)
	ratios := make([][]float64, 2)
	for pair := range pairs {
		r.Progress("pair %d of %d", pair+1, pairs)
		rates := map[bool][]float64{} // by whether the speaker ran, and then by family
		for half := range 2 {
			if half == 1 {
				if err := toggle(); err != nil {
					return err
				}
			}
			for _, addr := range node.Both() {
				rate, err := stream(l, node, addr, r.Period(time.Second))
				if err != nil {
					return err
				}
				rates[node.Speaker.Running()] = append(rates[node.Speaker.Running()], rate)
			}
		}
		for i := range ratios {
			ratios[i] = append(ratios[i], rates[true][i]/rates[false][i])
		}
	}
	for i, family := range lab.DualStack {
		// The noise is three standard errors, which chance alone seldom exceeds.
		mean, standardError := meanOf(ratios[i])
		r.Report(Row{
			Name: fmt.Sprintf("with a speaker against without, %s", family), Value: times(mean),
			Target: atLeast(times(1 - 3*standardError)),
		})
	}
	return nil
}

// stream returns the bytes a second that the client can send to one of the node's own addresses.
func stream(l *lab.Lab, node *lab.Node, addr netip.Addr, period time.Duration) (float64, error) {
	listener, err := node.Listen("tcp", netip.AddrPortFrom(addr, 0).String())
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	sender, err := l.Client.DialContext(l.Context(), "tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer sender.Close()
	receiver, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	defer receiver.Close()
	go func() {
		for block := make([]byte, 128<<10); ; {
			if _, err := sender.Write(block); err != nil {
				return
			}
		}
	}()
	start, block, total := time.Now(), make([]byte, 128<<10), 0
	err = receiver.SetDeadline(start.Add(period))
	for err == nil {
		var n int
		n, err = io.ReadFull(receiver, block)
		total += n
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return 0, err
	}
	return float64(total) / time.Since(start).Seconds(), nil
}

func meanOf(samples []float64) (mean, standardError float64) {
	n := float64(len(samples))
	for _, s := range samples {
		mean += s / n
	}
	var variance float64
	for _, s := range samples {
		variance += (s - mean) * (s - mean) / (n - 1)
	}
	return mean, math.Sqrt(variance / n)
}
