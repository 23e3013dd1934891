package speaker

import (
	"net/netip"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/herald-lb/herald/internal/layer2"
)

var announcedDesc = prometheus.NewDesc("metallb_speaker_announced",
	"1 for each Service address that this node answers for by layer 2 or offers to a BGP peer.",
	[]string{"service", "protocol", "node", "ip"}, nil)

// announced makes its series when it is scraped, so that they take no memory in
// between and go with their Service.
type announced struct {
	table  *table
	layer2 func() layer2.Status
}

func (announced) Describe(out chan<- *prometheus.Desc) { out <- announcedDesc }

func (a announced) Collect(out chan<- prometheus.Metric) {
	held := a.layer2().Held
	slices.SortFunc(held, netip.Addr.Compare)
	a.collect(out, "layer2", slices.Compact(held)) // an address may be held on several segments
	a.collect(out, "bgp", a.table.routes.addresses())
}

func (a announced) collect(out chan<- prometheus.Metric, protocol string, addrs []netip.Addr) {
	for _, addr := range addrs {
		for _, s := range a.table.holders(addr) {
			out <- prometheus.MustNewConstMetric(announcedDesc, prometheus.GaugeValue, 1, s.String(), protocol, a.table.tracker.Node, addr.String())
		}
	}
}
