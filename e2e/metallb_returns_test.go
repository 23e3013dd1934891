package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// MetalLB's pods turn up beside a running Herald, as when k3s applies its manifests again.
func TestMetalLBComesBack(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	labtest.Must(t, l.Apply(lab.Layer2Config))
	addrs := labtest.Get(l.Expose(lab.Service{Name: "web"}))(t)
	waitStatuses := func(want int) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprint(want, " ServiceL2Status objects"), func() error {
			out, err := l.Kubectl("get", "--namespace", lab.Namespace, "--output=name", "servicel2statuses")
			if err == nil && len(strings.Fields(out)) != want {
				err = fmt.Errorf("got %q", out)
			}
			return err
		})
	}
	waitStatuses(1)

	pods := l.Core.Pods(lab.Namespace)
	for _, name := range []string{"controller", "speaker"} {
		labtest.Get(pods.Create(l.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": "metallb", "component": name}},
			Spec: corev1.PodSpec{
				ServiceAccountName: "herald-" + name,
				Containers:         []corev1.Container{{Name: name, Image: "registry.example.com/herald/metallb/" + name + ":v0.14.9"}},
			},
		}, metav1.CreateOptions{}))(t)
	}
	waitStatuses(0)
	labtest.Eventually(t, "the controller names the pod", func() error {
		out, err := l.Kubectl("events", "--namespace", lab.Namespace, "--for=pod/controller")
		if err == nil && !strings.Contains(out, "RivalController") {
			err = fmt.Errorf("got %q", out)
		}
		return err
	})
	labtest.Must(t, l.CreateService(lab.Service{Name: "late"}), l.SetEndpoints("late", lab.On(l.Nodes...)...))
	labtest.Consistently(t, "no address is assigned", time.Second, func() error {
		s, err := l.Service("late")
		if err == nil && len(lab.Ingress(s)) > 0 {
			err = errors.New("late has one")
		}
		return err
	})
	labtest.Must(t, l.Client.WaitServed(addrs...))

	labtest.Must(t, pods.DeleteCollection(l.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "app=metallb"}))
	if late := labtest.Get(l.WaitAddresses("late"))(t); late[0] == addrs[0] {
		t.Errorf("late was given web's address, %s", late[0])
	}
	waitStatuses(2)
}
