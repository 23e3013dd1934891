package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

func init() { register(Case{Name: "handback/cost", HeraldOnly: true, Run: handbackCost}) }

// costSample is the length of one measurement. It is short, so that both of a pair meet the same noise.
const costSample = 200 * time.Millisecond

// handbackCost measures the table beside 10,000 addresses.
func handbackCost(r *Run) error {
	l, addrs, err := serveOne(r, lab.Options{Nodes: 2})
	if err != nil {
		return err
	}
	if err := errors.Join(l.Pin(lab.Consecutive(netip.MustParseAddr("10.1.160.1"), r.Size(5000))),
		l.Pin(lab.Consecutive(netip.MustParseAddr("fd00:1::1:1000"), r.Size(5000))), settle(r, l)); err != nil {
		return err
	}
	without, err := restartedResident(r, l)
	if err != nil {
		return err
	}
	with, err := restartedResident(r, l, lab.NFTables)
	if err != nil {
		return err
	}
	r.Report(Row{
		Name: "speaker's growth", Value: mebibytes(with - without), Target: atMost(mebibytes(5 << 20)),
		Beside: map[string]Quantity{"without the flag": mebibytes(without)},
	})
	for family, addr := range addrs {
		if err := directCost(r, l, addr, string(lab.DualStack[family])); err != nil {
			return err
		}
	}
	return errors.Join(loadsForOneMore(r, l), handedBackThroughput(r, l, addrs))
}

// restartedResident restarts the speakers, and returns the larger one's memory once they have announced.
func restartedResident(r *Run, l *lab.Lab, flags ...string) (resident int64, err error) {
	for _, n := range l.Nodes {
		err = errors.Join(err, n.Speaker.Restart(flags...))
	}
	err = errors.Join(err, lab.Sleep(r, r.Period(burstTail)))
	for _, n := range l.Nodes {
		usage, failed := n.Speaker.Usage()
		resident, err = max(resident, usage.Resident), errors.Join(err, failed)
	}
	return resident, err
}

// directCost compares flows that are not handed back with the holder's tables on and off. A dormant
// table has no hook in the kernel, just as if it were not there, and is switched in an instant.
func directCost(r *Run, l *lab.Lab, addr netip.Addr, family string) error {
	holder, err := l.Owner(addr)
	if err != nil {
		return err
	}
	turn := func(on bool) error {
		flags := map[bool]string{false: "flags dormant;"}[on]
		return holder.NFT(fmt.Sprintf("add table ip herald { %s }; add table ip6 herald { %[1]s }", flags))
	}
	for _, m := range []struct {
		name string
		rate func(*Run, *lab.Lab, netip.Addr) (float64, error)
	}{{"throughput", directRate}, {"new connections a second", connectRate}} {
		var ratios []float64
		for pair := range 3 * r.Trials {
			rates := map[bool]float64{}
			for _, on := range []bool{pair%2 == 0, pair%2 == 1} {
				if err := turn(on); err != nil {
					return err
				}
				if rates[on], err = m.rate(r, l, addr); err != nil {
					return err
				}
			}
			ratios = append(ratios, rates[true]/rates[false])
		}
		mean, standardError := meanOf(ratios) // The noise is three standard errors, which chance alone seldom exceeds.
		r.Report(Row{Name: fmt.Sprintf("%s with the table against without, %s", m.name, family), Value: times(mean), Target: atLeast(times(1 - 3*standardError))})
	}
	return turn(true)
}

func directRate(r *Run, l *lab.Lab, addr netip.Addr) (float64, error) {
	conn, err := dialEcho(r, l, addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return echoRate(conn)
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
