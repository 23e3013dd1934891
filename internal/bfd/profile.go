// Package bfd detects a dead router, and lets a router detect a dead node, with
// Bidirectional Forwarding Detection in asynchronous mode (RFC 5880), over one hop
// (RFC 5881) or several (RFC 5883). It knows nothing of BGP or Kubernetes.
package bfd

import (
	"cmp"
	"time"
)

// Profile holds the settings of a session. A zero field stands for its default.
type Profile struct {
	// ReceiveInterval is the shortest gap between packets that we accept: 300 ms by default.
	ReceiveInterval time.Duration
	// TransmitInterval is the gap between packets that we ask to send at: 300 ms by default.
	TransmitInterval time.Duration
	// DetectMultiplier is how many of our packets the peer may miss: 3 by default.
	DetectMultiplier uint8
	// MinimumTTL is the lowest TTL accepted on a multihop session: any by default.
	MinimumTTL uint8
	// Passive makes the session wait until the peer has spoken.
	Passive bool
	// Echo records that the echo function was asked for. Sessions run without it.
	Echo bool
}

func (p Profile) withDefaults() Profile {
	p.ReceiveInterval = cmp.Or(p.ReceiveInterval, 300*time.Millisecond)
	p.TransmitInterval = cmp.Or(p.TransmitInterval, 300*time.Millisecond)
	p.DetectMultiplier = cmp.Or(p.DetectMultiplier, 3)
	return p
}
