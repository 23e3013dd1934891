package bgp

import (
	"sync/atomic"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/herald-lb/herald/internal/bgp/bfd"
)

// messageCounts is indexed by message type.
type messageCounts [wire.BGP_MSG_ROUTE_REFRESH + 1]atomic.Uint64

func (c *messageCounts) total() (n uint64) {
	for i := range c {
		n += c[i].Load()
	}
	return n
}

type counters struct{ sent, received messageCounts }

func describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"peer", "vrf"}, nil)
}

var (
	sessionUp          = describe("metallb_bgp_session_up", "Whether the BGP session is established (1) or not (0).")
	announcedPrefixes  = describe("metallb_bgp_announced_prefixes_total", "Prefixes that the router has from this node.")
	pendingPrefixes    = describe("metallb_bgp_pending_prefixes_total", "Prefixes that the router should have from this node.")
	updatesSent        = describe("metallb_bgp_updates_total", "UPDATE messages sent.")
	updatesReceived    = describe("metallb_bgp_updates_total_received", "UPDATE messages received and skipped.")
	opensSent          = describe("metallb_bgp_opens_sent", "OPEN messages sent.")
	opensReceived      = describe("metallb_bgp_opens_received", "OPEN messages received.")
	notificationsSent  = describe("metallb_bgp_notifications_sent", "NOTIFICATION messages sent.")
	keepalivesSent     = describe("metallb_bgp_keepalives_sent", "KEEPALIVE messages sent.")
	keepalivesReceived = describe("metallb_bgp_keepalives_received", "KEEPALIVE messages received.")
	refreshesSent      = describe("metallb_bgp_route_refresh_sent", "ROUTE-REFRESH messages sent: none, as Herald takes no routes.")
	totalSent          = describe("metallb_bgp_total_sent", "BGP messages sent.")
	totalReceived      = describe("metallb_bgp_total_received", "BGP messages received.")
	bfdUp              = describe("metallb_bfd_session_up", "Whether the BFD session is up (1) or not (0).")
	bfdReceived        = describe("metallb_bfd_control_packet_input", "BFD control packets received.")
	bfdSent            = describe("metallb_bfd_control_packet_output", "BFD control packets sent.")
	bfdUps             = describe("metallb_bfd_session_up_events", "Times that the BFD session came up.")
	bfdDowns           = describe("metallb_bfd_session_down_events", "Times that the BFD session went down.")
)

// collector reads the sessions at each scrape, so a peer's series go when the peer does.
type collector struct{ speaker *Speaker }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		sessionUp, announcedPrefixes, pendingPrefixes, updatesSent, updatesReceived, opensSent, opensReceived,
		notificationsSent, keepalivesSent, keepalivesReceived, refreshesSent, totalSent, totalReceived,
		bfdUp, bfdReceived, bfdSent, bfdUps, bfdDowns,
	} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all := samples{}
	for _, s := range c.speaker.sortedSessions() {
		all.addBGP(s)
		if s.peer.BFD != nil {
			all.addBFD(s)
		}
	}
	for key, value := range all {
		kind := prometheus.CounterValue
		switch key.desc {
		case sessionUp, announcedPrefixes, pendingPrefixes, bfdUp:
			kind = prometheus.GaugeValue
		}
		out <- prometheus.MustNewConstMetric(key.desc, kind, float64(value), key.peer, key.vrf)
	}
}

type series struct {
	desc      *prometheus.Desc
	peer, vrf string
}

// samples joins sessions whose labels are the same, such as two from different source
// addresses: their counts add up, and they are up if all of them are.
type samples map[series]uint64

func (all samples) setUp(key series, up bool) {
	if old, seen := all[key]; up && (!seen || old == 1) {
		all[key] = 1
	} else {
		all[key] = 0
	}
}

func (all samples) addBGP(s *session) {
	key := func(d *prometheus.Desc) series { return series{d, s.peer.Endpoint(), s.peer.VRF} }
	status, sent, received := s.status(), &s.counters.sent, &s.counters.received
	all.setUp(key(sessionUp), status.State == Established)
	all[key(announcedPrefixes)] += uint64(status.Routes)
	for f, size := range s.table.size() {
		if offersFamily(s.peer, family(f)) {
			all[key(pendingPrefixes)] += uint64(size)
		}
	}
	all[key(updatesSent)] += sent[wire.BGP_MSG_UPDATE].Load()
	all[key(updatesReceived)] += received[wire.BGP_MSG_UPDATE].Load()
	all[key(opensSent)] += sent[wire.BGP_MSG_OPEN].Load()
	all[key(opensReceived)] += received[wire.BGP_MSG_OPEN].Load()
	all[key(notificationsSent)] += sent[wire.BGP_MSG_NOTIFICATION].Load()
	all[key(keepalivesSent)] += sent[wire.BGP_MSG_KEEPALIVE].Load()
	all[key(keepalivesReceived)] += received[wire.BGP_MSG_KEEPALIVE].Load()
	all[key(refreshesSent)] += sent[wire.BGP_MSG_ROUTE_REFRESH].Load()
	all[key(totalSent)] += sent.total()
	all[key(totalReceived)] += received.total()
}

func (all samples) addBFD(s *session) {
	peer := s.peer.Interface
	if s.peer.Address.IsValid() {
		peer = s.peer.Address.WithZone(s.peer.Interface).String()
	}
	key := func(d *prometheus.Desc) series { return series{d, peer, s.peer.VRF} }
	var status bfd.Status
	s.mu.Lock()
	bfdSession := s.bfd
	s.mu.Unlock()
	if bfdSession != nil {
		status = bfdSession.Status()
	}
	all.setUp(key(bfdUp), status.State == bfd.Up)
	all[key(bfdReceived)] += status.Received
	all[key(bfdSent)] += status.Sent
	all[key(bfdUps)] += status.Ups
	all[key(bfdDowns)] += status.Downs
}
