package datapath

import (
	"errors"
	"fmt"

	"github.com/google/nftables"

	"github.com/herald-lb/herald/internal/link"
)

// kubeRouterDevice is where kube-router puts the addresses that it serves by IPVS.
const kubeRouterDevice = "kube-dummy-if"

// ebpfDevices are interfaces that only network plugins with an eBPF data plane make.
var ebpfDevices = map[string]string{"cilium_host": "Cilium", "bpfin.cali": "Calico"}

// CheckProxy returns an error, fit to show to an operator, if the node's Service proxy
// keeps its flows elsewhere than in conntrack. The table would then misjudge them.
func CheckProxy(links []link.Link) error { return checkProxy(links, kubeProxyRuns) }

func checkProxy(links []link.Link, kubeProxyRuns func() bool) error {
	for _, l := range links {
		if l.Name == link.IPVSDevice || l.Name == kubeRouterDevice {
			return errors.New("IPVS serves the Services, and keeps flows outside conntrack: use kube-proxy's nftables or iptables mode, or leave --nftables off")
		}
		if plugin, ok := ebpfDevices[l.Name]; ok && !kubeProxyRuns() {
			return fmt.Errorf("the node has %s and no nftables rules of kube-proxy, so eBPF serves the Services and keeps flows outside conntrack: "+
				"leave --nftables off, and see %[1]s's Maglev option", plugin)
		}
	}
	return nil
}

// kubeProxyRuns looks for the rules of its nftables mode, and for those of its iptables mode as iptables-nft writes them.
func kubeProxyRuns() bool {
	var conn nftables.Conn
	for _, f := range []*family{ipv4, ipv6} {
		for table, chain := range map[string]string{"kube-proxy": "services", "nat": "KUBE-SERVICES"} {
			if _, err := conn.ListChain(&nftables.Table{Name: table, Family: f.table}, chain); err == nil {
				return true
			}
		}
	}
	return false
}
