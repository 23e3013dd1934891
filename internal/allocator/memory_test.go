package allocator

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/herald-lb/herald/internal/model"
)

// BenchmarkMemory reports what an Allocator keeps for a Service that it has given an address, beside the Service itself.
func BenchmarkMemory(b *testing.B) {
	const n = 10000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		w := newWorld(b)
		w.pool("p", "10.0.0.0/8")
		for i := range n {
			w.put(strconv.Itoa(i))
		}
		w.settle()
		w.unseen = nil
		with := heap()
		w.allocator = New(model.DefaultClasses())
		b.ReportMetric((with-heap())/n, "B/Service")
		runtime.KeepAlive(w)
	}
}
