// Package election decides which speaker answers for each address on one network
// segment. It has no sockets and no clock: messages, ARP and NDP sightings and the time
// go in, and calls on a Network come out. docs/internals/election.md draws the states.
//
// Each member of the segment keeps three kinds of state, and each changes only by the
// transition table beside its type:
//
//   - linkHealth: whether its own link receives and transmits, and its side has a quorum.
//   - detector: for each peer, whether its speaker works, only its node does, or neither.
//   - ownership: for each address, whether this member holds it or waits to.
//
// The first two are the inputs of the third. Election.scan does their timed work, and
// Election.review decides about an address. Both work out their next deadline from state.
//
// # Invariants
//
// These hold at all times:
//
//  1. Answers follow claims. A member answers with its own MAC, and announces, only for
//     an address that it claims. It answers with another's MAC only for a former claimant.
//  2. Only candidates claim. A member takes an address only if its own view makes it a
//     candidate, and never while it is starting or cut off.
//  3. An isolated member takes addresses only with term 0, which loses to any other.
//  4. No theft. A holder that stays healthy, eligible and on the LAN's side keeps its
//     address through faults of other nodes, unless a candidate has a higher weight.
//
// These hold at rest, which is a few seconds after the last fault, repair or change:
//
//  5. One holder. Among members that reach each other, at most one answers for an address
//     with its own MAC. One does, if all speakers on live nodes run and one is a candidate.
//  6. The holder has the last word. Clients that reach it and miss no announcement have
//     its MAC in their ARP or neighbor caches.
//
// Two members may answer for a while before that: the election prefers two holders to
// none. The tests' simulator checks all six after every step.
package election
