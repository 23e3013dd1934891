package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

func init() { register(Case{Name: "handback/cost", HeraldOnly: true, Run: handbackCost}) }

// costSample is the length of one measurement. Many short ones meet the same noise.
const costSample = 300 * time.Millisecond

// costs are samples of what a client gets, and of what the speaker takes.
type costs struct{ throughput, connections, resident []float64 }

// handbackCost turns the table on and off by turns, beside 10,000 addresses.
func handbackCost(r *Run) error {
	l, addrs, err := serveOne(r, lab.Options{Nodes: 2})
	if err != nil {
		return err
	}
	if err := errors.Join(l.Pin(lab.Consecutive(netip.MustParseAddr("10.1.160.1"), r.Size(5000))),
		l.Pin(lab.Consecutive(netip.MustParseAddr("fd00:1::1:1000"), r.Size(5000))), settle(r, l)); err != nil {
		return err
	}
	var without, with costs
	for trial := range min(r.Trials, 4) {
		r.Progress("pair %d", trial+1)
		if err := errors.Join(without.sample(r, l, addrs), with.sample(r, l, addrs, lab.NFTables)); err != nil {
			return err
		}
	}
	reportRatio(r, "throughput of a flow that is not handed back", with.throughput, without.throughput, "Mbit/s")
	reportRatio(r, "new connections a second", with.connections, without.connections, "a second")
	r.Report(Row{
		Name: "speaker's growth", Value: mebibytes(int64(median(with.resident) - median(without.resident))), Target: atMost(mebibytes(5 << 20)),
		Beside: map[string]Quantity{"without the flag": mebibytes(int64(median(without.resident)))},
	})
	return errors.Join(loadsForOneMore(r, l), handedBackThroughput(r, l, addrs))
}

// reportRatio takes the noise from the samples without the table: the distance from their median to their lower quartile, twice.
func reportRatio(r *Run, name string, with, without []float64, unit string) {
	base := median(without)
	noise := 2 * (1 - slices.Sorted(slices.Values(without))[len(without)/4]/base)
	r.Report(Row{
		Name: name + ", against the flag off", Value: times(median(with) / base), Target: atLeast(times(1 - noise)),
		Beside: map[string]Quantity{"with": {Value: median(with), Unit: unit}, "without": {Value: base, Unit: unit}},
	})
}

func (c *costs) sample(r *Run, l *lab.Lab, addrs []netip.Addr, flags ...string) error {
	for _, n := range l.Nodes {
		if err := errors.Join(n.Speaker.Stop(), n.DeleteHeraldTables(), n.Speaker.Start(flags...), n.Speaker.WaitReady()); err != nil {
			return err
		}
	}
	if err := lab.Sleep(r, r.Period(burstTail)); err != nil {
		return err
	}
	for _, n := range l.Nodes {
		usage, err := n.Speaker.Usage()
		if err != nil {
			return err
		}
		c.resident = append(c.resident, float64(usage.Resident))
	}
	for _, addr := range slices.Repeat(addrs, 2) {
		conn, err := dialEcho(r, l, addr)
		if err != nil {
			return err
		}
		mbits, err := echoRate(conn)
		connections, failed := connectRate(r, l, addr)
		if err := errors.Join(err, failed, conn.Close()); err != nil {
			return err
		}
		c.throughput, c.connections = append(c.throughput, mbits), append(c.connections, connections)
	}
	return nil
}

func dialEcho(r *Run, l *lab.Lab, addr netip.Addr) (net.Conn, error) {
	conn, err := l.Client.DialContext(r, "tcp", netip.AddrPortFrom(addr, lab.EchoPort).String())
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetLinger(0)
}

// echoRate returns the Mbit/s that a connection carries to the pod and back.
func echoRate(conn net.Conn) (float64, error) {
	start := time.Now()
	if err := conn.SetDeadline(start.Add(costSample)); err != nil {
		return 0, err
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		for block, err := make([]byte, 1<<16), error(nil); err == nil; {
			_, err = conn.Write(block)
		}
	}()
	n, err := io.Copy(io.Discard, conn)
	<-written
	if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() {
		return 0, fmt.Errorf("the connection ended early: %w", err)
	}
	return float64(8*n) / 1e6 / time.Since(start).Seconds(), nil
}

func connectRate(r *Run, l *lab.Lab, addr netip.Addr) (float64, error) {
	start, n := time.Now(), 0
	for ; time.Since(start) < costSample; n++ {
		conn, err := dialEcho(r, l, addr)
		if err != nil {
			return 0, err
		}
		_ = conn.Close() // It is a reset, which cannot fail.
	}
	return float64(n) / time.Since(start).Seconds(), nil
}

func loadsForOneMore(r *Run, l *lab.Lab) error {
	loads := func() (float64, error) {
		m, err := l.Nodes[0].Speaker.Metrics()
		return m.Sum("herald_datapath_loads_total"), err
	}
	before, err := loads()
	if err != nil {
		return err
	}
	addrs, err := l.Expose(lab.Service{Name: "one-more"})
	if err != nil {
		return err
	}
	if err := l.Eventually(func() error {
		return l.Nodes[0].NFT(fmt.Sprintf("get element ip herald addresses { %s }", addrs[0]))
	}); err != nil {
		return err
	}
	after, err := loads()
	reportNone(r, "loads of the table for one more address", int(after-before))
	return err
}

// handedBackThroughput measures, by turns, a flow that the address's old holder owns and one of the new holder.
func handedBackThroughput(r *Run, l *lab.Lab, addrs []netip.Addr) error {
	old, err := l.Owner(addrs[0])
	if err != nil {
		return err
	}
	var conns [2][]net.Conn // of the old holder and of the new, by family
	for i := range conns {
		for _, addr := range addrs {
			conn, err := dialEcho(r, l, addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			conns[i] = append(conns[i], conn)
		}
		if i == 0 {
			err := errors.Join(handback.WaitRules(l, l.Nodes...), handback.Exclude(old))
			if err == nil {
				_, err = handback.WaitHeld(l, addrs, l.Except(old)...)
			}
			if err := errors.Join(err, lab.Sleep(r, r.Period(burstTail))); err != nil {
				return err
			}
		}
	}
	for family, name := range lab.DualStack {
		var rates [2][]float64
		for range r.Trials {
			for i := range conns {
				rate, err := echoRate(conns[i][family])
				if err != nil {
					return err
				}
				rates[i] = append(rates[i], rate)
			}
		}
		r.Report(Row{
			Name: fmt.Sprintf("throughput of a handed-back flow, %s, against a direct one", name), Value: times(median(rates[0]) / median(rates[1])), Target: atLeast(times(0.5)),
			Beside: map[string]Quantity{"direct": {Value: median(rates[1]), Unit: "Mbit/s"}},
		})
	}
	return nil
}
