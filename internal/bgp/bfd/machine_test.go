package bfd

import (
	"bytes"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
)

var fast = route.BFDProfile{ReceiveInterval: 50 * time.Millisecond, TransmitInterval: 50 * time.Millisecond}

// pair is two machines joined by a wire with no delay.
type pair struct {
	ends [2]*machine
	now  time.Time
	mute [2]bool
	sent [2][]time.Time
}

func newPair(a, b route.BFDProfile) *pair {
	return &pair{ends: [2]*machine{newMachine(a, 1), newMachine(b, 2)}, now: time.Unix(1, 0)}
}

func (p *pair) run(t *testing.T, d time.Duration) {
	t.Helper()
	for end := p.now.Add(d); p.now.Before(end); p.now = p.now.Add(time.Millisecond) {
		for i, m := range p.ends {
			at, scheduled := m.wakeAt()
			expected := m.finalDue || scheduled && !p.now.Before(at)
			out, due := m.advance(p.now)
			if due && !expected {
				t.Fatalf("end %d sent a packet that wakeAt did not foresee", i)
			}
			if !due || p.mute[i] {
				continue
			}
			in, err := parsePacket(out.marshal())
			if err != nil || in.poll && in.final {
				t.Fatalf("end %d sent %+v: %v", i, out, err)
			}
			p.sent[i] = append(p.sent[i], p.now)
			p.ends[1-i].receive(in, p.now)
		}
	}
}

func (p *pair) want(t *testing.T, a, b State) {
	t.Helper()
	if p.ends[0].state != a || p.ends[1].state != b {
		t.Fatalf("states = %s and %s, want %s and %s", p.ends[0].state, p.ends[1].state, a, b)
	}
}

func (p *pair) wantGaps(t *testing.T, end int, interval time.Duration) {
	t.Helper()
	p.sent[end] = nil
	p.run(t, 20*interval)
	if len(p.sent[end]) < 20 {
		t.Fatalf("end %d sent %d packets in 20 times %s", end, len(p.sent[end]), interval)
	}
	for i, at := range p.sent[end][1:] {
		if gap := at.Sub(p.sent[end][i]); gap < interval*3/4 || gap > interval {
			t.Fatalf("end %d left a gap of %s, want 75 to 100%% of %s", end, gap, interval)
		}
	}
}

func TestSilenceIsDetectedAndMended(t *testing.T) {
	p := newPair(fast, fast)
	p.run(t, 10*time.Millisecond)
	p.want(t, Up, Up)
	if p.ends[0].polling || p.ends[1].polling {
		t.Error("a poll was not answered")
	}
	p.mute[1] = true
	p.run(t, p.sent[1][len(p.sent[1])-1].Add(149*time.Millisecond).Sub(p.now))
	p.want(t, Up, Up)
	p.run(t, 2*time.Millisecond)
	if m := p.ends[0]; m.state != Down || m.diag != diagTimeExpired || m.packet().yourID != 0 {
		t.Fatalf("after three intervals: %+v", m.packet())
	}
	p.wantGaps(t, 0, time.Second)
	p.mute[1] = false
	p.run(t, 2*time.Second)
	p.want(t, Up, Up)
}

func TestTheSlowerEndSetsEachRate(t *testing.T) {
	p := newPair(fast, route.BFDProfile{ReceiveInterval: 200 * time.Millisecond, TransmitInterval: 10 * time.Millisecond})
	p.run(t, time.Second)
	p.wantGaps(t, 0, 200*time.Millisecond)
	p.wantGaps(t, 1, 50*time.Millisecond)
	p.want(t, Up, Up)
}

func TestPassiveEndWaits(t *testing.T) {
	p := newPair(route.BFDProfile{Passive: true}, fast)
	p.mute[1] = true
	p.run(t, 5*time.Second)
	if len(p.sent[0]) != 0 {
		t.Fatalf("it sent %d packets unasked", len(p.sent[0]))
	}
	p.mute[1] = false
	p.run(t, 2*time.Second)
	p.want(t, Up, Up)
}

func TestPeerMayAskForSilence(t *testing.T) {
	for name, heard := range map[string]packet{
		"demand mode":        {demand: true, requiredRx: time.Millisecond},
		"receive interval 0": {},
	} {
		m, now := newMachine(fast, 1), time.Unix(1, 0)
		heard.myID, heard.multiplier, heard.desiredTx = 2, 3, time.Minute
		heard.state = Init
		m.receive(heard, now)
		m.advance(now)
		heard.state, heard.final = Up, true
		m.receive(heard, now)
		if p, due := m.advance(now.Add(10 * time.Second)); due || m.state != Up {
			t.Errorf("%s: sent %+v in state %s", name, p, m.state)
		}
	}
}

func TestOnlyABrokenPathIsAFailure(t *testing.T) {
	for heard, want := range map[packet]bool{
		{state: Down, myID: 2, diag: diagTimeExpired}: true,
		{state: AdminDown, myID: 2}:                   false,
		{state: Down, myID: 2}:                        false,
	} {
		p := newPair(fast, fast)
		p.run(t, time.Second)
		if p.ends[0].receive(heard, p.now); p.ends[0].state != Down || p.ends[0].failed != want {
			t.Errorf("after %+v: state %s, failed %t", heard, p.ends[0].state, p.ends[0].failed)
		}
	}
}

// The table is the diagram of RFC 5880, 6.2.
func TestTransitions(t *testing.T) {
	for from, row := range map[State][4]State{
		AdminDown: {AdminDown, AdminDown, AdminDown, AdminDown},
		Down:      {Down, Init, Up, Down},
		Init:      {Down, Init, Up, Up},
		Up:        {Down, Down, Up, Up},
	} {
		for heard, want := range row {
			m := newMachine(fast, 1)
			m.state = from
			if m.receive(packet{state: State(heard), myID: 2, multiplier: 3}, time.Now()); m.state != want {
				t.Errorf("%s hearing %s becomes %s, want %s", from, State(heard), m.state, want)
			}
		}
	}
}

var upPacket = []byte{0x20, 0xe0, 3, 24, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0xc3, 0x50, 0, 0x04, 0x93, 0xe0, 0, 0, 0, 0}

func TestPacket(t *testing.T) {
	want := packet{state: Up, poll: true, multiplier: 3, myID: 1, yourID: 2, desiredTx: 50 * time.Millisecond, requiredRx: 300 * time.Millisecond}
	if got, err := parsePacket(upPacket); got != want || err != nil || !bytes.Equal(want.marshal(), upPacket) {
		t.Errorf("parsed %+v, %v; marshalled % x", got, err, want.marshal())
	}
	for name, patch := range map[string][2]byte{
		"version 0": {0, 0}, "authenticated": {1, 0xc4}, "multipoint": {1, 0xc1}, "multiplier 0": {2, 0},
		"too short": {3, 23}, "too long": {3, 25}, "no discriminator": {7, 0}, "up with a stranger": {11, 0},
	} {
		b := bytes.Clone(upPacket)
		b[patch[0]] = patch[1]
		if _, err := parsePacket(b); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func FuzzPacket(f *testing.F) {
	f.Add(upPacket)
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := parsePacket(b)
		if err != nil {
			return
		}
		if again, err := parsePacket(p.marshal()); again != p || err != nil {
			t.Fatalf("%+v came back as %+v, %v", p, again, err)
		}
		m, now := newMachine(fast, 1), time.Unix(1, 0)
		m.receive(p, now)
		m.advance(now)
		m.advance(now)
		if at, ok := m.wakeAt(); !ok || at.Sub(now) < fast.ReceiveInterval/2 {
			t.Fatalf("%+v makes the session spin or sleep for ever: it wakes after %s", p, at.Sub(now))
		}
	})
}
