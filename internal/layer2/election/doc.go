// Package election decides which speaker answers for each address on one network
// segment. It is a state machine: messages, probe results and the time go in, and
// calls on a Network come out. docs/layer2.md describes the protocol.
package election
