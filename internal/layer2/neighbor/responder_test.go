package neighbor

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

func bothFamilies(t *testing.T, test func(t *testing.T, w *fakeLink, service, client netip.Addr)) {
	t.Helper()
	t.Run("IPv4", func(t *testing.T) { onLink(t, func(t *testing.T, w *fakeLink) { test(t, w, service4, client4) }) })
	t.Run("IPv6", func(t *testing.T) { onLink(t, func(t *testing.T, w *fakeLink) { test(t, w, service6, client6) }) })
}

func asks(client, service netip.Addr) message {
	return message{kind: Request, source: clientMAC, dest: requestDest(service), mac: clientMAC, target: service, asker: client}
}

func (w *fakeLink) wantSent(when string, want ...message) {
	w.t.Helper()
	if got := w.takeSent(); !slices.Equal(got, want) {
		w.t.Errorf("%s, sent %+v\nwant %+v", when, got, want)
	}
}

func TestAnswers(t *testing.T) {
	bothFamilies(t, func(_ *testing.T, w *fakeLink, service, client netip.Addr) {
		answer := message{kind: Reply, source: ourMAC, dest: clientMAC, mac: ourMAC, target: service, asker: client}
		w.hold(service)
		w.say(asks(client, service))
		w.wantSent("as the holder", answer)

		w.say(asks(client, service.Next()))
		w.wantSent("for another address")

		w.say(message{kind: Announcement, source: peerMAC, dest: announcementDest(service), mac: peerMAC, target: service})
		w.wantSent("after another's announcement")

		reflected := asks(client, service)
		reflected.source = ourMAC
		w.say(reflected)
		w.wantSent("after our own frame came back")

		w.AnswerFor(service, peerMAC)
		w.Announce(service)
		w.say(asks(client, service))
		answer.mac = peerMAC
		w.wantSent("for an absent speaker", answer)

		w.watch(service)
		w.say(asks(client, service))
		w.wantSent("as a watcher")
	})
}

func TestDroppedAddressFallsSilentAtOnce(t *testing.T) {
	bothFamilies(t, func(t *testing.T, w *fakeLink, service, _ netip.Addr) {
		w.hold(service)
		w.Announce(service)
		if sent := w.takeSent(); len(sent) == 0 || sent[0].kind != Announcement || sent[0].mac != ourMAC {
			t.Fatalf("first round = %+v, want an announcement with no delay", sent)
		}
		w.watch(service)
		time.Sleep(time.Hour)
		w.wantSent("after the drop")
	})
}

func TestQuietStopsTailAndRefresh(t *testing.T) {
	bothFamilies(t, func(_ *testing.T, w *fakeLink, service, _ netip.Addr) {
		w.hold(service)
		w.Announce(service)
		w.takeSent()
		w.SetQuiet(true)
		time.Sleep(time.Hour)
		w.wantSent("while quiet")
		w.SetQuiet(false)
		w.wantSent("afterwards", message{kind: Announcement, source: ourMAC, dest: announcementDest(service), mac: ourMAC, target: service})
	})
}

func TestEvents(t *testing.T) {
	bothFamilies(t, func(t *testing.T, w *fakeLink, service, client netip.Addr) {
		w.watch(service)
		w.say(asks(client, service.Next()))
		w.say(message{kind: Announcement, source: peerMAC, dest: announcementDest(service), mac: peerMAC, target: service})
		w.say(message{kind: Reply, source: clientMAC, dest: ourMAC, mac: peerMAC, target: service, asker: client})
		want := []Event{
			{Kind: Request, Addr: client, MAC: clientMAC, Source: clientMAC},
			{Kind: Announcement, Addr: service, MAC: peerMAC, Source: peerMAC, Service: true},
			{Kind: Reply, Addr: service, MAC: peerMAC, Source: clientMAC, Service: true},
		}
		w.settled(func() {
			if !slices.Equal(w.events, want) {
				t.Errorf("events = %+v\nwant %+v", w.events, want)
			}
		})
	})
}

func TestProbes(t *testing.T) {
	onLink(t, func(_ *testing.T, w *fakeLink) {
		probe := func(dest model.MAC, target, from netip.Addr) message {
			return message{kind: Request, source: ourMAC, dest: dest, mac: ourMAC, target: target, asker: from}
		}
		w.ProbeKernel(clientMAC, client6)
		w.wantSent("with no socket for the answer")
		w.watch(service6)
		w.takeSent()
		w.ProbeKernel(clientMAC, client6)
		w.ProbeHost(clientMAC, client4)
		w.wantSent("from a link with no address",
			probe(clientMAC, client6, netip.MustParseAddr("fe80::ff:fe00:a")), probe(clientMAC, client4, netip.IPv4Unspecified()))

		own4, own6 := netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("fe80::1/64")
		w.SetLink(link.Link{MAC: ourMAC, Addrs: []netip.Prefix{own4, own6}})
		w.ProbeKernel(clientMAC, client4)
		w.ProbeHost(model.MAC{}, client4)
		w.ProbeKernel(model.MAC{}, service6)
		w.wantSent("from a link with addresses",
			probe(clientMAC, client4, netip.IPv4Unspecified()), probe(broadcast, client4, own4.Addr()),
			probe(model.MAC{0x33, 0x33, 0xff, 0, 1, 0}, service6, own6.Addr()))
	})
}

func TestNDPSocketExistsOnlyWhileNeeded(t *testing.T) {
	onLink(t, func(t *testing.T, w *fakeLink) {
		for i, step := range []struct {
			do   func(netip.Addr)
			addr netip.Addr
			want bool
		}{{w.hold, service4, false}, {w.watch, service6, true}, {w.Forget, service6, false}, {w.hold, service6, true}} {
			step.do(step.addr)
			w.settled(func() {
				if open := w.open[protocolNDP] != nil; open != step.want {
					t.Errorf("after step %d, NDP socket open = %v", i, open)
				}
			})
		}
	})
}

func TestMetrics(t *testing.T) {
	onLink(t, func(t *testing.T, w *fakeLink) {
		w.hold(service4)
		w.Announce(service4)
		w.deliver(protocolARP, unhex(linuxARPRequest)[:20])
		w.say(asks(client4, service4))
		w.say(asks(client4, service4))
		w.takeSent()
		const want = `
			# HELP metallb_layer2_gratuitous_sent Times that an address was announced unasked.
			# TYPE metallb_layer2_gratuitous_sent counter
			metallb_layer2_gratuitous_sent{ip="192.0.2.100"} 1
			# HELP metallb_layer2_requests_received ARP and NDP requests for an address that this node answers for.
			# TYPE metallb_layer2_requests_received counter
			metallb_layer2_requests_received{ip="192.0.2.100"} 2
			# HELP metallb_layer2_responses_sent ARP and NDP answers sent for an address.
			# TYPE metallb_layer2_responses_sent counter
			metallb_layer2_responses_sent{ip="192.0.2.100"} 2
			`
		names := []string{"metallb_layer2_gratuitous_sent", "metallb_layer2_requests_received", "metallb_layer2_responses_sent"}
		if err := testutil.GatherAndCompare(w.registry, strings.NewReader(want), names...); err != nil {
			t.Error(err)
		}
		if n := testutil.ToFloat64(w.opts.Metrics.malformed.WithLabelValues("ARP")); n != 1 {
			t.Errorf("malformed ARP frames = %v, want 1", n)
		}
		w.watch(service4)
		if n, err := testutil.GatherAndCount(w.registry, names...); n != 0 || err != nil {
			t.Errorf("%d series outlive their address (%v)", n, err)
		}
	})
}
