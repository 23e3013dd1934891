package layer2

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/layer2/beacon"
	"github.com/herald-lb/herald/internal/layer2/election"
)

func (s *state) status() Status {
	status := Status{Settled: s.settled, Interfaces: s.interfaces()}
	keyMissing := s.synced && s.keys.IsZero() && len(s.wants) > 0
	if keyMissing {
		status.Problems = append(status.Problems, Problem{Reason: BeaconKeyMissing, Message: fmt.Sprintf(
			"Secret %q is missing or invalid, so speakers know of each other only by ARP and NDP and a new address may briefly be answered twice. "+
				"Check that the controller runs: it creates the Secret.", api.BeaconKeySecret)})
	}
	for i, n := range s.ifaces {
		if n.failure != nil {
			status.Problems = append(status.Problems, failed(n))
		}
		if n.instance == nil {
			continue
		}
		es := n.instance.election.Status()
		status.Interfaces[i].Held, status.Interfaces[i].Lost = byTerm(es.Held), es.Lost
		es.Conflicts = n.instance.withSiblings(es.Conflicts)
		if keyMissing {
			es.Filtered = nil
		}
		status.Problems = append(status.Problems, problems(n.link.Name, es)...)
	}
	return status
}

func byTerm(claims []election.Claim) []Claims {
	addrs := map[uint32][]netip.Addr{}
	for _, c := range claims {
		addrs[c.Term] = append(addrs[c.Term], c.Addr)
	}
	var out []Claims
	for _, term := range slices.Sorted(maps.Keys(addrs)) {
		out = append(out, Claims{Term: term, Addrs: addrs[term]})
	}
	return out
}

func failed(n *iface) Problem {
	fix := "If it is not meant for Services, leave it out with --exclude-interfaces."
	if errors.Is(n.failure, os.ErrPermission) {
		fix = "Give the speaker the NET_RAW capability."
	}
	return Problem{Reason: InterfaceFailed, Interface: n.link.Name, Message: fmt.Sprintf("Interface %q cannot be used: %v. %s", n.link.Name, n.failure, fix)}
}

func problems(name string, s election.Status) []Problem {
	var out []Problem
	if s.UplinkDown {
		out = append(out, Problem{Reason: CutOff, Interface: name, Message: fmt.Sprintf(
			"Bridge %q has carrier, but none of its ports to the LAN has, so only its guests reach this node there. Check its cable and switch port.", name)})
	} else if s.CutOff {
		out = append(out, Problem{Reason: CutOff, Interface: name, Message: fmt.Sprintf(
			"Interface %q has carrier but hears no other host, so this node takes no address there. Check its cable, switch port and VLAN.", name)})
	}
	if len(s.Filtered) > 0 {
		out = append(out, Problem{Reason: BeaconsBlocked, Interface: name, Message: fmt.Sprintf(
			"On interface %q, other speakers answer ARP or NDP but their beacons do not arrive, so a new address may briefly be answered twice. "+
				"Let EtherType %#x to multicast address %s pass between the nodes, and check that all speakers can read Secret %q.",
			name, beacon.EtherType, beacon.Group(), api.BeaconKeySecret)})
	}
	slices.SortFunc(s.Conflicts, func(a, b election.AddressConflict) int {
		return cmp.Or(a.Addr.Compare(b.Addr), slices.Compare(a.MAC[:], b.MAC[:]))
	})
	for _, stranger := range s.Conflicts {
		message := fmt.Sprintf(
			"The host with MAC %s also answers for %s on interface %q. Take the address off that host or out of the pool, or turn off its proxy ARP.",
			stranger.MAC, stranger.Addr, name)
		if stranger.Node != "" {
			message = fmt.Sprintf("Node %s also answers for %s, on its interface %q with MAC %s, though its speaker does not claim the address. "+
				"Take the address off all of that node's interfaces or out of the pool, or turn off the node's proxy ARP. "+
				"If kube-proxy runs in IPVS mode, set ipvs.strictARP to true.",
				stranger.Node, stranger.Addr, stranger.Interface, stranger.MAC)
		}
		out = append(out, Problem{Reason: AddressConflict, Interface: name, Address: stranger.Addr, Message: message})
	}
	return out
}
