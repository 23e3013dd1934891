package lab_test

import (
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

func TestPoolLendsOnlyCleanControlPlanes(t *testing.T) {
	t.Parallel()
	pool := lab.NewPool()
	start := func(opts lab.Options) *lab.Lab {
		t.Helper()
		l := labtest.Get(pool.Start(t.Context(), opts))(t)
		t.Cleanup(func() { labtest.Must(t, l.Close()) })
		return l
	}

	first := start(lab.Options{Nodes: 1})
	labtest.Must(t, first.Apply(lab.Layer2Config))
	labtest.Get(first.Expose(lab.Service{Name: "web"}))(t)
	labtest.Must(t, first.Close())

	second := start(lab.Options{Nodes: -1, Manual: true})
	if second.API.Process != first.API.Process {
		t.Fatal("the second lab has started an API server of its own")
	}
	const kinds = "services,endpointslices,nodes,ipaddresspools,speakers,secrets"
	if left := labtest.Get(second.Kubectl("get", kinds, "--all-namespaces", "--output=name"))(t); left != "service/kubernetes\n" {
		t.Errorf("the second lab has:\n%s", left)
	}
	if old := labtest.Get(second.API.Requests(time.Time{}))(t).Writes(); len(old) > 0 {
		t.Errorf("the second lab's audit log has %v", old)
	}

	labtest.Get(second.Kubectl("label", "clusterrole", "herald-speaker", "edited=yes"))(t)
	labtest.Must(t, second.Close())
	if second.API.Running() {
		t.Error("an API server with an edited role is kept for another lab")
	}
}
