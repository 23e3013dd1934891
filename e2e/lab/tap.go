package lab

import (
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Tap records the ARP and NDP answers and announcements that reach a port. Unlike a
// question now and then, it misses no move, however brief.
type Tap struct {
	// Prober may be used to send. The Tap does the reading.
	*Prober
	reader sync.WaitGroup

	mu    sync.Mutex
	heard []Answer
}

// StartTap starts a Tap, which runs until Stop or the end of the lab.
func (p *Port) StartTap() (*Tap, error) {
	prober, err := p.NewProber()
	if err != nil {
		return nil, err
	}
	p.host.lab.own(prober)
	t := &Tap{Prober: prober}
	t.reader.Go(func() {
		for a, err := t.Next(time.Time{}); err == nil; a, err = t.Next(time.Time{}) {
			t.mu.Lock()
			t.heard = append(t.heard, a)
			t.mu.Unlock()
		}
	})
	return t, nil
}

// Stop ends the recording, which can still be read.
func (t *Tap) Stop() {
	_ = t.Close() // The lab may have closed it.
	t.reader.Wait()
}

// Where returns what was heard so far and passes keep, in order of time.
func (t *Tap) Where(keep func(Answer) bool) (kept []Answer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range t.heard {
		if keep(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

// Announcers returns the hosts that addr was announced to be at, with a new entry at each change.
func (t *Tap) Announcers(addr netip.Addr) (names []string) {
	for _, a := range t.Where(func(a Answer) bool { return a.Announcement && a.Addr == addr }) {
		names = append(names, t.port.host.lab.NameOf(a.MAC))
	}
	return slices.Compact(names)
}
