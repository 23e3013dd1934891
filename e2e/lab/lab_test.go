package lab_test

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// TestInstruments shows, without Herald, that what the scenarios measure with can tell
// right from wrong.
func TestInstruments(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2, Manual: true})
	one, two := l.Nodes[0], l.Nodes[1]
	vip := lab.Pair{V4: netip.MustParseAddr("10.1.128.1"), V6: netip.MustParseAddr("fd00:1::1:1")}
	address := func(verb string, n *lab.Node) error {
		return n.IP(fmt.Sprintf("address %s %s dev eth0", verb, vip.V4), fmt.Sprintf("address %s %s dev eth0", verb, vip.V6))
	}
	answeredBy := func(want ...string) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprint(want, " answer"), func() error {
			got, err := l.WhoAnswers(vip.Both()...)
			if !slices.Equal(got[vip.V4], want) || !slices.Equal(got[vip.V6], want) {
				return fmt.Errorf("got %v", got)
			}
			return err
		})
	}

	answeredBy()
	labtest.Must(t, address("add", one), address("add", two))
	answeredBy("node1", "node2")
	for _, fault := range []func() error{two.Unplug, two.Silence, two.Deafen, two.Mute} {
		labtest.Must(t, fault())
		answeredBy("node1")
		labtest.Must(t, two.Mend())
		answeredBy("node1", "node2")
	}
	labtest.Must(t, address("delete", two), l.Client.WaitServed(vip.Both()...), l.Remote.WaitServed(vip.Both()...))

	for _, addr := range vip.Both() {
		if got, want := labtest.Get(l.Client.Fetch(addr))(t), (lab.Page{Node: "node1", Client: l.Client.Like(addr)}); got != want {
			t.Errorf("fetched %v, want %v", got, want)
		}
		conn, meter := labtest.Get(l.Client.Connect(addr))(t), labtest.Get(l.Client.StartMeter(addr))(t)
		labtest.Must(t, conn.Check(), one.Kill())
		time.Sleep(300 * time.Millisecond)
		labtest.Must(t, one.Boot(), meter.WaitAnswer())
		if r := meter.Stop(); r.Outage < 250*time.Millisecond || !slices.Equal(r.Nodes, []string{"node1"}) {
			t.Errorf("the meter read %v for a node that was dead for 300 ms", r)
		}
		if conn.Check() == nil {
			t.Errorf("a connection to %s outlived its node", addr)
		}
	}
}

// TestKubeProxy shows that kube-proxy forwards what reaches a node, and nothing before the status is set.
func TestKubeProxy(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 2, Manual: true, KubeProxy: true})
	v4, v6 := netip.MustParseAddr("10.3.0.1"), netip.MustParseAddr("fd00:3::1")
	labtest.Must(t, l.CreateService(lab.Service{Name: "web", Families: lab.DualStack, Endpoints: lab.On(l.Nodes[1])}))
	labtest.Must(t, l.Router.IP(fmt.Sprintf("route add %s via %s", v4, l.Nodes[0].V4), fmt.Sprintf("route add %s via %s", v6, l.Nodes[0].V6)))
	labtest.Must(t, l.RoutedVia(l.Nodes[:1], v4, v6))
	if page, err := l.Remote.Fetch(v4); err == nil {
		t.Fatalf("fetched %v from an address that no Service has", page)
	}
	status := fmt.Sprintf(`{"status":{"loadBalancer":{"ingress":[{"ip":%q},{"ip":%q}]}}}`, v4, v6)
	labtest.Get(l.Core.Services("default").Patch(t.Context(), "web", types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status"))(t)
	labtest.Must(t, l.Remote.WaitServed(v4, v6))
	if page := labtest.Get(l.Remote.Fetch(v6))(t); page.Node != "node2" {
		t.Errorf("fetched %v, want the pod on node2", page)
	}
	l.API.Kill()
	if _, err := l.Kubectl("get", "services"); err == nil {
		t.Error("a killed API server answered")
	}
	labtest.Must(t, l.API.Start())
	if out := labtest.Get(l.Kubectl("get", "services"))(t); !strings.Contains(out, v6.String()) {
		t.Errorf("after a restart, kubectl shows:\n%s", out)
	}
}

// TestNothingStaysBehind kills a process that runs a lab, which leaves it no chance to tidy up.
func TestNothingStaysBehind(t *testing.T) {
	const victim = "HERALD_LAB_VICTIM"
	if os.Getenv(victim) != "" {
		l := labtest.Get(lab.Start(context.Background(), lab.Options{Nodes: 1, Manual: true}))(t)
		labtest.Get(l.Router.StartFRR("router bgp 64513"))(t)
		labtest.Get(l.Remote.StartBIRD(lab.DefaultBIRD))(t)
		fmt.Println(l.Dir)
		time.Sleep(lab.Patience)
		return
	}
	t.Parallel()
	cmd := exec.Command(labtest.Get(os.Executable())(t), "-test.run=^TestNothingStaysBehind$")
	cmd.Env = append(os.Environ(), victim+"=1")
	out := bufio.NewReader(labtest.Get(cmd.StdoutPipe())(t))
	labtest.Must(t, cmd.Start())
	dir, _ := out.ReadString('\n')
	dir = strings.TrimSpace(dir)
	before := processesOf(dir)
	_ = cmd.Process.Kill() // If it has ended, the next check says why.
	rest, _ := out.ReadString(0)
	_ = cmd.Wait()
	if !filepath.IsAbs(dir) || len(before) < 6 {
		t.Fatalf("the lab ran %v, and printed: %s\n%s", before, dir, rest)
	}
	labtest.Eventually(t, "the lab is gone", func() error {
		if _, err := os.Stat(dir); err == nil {
			return fmt.Errorf("%s is still there", dir)
		}
		if left := processesOf(dir); len(left) > 0 {
			return fmt.Errorf("still running: %v", left)
		}
		return nil
	})
}

// processesOf lists the processes that have a lab's folder as their working directory or argument.
func processesOf(dir string) (names []string) {
	procs, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range procs {
		cwd, _ := os.Readlink(proc + "/cwd")
		args, _ := os.ReadFile(proc + "/cmdline")
		if strings.HasPrefix(cwd, dir) || strings.Contains(string(args), dir) {
			name, _, _ := strings.Cut(string(args), "\x00")
			names = append(names, name)
		}
	}
	return names
}
