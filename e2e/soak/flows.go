package main

import (
	"fmt"
	"slices"

	"github.com/herald-lb/herald/e2e/lab"
)

// flowChecks hold speakers that hand packets back to their promise: no connection breaks
// while its own node stays up and connected. Some connections last one round, and some two.
type flowChecks struct {
	dueNow, dueNext lab.Flows
	survived        int
}

// open starts connections to the stable addresses. With no kube-proxy, each ends at the node that it entered by.
func (c *flowChecks) open(s *soak) error {
	for _, due := range []*lab.Flows{&c.dueNow, &c.dueNext} {
		for _, a := range s.stable {
			from, n := s.Client, 2
			if a.routed {
				from, n = s.Remote, 2*len(s.Nodes)
			}
			flows, err := from.StartFlows(n, lab.Patience, a.addr)
			if err != nil {
				return err
			}
			*due = append(*due, flows...)
		}
	}
	return nil
}

// check ends a round.
func (c *flowChecks) check(injections []injection) error {
	lostItsNode := func(f *lab.Flow) bool {
		return slices.ContainsFunc(injections, func(in injection) bool { return in.part == nodeData && in.node.Name == f.Node })
	}
	slices.Concat(c.dueNow, c.dueNext).Where(lostItsNode).Close()
	due := slices.DeleteFunc(c.dueNow, lostItsNode)
	c.dueNow, c.dueNext = slices.DeleteFunc(c.dueNext, lostItsNode), nil
	if broken := due.Stop(); len(broken) > 0 {
		return fmt.Errorf("%d of %d connections broke although their nodes stayed up and connected: %w", len(broken), len(due), broken.Err())
	}
	c.survived += len(due)
	return nil
}
