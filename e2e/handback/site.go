// Package handback stages the events that send a connection's packets to another node,
// for the scenarios and for the benchmarks.
package handback

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// Site is a lab with a dual-stack Service for each protocol and traffic policy.
type Site struct {
	*lab.Lab
	// Patience is how long a connection may stay silent before it counts as broken.
	Patience time.Duration
	// Near are announced by layer 2, and Far by BGP.
	NearLocal, NearCluster, FarLocal, FarCluster []netip.Addr
}

// The names of the Services that events change.
const (
	nearLocal = "near-local"
	farLocal  = "far-local"
)

// A BFD session fails after a second, which a busy machine does not fake.
const bfdProfile = `
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: default}
spec: {receiveInterval: 100, transmitInterval: 100, detectMultiplier: 10}
`

// NewSite configures a lab and creates the Services. It starts no router.
func NewSite(l *lab.Lab, patience time.Duration) (*Site, error) {
	s := &Site{Lab: l, Patience: patience}
	if err := errors.Join(l.Apply(lab.Layer2Config), l.Apply(bfdProfile), l.Apply(lab.BGPConfig),
		l.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":"default"}}`)); err != nil {
		return nil, err
	}
	routed := map[string]string{"metallb.io/address-pool": "routed"}
	for addrs, service := range map[*[]netip.Addr]lab.Service{
		&s.NearLocal:   {Name: nearLocal, Local: true},
		&s.NearCluster: {Name: "near-cluster"},
		&s.FarLocal:    {Name: farLocal, Local: true, Annotations: routed},
		&s.FarCluster:  {Name: "far-cluster", Annotations: routed},
	} {
		service.Families = lab.DualStack
		var err error
		if *addrs, err = l.Expose(service); err != nil {
			return nil, err
		}
	}
	return s, s.waitForwarding(l.Nodes...)
}

func (s *Site) far() []netip.Addr { return slices.Concat(s.FarLocal, s.FarCluster) }

// waitForwarding waits until kube-proxy on the nodes has rules for the Services.
func (s *Site) waitForwarding(nodes ...*lab.Node) error {
	for _, n := range nodes {
		if err := n.Pod.WaitServed(slices.Concat(s.NearCluster, s.FarCluster)...); err != nil {
			return err
		}
	}
	return nil
}

// WaitRules waits until the nodes' speakers report that they hand packets back, and their rules know each other.
func WaitRules(l *lab.Lab, nodes ...*lab.Node) error {
	return l.Eventually(func() error {
		for _, n := range nodes {
			var report heraldv1.Speaker
			if err := l.Get(lab.SpeakerReport, n.Name, &report); err != nil || report.Status.HandBack == nil {
				return errors.Join(err, fmt.Errorf("%s does not report its table", n))
			}
			peers, err := n.Run("nft", "list", "map", "ip6", "herald", "peers")
			if err != nil {
				return err
			}
			for _, peer := range nodes {
				if peer != n && !strings.Contains(peers, peer.MAC.String()) {
					return fmt.Errorf("the rules of %s do not know %s", n, peer)
				}
			}
		}
		return nil
	})
}

// Router is a routing daemon that takes a session with BFD from every node.
type Router struct {
	Name  string
	Start func(*lab.Lab) (stop func() error, err error)
}

// The routers.
var (
	BIRD = Router{"BIRD", func(l *lab.Lab) (func() error, error) {
		bird, err := l.Router.StartBIRD(strings.Replace(lab.DefaultBIRD, "error wait time 1, 2;", "error wait time 1, 1; bfd on;", 1) +
			`protocol bfd { interface "*" { interval 100 ms; multiplier 10; }; }`)
		return func() error { return bird.Stop() }, err
	}}
	FRR = Router{"FRR", func(l *lab.Lab) (func() error, error) {
		frr, err := l.Router.StartFRR(frrConfig)
		return func() error { return frr.Stop() }, err
	}}
)

const frrConfig = `bfd
profile nodes
receive-interval 100
transmit-interval 100
detect-multiplier 10
router bgp 64513
bgp router-id 10.1.0.1
no bgp ebgp-requires-policy
neighbor nodes peer-group
neighbor nodes remote-as 64512
neighbor nodes bfd profile nodes
bgp listen range 10.1.0.0/24 peer-group nodes
address-family ipv6 unicast
neighbor nodes activate
exit-address-family
`

// WaitHeld waits until one of the nodes answers for all the addresses, and returns it.
func WaitHeld(l *lab.Lab, addrs []netip.Addr, nodes ...*lab.Node) (holder *lab.Node, err error) {
	err = l.Eventually(func() error {
		owners, err := l.Owners(addrs...)
		holder = owners[addrs[0]]
		if err == nil && (!slices.Contains(nodes, holder) || slices.ContainsFunc(addrs, func(a netip.Addr) bool { return owners[a] != holder })) {
			err = fmt.Errorf("the owners are %v, want one of %v", owners, nodes)
		}
		return err
	})
	return holder, err
}

// WaitRouted waits until the router sends the Far addresses to exactly these nodes.
func (s *Site) WaitRouted(nodes ...*lab.Node) error {
	return s.Eventually(func() error { return s.RoutedVia(nodes, s.far()...) })
}
