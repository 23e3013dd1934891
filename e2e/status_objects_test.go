package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/reachability"
)

// explainObjects returns a sorted line for each status object and Speaker report.
func explainObjects(l *lab.Lab) ([]string, error) {
	var (
		layer2  v1beta1.ServiceL2StatusList
		bgp     v1beta1.ServiceBGPStatusList
		states  v1beta1.ConfigurationStateList
		reports heraldv1.SpeakerList
		lines   []string
	)
	err := errors.Join(l.List(lab.ServiceL2Status, &layer2), l.List(lab.ServiceBGPStatus, &bgp), l.List(lab.ConfigurationState, &states), l.List(lab.SpeakerReport, &reports))
	for _, s := range layer2.Items {
		lines = append(lines, fmt.Sprint(s.Name, " ", s.Labels[v1beta1.LabelNode], " ", s.Status))
	}
	for _, s := range bgp.Items {
		lines = append(lines, fmt.Sprint(s.Name, " ", s.Labels[v1beta1.LabelNode], " ", s.Status))
	}
	for _, s := range states.Items {
		lines = append(lines, fmt.Sprint("state ", s.Name, " ", s.Status.Result))
	}
	for _, s := range reports.Items {
		lines = append(lines, "report "+s.Name)
	}
	slices.Sort(lines)
	return lines, err
}

// explainWaitObjects waits until the lines of explainObjects that have a prefix are these.
func explainWaitObjects(t *testing.T, l *lab.Lab, prefix string, want ...string) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("the objects %q", want), func() error {
		got, err := explainObjects(l)
		got = slices.DeleteFunc(got, func(line string) bool { return !strings.HasPrefix(line, prefix) })
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("they are %q", got)
		}
		return err
	})
}

func explainL2Line(service string, node *lab.Node) string {
	return fmt.Sprintf("l2-default.%s %s {%[2]s %[1]s default [{eth0}]}", service, node.Name)
}

// statusLab has the Service "web", whose address owner holds, and "routed", which two nodes announce by BGP.
type statusLab struct {
	*lab.Lab
	web   netip.Addr
	owner *lab.Node
}

func startStatusLab(t *testing.T) *statusLab {
	t.Helper()
	l := labtest.Start(t, lab.Options{})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig))
	web := labtest.Get(l.Expose(lab.Service{Name: "web"}))(t)[0]
	labtest.Get(l.Expose(lab.Service{Name: "routed", Local: true, Endpoints: lab.On(l.Nodes[:2]...), Annotations: map[string]string{"metallb.io/address-pool": "routed"}}))(t)
	explainWaitWell(t, l, "web", "routed")
	owner := labtest.Get(l.WaitOwners(web))(t)[web]
	explainWaitObjects(t, l, "l2-", explainL2Line("web", owner))
	explainWaitObjects(t, l, "bgp-",
		"bgp-default.routed.node1 node1 {node1 routed default [router]}",
		"bgp-default.routed.node2 node2 {node2 routed default [router]}")
	return &statusLab{l, web, owner}
}

func (l *statusLab) controllerWrites(t *testing.T, since time.Time) lab.Requests {
	t.Helper()
	labtest.Must(t, l.API.WaitQuiet(3*time.Second))
	return labtest.Get(l.API.Requests(since))(t).Writes().Where(func(r lab.Request) bool { return r.User == lab.ControllerUser })
}

// loseNodes kills nodes, and marks every Node as Kubernetes does once its kubelet is silent.
func (l *statusLab) loseNodes(t *testing.T, nodes ...*lab.Node) {
	t.Helper()
	for _, n := range nodes {
		labtest.Must(t, n.Kill())
	}
	for _, n := range l.Nodes {
		notReady := fmt.Sprintf(`{"status": {"conditions": [{"type": %q, "status": "Unknown"}]}}`, corev1.NodeReady)
		labtest.Get(l.Core.Nodes().Patch(t.Context(), n.Name, types.StrategicMergePatchType, []byte(notReady), metav1.PatchOptions{}, "status"))(t)
	}
}

func TestStatusEventsAndConfigurationStates(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	explainWaitEvent(t, l.Lab, "web", "nodeAssigned", fmt.Sprintf(`announcing from node %q with protocol "layer2"`, l.owner.Name))
	explainWaitEvent(t, l.Lab, "routed", "nodeAssigned", `with protocol "bgp"`)

	const bad = `{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: typo}, spec: {addresses: [10.9.0.9-10.9.0.1]}}`
	labtest.Must(t, l.Apply(bad))
	explainWaitObjects(t, l.Lab, "state", "state controller Invalid", "state speaker-node1 Invalid", "state speaker-node2 Invalid", "state speaker-node3 Invalid")
	labtest.Must(t, l.Delete(bad))
	explainWaitObjects(t, l.Lab, "state", "state controller Valid", "state speaker-node1 Valid", "state speaker-node2 Valid", "state speaker-node3 Valid")
}

func TestStatusCostsSixWritesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	labtest.Must(t, l.API.WaitQuiet(3*time.Second))
	start := time.Now()
	// With one candidate, a speaker that lags cannot cause a second claim.
	labtest.Get(l.Expose(lab.Service{Name: "brief", Families: lab.DualStack, Local: true, Endpoints: lab.On(l.Nodes[0])}))(t)
	explainWaitWell(t, l.Lab, "brief")
	writes := l.controllerWrites(t, start).Where(func(r lab.Request) bool {
		return r.Resource != "ipaddresspools/status" && !strings.HasPrefix(r.Resource, "configurationstates")
	})
	if len(writes) > 6 {
		t.Errorf("%d writes: %v", len(writes), writes)
	}
	labtest.Must(t, l.DeleteService("brief"))
	explainWaitObjects(t, l.Lab, "l2-", explainL2Line("web", l.owner))
}

func TestStatusIsNotRewrittenAtRestarts(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	labtest.Must(t, l.API.WaitQuiet(2*time.Second))
	start := time.Now()
	for _, p := range l.Programs() {
		labtest.Must(t, p.Restart())
	}
	labtest.Eventually(t, "the new controller to count the Services", func() error {
		m, err := l.Controller().Metrics()
		if n := m.Sum("herald_services_announced"); err == nil && n != 2 {
			err = fmt.Errorf("it counts %v Services", n)
		}
		return err
	})
	if writes := l.controllerWrites(t, start); len(writes) > 0 {
		t.Errorf("the controller wrote: %v", writes)
	}
}

func TestStatusObjectComesBackWhenDeleted(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	statuses := labtest.Get(l.Resource(lab.ServiceL2Status, lab.Namespace))(t)
	labtest.Must(t, statuses.Delete(t.Context(), "l2-default.web", metav1.DeleteOptions{}))
	explainWaitObjects(t, l.Lab, "l2-", explainL2Line("web", l.owner))
}

func TestSlowStatusHasOneObjectAfterFiftyFailovers(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	for i := range 50 {
		old := l.owner
		labtest.Must(t, old.Unplug())
		l.owner = labtest.Get(l.WaitOwners(l.web))(t)[l.web]
		if i%10 == 9 { // the other moves race the reports of the one before
			explainWaitObjects(t, l.Lab, "l2-", explainL2Line("web", l.owner))
		}
		labtest.Must(t, old.Mend())
	}
	explainWait(t, l.Lab, "web", metav1.ConditionTrue, reachability.Announced, "node "+l.owner.Name)
}

func TestStatusShowsNoDeadHolder(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	dead := l.owner
	labtest.Must(t, dead.Kill())
	l.owner = labtest.Get(l.WaitOwners(l.web))(t)[l.web]
	explainWait(t, l.Lab, "web", metav1.ConditionTrue, reachability.Announced, "answered by node "+l.owner.Name+" on eth0.")
	explainWaitObjects(t, l.Lab, "l2-", explainL2Line("web", l.owner))

	// With no speaker left to tell of it, only the Nodes can.
	l.loseNodes(t, l.Except(dead)...)
	explainWait(t, l.Lab, "web", metav1.ConditionFalse, reachability.NodeNotReady, "")
	explainWait(t, l.Lab, "routed", metav1.ConditionFalse, reachability.NodeNotReady, "")
	explainWaitObjects(t, l.Lab, "l2-")
	explainWaitObjects(t, l.Lab, "bgp-")
}

func TestStatusObjectsGoWithTheirNode(t *testing.T) {
	t.Parallel()
	l := startStatusLab(t)
	l.loseNodes(t, l.Nodes...)
	labtest.Must(t, l.Core.Nodes().Delete(t.Context(), "node3", metav1.DeleteOptions{}))
	explainWaitObjects(t, l.Lab, "", "report node1", "report node2", "state controller Valid", "state speaker-node1 Unknown", "state speaker-node2 Unknown")
}
