package inspect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/herald-lb/herald/internal/api"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/plugin/yamlfile"
	"github.com/herald-lb/herald/internal/reachability"
)

func object(kind, name, spec string) string {
	version := "v1beta1"
	if kind == "BGPPeer" {
		version = "v1beta2"
	}
	return fmt.Sprintf("---\n{apiVersion: metallb.io/%s, kind: %s, metadata: {name: %s, namespace: metallb-system}, spec: {%s}}\n", version, kind, name, spec)
}

func service(name, annotations string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}\n", name, annotations)
}

var (
	lan    = object("IPAddressPool", "lan", "addresses: [10.0.0.1-10.0.0.3]")
	layer2 = object("L2Advertisement", "lan", "ipAddressPools: [lan]")
)

func proposal(t *testing.T, mode Mode, text string) Proposal {
	t.Helper()
	files, err := yamlfile.ReadPaths([]string{"-"}, false, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return Proposal{Files: files, Mode: mode, Namespace: api.DefaultNamespace}
}

// cluster applies text to a cluster of one node, and lets the controller settle.
func cluster(t *testing.T, text string) *Snapshot {
	t.Helper()
	empty := &Snapshot{Namespace: api.DefaultNamespace, Time: time.Unix(1e9, 0), Classes: model.DefaultClasses(), Controller: "c", Nodes: []*model.Node{{Name: "n1"}}}
	c := newChecker(proposal(t, Apply, text))
	s := c.overlay(empty, empty.config())
	s.Services = s.allocate(s.config())
	for _, stored := range s.Services {
		stored.ResourceVersion = "1"
	}
	return s
}

func TestPreview(t *testing.T) {
	retyped := func(spec string) string { return strings.Replace(service("a", ""), "type: LoadBalancer", spec, 1) }
	for name, c := range map[string]struct {
		mode Mode
		text string
		want []string
	}{
		"no change":         {Apply, lan + layer2 + service("a", ""), nil},
		"grown":             {Apply, object("IPAddressPool", "lan", "addresses: [10.0.0.0/24]"), nil},
		"shrunk":            {Apply, object("IPAddressPool", "lan", "addresses: [10.0.0.2-10.0.0.3]"), []string{"a Stranded AddressRetired"}},
		"restricted":        {Apply, object("IPAddressPool", "lan", "addresses: [10.0.0.1-10.0.0.3], serviceAllocation: {namespaces: [x]}"), []string{"a Stranded PoolRestricted", "b Stranded PoolRestricted"}},
		"pool deleted":      {Delete, lan, []string{"a Stranded AddressRetired", "b Stranded AddressRetired"}},
		"renamed":           {Prune, object("IPAddressPool", "new", "addresses: [10.0.0.1-10.0.0.3]") + layer2, nil},
		"advert pruned":     {Prune, lan, []string{"a Unannounced NoAdvertisement", "b Unannounced NoAdvertisement"}},
		"no node selected":  {Apply, object("L2Advertisement", "lan", "nodeSelectors: [{matchLabels: {a: b}}]"), []string{"a Unannounced NodeNotSelected", "b Unannounced NodeNotSelected"}},
		"new pin":           {Apply, service("a", "herald.lb/ipv4: 10.0.0.3"), []string{"a Renumbered Assigned"}},
		"new Services":      {Apply, service("c", "") + service("d", ""), []string{"c Assigned Assigned", "d Waiting PoolExhausted"}},
		"Service deleted":   {Delete, service("a", ""), []string{"a Deleted Deleted"}},
		"to ClusterIP":      {Apply, retyped("type: ClusterIP"), []string{"a Renumbered NotLoadBalancer"}},
		"to NodePort":       {Apply, retyped("type: NodePort") + service("c", "herald.lb/ipv4: 10.0.0.1"), []string{"a Renumbered NotLoadBalancer", "c Assigned Assigned"}},
		"type left out":     {Apply, retyped("selector: {}"), []string{"a Renumbered NotLoadBalancer"}},
		"with a patch":      {Apply, service("a", "") + retyped("selector: {}"), nil},
		"type merged in":    {Apply, retyped("<<: {type: LoadBalancer}"), nil},
		"another ClusterIP": {Apply, strings.Replace(retyped("type: ClusterIP"), "name: a", "name: a, namespace: other", 1), nil},
		"to another class":  {Apply, retyped("type: LoadBalancer, loadBalancerClass: example.com/x"), []string{"a Renumbered ClassChanged"}},
		"to our class":      {Apply, retyped("type: LoadBalancer, loadBalancerClass: " + api.Class), []string{"a Renumbered ClassChanged"}},
	} {
		t.Run(name, func(t *testing.T) {
			review := Check(proposal(t, c.mode, c.text), cluster(t, lan+layer2+service("a", "")+service("b", "")))
			var got []string
			for _, change := range review.Changes {
				got = append(got, fmt.Sprint(strings.TrimPrefix(change.Service, "default/"), " ", change.Outcome, " ", change.Reason))
			}
			if diff := cmp.Diff(c.want, got); diff != "" || !review.Previewed {
				t.Errorf("%+v\n%s", review, diff)
			}
		})
	}
}

func TestPreviewOfAMendedCluster(t *testing.T) {
	review := Check(proposal(t, Apply, layer2), cluster(t, lan+service("a", "")+object("IPAddressPool", "bad", "addresses: [typo]")))
	if len(review.Diagnostics) != 0 || len(review.Changes) != 1 || review.Changes[0].Outcome != Announced || review.Changes[0].Harmful {
		t.Errorf("got %+v", review)
	}
}

func TestPreviewOfAMoveToANodeWithoutASpeaker(t *testing.T) {
	live := cluster(t, lan+layer2+service("a", ""))
	live.Nodes = append(live.Nodes, &model.Node{Name: "n2", Labels: model.NewPairs(map[string]string{"edge": "yes"})})
	report := func(node string, held ...string) *reachability.Report {
		s := &heraldv1.Speaker{Status: heraldv1.SpeakerStatus{
			State:      heraldv1.SpeakerRunning,
			Interfaces: []heraldv1.Interface{{Name: "eth0", Carrier: true, Held: []heraldv1.Claims{{Term: 1, Ranges: held}}}},
		}}
		s.Name = node
		return reachability.NewReport(s)
	}
	move := object("L2Advertisement", "lan", "nodeSelectors: [{matchLabels: {edge: 'yes'}}]")

	live.Reports = []*reachability.Report{report("n1", "10.0.0.1")}
	if got := Check(proposal(t, Apply, move), live).Changes; len(got) != 1 || !got[0].Harmful || got[0].Reason != string(reachability.NoSpeaker) {
		t.Errorf("with no speaker there: %+v", got)
	}
	live.Reports = append(live.Reports, report("n2"))
	if review := Check(proposal(t, Apply, move), live); !review.Previewed || len(review.Changes) != 0 {
		t.Errorf("with a speaker there: %+v", review)
	}
}

func TestAServiceGoesToTheContextsNamespace(t *testing.T) {
	live := cluster(t, lan+layer2+strings.Replace(service("a", ""), "name: a", "name: a, namespace: shop", 1))
	p := proposal(t, Apply, service("a", "herald.lb/ipv4: 10.0.0.3"))
	p.ContextNamespace = "shop"
	if got := Check(p, live).Changes; len(got) != 1 || got[0].Service != "shop/a" || got[0].Outcome != Renumbered {
		t.Errorf("got %+v", got)
	}
}

func TestFindings(t *testing.T) {
	const peer = "myASN: 1, peerASN: 2, peerAddress: 10.1.0.1, passwordSecret: {name: s}"
	const secret = "---\n{apiVersion: v1, kind: Secret, type: kubernetes.io/basic-auth, metadata: {name: s}, stringData: {password: x}}\n"
	for name, c := range map[string]struct {
		text string
		live *Snapshot
		want []string
	}{
		"wrong namespace":          {strings.Replace(lan, "metallb-system", "default", 1), nil, []string{"stdin:2 Error metadata.namespace"}},
		"no namespace":             {strings.Replace(lan, ", namespace: metallb-system", "", 1), nil, []string{"stdin:2 Warning metadata.namespace"}},
		"same name":                {lan + lan, nil, []string{"stdin:4 Warning metadata.name"}},
		"the later one overlaps":   {lan + object("IPAddressPool", "a", "addresses: [10.0.0.0/24]"), nil, []string{"stdin:4 Error spec.addresses[0]"}},
		"Secret in the files":      {object("BGPPeer", "r", peer) + secret, nil, nil},
		"Secret may be elsewhere":  {object("BGPPeer", "r", peer), nil, []string{"stdin:2 Warning spec.passwordSecret"}},
		"Secret is nowhere":        {object("BGPPeer", "r", peer), cluster(t, ""), []string{"stdin:2 Error spec.passwordSecret"}},
		"breaks a live object":     {object("Community", "c", ""), cluster(t, object("Community", "c", "communities: [{name: x, value: '1:1'}]")+object("BGPAdvertisement", "a", "communities: [x]")), []string{":0 Error spec.communities[0]"}},
		"misspelt annotation":      {service("a", "metallb.io/allow-shared: k"), nil, []string{"stdin:2 Warning metadata.annotations[metallb.io/allow-shared]"}},
		"bad pin beside its pools": {service("a", "herald.lb/ipv4: 10.0.0.300, herald.lb/ipv4-pool: lan"), nil, []string{"stdin:2 Error metadata.annotations[herald.lb/ipv4]"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range Check(proposal(t, Apply, c.text), c.live).Diagnostics {
				got = append(got, fmt.Sprintf("%s:%d %s %s", f.File, f.Line, f.Severity, f.Field))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAllocatingOnlyIsHealthy(t *testing.T) {
	status := cluster(t, lan+service("a", "")).Status()
	if !status.Healthy() || len(status.Problems) != 1 || status.Pools[0].Assigned != 1 || status.Pools[0].Available != 2 {
		t.Errorf("got %+v", status)
	}
	if status := cluster(t, lan+layer2+service("a", "")).Status(); status.Healthy() || status.Problems[0].Reason != "NoSpeaker" {
		t.Errorf("with no speaker: %+v", status)
	}
}

func TestLastGoodFormIsBelieved(t *testing.T) {
	s := cluster(t, lan+object("L2Advertisement", "lan", "interfaces: ['']")+service("a", ""))
	s.Services[0].Announced = model.Condition{Status: "True", Reason: "Announced"}
	if got := s.Status().Services.Announced; got != 1 {
		t.Errorf("with a controller, %d are announced", got)
	}
	s.Controller = ""
	if got := s.Status().Services.Announced; got != 0 {
		t.Errorf("with no controller, %d are announced", got)
	}
}

func TestInferClasses(t *testing.T) {
	served := model.Condition{Status: "True"}
	for _, c := range []struct {
		services []*model.Service
		want     model.Classes
	}{
		{[]*model.Service{{}, {Class: "x"}}, model.DefaultClasses()},
		{[]*model.Service{{Assigned: served}, {}, {Class: "x"}}, model.DefaultClasses()},
		{[]*model.Service{{}, {Class: "x", Assigned: served}}, model.Classes{"x", api.Class}},
	} {
		if got := inferClasses(c.services); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestStatusNamesMetalLBsController(t *testing.T) {
	s := cluster(t, lan)
	s.Controller, s.MetalLBController = "", "controller-1"
	if got := s.Status(); got.Healthy() || len(got.Problems) != 1 || got.Problems[0].Reason != "RivalController" || got.Problems[0].Name != "controller-1" {
		t.Errorf("got %+v", got.Problems)
	}
}
