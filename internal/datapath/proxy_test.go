package datapath

import (
	"fmt"
	"strings"
	"testing"

	"github.com/herald-lb/herald/internal/link"
)

func TestCheckProxy(t *testing.T) {
	for _, c := range []struct {
		device    string
		kubeProxy bool
		want      string
	}{
		{"cali0123", true, "<nil>"},
		{"cali0123", false, "<nil>"}, // as with iptables-legacy, or before kube-proxy has started
		{"kube-ipvs0", true, "IPVS"},
		{"kube-dummy-if", false, "IPVS"},
		{"cilium_host", true, "<nil>"},
		{"cilium_host", false, "Cilium"},
		{"bpfin.cali", false, "Calico"},
	} {
		err := checkProxy([]link.Link{{Name: "eth0"}, {Name: c.device}}, func() bool { return c.kubeProxy })
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s, and kube-proxy %t: got %v, want %s", c.device, c.kubeProxy, err, c.want)
		}
	}
}
