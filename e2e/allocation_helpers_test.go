package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
)

// allocationLab is a lab as one test uses it.
type allocationLab struct {
	*lab.Lab
	t *testing.T
}

// allocationPool is a pool that Services must ask for.
func allocationPool(name string, addresses ...string) string {
	return fmt.Sprintf(`{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: %s}, spec: {autoAssign: false, addresses: ["%s"]}}`,
		name, strings.Join(addresses, `", "`))
}

func allocationText(s *corev1.Service) string { return allocator.JoinAddresses(lab.Ingress(s)) }

func (l allocationLab) must(errs ...error) { l.t.Helper(); labtest.Must(l.t, errs...) }

// create makes a Service that asks for a pool.
func (l allocationLab) create(name, pool string, edits ...func(*corev1.Service)) {
	l.t.Helper()
	l.must(l.CreateService(lab.Service{Name: name, Annotations: map[string]string{allocator.AnnotationPool: pool}, Edit: func(s *corev1.Service) {
		for _, edit := range edits {
			edit(s)
		}
	}}))
}

func (l allocationLab) annotate(name, key, value string) {
	l.t.Helper()
	l.must(l.PatchService(name, fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value)))
}

// writeStatus plays another program that writes to a Service's status.
func (l allocationLab) writeStatus(name, manager, status string) {
	l.t.Helper()
	labtest.Get(l.Core.Services("default").Patch(l.Context(), name, types.StrategicMergePatchType,
		[]byte(`{"status": `+status+`}`), metav1.PatchOptions{FieldManager: manager}, "status"))(l.t)
}

// want waits until a Service shows these addresses, the reason, and parts of a message.
func (l allocationLab) want(name, addresses string, reason allocator.Reason, parts ...string) (s *corev1.Service) {
	l.t.Helper()
	labtest.Eventually(l.t, fmt.Sprintf("%s has [%s] and the reason %s", name, addresses, reason), func() (err error) {
		if s, err = l.Service(name); err != nil {
			return err
		}
		c := meta.FindStatusCondition(s.Status.Conditions, api.ConditionAssigned)
		if c == nil || allocationText(s) != addresses || c.Reason != string(reason) ||
			slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(c.Message, part) }) {
			return fmt.Errorf("it has [%s] and %+v", allocationText(s), c)
		}
		return nil
	})
	return s
}

// wantEvents waits until an object has exactly n Events with a reason.
func (l allocationLab) wantEvents(object, reason string, n int) {
	l.t.Helper()
	labtest.Eventually(l.t, fmt.Sprintf("%s has %d Events %s", object, n, reason), func() error {
		events, err := l.Events(object)
		events = slices.DeleteFunc(events, func(e corev1.Event) bool { return e.Reason != reason })
		if err == nil && len(events) != n {
			err = fmt.Errorf("it has %d", len(events))
		}
		return err
	})
}

func (l allocationLab) wantRemembered(text string, want bool) {
	l.t.Helper()
	labtest.Eventually(l.t, fmt.Sprintf("whether %s is remembered is %t", text, want), func() error {
		memory, err := l.Core.ConfigMaps(lab.Namespace).Get(l.Context(), api.PoolMemoryConfigMap, metav1.GetOptions{})
		if err == nil && strings.Contains(memory.Data["pools"], text) != want {
			err = fmt.Errorf("the ConfigMap holds %s", memory.Data["pools"])
		}
		return err
	})
}

func (l allocationLab) wantMetric(want float64, name string, labels ...string) {
	l.t.Helper()
	labtest.Eventually(l.t, fmt.Sprintf("%s%v is %v", name, labels, want), func() error {
		m, err := l.Controller().Metrics()
		if got := m.Sum(name, labels...); err == nil && got != want {
			err = fmt.Errorf("it is %v", got)
		}
		return err
	})
}

// statusWrites lists the attempts to write to the status of Services whose names have a prefix.
func (l allocationLab) statusWrites(since time.Time, prefix string) lab.Requests {
	l.t.Helper()
	return labtest.Get(l.API.Requests(since))(l.t).Writes().Where(func(r lab.Request) bool {
		return r.Resource == "services/status" && strings.HasPrefix(r.Name, prefix)
	})
}

// startAllocationLab also makes the test parallel.
func startAllocationLab(t *testing.T) allocationLab {
	t.Helper()
	t.Parallel()
	l := allocationLab{labtest.Start(t, lab.Options{Nodes: 1, Manual: true}), t}
	l.must(l.StartHerald(), l.Apply(`{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: all}}`))
	return l
}

func (l allocationLab) wantClean(name string) {
	l.t.Helper()
	labtest.Eventually(l.t, name+" bears no trace of Herald", func() error {
		s, err := l.Service(name)
		if err == nil && (len(s.Status.Conditions) > 0 || s.Annotations[allocator.AnnotationFromPool] != "") {
			err = fmt.Errorf("it has %v and %v", s.Status.Conditions, s.Annotations)
		}
		return err
	})
}
