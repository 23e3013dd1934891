package migrate

import (
	"errors"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
)

// A list that failed must not pass for an empty one. The world fails the test if a speaker then stops early.
func TestNothingIsDoneOnAFailedList(t *testing.T) {
	errList := errors.New("no answer")
	for _, plural := range []string{"pods", "nodes", "services", "endpointslices", "speakers", "bgppeers", "servicel2statuses"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			if _, err := w.run(Options{Apply: true}); err != nil {
				t.Fatal(err)
			}
			w.installHerald()
			w.client.PrependReactor("list", plural, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errList })
			if err := w.migrate(false); !errors.Is(err, errList) || !w.exists(daemonSets, "speaker") {
				t.Errorf("%s: got %v, or MetalLB's speakers were touched", plural, err)
			}
		})
	}
}
