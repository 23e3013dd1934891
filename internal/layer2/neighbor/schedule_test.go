package neighbor

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func hold(s *schedule, first netip.Addr, n int) []*entry {
	entries := make([]*entry, n)
	for i := range entries {
		entries[i] = &entry{addr: first}
		s.add(entries[i], epoch)
		first = first.Next()
	}
	return entries
}

// play drives s as Run does between two times after epoch, and returns when each address went out.
func play(s *schedule, from, until time.Duration) (sent map[*entry][]time.Duration, wakes int) {
	sent = map[*entry][]time.Duration{}
	for now := from; now < until; wakes++ {
		for e, _ := s.take(epoch.Add(now)); e != nil; e, _ = s.take(epoch.Add(now)) {
			sent[e] = append(sent[e], now)
		}
		next, ok := s.next()
		if !ok {
			break
		}
		if next.Sub(epoch) <= now {
			panic("the schedule asks to be polled without pause")
		}
		now = next.Sub(epoch)
	}
	return sent, wakes
}

func TestRounds(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		addr  netip.Addr
		quiet bool
		want  []time.Duration
	}{
		"IPv4":  {service4, false, []time.Duration{0, 1100 * ms, 3100 * ms, 7100 * ms}},
		"IPv6":  {service6, false, []time.Duration{0, 1100 * ms, 3100 * ms}},
		"quiet": {service4, true, []time.Duration{0}},
	} {
		t.Run(name, func(t *testing.T) {
			s := &schedule{quiet: tc.quiet}
			e := hold(s, tc.addr, 1)[0]
			s.announce(e)
			s.announce(e)
			if sent, _ := play(s, 0, time.Hour); !slices.Equal(sent[e], tc.want) {
				t.Errorf("announced at %v, want %v", sent[e], tc.want)
			}
		})
	}
}

func TestBurstIsPacedAndGoesBeforeRepeats(t *testing.T) {
	s := &schedule{}
	entries := hold(s, service4, 10_000)
	for _, e := range entries {
		s.announce(e)
	}
	sent, _ := play(s, 0, time.Minute)
	for i, e := range entries {
		if want := time.Duration(i/batchSize) * batchInterval; len(sent[e]) != len(roundDelays) || sent[e][0] != want {
			t.Fatalf("address %d announced at %v, want %d rounds from %v", i, sent[e], len(roundDelays), want)
		}
	}
	if at := sent[entries[999]][0]; at > 250*time.Millisecond {
		t.Errorf("the thousandth address waited %v", at)
	}
}

func TestRefreshIsEvenAndCheap(t *testing.T) {
	for _, n := range []int{1, 7, 1000, 10_000} {
		s := &schedule{refresh: time.Minute}
		entries := hold(s, service4, n)
		sent, wakes := play(s, 0, 4*time.Minute)
		for _, e := range entries {
			at := sent[e]
			if len(at) < 3 || (at[2]-at[1]-time.Minute).Abs() > time.Second {
				t.Fatalf("of %d addresses, %v is refreshed at %v; want once a minute", n, e.addr, at)
			}
		}
		if perSecond := wakes / 180; perSecond > 8 {
			t.Errorf("%d addresses wake the speaker %d times a second", n, perSecond)
		}
	}
}

func TestScheduleSpeaksOnlyForHeldAddresses(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &schedule{refresh: 5 * time.Second}
		entries := hold(s, service4, 40)
		dropped, owed := map[*entry]bool{}, map[*entry]bool{}
		var now time.Duration
		pick := rapid.SampledFrom(entries)
		t.Repeat(map[string]func(*rapid.T){
			"toggle": func(t *rapid.T) {
				e := pick.Draw(t, "entry")
				if dropped[e] = !dropped[e]; dropped[e] {
					s.remove(e)
					delete(owed, e)
				} else {
					s.add(e, epoch.Add(now))
				}
			},
			"announce": func(t *rapid.T) {
				if e := pick.Draw(t, "entry"); !dropped[e] {
					s.announce(e)
					owed[e] = true
				}
			},
			"wait": func(t *rapid.T) {
				until := now + time.Duration(rapid.IntRange(20, 3000).Draw(t, "ms"))*time.Millisecond
				sent, _ := play(s, now, until)
				now = until
				for _, e := range entries {
					if dropped[e] && len(sent[e]) > 0 || owed[e] && len(sent[e]) == 0 {
						t.Fatalf("%v: dropped %v, owed %v, announced at %v", e.addr, dropped[e], owed[e], sent[e])
					}
				}
				clear(owed)
			},
		})
	})
}
