package bgp

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

func TestShortOutageIsReportedAndCostsNoRoute(t *testing.T) {
	for want, cut := range map[string]func(*link.Link){
		`interface "eth0" has no carrier`: func(l *link.Link) { l.Carrier = false },
		`interface "eth0" is down`:        func(l *link.Link) { l.Carrier, l.Up = false, false },
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.SetPeers([]route.Peer{testPeer("a")})
			rt := r.establish("a", routerOpen())
			before, whole := rt.heard(), r.links.Links()[0]
			r.links.edit(cut)
			if s := r.status("a"); s.State != Connect || !strings.Contains(s.LastError, want) {
				t.Errorf("status = %+v, want it down with %q", s, want)
			}
			r.SetRoute("a", route4, route.Attributes{})
			time.Sleep(route.DefaultHoldTime / 2)
			if v := rt.heard(); v.keepalives != before.keepalives || v.updates != 0 || v.closed {
				t.Errorf("during the outage, the router heard %+v", v)
			}
			r.links.edit(func(l *link.Link) { *l = whole })
			wantPrefixes(t, rt.heard(), route4.String())
			if s := r.status("a"); s.State != Established || len(r.dialTimes()) != 1 || rt.heard().keepalives == before.keepalives {
				t.Errorf("after the outage, status = %+v, with %d dials", s, len(r.dialTimes()))
			}
		})
	}
}

func TestSessionEndsWithItsAddress(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{testPeer("a")})
		rt := r.establish("a", routerOpen())
		r.links.set(prefix("10.0.0.12/24"))
		if v := rt.heard(); v.notification != ceaseReconfigured {
			t.Errorf("the router heard %+v, want a CEASE", v)
		}
		time.Sleep(closeTime)
		if s := r.status("a"); s.State != Connect || !strings.Contains(s.LastError, `10.0.0.11 has left interface "eth0"`) {
			t.Errorf("status = %+v", s)
		}
	})
}

func TestReturningCarrierEndsTheWait(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		peer := testPeer("a")
		peer.ConnectTime = time.Hour
		r.links.edit(func(l *link.Link) { l.Carrier = false })
		r.SetPeers([]route.Peer{peer})
		r.Synced()
		time.Sleep(time.Minute)
		if s := r.status("a"); !strings.Contains(s.LastError, "no carrier") || len(r.dialTimes()) != 0 {
			t.Errorf("status = %+v, with %d dials", s, len(r.dialTimes()))
		}
		r.links.edit(func(l *link.Link) { l.Carrier = true })
		if s := r.status("a"); !strings.Contains(s.LastError, "refused") {
			t.Errorf("status = %+v, want the router dialled", s)
		}
	})
}

func TestDialErrorSaysWhatIsKnown(t *testing.T) {
	for _, tc := range []struct {
		router, neighbor string
		unplugged        bool
		err              error
		want             string
	}{
		{"10.0.0.1", "10.0.0.1", true, os.ErrDeadlineExceeded, "no carrier"},
		{"10.9.0.1", "10.0.0.1", true, syscall.EHOSTUNREACH, "no carrier"},
		{"10.0.0.1", "10.0.0.2", false, os.ErrDeadlineExceeded, "no answer to ARP for 10.0.0.1"},
		{"10.0.0.1", "10.0.0.2", false, syscall.EHOSTUNREACH, "no answer to ARP for 10.0.0.1"},
		{"10.9.0.1", "10.0.0.2", false, os.ErrDeadlineExceeded, "nor to ARP for the gateway 10.0.0.1"},
		{"10.9.0.1", "10.0.0.1", false, syscall.ENETUNREACH, "no route"},
		{"10.0.0.1", "10.0.0.1", false, syscall.ECONNREFUSED, "refused"},
		{"10.0.0.1", "10.0.0.1", false, os.ErrDeadlineExceeded, "expects an MD5 password"},
		{"10.9.0.1", "10.0.0.1", false, os.ErrDeadlineExceeded, "multihop, or has another MD5 password"},
	} {
		links := &fakeLinks{eth0: eth0("10.0.0.11/24 via=10.0.0.1")}
		links.eth0.Carrier = !tc.unplugged
		s := &session{peer: route.Peer{Address: addr(tc.router)}, shared: &shared{
			Options:   Options{Links: links},
			neighbors: func(int) ([]link.Neighbor, error) { return []link.Neighbor{{Addr: addr(tc.neighbor)}}, nil },
		}}
		got := s.explainDial(tc.err, addrPair{addr("10.0.0.11"), addr(tc.router)}).Error()
		if !strings.Contains(got, tc.want) || strings.Contains(got, "MD5") != strings.Contains(tc.want, "MD5") {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestOnlyALinkOnThePathInterruptsASession(t *testing.T) {
	for name, tc := range map[string]struct {
		unplugged, other string // the first has the session's address
		want             bool
	}{
		"the router's link":                       {"10.0.0.11/24", "10.9.0.11/24", true},
		"the default route to a distant router":   {"10.8.0.11/24 via=10.8.0.1", "10.9.0.11/24", true},
		"a link that only has the source address": {"10.8.0.11/24", "10.9.0.11/24", false},
		"the router is on the other link":         {"10.8.0.11/24 via=10.8.0.1", "10.0.0.11/24", false},
	} {
		unplugged := eth0(tc.unplugged)
		unplugged.Carrier = false
		if err := linkError(testPeer("router"), unplugged, []link.Link{unplugged, eth0(tc.other)}); (err != nil) != tc.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
