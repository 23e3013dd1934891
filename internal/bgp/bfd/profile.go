// Package bfd detects a dead router, and lets a router detect a dead node, with
// Bidirectional Forwarding Detection in asynchronous mode (RFC 5880), over one hop
// (RFC 5881) or several (RFC 5883). It knows nothing of BGP or Kubernetes.
package bfd

import (
	"cmp"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func withDefaults(p route.BFDProfile) route.BFDProfile {
	p.ReceiveInterval = cmp.Or(p.ReceiveInterval, 300*time.Millisecond)
	p.TransmitInterval = cmp.Or(p.TransmitInterval, 300*time.Millisecond)
	p.DetectMultiplier = cmp.Or(p.DetectMultiplier, 3)
	return p
}
