package assign

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/allocator"
)

// metrics reads its gauges from the leader's state at each scrape, so a standby
// has none, and those of a pool go with the pool.
type metrics struct {
	updates      prometheus.Counter
	updateErrors prometheus.Counter
	timeToAssign prometheus.Histogram
	current      *atomic.Pointer[leader]
}

func newMetrics(reg prometheus.Registerer, current *atomic.Pointer[leader]) *metrics {
	auto := promauto.With(reg)
	m := &metrics{
		updates: auto.NewCounter(prometheus.CounterOpts{
			Name: "metallb_k8s_client_updates_total",
			Help: "Attempts to write a Service's assignment.",
		}),
		updateErrors: auto.NewCounter(prometheus.CounterOpts{
			Name: "metallb_k8s_client_update_errors_total",
			Help: "Attempts to write a Service's assignment that failed for another reason than a newer version of the Service.",
		}),
		timeToAssign: auto.NewHistogram(prometheus.HistogramOpts{
			Name:    "herald_assign_duration_seconds",
			Help:    "Time from the leader seeing a Service without an address until it sees it with one.",
			Buckets: []float64{0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600},
		}),
		current: current,
	}
	reg.MustRegister(m)
	return m
}

type poolGauge struct {
	desc  *prometheus.Desc
	value func(allocator.Usage) float64
}

func newPoolGauge(name, help string, value func(allocator.Usage) float64) poolGauge {
	return poolGauge{prometheus.NewDesc(name, help, []string{"pool"}, nil), value}
}

var (
	poolGauges = []poolGauge{
		newPoolGauge("metallb_allocator_addresses_total", "Usable addresses in the pool.",
			func(u allocator.Usage) float64 { return float64(u.IPv4.Total()) + float64(u.IPv6.Total()) }),
		newPoolGauge("metallb_allocator_ipv4_addresses_total", "Usable IPv4 addresses in the pool.",
			func(u allocator.Usage) float64 { return float64(u.IPv4.Total()) }),
		newPoolGauge("metallb_allocator_ipv6_addresses_total", "Usable IPv6 addresses in the pool.",
			func(u allocator.Usage) float64 { return float64(u.IPv6.Total()) }),
		newPoolGauge("metallb_allocator_addresses_in_use_total", "Addresses of the pool that are in use.",
			func(u allocator.Usage) float64 { return float64(u.IPv4.Assigned + u.IPv6.Assigned) }),
		newPoolGauge("metallb_allocator_ipv4_addresses_in_use_total", "IPv4 addresses of the pool that are in use.",
			func(u allocator.Usage) float64 { return float64(u.IPv4.Assigned) }),
		newPoolGauge("metallb_allocator_ipv6_addresses_in_use_total", "IPv6 addresses of the pool that are in use.",
			func(u allocator.Usage) float64 { return float64(u.IPv6.Assigned) }),
		newPoolGauge("metallb_allocator_services_allocated_total", "Services that have an address from the pool.",
			func(u allocator.Usage) float64 { return float64(u.Services) }),
	}
	waitingDesc = prometheus.NewDesc("herald_services_waiting",
		"Services without an address, by the reason of their Assigned condition.", []string{"reason"}, nil)
	flaggedDesc = prometheus.NewDesc("herald_services_flagged",
		"Services that have an address but not all that they ask for, by the reason of their Assigned condition.", []string{"reason"}, nil)
)

func (*metrics) Describe(out chan<- *prometheus.Desc) {
	for _, g := range poolGauges {
		out <- g.desc
	}
	out <- waitingDesc
	out <- flaggedDesc
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	l := m.current.Load()
	if l == nil {
		return
	}
	for _, u := range l.usage() {
		for _, g := range poolGauges {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, g.value(u), u.Pool)
		}
	}
	type series struct {
		desc   *prometheus.Desc
		reason string
	}
	counts := map[series]float64{}
	for _, s := range l.Services.All() {
		switch c := s.Assigned; {
		case !l.Classes.Serves(s) || c.Status == "" || c.Reason == string(allocator.Assigned):
		case c.Status == metav1.ConditionTrue:
			counts[series{flaggedDesc, c.Reason}]++
		default:
			counts[series{waitingDesc, c.Reason}]++
		}
	}
	for s, n := range counts {
		out <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, n, s.reason)
	}
}
