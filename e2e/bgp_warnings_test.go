package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
)

// bgpAnnouncedWith waits until a Service is announced with a reason, which status must show too.
func bgpAnnouncedWith(t *testing.T, l *lab.Lab, service, reason, text string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s is announced with %s", service, reason), func() error {
		c, err := l.Condition(service, api.ConditionAnnounced)
		return bgpExpect(c.Status == metav1.ConditionTrue && c.Reason == reason && strings.Contains(c.Message, text), c, err)
	})
	want := reason
	if reason == "Announced" {
		want = "No problems"
	}
	bgpShows(t, bgpPlugin(l), "status", want)
}

func bgpPlugin(l *lab.Lab) func(string) (string, error) {
	return func(command string) (string, error) {
		r, err := l.KubectlHerald(command)
		return strings.Join(strings.Fields(r.Stdout), " "), err
	}
}

func TestBGPAggregateOfLocalServices(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(bgpPool+bgpObject(lab.BGPAdvertisement, "wide", "aggregationLength: 24")+
		bgpObject(lab.BGPPeer, "router", bgpEBGP+"peerAddress: 10.1.0.1")))
	a := labtest.Get(l.Expose(lab.Service{Name: "a", Local: true, Endpoints: lab.On(l.Nodes[0])}))(t)
	bgpAnnouncedWith(t, l, "a", "Announced", "routed by BGP")

	b := labtest.Get(l.Expose(lab.Service{Name: "b", Local: true, Endpoints: lab.On(l.Nodes[1])}))(t)
	bgpAnnouncedWith(t, l, "a", "AggregateWithoutEndpoint", "node node2, which has no endpoint")
	bgpShows(t, bgpPlugin(l), "check", "Service default/a is Local")

	labtest.Must(t, l.Apply(bgpDocBlock(t, "herald-host-routes.yaml")))
	bgpRouted(t, l, l.Nodes[:1], a...)
	bgpRouted(t, l, l.Nodes[1:], b...)
	bgpAnnouncedWith(t, l, "a", "Announced", "routed by BGP")
}

func TestBGPFaultsShowWhileLayer2Works(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(bgpObject(lab.IPAddressPool, "lan", "addresses: [10.1.200.1/32]")+bgpObject(lab.BFDProfile, "standard", "")+
		bgpObject(lab.L2Advertisement, "lan", bgpOnNode(l.Nodes[0]))+bgpObject(lab.BGPAdvertisement, "lan", "")))
	labtest.Get(l.Expose(lab.Service{Name: "web"}))(t)
	bgpAnnouncedWith(t, l, "web", "NoPeer", "not routed by BGP")

	// The router runs no BFD, and the second peer no BGP.
	labtest.Must(t, l.Apply(bgpObject(lab.BGPPeer, "router", bgpEBGP+"peerAddress: 10.1.0.1, bfdProfile: standard")+
		bgpObject(lab.BGPPeer, "second", bgpEBGP+bgpOnNode(l.Nodes[1])+", peerAddress: "+l.Client.V4.String())))
	bgpAnnouncedWith(t, l, "web", "PeerDown", `node node2 to peer "second"`)
	bgpAnnouncedWith(t, l, "web", "PeerDown", "its BFD is not")
	bgpShows(t, bgpPlugin(l), "status", "BFDDown")

	before := labtest.Get(l.Service("web"))(t)
	labtest.Must(t, l.Nodes[1].Speaker.Stop())
	bgpShows(t, bgpPlugin(l), "status", "Restarting")
	labtest.Must(t, l.Nodes[1].Speaker.Start())
	bgpShows(t, bgpPlugin(l), "status", "connection refused")
	bgpWant(t, "the Service's version after a speaker's restart", labtest.Get(l.Service("web"))(t).ResourceVersion, before.ResourceVersion)

	labtest.Must(t, l.Delete(bgpObject(lab.BGPPeer, "second", "")), l.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":null}}`))
	bgpAnnouncedWith(t, l, "web", "Announced", "and routed by BGP")
}
