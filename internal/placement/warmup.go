package placement

import (
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

const (
	// EndpointWarmup is how long kube-proxy may need to follow a new endpoint: its default
	// minSyncPeriod. For that long a node's first endpoint of a Local Service draws no traffic,
	// if another node serves. In a rolling update, the address thus stays with the terminating
	// pod until the new one can be reached.
	EndpointWarmup = time.Second
	// RouteOverlap is how long a node keeps its routes after its successor's warm-up. Each
	// speaker goes by its own clock, so without it the router could be left with no path.
	RouteOverlap = time.Second
)

// hosts are the nodes with an endpoint of a Local Service on one address, sorted by name.
type hosts []host

type host struct {
	node   string
	warmAt time.Time // zero if it had no warm-up
}

func hostName(h host) string { return h.node }

// update starts the warm-up of new hosts, and forgets those that are gone.
func (all hosts) update(users []User, now time.Time) hosts {
	var nodes []string
	for _, u := range users {
		for _, e := range u.Endpoints {
			if u.Service.Local && e.Node != "" {
				nodes = append(nodes, e.Node)
			}
		}
	}
	var next hosts
	for _, node := range unite(nodes, nil) {
		h, known := find(all, node, hostName)
		if !known {
			h = host{node, now.Add(EndpointWarmup)}
		}
		next = append(next, h)
	}
	if !slices.ContainsFunc(next, func(h host) bool { return !now.Before(h.warmAt) }) {
		for i := range next {
			next[i].warmAt = time.Time{} // with nowhere else to go, there is nothing to wait for
		}
	}
	return next
}

// warm leaves out the endpoints whose warm-up lasts.
func (all hosts) warm(users []User, now time.Time) []User {
	return without(users, func(e model.NodeEndpoints) bool {
		h, _ := find(all, e.Node, hostName)
		return now.Before(h.warmAt)
	})
}

// overlap also leaves out the other nodes' endpoints whose warm-up has only just ended.
// A node whose pod is terminating thus withdraws after they have announced.
func (all hosts) overlap(users []User, self string, now time.Time) []User {
	return without(users, func(e model.NodeEndpoints) bool {
		h, _ := find(all, e.Node, hostName)
		return e.Node != self && now.Before(h.warmAt.Add(RouteOverlap))
	})
}

func (all hosts) deadlines() (out []time.Time) {
	for _, h := range all {
		out = append(out, h.warmAt, h.warmAt.Add(RouteOverlap))
	}
	return out
}

// DuringWarmup returns the users as a Tracker sees them while all that is ready is new, and
// terminating endpoints serve. It returns false if that places the address no differently.
// It is for programs that do not know the endpoints' age, which an EndpointSlice does not record.
func DuringWarmup(users []User) ([]User, bool) {
	during := without(users, func(e model.NodeEndpoints) bool { return e.Terminating == 0 })
	return during, !slices.EqualFunc(users, during, func(a, b User) bool { return len(a.Endpoints) == len(b.Endpoints) })
}

// without takes nodes out of the endpoints of each Local Service that has others.
func without(users []User, drop func(model.NodeEndpoints) bool) []User {
	users = slices.Clone(users)
	for i, u := range users {
		if !u.Service.Local {
			continue
		}
		if rest := slices.DeleteFunc(slices.Clone(u.Endpoints), drop); len(rest) > 0 {
			users[i].Endpoints = rest
		}
	}
	return users
}
