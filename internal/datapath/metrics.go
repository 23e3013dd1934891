package datapath

import "github.com/prometheus/client_golang/prometheus"

// Outcome is what the rules did with a packet. It names a counter, in the table and as a label.
type Outcome string

// The outcomes.
const (
	HandedBack  Outcome = "handed_back"  // sent to its flow's owner
	AskedAll    Outcome = "asked_all"    // copied to every peer, since the owner was not known
	RateLimited Outcome = "rate_limited" // dropped, since too many were copied to every peer
	NoOwner     Outcome = "no_owner"     // answered with a reset, since no peer has its flow
	Refused     Outcome = "refused"      // not taken by kube-proxy
)

var outcomes = []Outcome{HandedBack, AskedAll, RateLimited, NoOwner, Refused}

var (
	packetsDesc = prometheus.NewDesc("herald_datapath_packets_total",
		"Packets for Service addresses that the nftables table did not simply let pass.", []string{"outcome"}, nil)
	loadsDesc = prometheus.NewDesc("herald_datapath_loads_total",
		"Times that the whole nftables table was loaded.", nil, nil)
	activeDesc = prometheus.NewDesc("herald_datapath_active",
		"1 while the nftables table is in the kernel.", nil, nil)
)

// Describe implements prometheus.Collector.
func (*Table) Describe(out chan<- *prometheus.Desc) {
	out <- packetsDesc
	out <- loadsDesc
	out <- activeDesc
}

// Collect implements prometheus.Collector.
func (t *Table) Collect(out chan<- prometheus.Metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readCounters()
	for _, o := range outcomes {
		out <- prometheus.MustNewConstMetric(packetsDesc, prometheus.CounterValue, float64(t.packets[o]), string(o))
	}
	out <- prometheus.MustNewConstMetric(loadsDesc, prometheus.CounterValue, float64(t.loads))
	active := 0.0
	if t.kernel != nil && len(t.kernel.links) > 0 {
		active = 1
	}
	out <- prometheus.MustNewConstMetric(activeDesc, prometheus.GaugeValue, active)
}

// readCounters adds what the kernel has counted since the last call. Its own counters start again at each load.
func (t *Table) readCounters() {
	if t.kernel == nil {
		return
	}
	counters, _ := t.kernel.counters() // if the table is gone, the next check loads it again
	for o, n := range counters {
		t.packets[o] += n - min(n, t.counted[o])
		t.counted[o] = n
	}
}
