// Package beacon carries the election's messages on the wire: it encodes and signs
// them, and lets through only frames that a speaker of this cluster has just sent.
// docs/internals/election.md describes the format.
package beacon

import "github.com/herald-lb/herald/internal/model"

// Refusal says why a frame was dropped. Its text serves as a metric label.
type Refusal string //nolint:errname // It is as much an outcome to count as an error.

func (r Refusal) Error() string { return "beacon refused: " + string(r) }

// The reasons for dropping a frame.
const (
	ErrMalformed    Refusal = "malformed"
	ErrVersion      Refusal = "unknown_version"
	ErrOtherCluster Refusal = "other_cluster"
	ErrUnknownKey   Refusal = "unknown_key"
	ErrSignature    Refusal = "bad_signature"
	// ErrReplayed is for a frame that is no newer than the last one of its session.
	ErrReplayed Refusal = "replayed"
	// ErrUnproven is for a session that has not yet shown that it is alive. The
	// first frame of every speaker meets it.
	ErrUnproven Refusal = "unproven"
)

// Refusals lists every Refusal.
func Refusals() []Refusal {
	return []Refusal{ErrMalformed, ErrVersion, ErrOtherCluster, ErrUnknownKey, ErrSignature, ErrReplayed, ErrUnproven}
}

// EtherType is the first of the two that IEEE 802 sets aside for local experiments.
const EtherType = 0x88b5

// Group is the locally administered multicast address that beacons go to.
func Group() model.MAC { return model.MAC{0x03, 'H', 'R', 'L', 'D', 0x01} }
