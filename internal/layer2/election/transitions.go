package election

// maxEvents is how many kinds of event a state machine may have.
const maxEvents = 11

// transitions is the table of a state machine: for each state, the state that each event
// leads to. States count from 1. An event that a state does not list has no effect there.
type transitions[State, Event ~uint8] [][maxEvents]State

// apply moves state by an event, and reports whether the table has that transition.
func (t transitions[State, Event]) apply(state *State, event Event) bool {
	next := t[*state][event]
	if next != 0 {
		*state = next
	}
	return next != 0
}
