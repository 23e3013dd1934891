package bgp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/herald-lb/herald/internal/bgp/route"
)

var (
	route4 = prefix("192.0.2.1/32")
	route6 = prefix("2001:db8::1/128")
)

func dualStackPeer() route.Peer {
	p := testPeer("a")
	p.DualStack = true
	return p
}

func wantPrefixes(t *testing.T, v view, want ...string) {
	t.Helper()
	if got := v.prefixes(); !slices.Equal(got, want) {
		t.Fatalf("the router has %v, want %v", got, want)
	}
}

func TestNoRouterIsDialledBeforeSynced(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{dualStackPeer()})
		r.SetRoute("a", route4, route.Attributes{})
		time.Sleep(time.Hour)
		if n := len(r.dialTimes()); n != 0 || r.status("a").State != Idle {
			t.Fatalf("%d attempts and status %+v before Synced", n, r.status("a"))
		}
		r.SetRoute("a", route6, route.Attributes{})
		want := map[wire.RouteFamily]int{wire.RF_IPv4_UC: 2, wire.RF_IPv6_UC: 2}
		if diff := cmp.Diff(want, r.establish("a", routerOpen()).heard().routesAtEnd); diff != "" {
			t.Errorf("routes known at End-of-RIB (-want +got):\n%s", diff)
		}
	})
}

func TestUnusablePeerIsNeverDialled(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := testPeer("a")
		p.Unusable = "its Secret is missing"
		r.SetPeers([]route.Peer{p})
		r.Synced()
		time.Sleep(time.Hour)
		if s := r.status("a"); len(r.dialTimes()) != 0 || s.State != Idle || s.LastError != p.Unusable {
			t.Errorf("%d attempts, status %+v", len(r.dialTimes()), s)
		}
	})
}

func TestUpdatesArePackedAndIncremental(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{dualStackPeer()})
		for i := range 10_000 {
			r.SetRoute("a", nth("10.100.0.0", i), route.Attributes{})
			r.SetRoute("a", nth("2001:db8::", i), route.Attributes{})
		}
		rt := r.establish("a", routerOpen())
		first := rt.heard()
		if len(first.routes) != 20_000 || first.updates > 60 || r.status("a").Routes != 20_000 {
			t.Fatalf("%d routes in %d UPDATEs, %d reported", len(first.routes), first.updates, r.status("a").Routes)
		}
		r.SetRoute("a", nth("10.100.0.0", 1), route.Attributes{})
		r.Withdraw("a", route4)
		if v := rt.heard(); v.updates != first.updates {
			t.Errorf("%d UPDATEs for no change", v.updates-first.updates)
		}
		r.Withdraw("a", nth("2001:db8::", 7))
		if v := rt.heard(); v.updates != first.updates+1 || len(v.routes) != 19_999 {
			t.Errorf("%d UPDATEs for one withdrawal leave %d routes", v.updates-first.updates, len(v.routes))
		}
		before := rt.heard().updates
		rt.write(encode(t, wire.NewBGPRouteRefreshMessage(wire.AFI_IP, 0, wire.SAFI_UNICAST)))
		if n := rt.heard().updates - before; n != 13 {
			t.Errorf("ROUTE-REFRESH for IPv4 brought %d UPDATEs, want the 13 that hold its routes", n)
		}
	})
}

func TestOnlyNegotiatedFamiliesAreSent(t *testing.T) {
	for name, tc := range map[string]struct {
		dualStack bool
		router    perFamily[bool]
		want      []string
		note      string
	}{
		"own family only":         {false, perFamily[bool]{true, true}, []string{"192.0.2.1/32"}, ""},
		"dual stack":              {true, perFamily[bool]{true, true}, []string{"192.0.2.1/32", "2001:db8::1/128"}, ""},
		"IPv6-only router":        {true, perFamily[bool]{false, true}, []string{"2001:db8::1/128"}, "activate IPv4"},
		"router without RFC 4760": {true, perFamily[bool]{}, []string{"192.0.2.1/32"}, "activate IPv6"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p, o := testPeer("a"), routerOpen()
				p.DualStack, o.families = tc.dualStack, tc.router
				r.SetPeers([]route.Peer{p})
				r.SetRoute("a", route4, route.Attributes{})
				r.SetRoute("a", route6, route.Attributes{})
				wantPrefixes(t, r.establish("a", o).heard(), tc.want...)
				s := r.status("a")
				if notes := strings.Join(s.Notes, "\n"); s.Routes != len(tc.want) || !strings.Contains(notes, tc.note) || (notes == "") != (tc.note == "") {
					t.Errorf("status = %+v, want the note %q", s, tc.note)
				}
			})
		})
	}
}

func TestNextHopFollowsTheInterface(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{dualStackPeer()})
		r.SetRoute("a", route6, route.Attributes{})
		rt := r.establish("a", routerOpen())
		if got := rt.heard().routes[route6.String()].nextHop; got != "fd00::11" {
			t.Errorf("next hop = %q", got)
		}
		r.links.set(prefix("10.0.0.11/24"), prefix("fe80::1/64"))
		wantPrefixes(t, rt.heard())
		if s := r.status("a"); s.Routes != 0 || len(s.Notes) != 1 || !slices.Equal(s.Families, []string{"IPv4"}) {
			t.Errorf("status without an IPv6 address = %+v", s)
		}
		r.links.set(prefix("10.0.0.11/24"), prefix("fd00::1/128"), prefix("fd00::12/64"))
		if got := rt.heard().routes[route6.String()].nextHop; got != "fd00::12" {
			t.Errorf("next hop after renumbering = %q", got)
		}
	})
}

func TestRouteWithTooManyCommunitiesIsWithdrawnAndReported(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{testPeer("a")})
		r.SetRoute("a", route4, route.Attributes{})
		rt := r.establish("a", routerOpen())
		var huge route.Path
		for i := range uint32(400) {
			huge.Communities = append(huge.Communities, route.Large(1, 2, i))
		}
		r.SetRoute("a", route4, route.NewAttributes(huge))
		wantPrefixes(t, rt.heard())
		if s := r.status("a"); s.State != Established || s.Routes != 0 || len(s.Notes) != 1 {
			t.Errorf("status = %+v", s)
		}
		r.SetRoute("a", route4, route.Attributes{})
		if s := r.status("a"); s.Routes != 1 || len(s.Notes) != 0 {
			t.Errorf("status after mending = %+v", s)
		}
	})
}

func TestStoppingDrainsUnlessRestartIsGraceful(t *testing.T) {
	for _, tc := range []struct{ ours, theirs, drains bool }{{false, true, true}, {true, false, true}, {true, true, false}} {
		t.Run(fmt.Sprintf("%+v", tc), func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p, o := testPeer("a"), routerOpen()
				p.GracefulRestart, o.gracefulRestart = tc.ours, tc.theirs
				r.SetPeers([]route.Peer{p})
				r.SetRoute("a", route4, route.Attributes{})
				rt := r.establish("a", o)
				began := time.Now()
				r.stop()
				v, took := rt.heard(), time.Since(began)
				marked := strings.Contains(fmt.Sprint(v.routes[route4.String()].attrs[wire.BGP_ATTR_TYPE_COMMUNITIES]), "planned-shut")
				want := errorCode{}
				if tc.drains {
					want = ceaseShutdown
				}
				if !v.closed || marked != tc.drains || v.notification != want || (took >= drainTime) != tc.drains {
					t.Errorf("closed %t, marked %t, NOTIFICATION %v, after %s", v.closed, marked, v.notification, took)
				}
			})
		})
	}
}

func TestRestartFlagIsSetOnTheFirstSessionOnly(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := dualStackPeer()
		p.GracefulRestart = true
		r.SetPeers([]route.Peer{p})
		for _, wantFlags := range []uint8{0x08, 0} {
			rt := r.establish("a", routerOpen())
			caps := rt.heard().open.OptParams[0].(*wire.OptionParameterCapability).Capability
			got := caps[len(caps)-1].(*wire.CapGracefulRestart)
			want := []*wire.CapGracefulRestartTuple{{AFI: 1, SAFI: 1, Flags: 0x80}, {AFI: 2, SAFI: 1, Flags: 0x80}}
			if got.Flags != wantFlags || got.Time != 120 || !cmp.Equal(want, got.Tuples) {
				t.Errorf("capability = %+v, want flags %#x and forwarding preserved", got, wantFlags)
			}
			rt.conn.Close()
		}
	})
}

func TestChangingAPeerTouchesOnlyItsSession(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		a, b := testPeer("a"), testPeer("b")
		b.Address, b.GracefulRestart = addr("10.0.0.2"), true
		r.SetRoute("a", route4, route.Attributes{})
		r.SetPeers([]route.Peer{a, b})
		first, other := r.establish("a", routerOpen()), r.establish("b", routerOpen())

		a.Password = "new"
		r.SetPeers([]route.Peer{a, b})
		second := r.establish("a", routerOpen())
		wantPrefixes(t, second.heard(), route4.String())
		r.SetPeers([]route.Peer{b})
		time.Sleep(time.Second)
		if one, two := first.heard().notification, second.heard().notification; one != ceaseReconfigured || two != ceaseDeconfigured {
			t.Errorf("NOTIFICATIONs = %v and %v", one, two)
		}
		if other.heard().closed {
			t.Fatal("the other peer's session was reset")
		}

		b.Password = "new"
		r.SetPeers([]route.Peer{b})
		r.establish("b", routerOpen())
		if v := other.heard(); !v.closed || v.notification != (errorCode{}) {
			t.Errorf("under graceful restart: closed %t with NOTIFICATION %v, want none", v.closed, v.notification)
		}
	})
}

func TestSeriesComeAndGoWithThePeer(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{testPeer("a")})
		r.SetRoute("a", route4, route.Attributes{})
		r.establish("a", routerOpen())
		check := func(up int) {
			t.Helper()
			want := fmt.Sprintf(`# HELP metallb_bgp_session_up Whether the BGP session is established (1) or not (0).
# TYPE metallb_bgp_session_up gauge
metallb_bgp_session_up{peer="10.0.0.1:179",vrf=""} %d
# HELP metallb_bgp_announced_prefixes_total Prefixes that the router has from this node.
# TYPE metallb_bgp_announced_prefixes_total gauge
metallb_bgp_announced_prefixes_total{peer="10.0.0.1:179",vrf=""} 1
`, up)
			err := testutil.GatherAndCompare(r.registry, strings.NewReader(want), "metallb_bgp_session_up", "metallb_bgp_announced_prefixes_total")
			if err != nil {
				t.Error(err)
			}
		}
		check(1)
		r.SetPeers([]route.Peer{testPeer("a"), testPeer("same labels, and down")})
		check(0)
		r.SetPeers(nil)
		if n, err := testutil.GatherAndCount(r.registry); n != 0 || err != nil {
			t.Errorf("%d series are left (%v)", n, err)
		}
	})
}
