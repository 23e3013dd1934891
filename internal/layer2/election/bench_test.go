package election_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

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

// BenchmarkFailover reports simulated times, over a seed for each iteration.
func BenchmarkFailover(b *testing.B) {
	for _, nodes := range []int{2, 3, 10} {
		for _, f := range faults {
			if !slices.Contains([]string{"rebooted", "deaf", "mute"}, f.name) {
				continue
			}
			b.Run(fmt.Sprintf("nodes=%d,%s", nodes, f.name), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					s := settled(b, uint64(len(times)), nodes, 6)
					f.start(s.holder(vip(0)))
					times = append(times, s.within(second, "failover", s.reachable))
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-ms")
				b.ReportMetric(times[len(times)-1].Seconds()*1e3, "max-ms")
			})
		}
	}
}

// BenchmarkIdle simulates a second at rest. Timers and frames are what wake a speaker.
func BenchmarkIdle(b *testing.B) {
	for _, nodes := range []int{1, 3, 10} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			s := settled(b, 1, nodes, 6)
			s.run(time.Minute)
			for _, n := range s.nodes {
				n.ticks, n.received = 0, 0
			}
			for b.Loop() {
				s.run(second)
			}
			var ticks, frames int
			for _, n := range s.nodes {
				ticks, frames = ticks+n.ticks, frames+n.received
			}
			b.ReportMetric(float64(ticks)/float64(b.N*nodes), "ticks/node")
			b.ReportMetric(float64(frames)/float64(b.N*nodes), "frames/node")
		})
	}
}
