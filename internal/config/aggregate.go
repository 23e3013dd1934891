package config

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// limitAggregates keeps an aggregate within the smallest network around the addresses that
// it is for. MetalLB refuses such an advertisement instead; but the cause may be an edit of
// one pool, which must not withdraw the routes of that pool or of any other.
func (b *builder) limitAggregates() {
	for _, a := range b.BGP {
		if a.LengthV4 == 32 && a.LengthV6 == 128 {
			continue
		}
		var covered []*Origin
		for i := range b.Origins {
			if slices.Contains(b.Origins[i].BGP, a) {
				covered = append(covered, &b.Origins[i])
			}
		}
		for _, o := range covered {
			b.limitAggregate(a, o, covered)
		}
	}
}

func (b *builder) limitAggregate(a *BGPAdvertisement, o *Origin, covered []*Origin) {
	first := o.Range.From()
	inside := overlapping(covered, netipx.IPRangeFrom(a.Prefix(first).Addr(), netipx.PrefixLastIP(a.Prefix(o.Range.To()))))
	widest := enclosing(netipx.IPRangeFrom(inside[0].Range.From(), inside[len(inside)-1].Range.To()))

	r, asked := b.report(KindBGPAdvertisement, a.Name), a.length(first)
	limited := *a
	field, length := "spec.aggregationLengthV6", &limited.LengthV6
	if first.Is4() {
		field, length = "spec.aggregationLength", &limited.LengthV4
	}
	if asked < widest.Bits() {
		r.warnf(field, "a /%d reaches beyond pool %s, so %s is sent instead; write %d or more", asked, quote(o.Pool), widest, widest.Bits())
		*length = widest.Bits()
		o.BGP[slices.Index(o.BGP, a)] = &limited
		return
	}
	if o.Retired {
		return
	}
	entry := overlapping(b.Pool(o.Pool).claims, o.Range)[0]
	if !slices.ContainsFunc(entry.Prefixes(), func(p netip.Prefix) bool { return p.Bits() <= asked }) {
		r.beyondMetalLB(field, "a /%d also holds addresses outside %s of pool %s", asked, FormatRange(entry.IPRange), quote(o.Pool))
	}
}

// AggregateAdvice says how to keep a Local Service's traffic from nodes that only send its aggregate.
const AggregateAdvice = "add a BGPAdvertisement of its pool with no aggregation length (the community 65535:65281, no-export, keeps those host routes in the router's AS), or use externalTrafficPolicy Cluster"

// Aggregating returns an advertisement for each pair of lengths at which aggregates are sent.
func (c *Config) Aggregating() []*BGPAdvertisement {
	var out []*BGPAdvertisement
	for _, o := range c.Origins {
		for _, a := range o.BGP {
			alike := func(b *BGPAdvertisement) bool { return a.LengthV4 == b.LengthV4 && a.LengthV6 == b.LengthV6 }
			if !a.Prefix(o.Range.From()).IsSingleIP() && !slices.ContainsFunc(out, alike) {
				out = append(out, a)
			}
		}
	}
	return out
}
