package layer2

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/layer2/neighbor"
)

type metrics struct {
	neighbor                              *neighbor.Metrics
	held                                  *prometheus.GaugeVec
	moves, dropped                        *prometheus.CounterVec
	conflicts, sent, received, sendErrors prometheus.Counter
}

func newMetrics(reg prometheus.Registerer) *metrics {
	f := promauto.With(reg)
	counter := func(name, help string) prometheus.Counter {
		return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	m := &metrics{
		neighbor: neighbor.NewMetrics(reg),
		held: f.NewGaugeVec(prometheus.GaugeOpts{
			Name: "herald_layer2_addresses",
			Help: "Addresses that this node holds on an interface.",
		}, []string{"interface"}),
		moves: f.NewCounterVec(prometheus.CounterOpts{
			Name: "herald_layer2_moves_total",
			Help: "Addresses that this node took over from another.",
		}, []string{"cause"}),
		dropped: f.NewCounterVec(prometheus.CounterOpts{
			Name: "herald_layer2_beacons_dropped_total",
			Help: "Beacons that were refused. A few are unproven whenever a speaker starts.",
		}, []string{"reason"}),
		conflicts:  counter("herald_layer2_conflicts_total", "Times that another speaker claimed an address of this node's without taking it over."),
		sent:       counter("herald_layer2_beacons_sent_total", "Beacons sent."),
		received:   counter("herald_layer2_beacons_received_total", "Beacons accepted."),
		sendErrors: counter("herald_layer2_beacon_send_errors_total", "Beacons that the kernel would not send."),
	}
	// A series that starts at zero shows its first rise.
	for _, cause := range election.Causes() {
		if cause != election.CauseNew {
			m.moves.WithLabelValues(cause.String())
		}
	}
	for _, refusal := range beacon.Refusals() {
		m.dropped.WithLabelValues(string(refusal))
	}
	return m
}
