package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Table holds, for each prefix, the sorted names of the hosts that are its next hops.
type Table map[netip.Prefix][]string

// Via returns the next hops of the route to exactly this address.
func (t Table) Via(addr netip.Addr) []string { return t[netip.PrefixFrom(addr, addr.BitLen())] }

// Routes returns the routes with a gateway in the host's kernel, but for the default ones.
// On the router, these are what its routing daemon has installed.
func (h *Host) Routes() (Table, error) {
	type hop struct {
		Gateway netip.Addr
		Via     struct{ Host netip.Addr } // a gateway of the other family
	}
	table := Table{}
	for _, family := range []string{"-4", "-6"} {
		out, err := h.Run("ip", "-json", family, "route")
		if err != nil {
			return nil, err
		}
		var routes []struct {
			hop
			Dst      string
			Nexthops []hop
		}
		if err := json.Unmarshal([]byte(out), &routes); err != nil {
			return nil, fmt.Errorf("reading the routes of %s: %w", h, err)
		}
		for _, r := range routes {
			if r.Dst == "default" {
				continue
			}
			prefix, err := parseDestination(r.Dst)
			if err != nil {
				return nil, err
			}
			for _, next := range append(r.Nexthops, r.hop) {
				if gateway := cmp.Or(next.Gateway, next.Via.Host); gateway.IsValid() {
					table[prefix] = append(table[prefix], h.lab.NameAt(gateway))
				}
			}
			slices.Sort(table[prefix])
		}
	}
	return table, nil
}

func parseDestination(s string) (netip.Prefix, error) {
	if strings.Contains(s, "/") {
		return netip.ParsePrefix(s)
	}
	addr, err := netip.ParseAddr(s)
	return netip.PrefixFrom(addr, addr.BitLen()), err
}

// RoutedVia fails unless the router's kernel sends each address to exactly these nodes.
func (l *Lab) RoutedVia(nodes []*Node, addrs ...netip.Addr) error {
	table, err := l.Router.Routes()
	if err != nil {
		return err
	}
	var want []string
	for _, n := range nodes {
		want = append(want, n.Name)
	}
	slices.Sort(want)
	for _, addr := range addrs {
		if got := table.Via(addr); !slices.Equal(got, want) {
			return fmt.Errorf("the router sends %s to %v, want %v", addr, got, want)
		}
	}
	return nil
}

// Weights returns, by host name, the weight of each next hop of a route with several.
func (h *Host) Weights(addr netip.Addr) (map[string]int, error) {
	out, err := h.Run("ip", "-json", "route", "get", "fibmatch", addr.String())
	if err != nil {
		return nil, err
	}
	var routes []struct {
		Nexthops []struct {
			Gateway netip.Addr
			Weight  int
		}
	}
	if err := json.Unmarshal([]byte(out), &routes); err != nil {
		return nil, fmt.Errorf("reading the route of %s to %s: %w", h, addr, err)
	}
	weights := map[string]int{}
	for _, r := range routes {
		for _, next := range r.Nexthops {
			weights[h.lab.NameAt(next.Gateway)] = next.Weight
		}
	}
	return weights, nil
}
