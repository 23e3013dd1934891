package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// MeterInterval is the time between a Meter's datagrams, and so its resolution.
const MeterInterval = 5 * time.Millisecond

// Meter measures outages as a client has them. It sends datagrams to a Service's address
// through the host's own kernel and neighbour cache, and times the silences between answers.
type Meter struct {
	lab  *Lab
	conn net.Conn
	stop context.CancelFunc
	done sync.WaitGroup

	mu      sync.Mutex // covers what follows
	last    time.Time  // of the latest answer
	reading Reading
}

// Reading is what a Meter has seen since its start or its last Reset.
type Reading struct {
	// Outage is the longest silence, including one that has not ended.
	Outage time.Duration
	// Nodes are those whose Pods answered, with a new entry at each change.
	Nodes []string
}

// StartMeter starts a meter and waits for its first answer.
func (h *Host) StartMeter(addr netip.Addr) (*Meter, error) {
	conn, err := h.DialContext(h.lab.ctx, "udp", netip.AddrPortFrom(addr, EchoPort).String())
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(h.lab.ctx)
	m := &Meter{lab: h.lab, conn: conn, stop: stop}
	m.done.Go(func() { m.send(ctx) })
	m.done.Go(m.receive)
	if err := m.WaitAnswer(); err != nil {
		m.Stop()
		return nil, err
	}
	m.Reset()
	return m, nil
}

func (m *Meter) send(ctx context.Context) {
	defer m.conn.Close()
	ticker := time.NewTicker(MeterInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			_, _ = m.conn.Write([]byte{0}) // An ICMP error is one more kind of silence.
		}
	}
}

func (m *Meter) receive() {
	buffer := make([]byte, 64)
	for {
		n, err := m.conn.Read(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		now, node := time.Now(), string(buffer[:n])
		m.mu.Lock()
		r := &m.reading
		if !m.last.IsZero() {
			r.Outage = max(r.Outage, now.Sub(m.last))
		}
		if len(r.Nodes) == 0 || r.Nodes[len(r.Nodes)-1] != node {
			r.Nodes = append(r.Nodes, node)
		}
		m.last = now
		m.mu.Unlock()
	}
}

// WaitAnswer waits for an answer to a datagram sent after the call.
func (m *Meter) WaitAnswer() error {
	// An answer that was on its way at the call must not count.
	since := time.Now().Add(4 * MeterInterval)
	return m.lab.Eventually(func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.last.Before(since) {
			return fmt.Errorf("no answer from %s", m.conn.RemoteAddr())
		}
		return nil
	})
}

// Read returns the reading so far.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Reading{Outage: max(m.reading.Outage, time.Since(m.last)), Nodes: slices.Clone(m.reading.Nodes)}
}

// Reset starts a new reading.
func (m *Meter) Reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reading = Reading{}
}

// Stop ends the meter and returns its reading.
func (m *Meter) Stop() Reading {
	reading := m.Read()
	m.stop()
	m.done.Wait()
	return reading
}

// Silence is the time since the last answer.
func (m *Meter) Silence() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.last)
}
