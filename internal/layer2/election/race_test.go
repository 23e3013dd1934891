//go:build race

package election_test

// defaultSeeds is small, since the race detector slows a simulation sevenfold and finds nothing
// on one goroutine. "make test-unit" runs the package without it too.
const defaultSeeds = 1
