package beacon

import (
	"crypto/rand"
	"time"

	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/model"
)

const (
	// challengeInterval bounds how often replayed frames can make us send.
	challengeInterval = 20 * time.Millisecond
	// forgetAfter is the silence after which a sender has to prove its session again.
	forgetAfter = 10 * time.Minute
)

// Session is one member's end of the exchange, from its start until it stops. It is not
// safe for concurrent use.
//
// Rising sequence numbers stop replays within a sender's session. A session itself is
// believed only once it has echoed one of our frames, which no recording can do. So
// nothing has to outlive a restart, and no clocks have to agree.
type Session struct {
	self    model.MAC
	last    frameID
	senders map[model.MAC]*sender // only those that have signed a frame
	sweptAt time.Time
	// forgotAt is our sequence number when a sender was last forgotten. It stands in for that sender's provenAt.
	forgotAt uint64
}

type sender struct {
	last frameID // of its proven session
	// provenAt is our sequence number when that session was proven. Another must echo a
	// later frame, or an old proof could bring an old session back.
	provenAt   uint64
	challenged time.Time
	heard      time.Time
}

// Handshake is a challenge, or the response to one, that must be sent to one member.
type Handshake struct {
	To   model.MAC
	echo echo
}

// NewSession starts a session for the member with the given MAC.
func NewSession(self model.MAC) *Session {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return &Session{self: self, last: frameID{session: be.Uint64(id[:])}, senders: map[model.MAC]*sender{}}
}

// Seal returns the frame for a message. keys must not be zero.
func (s *Session) Seal(keys Keyring, m election.Message) []byte {
	return s.SealHandshake(keys, m, Handshake{})
}

// SealHandshake is like Seal, for a frame that also carries a handshake.
func (s *Session) SealHandshake(keys Keyring, m election.Message, h Handshake) []byte {
	s.last.sequence++
	return seal(frame{frameID: s.last, echo: h.echo, Message: m}, keys.keys[0])
}

// Open returns the message in a frame, or a Refusal. With either, it may return a handshake to send.
func (s *Session) Open(now time.Time, keys Keyring, b []byte) (election.Message, *Handshake, error) {
	f, err := unseal(b, keys)
	if err != nil {
		return election.Message{}, nil, err
	}
	mac := f.From.MAC
	if mac == s.self {
		return election.Message{}, nil, ErrReplayed
	}
	s.forgetSilent(now)
	from := s.senders[mac]
	if from == nil {
		from = &sender{provenAt: s.forgotAt}
		s.senders[mac] = from
	}
	from.heard = now
	switch {
	case from.last.sequence > 0 && f.session == from.last.session:
		if f.sequence <= from.last.sequence {
			return election.Message{}, nil, ErrReplayed
		}
	case f.echo.session == s.last.session && f.echo.sequence > from.provenAt:
		from.provenAt = s.last.sequence
	case now.Sub(from.challenged) < challengeInterval:
		return election.Message{}, nil, ErrUnproven
	default:
		from.challenged = now
		return election.Message{}, &Handshake{To: mac, echo: echo{frameID: f.frameID, answer: true}}, ErrUnproven
	}
	from.last = f.frameID
	if f.echo.answer {
		return f.Message, &Handshake{To: mac, echo: echo{frameID: f.frameID}}, nil
	}
	return f.Message, nil, nil
}

// Knows reports whether a speaker has lately signed a frame as mac.
func (s *Session) Knows(mac model.MAC) bool { return s.senders[mac] != nil }

// forgetSilent keeps the senders to those that still exist, as nodes and their MACs come and go.
func (s *Session) forgetSilent(now time.Time) {
	if now.Sub(s.sweptAt) < forgetAfter {
		return
	}
	s.sweptAt = now
	for mac, from := range s.senders {
		if now.Sub(from.heard) >= forgetAfter {
			delete(s.senders, mac)
			s.forgotAt = s.last.sequence
		}
	}
}
