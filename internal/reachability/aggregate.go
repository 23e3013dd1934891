package reachability

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/placement"
)

// misrouted finds a node that sends, for the sake of another Service, an aggregate that
// draws the traffic of a Local Service with no endpoint there. Herald adds no host route
// unasked: a router that filters them or limits their number would drop it, or the session.
func (e Evaluator) misrouted(addr netip.Addr, u placement.User) (Finding, bool) {
	for _, a := range e.Placer.ForeignAggregates(addr, u) {
		if s := e.Speakers.On(a.Node); s != nil && s.Present() && s.routed.OverlapsPrefix(a.Prefix) {
			return findingf(AggregateWithoutEndpoint,
				"externalTrafficPolicy is Local, but node %s, which has no endpoint, also sends the aggregate %s of BGPAdvertisement %q and drops its share of the traffic; %s",
				a.Node, a.Prefix, a.Advertisement, config.AggregateAdvice), true
		}
	}
	return Finding{}, false
}

// aggregates widens the addresses that a speaker routes to an advertisement's lengths.
func (s *Speaker) aggregates(a *config.BGPAdvertisement) *netipx.IPSet {
	var b netipx.IPSetBuilder
	if s != nil && s.Present() {
		for _, r := range s.routed.Ranges() {
			b.AddRange(netipx.IPRangeFrom(a.Prefix(r.From()).Addr(), netipx.PrefixLastIP(a.Prefix(r.To()))))
		}
	}
	return built(&b)
}
