package beacon

import (
	"errors"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
)

// segment joins two sessions and records all that passes between them.
type segment struct {
	t        *testing.T
	keys     Keyring
	now      time.Time
	recorded [][]byte
}

func hello(s *Session) election.Message {
	return election.Message{From: election.Member{Node: "n", MAC: s.self}, Interval: time.Second}
}

// deliver passes a frame on, then any handshakes that it causes, and returns what became of the first.
func (g *segment) deliver(frame []byte, to, other *Session) error {
	g.now = g.now.Add(time.Second)
	g.recorded = append(g.recorded, frame)
	_, handshake, err := to.Open(g.now, g.keys, frame)
	if handshake != nil && handshake.To == other.self {
		_ = g.deliver(to.SealHandshake(g.keys, hello(to), *handshake), other, to)
	}
	return err
}

func (g *segment) meet(a, b *Session) {
	g.t.Helper()
	if err := g.deliver(a.Seal(g.keys, hello(a)), b, a); !errors.Is(err, ErrUnproven) {
		g.t.Fatalf("the first frame of a session: got %v, want %v", err, ErrUnproven)
	}
	g.talk(a, b)
}

func (g *segment) talk(a, b *Session) {
	g.t.Helper()
	if err := errors.Join(g.deliver(a.Seal(g.keys, hello(a)), b, a), g.deliver(b.Seal(g.keys, hello(b)), a, b)); err != nil {
		g.t.Fatalf("after one exchange: %v", err)
	}
}

func (g *segment) replay(to, other *Session) {
	g.t.Helper()
	for i, frame := range g.recorded {
		if g.deliver(frame, to, other) == nil {
			g.t.Fatalf("recorded frame %d was accepted again", i)
		}
	}
}

func TestRecordedFramesAreNeverAcceptedAgain(t *testing.T) {
	g := &segment{t: t, keys: keyring(t, "lab", "a")}
	a, b := NewSession(model.MAC{2, 1}), NewSession(model.MAC{2, 2})
	g.meet(a, b)
	g.replay(b, a)

	a = NewSession(a.self) // the sender restarts
	g.meet(a, b)
	g.replay(b, a)
	g.talk(a, b)

	b = NewSession(b.self) // the receiver restarts, and the sender is gone
	g.replay(b, NewSession(model.MAC{2, 3}))
	g.meet(a, b)
}

func TestLostHandshakeIsMadeUpFor(t *testing.T) {
	g := &segment{t: t, keys: keyring(t, "lab", "a")}
	a, b := NewSession(model.MAC{2, 1}), NewSession(model.MAC{2, 2})
	_, challenge, _ := b.Open(g.now.Add(time.Second), g.keys, a.Seal(g.keys, hello(a)))
	if _, lost, err := a.Open(g.now, g.keys, b.SealHandshake(g.keys, hello(b), *challenge)); err != nil || lost == nil {
		t.Fatalf("a challenge gave %v, %v; want it believed and answered", lost, err)
	}
	g.now = g.now.Add(time.Second)
	g.meet(a, b)
}

func TestReplaysCauseFewFrames(t *testing.T) {
	keys := keyring(t, "lab", "a")
	a, b := NewSession(model.MAC{2, 1}), NewSession(model.MAC{2, 2})
	frame, sent := a.Seal(keys, hello(a)), 0
	for i := range 1000 {
		if _, handshake, _ := b.Open(time.Unix(1, int64(i)*1e6), keys, frame); handshake != nil {
			sent++
		}
	}
	if want := int(time.Second / challengeInterval); sent != want {
		t.Errorf("1,000 replays in a second caused %d frames, want %d", sent, want)
	}
}

func TestSilentSendersAreForgottenButCannotBeReplayed(t *testing.T) {
	g := &segment{t: t, keys: keyring(t, "lab", "a")}
	self, first := NewSession(model.MAC{2, 1}), NewSession(model.MAC{2, 2})
	g.meet(first, self)
	for i := range byte(20) {
		g.now = g.now.Add(forgetAfter)
		g.meet(NewSession(model.MAC{2, 3, i}), self)
	}
	if len(self.senders) != 1 {
		t.Errorf("%d senders are kept, want the last one", len(self.senders))
	}
	g.replay(self, NewSession(model.MAC{2, 4}))
	g.meet(first, self)
}
