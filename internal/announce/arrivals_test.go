package announce

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
)

func TestANewEndpointWaitsOnlyWhileAnotherServes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		revisits := make(chan netip.Addr, 8)
		a := arrivals{revisit: func(addr netip.Addr) { revisits <- addr }, hosts: map[netip.Addr][]host{}}
		ready := func(node string) model.NodeEndpoints { return model.NodeEndpoints{Node: node, Ready: 1} }
		draining := model.NodeEndpoints{Node: "a", Terminating: 1}
		check := func(step string, endpoints model.Endpoints, want ...model.NodeEndpoints) {
			t.Helper()
			users := []placement.User{{Service: localService("a", "web", 1), Endpoints: endpoints}}
			if a.filter(address(1), users); !slices.Equal(users[0].Endpoints, want) {
				t.Errorf("%s: got %v, want %v", step, users[0].Endpoints, want)
			}
		}
		check("the first counts at once", model.Endpoints{ready("a")}, ready("a"))
		start := time.Now()
		check("the second waits", model.Endpoints{ready("a"), ready("b")}, ready("a"))
		check("also behind a terminating one", model.Endpoints{draining, ready("b")}, draining)
		if <-revisits; time.Since(start) != arrivalTime {
			t.Errorf("revisited after %s, want %s", time.Since(start), arrivalTime)
		}
		check("then it counts", model.Endpoints{draining, ready("b")}, draining, ready("b"))
		check("a third waits", model.Endpoints{ready("b"), ready("c")}, ready("b"))
		check("but not once it is alone", model.Endpoints{ready("c")}, ready("c"))
		check("and then never again", model.Endpoints{ready("c"), ready("d")}, ready("c"))
		if check("none", nil); len(a.hosts) > 0 {
			t.Errorf("left behind: %v", a.hosts)
		}
	})
}
