package speaker

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/bgp"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/layer2"
	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

// maxReportedAddresses bounds how many held addresses are read from one report, in
// which a few bytes can name a whole network.
const maxReportedAddresses = 1 << 17

func writeInterfaces(interfaces []layer2.Interface) []heraldv1.Interface {
	var out []heraldv1.Interface
	for _, i := range interfaces {
		one := heraldv1.Interface{
			Name: i.Name, MAC: i.MAC.String(), Carrier: i.Carrier, Lost: i.Lost,
			Subnets: texts(i.Addrs), Gateways: texts(i.Gateways), NeighborSubnets: texts(i.NeighborSubnets), Asked: texts(i.Asked),
		}
		for _, c := range i.Held {
			one.Held = append(one.Held, heraldv1.Claims{Term: int64(c.Term), Ranges: heraldv1.FormatRanges(slices.Clone(c.Addrs))})
		}
		out = append(out, one)
	}
	return out
}

// texts never returns nil.
func texts[T fmt.Stringer](values []T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = v.String()
	}
	return out
}

// readInterfaces is the reverse of writeInterfaces. It leaves out what it cannot read.
func readInterfaces(interfaces []heraldv1.Interface) []layer2.Interface {
	var out []layer2.Interface
	room := maxReportedAddresses
	for _, i := range interfaces {
		mac, err := model.ParseMAC(i.MAC)
		if err != nil {
			continue
		}
		one := layer2.Interface{
			Name: i.Name, MAC: mac, Carrier: i.Carrier, Lost: i.Lost, Addrs: heraldv1.ParseAll(i.Subnets, netip.ParsePrefix),
			NeighborSubnets: heraldv1.ParseAll(i.NeighborSubnets, netip.ParsePrefix), Asked: heraldv1.ParseAll(i.Asked, netip.ParseAddr),
		}
		for _, c := range i.Held {
			addrs, _ := expand(heraldv1.ParseRanges(c.Ranges), room)
			room -= len(addrs)
			one.Held = append(one.Held, layer2.Claims{Term: uint32(c.Term), Addrs: addrs})
		}
		out = append(out, one)
	}
	return out
}

func writePeers(peers []bgp.PeerStatus) []heraldv1.Peer {
	var out []heraldv1.Peer
	for _, p := range peers {
		out = append(out, heraldv1.Peer{
			Name: p.Name, Address: p.Address, State: string(p.State), Since: metav1.NewTime(p.Since), LastError: p.LastError,
			Families: p.Families, Routes: int32(p.Routes), BFD: p.BFD, Notes: p.Notes,
		})
	}
	return out
}

// problems adds to layer 2's own findings the kernel's settings that would defeat
// it.
func problems(status layer2.Status, links []link.Link, cfg *config.Config) []heraldv1.Problem {
	var out []heraldv1.Problem
	for _, p := range status.Problems {
		one := heraldv1.Problem{Reason: heraldv1.ProblemReason(p.Reason), Message: p.Message, Interface: p.Interface}
		if p.Address.IsValid() {
			one.Address = p.Address.String()
		}
		out = append(out, one)
	}
	check := link.NewChecker(links)
	for _, i := range status.Interfaces {
		at := slices.IndexFunc(links, func(l link.Link) bool { return l.Name == i.Name })
		if at < 0 {
			continue
		}
		add := func(reason heraldv1.ProblemReason, err error) {
			if err != nil {
				out = append(out, heraldv1.Problem{Reason: reason, Message: err.Error(), Interface: i.Name})
			}
		}
		if askedForIPv4(i, cfg) {
			add(heraldv1.ProblemIPVSStrictARP, check.StrictARP(links[at]))
		}
		if holds(i, netip.Addr.Is4) {
			add(heraldv1.ProblemIPv4Forwarding, check.IPv4Forwarding(links[at]))
			add(heraldv1.ProblemReversePathFilter, check.ReversePath(links[at]))
		}
		if holds(i, netip.Addr.Is6) {
			add(heraldv1.ProblemIPv6Forwarding, check.IPv6Forwarding(links[at]))
		}
	}
	return out
}

func holds(i layer2.Interface, family func(netip.Addr) bool) bool {
	return slices.ContainsFunc(i.Held, func(c layer2.Claims) bool { return slices.ContainsFunc(c.Addrs, family) })
}

// askedForIPv4 reports whether ARP requests for Service addresses reach an interface.
// Without strict ARP the kernel answers them whichever node holds the address.
func askedForIPv4(i layer2.Interface, cfg *config.Config) bool {
	return holds(i, netip.Addr.Is4) || i.Carrier && slices.ContainsFunc(cfg.Origins, func(o config.Origin) bool {
		return len(o.L2) > 0 && o.Range.From().Is4() &&
			slices.ContainsFunc(i.Addrs, func(own netip.Prefix) bool { return netipx.RangeOfPrefix(own).Overlaps(o.Range) })
	})
}
