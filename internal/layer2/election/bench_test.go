package election_test

import (
	"fmt"
	"testing"

	"github.com/herald-lb/herald/internal/layer2/election"
)

// BenchmarkOneMoreAddress shows that an address costs the same however many there are.
// It includes the simulated network's work, and that of all three speakers.
func BenchmarkOneMoreAddress(b *testing.B) {
	for _, addrs := range []int{0, 10000} {
		b.Run(fmt.Sprint("beside ", addrs), func(b *testing.B) {
			s := settled(b, 1, 3, addrs)
			s.noTail = true
			s.run(8 * second)
			want := &election.Want{First: vip(addrs), Candidates: candidates(s.nodes...)}
			for b.Loop() {
				s.changes, s.log = 0, nil
				s.setWant(want.First, want)
				s.run(10 * ms)
				s.setWant(want.First, nil)
				s.run(10 * ms)
			}
		})
	}
}
