package neighbor

import (
	"bytes"
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/herald-lb/herald/internal/link"
)

var withIPv6 = link.Link{MAC: ourMAC, Addrs: []netip.Prefix{netip.MustParsePrefix("fe80::1/64")}}

// wantGroups checks how many groups the kernel holds, and how many we have reported since the last call.
func (w *fakeLink) wantGroups(when string, joined, reported, openFilters int) {
	w.t.Helper()
	time.Sleep(5 * time.Second)
	w.settled(func() {
		var gotJoined, gotReported int
		for _, groups := range w.members {
			gotJoined += len(groups)
		}
		reports := bytes.Join(w.reports, nil)
		for addr, i := service6, 0; i < 2000; addr, i = addr.Next(), i+1 {
			if bytes.Contains(reports, groupOf(addr).addr().AsSlice()) {
				gotReported++
			}
		}
		if w.reports = nil; gotJoined != joined || gotReported != reported || w.unfilters != openFilters {
			w.t.Errorf("%s: %d groups joined, %d reported, %d open filters; want %d, %d, %d",
				when, gotJoined, gotReported, w.unfilters, joined, reported, openFilters)
		}
	})
}

func TestKernelJoinsTheFirstGroupsAndWeReportTheRest(t *testing.T) {
	// A Linux bridge sent this, and it has our MAC if we run on it.
	const query = `333300000001 02000000000a 86dd 60000000 0024 00 01 fe80000000000000000000fffe00000b ff020000000000000000000000000001
		3a00 05020000 0000 82 00 7b2e 03e8 0000 00000000000000000000000000000000 02 03 0000`
	onLink(t, func(t *testing.T, w *fakeLink) {
		const n = 1000
		w.SetLink(withIPv6)
		gate := make(chan struct{})
		w.locked(func() { w.joinGate = gate })
		for addr, i := service6, 0; i < n; addr, i = addr.Next(), i+1 {
			w.hold(addr)
			w.Announce(addr)
		}
		time.Sleep(500 * time.Millisecond)
		if sent := w.takeSent(); len(sent) != n {
			t.Errorf("while joins hang, %d of %d addresses were announced", len(sent), n)
		}
		close(gate)
		w.wantGroups("at first", kernelGroups, n-kernelGroups, 1)

		w.deliver(protocolNDP, unhex(query)[:80])
		w.wantGroups("after a broken query", kernelGroups, 0, 1)
		if got := testutil.ToFloat64(w.opts.Metrics.malformed.WithLabelValues("MLD")); got != 1 {
			t.Errorf("malformed MLD frames = %v, want 1", got)
		}
		w.deliver(protocolNDP, unhex(query))
		w.wantGroups("after a query", kernelGroups, n-kernelGroups, 1)

		w.hold(netip.MustParseAddr("2001:db8:1::100")) // in the group of service6
		for addr, i := service6, 0; i < n; addr, i = addr.Next(), i+1 {
			w.Forget(addr)
		}
		w.wantGroups("with one address left", 1, 0, 0)
	})
}

func TestWeReportAGroupThatTheKernelRefuses(t *testing.T) {
	onLink(t, func(_ *testing.T, w *fakeLink) {
		w.SetLink(withIPv6)
		w.locked(func() { w.joinErr = errors.New("no memory") })
		w.hold(service6)
		w.wantReportFrom("fe80::1")
		w.wantGroups("while held", 0, 1, 1)
		w.watch(service6)
		w.wantGroups("while only watched", 0, 0, 0)
	})
}

func TestWeReportWhileTheLinkHasNoIPv6(t *testing.T) {
	onLink(t, func(_ *testing.T, w *fakeLink) {
		w.hold(service6)
		for range 2 {
			w.wantReportFrom("fe80::ff:fe00:a")
			w.wantGroups("with no link-local address", 1, 1, 1)
			w.SetLink(withIPv6)
			w.wantGroups("with one", 1, 0, 0)
			w.SetLink(link.Link{MAC: ourMAC})
		}
	})
}

func (w *fakeLink) wantReportFrom(source string) {
	w.t.Helper()
	want := append(unhex(`333300000016 02000000000a 86dd 60000000 0024 00 01`), netip.MustParseAddr(source).AsSlice()...)
	w.settled(func() {
		if len(w.reports) != 1 || !bytes.HasPrefix(w.reports[0], want) {
			w.t.Errorf("sent %x\nwant one frame that starts %x", w.reports, want)
		}
	})
}
