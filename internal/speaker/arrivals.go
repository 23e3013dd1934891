package speaker

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

// arrivalTime is how long kube-proxy may need to follow a new endpoint: its default minSyncPeriod.
const arrivalTime = time.Second

// overlapTime is how long a node keeps its routes after its successor's wait is over. Each
// speaker goes by its own clock, so without it the router could be left with no path.
const overlapTime = time.Second

// arrivals keeps traffic off a node that has only just got an endpoint of a Local
// Service, for as long as kube-proxy there may still drop it and another node
// serves. In a rolling update, the address thus stays with the terminating pod
// until the new one can be reached.
type arrivals struct {
	// revisit asks for an address to be placed again. It is called on a timer's goroutine.
	revisit func(netip.Addr)
	hosts   map[netip.Addr][]host // only addresses of Local Services
}

// host is a node with an endpoint that serves.
type host struct {
	node  string
	until time.Time // it does not count before
}

// filter hides the endpoints that do not count yet.
func (a *arrivals) filter(addr netip.Addr, users []placement.User) {
	var hosts []host
	now := time.Now()
	counts := func(h host) bool { return !now.Before(h.until) }
	served, arrived := false, false
	for _, node := range localHosts(users) {
		h := host{node, now.Add(arrivalTime)}
		if i, known := findHost(a.hosts[addr], node); known {
			h = a.hosts[addr][i]
		} else {
			arrived = true
		}
		hosts, served = append(hosts, h), served || counts(h)
	}
	if a.hosts[addr] = hosts; len(hosts) == 0 {
		delete(a.hosts, addr)
	}
	if !served {
		for i := range hosts {
			hosts[i].until = time.Time{} // with nowhere else to go, there is nothing to wait for
		}
		return
	}
	if arrived {
		time.AfterFunc(arrivalTime, func() { a.revisit(addr) })
		time.AfterFunc(arrivalTime+overlapTime, func() { a.revisit(addr) })
	}
	hide(users, hosts, func(h host) bool { return !counts(h) })
}

// overlap follows filter, and also hides the other nodes' endpoints that have only just
// begun to count. A node whose pod is terminating thus withdraws after they have announced.
func (a *arrivals) overlap(addr netip.Addr, users []placement.User, self string) {
	if hosts := a.hosts[addr]; len(hosts) > 1 {
		now := time.Now()
		hide(users, hosts, func(h host) bool { return h.node != self && now.Before(h.until.Add(overlapTime)) })
	}
}

// hide takes hosts out of the endpoints of each Local Service that has others.
func hide(users []placement.User, hosts []host, hidden func(host) bool) {
	for i, u := range users {
		if !u.Service.Local {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(u.Endpoints), func(e model.NodeEndpoints) bool {
			at, known := findHost(hosts, e.Node)
			return known && hidden(hosts[at])
		})
		if len(rest) > 0 {
			users[i].Endpoints = rest
		}
	}
}

func findHost(hosts []host, node string) (int, bool) {
	return slices.BinarySearchFunc(hosts, node, func(h host, node string) int { return strings.Compare(h.node, node) })
}

// localHosts returns the sorted nodes with a serving endpoint of a Local Service.
func localHosts(users []placement.User) []string {
	var nodes []string
	for _, u := range users {
		for _, e := range u.Endpoints {
			if u.Service.Local && e.Node != "" {
				nodes = append(nodes, e.Node)
			}
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
