package inspect

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/plugin/yamlfile"
)

// sharedAggregate is a route that is the only one to a Local Service, and leads to other Services too.
type sharedAggregate struct {
	service       model.Key
	advertisement string
	prefix        netip.Prefix
}

// sharedAggregates does not look at endpoints, since pods move.
func (s *Snapshot) sharedAggregates(cfg *config.Config) []sharedAggregate {
	if len(cfg.Aggregating()) == 0 || !slices.ContainsFunc(s.Services, func(s *model.Service) bool { return s.Local }) {
		return nil
	}
	var all []sharedAggregate
	v := s.view(cfg, s.allocate(cfg))
	first, shared := map[netip.Prefix]netip.Addr{}, map[netip.Prefix]bool{}
	for _, service := range v.served {
		for _, addr := range service.Addresses {
			origin, _ := cfg.Locate(addr)
			var longest sharedAggregate
			for _, a := range origin.BGP {
				prefix := a.Prefix(addr)
				if other, ok := first[prefix]; !ok {
					first[prefix] = addr
				} else if other != addr {
					shared[prefix] = true
				}
				if a.ServiceSelectors.Matches(service.Labels) && prefix.Bits() > longest.prefix.Bits() {
					longest = sharedAggregate{service.Key, a.Name, prefix}
				}
			}
			if service.Local {
				all = append(all, longest)
			}
		}
	}
	return slices.DeleteFunc(all, func(a sharedAggregate) bool { return !shared[a.prefix] })
}

// checkAggregates warns at the Service, or else at the advertisement. What the cluster
// already has, in objects that the files leave alone, is no news.
func (c *checker) checkAggregates(before, after []sharedAggregate) {
	old := map[sharedAggregate]bool{}
	for _, a := range before {
		old[a] = len(c.Files) > 0
	}
	for _, a := range after {
		const policy = "spec.externalTrafficPolicy"
		message := fmt.Sprintf("Service %s is Local, but its only route is %s of BGPAdvertisement %q, which the nodes of other Services send too, and a node without its pod drops its traffic; %s",
			a.service, a.prefix, a.advertisement, config.AggregateAdvice)
		field := "spec.aggregationLength"
		if a.prefix.Addr().Is6() {
			field += "V6"
		}
		if d := c.documents[objectName{"Service", a.service}]; d != nil {
			c.report(d, config.Warning, policy, "%s", message)
		} else if d := c.documents[objectName{string(config.KindBGPAdvertisement), model.Key{Namespace: c.Namespace, Name: a.advertisement}}]; d != nil {
			c.report(d, config.Warning, field, "%s", message)
		} else if !old[a] {
			c.Diagnostics = append(c.Diagnostics, yamlfile.Diagnostic{Severity: config.Warning, Kind: "Service", Name: a.service.String(), Field: policy, Message: message})
		}
	}
}
