package speaker

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

func TestWhatAnEditTakesAwayIsKeptForAMoment(t *testing.T) {
	const both = "l2advertisements: [{metadata: {name: x}}]\nbgpadvertisements: [{metadata: {name: x}}]"
	on := func(node string) string {
		return fmt.Sprintf("l2advertisements: [{metadata: {name: x}, spec: {nodeSelectors: [{matchLabels: {name: %s}}]}}]", node)
	}
	node := func(name string, labels ...string) *model.Node {
		all := map[string]string{"name": name}
		for _, label := range labels {
			all[label] = ""
		}
		return &model.Node{Name: name, Labels: model.NewPairs(all)}
	}
	usual := []*model.Node{node("a"), node("b")}
	for name, c := range map[string]struct {
		before, after string
		nodes         []*model.Node // after the edit
		endpointsGo   bool          // after the edit
		soon, later   string
	}{
		"the advertisements go":        {before: both, nodes: usual, soon: "[a b], 1 routes", later: "[], 0 routes"},
		"a selector narrows":           {before: both, after: on("b"), nodes: usual, soon: "[a b], 1 routes", later: "[b], 0 routes"},
		"the Node goes":                {before: both, after: both, nodes: usual[1:], soon: "[a b], 1 routes", later: "[b], 0 routes"},
		"a selector names another":     {before: on("a"), after: on("b"), nodes: usual, soon: "[b], 0 routes", later: "[b], 0 routes"},
		"the last endpoint goes, too":  {before: both, nodes: usual, endpointsGo: true, soon: "[], 0 routes", later: "[], 0 routes"},
		"the node is excluded as well": {before: both, nodes: []*model.Node{node("a", corev1.LabelNodeExcludeBalancers), node("b")}, soon: "[b], 0 routes", later: "[], 0 routes"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				placer := func(advertisements string, nodes []*model.Node) *placement.Placer {
					var objects config.Objects
					if err := yaml.UnmarshalStrict([]byte(`
pools: [{metadata: {name: lan}, spec: {addresses: [192.0.2.0/24]}}]
peers: [{metadata: {name: tor}, spec: {myASN: 64512, peerASN: 64513, peerAddress: 198.51.100.1}}]
`+advertisements), &objects); err != nil {
						t.Fatal(err)
					}
					return placement.New(config.Build(objects, config.Memory{}, nil), nodes, nil)
				}
				table, net := newTestTable()
				want := func(when, want string) {
					var nodes []string
					for _, c := range net.wants[address(1)].Candidates {
						nodes = append(nodes, c.Node)
					}
					if got := fmt.Sprintf("%v, %d routes", nodes, len(net.routes)); got != want {
						t.Errorf("%s: %s, want %s", when, got, want)
					}
				}
				service := localService("a", "web", 1)
				service.Local = false
				table.replaceService(nil, service)
				table.flush(placer(c.before, usual), false)

				after := placer(c.after, c.nodes)
				table.mark(table.services.All())
				table.flush(after, false)
				if c.endpointsGo {
					table.endpoints = func(model.Key) model.Endpoints { return nil }
					table.mark(table.services.All())
					table.flush(after, false)
				}
				want("at once", c.soon)
				time.Sleep(cache.EditGrace)
				synctest.Wait()
				table.flush(after, false)
				want("after the grace", c.later)
			})
		})
	}
}

func TestANewAddressGetsNothingFromAConfigurationThatIsGone(t *testing.T) {
	table, net := newTestTable()
	table.replaceService(nil, localService("a", "old", 1))
	table.flush(newTestPlacer(t, 1), false)

	table.replaceService(nil, localService("a", "new", 9))
	table.mark(table.services.All())
	table.flush(placement.New(config.Build(config.Objects{}, config.Memory{}, nil), nil, nil), false)
	for addr, want := range map[netip.Addr]bool{address(1): true, address(9): false} {
		_, answered := net.wants[addr]
		if routed := slices.Contains(table.routes.addresses(), addr); answered != want || routed != want {
			t.Errorf("%s: answered %t and routed %t, want %t", addr, answered, routed, want)
		}
	}
}

func TestSessionsOutliveTheirPeersNames(t *testing.T) {
	peer := func(name string, router byte, password route.Password) route.Peer {
		return route.Peer{Name: name, Address: address(router), Password: password}
	}
	a, b := peer("a", 1, "x"), peer("b", 1, "x")
	for name, c := range map[string]struct {
		steps       [][]route.Peer
		soon, later []route.Peer
	}{
		"deleted":                     {[][]route.Peer{{a}, {}}, []route.Peer{a}, nil},
		"replaced":                    {[][]route.Peer{{a}, {}, {a}}, []route.Peer{a}, []route.Peer{a}},
		"renamed, the old first":      {[][]route.Peer{{a}, {}, {b}}, []route.Peer{a}, []route.Peer{a}},
		"renamed, the new first":      {[][]route.Peer{{b}, {a, b}, {a}}, []route.Peer{b}, []route.Peer{b}},
		"edited":                      {[][]route.Peer{{a}, {peer("a", 1, "y")}}, []route.Peer{peer("a", 1, "y")}, []route.Peer{peer("a", 1, "y")}},
		"replaced by another":         {[][]route.Peer{{a}, {}, {peer("b", 1, "y")}}, []route.Peer{a}, []route.Peer{peer("b", 1, "y")}},
		"its old name is taken again": {[][]route.Peer{{a}, {b}, {b, peer("a", 2, "")}}, []route.Peer{a}, []route.Peer{a, peer("a+", 2, "")}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := sessions{expired: func() {}}
				for _, peers := range c.steps {
					s.update(peers)
				}
				if !slices.EqualFunc(s.running, c.soon, route.Peer.Equal) {
					t.Errorf("at once: %v, want %v", s.running, c.soon)
				}
				time.Sleep(cache.EditGrace)
				if s.update(s.configured); !slices.EqualFunc(s.running, c.later, route.Peer.Equal) {
					t.Errorf("after the grace: %v, want %v", s.running, c.later)
				}
			})
		})
	}
}
