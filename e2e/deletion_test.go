package e2e

import (
	"net/netip"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// deletionLab has a pool of one address, so that a Service can only get it if it was freed.
// The Service "first" holds it.
type deletionLab struct {
	*lab.Lab
	only netip.Addr
}

func startDeletionLab(t *testing.T) deletionLab {
	t.Helper()
	l := deletionLab{labtest.Start(t, lab.Options{Nodes: 2}), netip.MustParseAddr("10.1.200.1")}
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Patch(lab.IPAddressPool, "layer2", `{"spec":{"addresses":["10.1.200.1/32"]}}`))
	labtest.Must(t, l.API.WaitQuiet(time.Second))
	labtest.Must(t, l.CreateService(lab.Service{Name: "first"}))
	l.getsIt(t, "first")
	return l
}

func (l deletionLab) getsIt(t *testing.T, name string) {
	t.Helper()
	if got := labtest.Get(l.WaitAddresses(name))(t); got[0] != l.only {
		t.Fatalf("%s got %v, want %v", name, got, l.only)
	}
	labtest.Get(l.WaitOwners(l.only))(t)
}

func (l deletionLab) deleteAtOnce(t *testing.T, name string) {
	t.Helper()
	labtest.Must(t, l.DeleteService(name))
	if s, err := l.Service(name); !apierrors.IsNotFound(err) {
		t.Fatalf("after its deletion, %s is %v, with the error %v", name, s, err)
	}
}

func TestDeletionServesAWaitingService(t *testing.T) {
	t.Parallel()
	l := startDeletionLab(t)
	labtest.Must(t, l.CreateService(lab.Service{Name: "second"}))
	l.deleteAtOnce(t, "first")
	l.getsIt(t, "second")
}

func TestDeletionWhileTheControllerIsDown(t *testing.T) {
	t.Parallel()
	l := startDeletionLab(t)
	labtest.Must(t, l.Controller().Stop())
	l.deleteAtOnce(t, "first")
	labtest.Eventually(t, "the speakers let go by themselves", func() error { return l.Unanswered(l.only) })
	labtest.Must(t, l.CreateService(lab.Service{Name: "second"}), l.Controller().Start())
	l.getsIt(t, "second")
}

func TestDeletionWithAnEmptyStatus(t *testing.T) {
	t.Parallel()
	l := startDeletionLab(t)
	labtest.Must(t, l.Controller().Pause())
	labtest.Get(l.Core.Services("default").Patch(t.Context(), "first", types.MergePatchType,
		[]byte(`{"status":{"loadBalancer":{"ingress":null}}}`), metav1.PatchOptions{}, "status"))(t)
	l.deleteAtOnce(t, "first")
	labtest.Must(t, l.CreateService(lab.Service{Name: "second"}), l.Controller().Resume())
	l.getsIt(t, "second")
}
