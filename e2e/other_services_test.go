package e2e

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
)

// TestOtherServicesCauseNoWrite watches the API server's audit log.
func TestOtherServicesCauseNoWrite(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2})
	labtest.Must(t, l.Apply(lab.Layer2Config))
	begin := time.Now()
	labtest.Get(l.WaitOwners(labtest.Get(l.Expose(lab.Service{Name: "ours"}))(t)...))(t)
	labtest.Eventually(t, "ours is shown as announced", func() error {
		c, err := l.Condition("ours", api.ConditionAnnounced)
		if err == nil && c.Status != metav1.ConditionTrue {
			err = fmt.Errorf("the condition is %v", c)
		}
		return err
	})
	labtest.Must(t, l.API.WaitQuiet(5*time.Second))
	if n := labtest.Get(l.API.Requests(begin))(t).Writes().ByResource()["services/status"]; n == 0 {
		t.Fatal("the audit log does not show the write that assigned an address")
	}

	start := time.Now()
	for name, edit := range map[string]func(*corev1.ServiceSpec){
		"cluster-ip": func(s *corev1.ServiceSpec) {
			s.Type, s.AllocateLoadBalancerNodePorts = corev1.ServiceTypeClusterIP, nil
		},
		"node-port": func(s *corev1.ServiceSpec) { s.Type, s.AllocateLoadBalancerNodePorts = corev1.ServiceTypeNodePort, nil },
		"class":     func(s *corev1.ServiceSpec) { s.LoadBalancerClass = new("example.com/other") },
	} {
		labtest.Must(t,
			l.CreateService(lab.Service{
				Name: name, Annotations: map[string]string{"herald.lb/ipv4": "10.1.200.9", "herald.lb/misspelt": "x"},
				Edit: func(s *corev1.Service) { edit(&s.Spec) },
			}),
			l.SetEndpoints(name, lab.On(l.Nodes[0])...),
			l.PatchService(name, `{"metadata":{"labels":{"edited":"yes"}}}`))
	}
	labtest.Must(t, l.Unanswered(netip.MustParseAddr("10.1.200.9")), l.DeleteService("class"), lab.Sleep(t.Context(), 3*time.Second))
	if writes := labtest.Get(l.API.Requests(start))(t).Writes(); len(writes) > 0 {
		t.Errorf("want no write, got %v", writes)
	}
}
