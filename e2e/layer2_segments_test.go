package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/reachability"
)

// waitInStatus waits until kubectl herald status names a reason.
func (l *l2Lab) waitInStatus(t *testing.T, reason reachability.Reason) {
	t.Helper()
	labtest.Eventually(t, "the plugin's status to show "+string(reason), func() error {
		out, err := l.KubectlHerald("status")
		if err == nil && !strings.Contains(out.Stdout, string(reason)) {
			err = fmt.Errorf("it printed\n%s%s", out.Stdout, out.Stderr)
		}
		return err
	})
}

func TestLayer2NodeOffTheLAN(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 3)
	off := l.Nodes[2]
	p := l.pool(t, "")
	local, addrs := p.expose(t, lab.Service{Local: true, Endpoints: lab.On(off)})
	cluster, _ := p.expose(t, lab.Service{})

	t.Log("on the LAN with no address, it answers")
	labtest.Must(t, off.IP("address flush dev eth0 scope global"), off.Speaker.Stop(), off.Speaker.Start())
	l.waitReport(t, off, "the LAN's subnets as its neighbors'", func(s heraldv1.SpeakerStatus) bool { return len(s.Interfaces[0].NeighborSubnets) == 2 })
	l.waitOn(t, addrs, off)
	explainWaitWell(t, l.Lab, local, cluster)

	t.Log("on another network, it claims nothing")
	labtest.Must(t, l.AddSegment("other"), off.Unplug(), l.Switch.IP("link set "+off.SwitchPort+" master other"),
		off.IP("address add 10.77.0.13/24 dev eth0"))
	l.waitReport(t, off, "no carrier", func(s heraldv1.SpeakerStatus) bool { return !s.Interfaces[0].Carrier })
	labtest.Must(t, off.Mend())
	explainWait(t, l.Lab, local, metav1.ConditionFalse, reachability.OffSubnet, "eth0 is on 10.77.0.0/24")
	l.waitInStatus(t, reachability.OffSubnet)
	explainWaitWell(t, l.Lab, cluster)

	labtest.Must(t, l.Nodes[0].Unplug(), l.Nodes[1].Unplug())
	explainWait(t, l.Lab, cluster, metav1.ConditionFalse, reachability.NoCarrier, `"eth0"`)
	l.waitReport(t, off, "no claim", func(s heraldv1.SpeakerStatus) bool {
		return !slices.ContainsFunc(s.Interfaces, func(i heraldv1.Interface) bool { return len(i.Held) > 0 })
	})
}

func TestLayer2PoolInNoSubnet(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	first, n := l.Nodes[0], l.Nodes[1]
	service, addrs := l.poolOf(t, "10.3.1.0/24", "fd00:3::100/120", "").expose(t, lab.Service{})
	explainWait(t, l.Lab, service, metav1.ConditionTrue, reachability.NoNodeInSubnet, "10.0.0.0/24 and 10.1.0.0/16")
	l.waitInStatus(t, reachability.NoNodeInSubnet)

	t.Log("a host asks, and the first node leaves the LAN but not the other network")
	l.waitOn(t, addrs, l.Nodes...)
	explainWaitWell(t, l.Lab, service)
	labtest.Must(t, first.Unplug())
	l.waitOn(t, addrs, n)
	labtest.Eventually(t, "ServiceL2Status names the node that clients reach", func() error {
		var got v1beta1.ServiceL2Status
		err := l.Get(lab.ServiceL2Status, "l2-default."+service, &got)
		if err == nil && (got.Status.Node != n.Name || len(got.Status.Interfaces) != 1 || got.Status.Interfaces[0].Name != "eth0") {
			err = fmt.Errorf("it is %+v", got.Status)
		}
		return err
	})

	t.Log("a restart forgets nothing")
	var old heraldv1.Speaker
	labtest.Must(t, l.Get(lab.SpeakerReport, n.Name, &old), n.Speaker.Stop(), n.Speaker.Start())
	l.waitReport(t, n, "the requests from before", func(s heraldv1.SpeakerStatus) bool {
		return !s.StartedAt.Equal(&old.Status.StartedAt) && len(s.Interfaces[0].Asked) == 2
	})
}

// startOffSubnetLab has one node, which answers for a Service whose addresses are in none of its subnets.
func startOffSubnetLab(t *testing.T) (l *l2Lab, n *lab.Node, service string) {
	t.Helper()
	l = startL2Lab(t, 1)
	service, addrs := l.poolOf(t, "10.3.1.0/24", "fd00:3::100/120", "").expose(t, lab.Service{})
	l.waitOn(t, addrs, l.Nodes...)
	explainWaitWell(t, l.Lab, service)
	l.waitReport(t, l.Nodes[0], "both requests", func(s heraldv1.SpeakerStatus) bool { return len(s.Interfaces[0].Asked) == 2 })
	return l, l.Nodes[0], service
}

func TestLayer2PodLinksCostNoSocketAndNoWrite(t *testing.T) {
	t.Parallel()
	l, n, _ := startOffSubnetLab(t)
	labtest.Must(t, l.API.WaitQuiet(3*time.Second))
	before, since := packetSockets(t, n), time.Now()
	commands := []string{"link add kube-bridge up type bridge", "address add 10.244.99.1/24 dev kube-bridge"}
	var inPod []string
	for i := range 30 {
		commands = append(commands, fmt.Sprintf("link add eni%d up type veth peer name p%[1]d netns %s", i, n.Pod.NetnsPath()))
		inPod = append(inPod, fmt.Sprintf("link set p%d up", i))
	}
	labtest.Must(t, n.IP(append(commands, "link set eni0 master kube-bridge")...), n.Pod.IP(inPod...))
	labtest.Must(t, lab.Sleep(t.Context(), 3*time.Second)) // their link-local addresses come within 2 s
	if writes := labtest.Get(l.API.Requests(since))(t).Writes(); len(writes) > 0 {
		t.Errorf("the pod links cost these writes: %v", writes)
	}
	labtest.Must(t, n.IP("address add 10.9.0.1/24 dev mgmt0"))
	l.waitReport(t, n, "the later subnet, and no other interface", func(s heraldv1.SpeakerStatus) bool {
		return len(s.Interfaces) == 2 && slices.Contains(s.Interfaces[1].Subnets, "10.9.0.1/24")
	})
	labtest.Must(t, l.API.WaitQuiet(time.Second))
	if len(labtest.Get(l.API.Requests(since))(t).Writes()) == 0 {
		t.Error("the audit log does not show the write for the uplink's subnet")
	}
	if after := packetSockets(t, n); after > before {
		t.Errorf("the node has %d packet sockets, and had %d", after, before)
	}
}

func TestLayer2WarnsWhenTheHolderStopsForwarding(t *testing.T) {
	t.Parallel()
	l, n, service := startOffSubnetLab(t)
	for reason, setting := range map[reachability.Reason]string{
		reachability.IPv4ForwardingOff: "net/ipv4/ip_forward", reachability.IPv6ForwardingOff: "net/ipv6/conf/all/forwarding",
	} {
		// The kernel gives no notice of the setting, but a new address makes the speaker look at once.
		labtest.Must(t, n.Sysctl(setting+"=0"), n.IP("address add 10.9.0.2/24 dev mgmt0"))
		explainWait(t, l.Lab, service, metav1.ConditionTrue, reason, strings.ReplaceAll(setting, "/", "."))
		l.waitInStatus(t, reason)
		labtest.Must(t, n.Sysctl(setting+"=1"), n.IP("address delete 10.9.0.2/24 dev mgmt0"))
		explainWaitWell(t, l.Lab, service)
	}
}

func packetSockets(t *testing.T, n *lab.Node) int {
	t.Helper()
	table := labtest.Get(os.ReadFile(fmt.Sprintf("/proc/%d/net/packet", n.Speaker.PID())))(t)
	return strings.Count(string(table), "\n") - 1
}
