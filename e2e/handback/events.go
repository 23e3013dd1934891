package handback

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/e2e/lab"
)

// Result is what became of the connections whose own node stayed up.
type Result struct{ Flows, Broken lab.Flows }

// Event is something that moves traffic between nodes. It leaves the Site as it found it.
type Event struct {
	Name string
	Run  func(*Site) (Result, error)
}

// The events by layer 2, and those by BGP, which need a Router.
var (
	Layer2Events = []Event{{"a Local pod is replaced", replacePod}, {"the holder is excluded", excludeHolder}}
	BGPEvents    = []Event{{"a node leaves the group", leaveGroup}, {"a node joins the group", joinGroup}, {"a node of the group dies", killMember}}
)

const (
	// flowsEach is the number of connections to each address.
	flowsEach = 30
	// aftermath is how long busy connections go on after an event. A false reset would come within it.
	aftermath = time.Second
)

// Endure keeps connections from a host to the addresses open while change runs.
func (s *Site) Endure(from *lab.Host, addrs []netip.Addr, change func() error) (Result, error) {
	return s.endure(from, addrs, change, func(*lab.Flow) bool { return true })
}

func (s *Site) endure(from *lab.Host, addrs []netip.Addr, change func() error, counts func(*lab.Flow) bool) (Result, error) {
	if err := from.WaitServed(addrs...); err != nil {
		return Result{}, err
	}
	flows, err := from.StartFlows(flowsEach, s.Patience, addrs...)
	if err != nil {
		return Result{}, err
	}
	defer flows.Close()
	if err := errors.Join(change(), lab.Sleep(s.Context(), aftermath)); err != nil {
		return Result{}, err
	}
	counted := flows.Where(counts)
	return Result{counted, counted.Stop()}, nil
}

// Exclude keeps load balancers off a node, and Include ends that.
func Exclude(n *lab.Node) error { return n.Label(corev1.LabelNodeExcludeBalancers, "") }

// Include undoes Exclude.
func Include(n *lab.Node) error { return n.Unlabel(corev1.LabelNodeExcludeBalancers) }

// replacePod is a rolling update: the old pod terminates, still serving, and its successor is ready.
func replacePod(s *Site) (Result, error) {
	old, err := WaitHeld(s.Lab, s.NearLocal, s.Nodes...)
	if err != nil {
		return Result{}, err
	}
	next := s.Except(old)[0]
	result, err := s.Endure(s.Client, s.NearLocal, func() error {
		if err := s.SetEndpoints(nearLocal, lab.Endpoint{Node: old, Terminating: true}, lab.Endpoint{Node: next}); err != nil {
			return err
		}
		_, err := WaitHeld(s.Lab, s.NearLocal, next)
		return err
	})
	return result, errors.Join(err, s.SetEndpoints(nearLocal, lab.On(s.Nodes...)...))
}

func excludeHolder(s *Site) (Result, error) {
	old, err := WaitHeld(s.Lab, s.NearCluster, s.Nodes...)
	if err != nil {
		return Result{}, err
	}
	result, err := s.Endure(s.Remote, s.NearCluster, func() error {
		if err := Exclude(old); err != nil {
			return err
		}
		_, err := WaitHeld(s.Lab, s.NearCluster, s.Except(old)...)
		return err
	})
	return result, errors.Join(err, Include(old))
}

func leaveGroup(s *Site) (Result, error) {
	n := s.Nodes[0]
	if err := s.WaitRouted(s.Nodes...); err != nil {
		return Result{}, err
	}
	result, err := s.Endure(s.Remote, s.far(), func() error { return errors.Join(Exclude(n), s.WaitRouted(s.Except(n)...)) })
	return result, errors.Join(err, Include(n))
}

func joinGroup(s *Site) (Result, error) {
	n := s.Nodes[0]
	if err := errors.Join(Exclude(n), s.WaitRouted(s.Except(n)...)); err != nil {
		return Result{}, err
	}
	return s.Endure(s.Remote, s.far(), func() error { return errors.Join(Include(n), s.WaitRouted(s.Nodes...)) })
}

// killMember uses the Local Service, whose pod tells which node a connection entered by.
func killMember(s *Site) (Result, error) {
	n := s.Nodes[0]
	if err := errors.Join(s.WaitRouted(s.Nodes...), s.Eventually(func() error { return bfdUp(n) })); err != nil {
		return Result{}, err
	}
	result, err := s.endure(s.Remote, s.FarLocal,
		func() error { return errors.Join(n.Kill(), s.WaitRouted(s.Except(n)...)) },
		func(f *lab.Flow) bool { return f.Node != n.Name })
	return result, errors.Join(err, n.Revive())
}

func bfdUp(n *lab.Node) error {
	m, err := n.Speaker.Metrics()
	if err == nil && m.Sum("metallb_bfd_session_up") != 1 {
		err = fmt.Errorf("%s has no BFD session", n)
	}
	return err
}

// AddNode is the event of a new node, of which the others have never heard, joining the group. It stays.
func AddNode(s *Site) (Result, error) {
	if err := s.WaitRouted(s.Nodes...); err != nil {
		return Result{}, err
	}
	return s.Endure(s.Remote, s.far(), func() error {
		n, err := s.AddNode()
		if err != nil {
			return err
		}
		return errors.Join(s.SetEndpoints(farLocal, lab.On(s.Nodes...)...), s.waitForwarding(n), n.Speaker.Start(), s.WaitRouted(s.Nodes...))
	})
}
