package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/api"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/layer2/beacon"
)

const duplicateLogLine = "another speaker has this node's name"

func TestOverwrittenObjectsArePutRight(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	pool := l.pool(t, "")
	for _, n := range l.Nodes {
		l.waitReport(t, n, "that it runs", func(s heraldv1.SpeakerStatus) bool { return s.State == heraldv1.SpeakerRunning })
	}
	reports := labtest.Get(l.Resource(lab.SpeakerReport, lab.Namespace))(t)
	copies := labtest.Get(reports.List(t.Context(), metav1.ListOptions{}))(t).Items
	for _, n := range l.Nodes {
		labtest.Must(t, n.Speaker.Restart())
	}
	name, addrs := pool.expose(t, lab.Service{})
	owners := l.waitOn(t, addrs, l.Nodes...)
	explainWaitWell(t, l.Lab, name)
	tap, conn := l.tap(t, l.Observer.Port), labtest.Get(l.Client.Connect(addrs[0]))(t)

	for range 3 {
		for _, old := range copies {
			old := old.DeepCopy()
			old.SetManagedFields(nil)
			old.SetResourceVersion("")
			old.Object["status"].(map[string]any)["problems"] = []any{map[string]any{"reason": "CutOff", "message": "long ago"}}
			path := labtest.Get(l.WriteFile("report.json", string(labtest.Get(old.MarshalJSON())(t))))(t)
			labtest.Get(l.Kubectl("replace", "-f", path))(t)
		}
		for _, n := range l.Nodes {
			l.waitReport(t, n, "the present", func(s heraldv1.SpeakerStatus) bool {
				holds := slices.ContainsFunc(s.Interfaces, func(i heraldv1.Interface) bool { return len(i.Held) > 0 })
				return len(s.Problems) == 0 && holds == (n == owners[addrs[0]])
			})
		}
	}

	// A key that the speakers have never seen, and no rotation, is what a restored Secret looks like.
	secrets := l.Core.Secrets(lab.Namespace)
	key := labtest.Get(secrets.Get(t.Context(), api.BeaconKeySecret, metav1.GetOptions{}))(t)
	key.Data[beacon.FieldKey] = []byte("the key of an older copy")
	labtest.Get(secrets.Update(t.Context(), key, metav1.UpdateOptions{}))(t)

	labtest.Must(t, l.PatchService(name, `{"metadata":{"annotations":{"metallb.io/ip-allocated-from-pool":"other"}}}`))
	labtest.Get(l.Kubectl("patch", "service", name, "--subresource=status", "--type=merge", `--patch={"status":{"conditions":null}}`))(t)
	labtest.Must(t, l.Patch(lab.Lease, api.ControllerLease, `{"spec":{"holderIdentity":"long-gone","leaseDurationSeconds":1}}`))
	labtest.Get(l.Kubectl("delete", "--namespace", lab.Namespace, "--wait=false", "--all", "speakers,servicel2statuses,configurationstates,configmaps"))(t)
	explainWaitWell(t, l.Lab, name)
	labtest.Eventually(t, "everything is back", func() error {
		_, leaderErr := l.Leader()
		out, err := l.Kubectl("get", "--namespace", lab.Namespace, "--output=name", "speakers,servicel2statuses,configurationstates,configmaps")
		var s *corev1.Service
		if err == nil {
			s, err = l.Service(name)
		}
		return bgpExpect(err == nil && leaderErr == nil && strings.Count(out, "/") == 7 && s.Annotations[api.AnnotationFromPool] == pool.name, fmt.Sprint(out, leaderErr), err)
	})
	labtest.Must(t, l.API.WaitQuiet(3*time.Second), conn.Check())
	tap.unmoved(t, owners)
	for _, n := range l.Nodes {
		if strings.Contains(n.Speaker.Log(), duplicateLogLine) {
			t.Errorf("%s took a restart or an old copy for a second speaker", n)
		}
	}
}

func TestTwoSpeakersUnderOneNodeName(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	right, wrong := l.Nodes[0], l.Nodes[1]
	name, addrs := l.pool(t, onlyOn(right)).expose(t, lab.Service{})
	explainWaitWell(t, l.Lab, name)

	labtest.Must(t, wrong.Speaker.Restart("--node-name="+right.Name))
	l.waitProblem(t, right, heraldv1.ProblemDuplicateSpeaker, "pod speaker-node1 and pod speaker-node2")
	for _, n := range l.Nodes {
		labtest.Eventually(t, n.Name+" logs the fault", func() error {
			return bgpExpect(strings.Contains(n.Speaker.Log(), duplicateLogLine), "no such line", nil)
		})
	}
	labtest.Eventually(t, "the Service names the fault", func() error {
		c, err := l.Condition(name, api.ConditionAnnounced)
		return bgpExpect(c.Reason == string(heraldv1.ProblemDuplicateSpeaker) && strings.Contains(c.Message, "--node-name"), c, err)
	})
	labtest.Must(t, l.API.WaitQuiet(5*time.Second))
	if status := labtest.Get(l.KubectlHerald("status"))(t); !strings.Contains(status.Stdout, "--node-name") {
		t.Errorf("status does not give the fix:\n%s", status.Stdout)
	}

	labtest.Must(t, wrong.Speaker.Restart())
	l.waitReport(t, right, "no duplicate", func(s heraldv1.SpeakerStatus) bool { return s.Pod == right.Speaker.Name && len(s.Problems) == 0 })
	l.waitOn(t, addrs, right)
	explainWaitWell(t, l.Lab, name)
}
