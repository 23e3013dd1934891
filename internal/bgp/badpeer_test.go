package bgp

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/herald-lb/herald/internal/bgp/route"
)

func TestBadPeerCostsOnlyItsOwnSession(t *testing.T) {
	keepalive := rawMessage(19, wire.BGP_MSG_KEEPALIVE)
	opening := func(edit func(*open)) []byte {
		o := routerOpen()
		edit(&o)
		return encode(t, o.message(false))
	}
	good := opening(func(*open) {})
	patched := func(at int, b byte) []byte {
		m := bytes.Clone(good)
		m[headerSize+at] = b
		return m
	}
	for name, tc := range map[string]struct {
		sends []byte
		want  errorCode
		says  string
	}{
		"not BGP":               {[]byte("SSH-2.0-OpenSSH_9.2p1 Debian\r\n"), errNotSynchronized, "does not speak BGP"},
		"unknown type":          {rawMessage(19, 9), errBadType, "unknown type 9"},
		"unknown type later":    {slices.Concat(good, keepalive, rawMessage(19, 0)), errBadType, "unknown type 0"},
		"too short":             {rawMessage(5, wire.BGP_MSG_UPDATE), errBadLength, "length 5"},
		"too long":              {rawMessage(4097, wire.BGP_MSG_UPDATE), errBadLength, "length 4097"},
		"KEEPALIVE with a body": {rawMessage(20, wire.BGP_MSG_KEEPALIVE, 0), errBadLength, "length 20"},
		"version 3":             {patched(0, 3), errBadVersion, "version 3"},
		"parameters overrun":    {patched(9, 200), errMalformedOpen, "malformed OPEN"},
		"unknown parameter":     {patched(10, 1), errBadParameter, "unknown parameter 1"},
		"capability overruns":   {patched(13, 200), errMalformedOpen, "malformed OPEN"},
		"wrong AS":              {opening(func(o *open) { o.asn = 4200000000 }), errBadAS, "in AS 4200000000, but peerASN is 64500"},
		"no router ID":          {opening(func(o *open) { o.id = addr("0.0.0.0") }), errBadID, "no router ID"},
		"hold time 2":           {opening(func(o *open) { o.hold = 2 * time.Second }), errBadHoldTime, "hold time is 2s"},
		"KEEPALIVE first":       {keepalive, errInOpenSent, "before the session was open"},
		"UPDATE too early":      {slices.Concat(good, rawMessage(23, wire.BGP_MSG_UPDATE, 0, 0, 0, 0)), errInOpenConfirm, "before the session was open"},
		"second OPEN":           {slices.Concat(good, keepalive, good), errInEstablished, "second OPEN"},
		"silent from the start": {nil, errHoldTimer, "hold timer expired"},
		"silent mid-message":    {slices.Concat(good, keepalive, rawMessage(100, wire.BGP_MSG_UPDATE)), errHoldTimer, "hold timer expired"},
		"refuses our AS":        {rawMessage(21, wire.BGP_MSG_NOTIFICATION, 2, 2), errorCode{}, "wrong AS"},
		"shuts down with a message": {
			slices.Concat(good, keepalive, rawMessage(25, wire.BGP_MSG_NOTIFICATION, 6, 2, 3, 'h', 'i', 0x1b)), errorCode{}, `"hi\x1b"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				patient := testPeer("bad")
				patient.ConnectTime = 20 * time.Second // so that no later error replaces the one under test
				r.SetPeers([]route.Peer{patient, testPeer("good")})
				timeless := routerOpen()
				timeless.hold = 0
				bystander, bad := r.establish("good", timeless), r.accept("bad")
				if tc.sends != nil {
					bad.write(tc.sends)
				}
				for i := 0; i < 100 && !bad.heard().closed; i++ {
					time.Sleep(time.Second / 10 << min(i, 4))
				}
				if v := bad.heard(); !v.closed || v.notification != tc.want {
					t.Errorf("closed %t with NOTIFICATION %v, want %v", v.closed, v.notification, tc.want)
				}
				if s := r.status("bad"); s.State == Established || !strings.Contains(s.LastError, tc.says) {
					t.Errorf("status = %+v, want the error %q", s, tc.says)
				}
				r.SetRoute("good", route4, route.Attributes{})
				wantPrefixes(t, bystander.heard(), route4.String())
				r.establish("bad", routerOpen())
			})
		})
	}
}

func TestTimers(t *testing.T) {
	for name, tc := range map[string]struct {
		ours, keepalive, theirs time.Duration
		want                    int // KEEPALIVEs in a minute, after the first
	}{
		"a third of the lower offer": {90 * time.Second, 0, 30 * time.Second, 6},
		"keepaliveTime":              {90 * time.Second, 5 * time.Second, 90 * time.Second, 12},
		"keepaliveTime too long":     {90 * time.Second, 30 * time.Second, 9 * time.Second, 20},
		"the router offers 0":        {3 * time.Second, time.Second, 0, 0},
		"we offer 0":                 {0, 0, 3 * time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p, o := testPeer("a"), routerOpen()
				p.HoldTime, p.KeepaliveTime, o.hold = tc.ours, tc.keepalive, tc.theirs
				r.SetPeers([]route.Peer{p})
				rt := r.establish("a", o)
				for range 12 {
					time.Sleep(5 * time.Second)
					// Its content is never read, however malformed.
					rt.write(rawMessage(25, wire.BGP_MSG_UPDATE, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff))
				}
				r.SetRoute("a", route4, route.Attributes{})
				v := rt.heard()
				wantPrefixes(t, v, route4.String())
				if v.closed || v.keepalives-1 != tc.want {
					t.Errorf("closed %t after %d KEEPALIVEs, want %d", v.closed, v.keepalives-1, tc.want)
				}
			})
		})
	}
}

func TestRouterThatStopsReadingDelaysNobody(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.SetPeers([]route.Peer{testPeer("slow"), testPeer("fast")})
		timeless := routerOpen()
		timeless.hold = 0
		slow, fast := r.establish("slow", timeless), r.establish("fast", timeless)
		fill := func(from int) {
			for i := from; i < from+100; i++ {
				r.SetRoute("slow", nth("10.100.0.0", i), route.Attributes{})
				r.SetRoute("fast", nth("10.100.0.0", i), route.Attributes{})
				if n := len(fast.heard().routes); n != i+1 {
					t.Fatalf("the other router has %d routes, want %d", n, i+1)
				}
			}
		}
		resume := slow.stopReading()
		fill(0)
		resume()
		if v := slow.heard(); len(v.routes) != 100 || v.updates > 3 {
			t.Errorf("it caught up with %d routes in %d UPDATEs", len(v.routes), v.updates)
		}

		defer slow.stopReading()()
		fill(100)
		time.Sleep(minSendHold + time.Second)
		if s := r.status("slow"); s.State == Established || !strings.Contains(s.LastError, "read nothing") {
			t.Errorf("status = %+v, want the session given up", s)
		}

		defer r.establish("slow", timeless).stopReading()()
		fill(200)
		began := time.Now()
		r.stop()
		if took := time.Since(began); took > 3*time.Second {
			t.Errorf("stopping took %s", took)
		}
	})
}

func TestRedial(t *testing.T) {
	gaps := func(times []time.Time) (gaps []time.Duration) {
		for i := 1; i < len(times); i++ {
			gaps = append(gaps, times[i].Sub(times[i-1]))
		}
		return gaps
	}
	t.Run("at once, then twice a second with the same status", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.SetPeers([]route.Peer{testPeer("a")})
			rt := r.establish("a", routerOpen())
			time.Sleep(time.Minute)
			before, lost := len(r.dialTimes()), time.Now()
			rt.conn.Close()
			status := r.status("a")
			time.Sleep(time.Hour)
			dials := r.dialTimes()[before:]
			if !dials[0].Equal(lost) || slices.Max(gaps(dials)) > unreachableDelay || len(dials) > 9000 {
				t.Errorf("%d attempts, the first after %s, at most %s apart", len(dials), dials[0].Sub(lost), slices.Max(gaps(dials)))
			}
			if now := r.status("a"); now.LastError != status.LastError || now.Since != status.Since || now.State != status.State {
				t.Errorf("status went from %+v to %+v", status, now)
			}
		})
	})
	t.Run("ever more slowly when refused", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.SetPeers([]route.Peer{testPeer("a")})
			r.Synced()
			for range 10 {
				rt := r.accept("a")
				rt.write(rawMessage(21, wire.BGP_MSG_NOTIFICATION, 2, 2))
				rt.conn.Close()
			}
			r.accept("a").conn.Close()
			if last := slices.Max(gaps(r.dialTimes())); last < 20*time.Second || last > longestDelay {
				t.Errorf("longest gap = %s", last)
			}
			if s := r.status("a"); !strings.Contains(s.LastError, "wrong AS") {
				t.Errorf("a wordless close hid the reason: %+v", s)
			}
		})
	})
	t.Run("ever more slowly when sessions do not last", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			r.SetPeers([]route.Peer{testPeer("a")})
			for range 12 {
				r.establish("a", routerOpen()).conn.Close()
			}
			if got := gaps(r.dialTimes()); got[2] > time.Second || got[len(got)-1] < 20*time.Second {
				t.Errorf("gaps = %v", got)
			}
		})
	})
	t.Run("connectTime", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			p := testPeer("a")
			p.ConnectTime = 7 * time.Second
			r.SetPeers([]route.Peer{p})
			r.Synced()
			time.Sleep(15 * time.Second)
			if got := gaps(r.dialTimes()); !slices.Equal(got, []time.Duration{0, p.ConnectTime, p.ConnectTime}) {
				t.Errorf("gaps = %v", got)
			}
		})
	})
}
