package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
)

// startProxiedLab is startAllocationLab with a proxy between Herald and the API server.
func startProxiedLab(t *testing.T) (allocationLab, *lab.Proxy) {
	t.Helper()
	t.Parallel()
	l := allocationLab{labtest.Start(t, lab.Options{Nodes: 1, Manual: true}), t}
	proxy := labtest.Get(l.API.StartProxy())(t)
	l.must(l.StartHerald(), l.Apply(bgpObject(lab.L2Advertisement, "all", "")))
	return l, proxy
}

func TestAllocationRetriesFailedWrites(t *testing.T) {
	l, proxy := startProxiedLab(t)
	l.must(l.Apply(allocationPool("retried", "10.8.4.1-10.8.4.4")))
	l.wantRemembered("10.8.4.1", true)
	faults := map[string][]lab.RequestFault{
		"retried-1": {lab.Fail, lab.Fail, lab.Fail}, "retried-2": {lab.LoseReply}, "retried-3": {lab.Stall}, "retried-4": {lab.Throttle, lab.LoseReply},
	}
	proxy.Set(func(r *http.Request) lab.RequestFault {
		for name, left := range faults {
			if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/services/"+name+"/status") && len(left) > 0 {
				faults[name] = left[1:]
				return left[0]
			}
		}
		return lab.Pass
	})
	for i := range 5 {
		l.create(fmt.Sprint("retried-", i+1), "retried")
	}
	for i := range 4 {
		l.want(fmt.Sprint("retried-", i+1), fmt.Sprint("10.8.4.", i+1), allocator.Assigned)
	}
	l.want("retried-5", "", allocator.PoolExhausted)
	if n := labtest.Get(l.Controller().Metrics())(t).Sum("metallb_k8s_client_update_errors_total"); n < 3 {
		t.Errorf("%v failed writes were counted, want at least 3", n)
	}
}

// TestAllocationLimitsWritesInFlight stalls every write, so one that comes soon after another is in flight beside it.
func TestAllocationLimitsWritesInFlight(t *testing.T) {
	l, proxy := startProxiedLab(t)
	const services, inFlight = 30, 16 + 4 // assignments and explanations
	l.must(l.Apply(allocationPool("burst", "10.8.20.0/24")))
	l.wantRemembered("10.8.20.0", true)
	var arrivals []time.Time
	proxy.Set(func(r *http.Request) lab.RequestFault {
		if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/services/burst-") {
			return lab.Pass
		}
		arrivals = append(arrivals, time.Now())
		return lab.Stall
	})
	for i := range services {
		l.create(fmt.Sprint("burst-", i), "burst")
	}
	for i := range services {
		labtest.Get(l.WaitAddresses(fmt.Sprint("burst-", i)))(t)
	}
	proxy.Set(nil)
	if len(arrivals) < services {
		t.Fatalf("the proxy saw %d writes, want at least %d", len(arrivals), services)
	}
	for i, at := range arrivals[inFlight:] {
		if at.Sub(arrivals[i]) < lab.StallTime {
			t.Fatalf("more than %d writes were in flight at once", inFlight)
		}
	}
}

func TestAllocationWaitsUntilARangeIsRecorded(t *testing.T) {
	l, proxy := startProxiedLab(t)
	l.must(l.Apply(allocationPool("stored", "10.8.5.1")))
	l.wantRemembered("10.8.5.1", true)
	proxy.Set(func(r *http.Request) lab.RequestFault {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, api.PoolMemoryConfigMap) {
			return lab.Fail
		}
		return lab.Pass
	})
	l.must(l.Apply(allocationPool("unstored", "10.8.5.2")))
	l.create("unstored", "unstored")
	l.want("unstored", "", allocator.PoolNotRecorded)
	l.create("stored", "stored")
	l.want("stored", "10.8.5.1", allocator.Assigned)
	proxy.Set(nil)
	l.want("unstored", "10.8.5.2", allocator.Assigned)
}
