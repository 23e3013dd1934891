package main

import (
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/e2e/lab"
)

func init() { register(Case{Name: "scale/unrelated-objects", FullOnly: true, Run: unrelatedObjects}) }

// unrelatedObjects fills the cluster around one Service with ClusterIP Services and with
// Nodes that send status updates as kubelets do.
func unrelatedObjects(r *Run) error {
	if r.tooMany(10000) {
		return nil
	}
	l, _, err := serveOne(r, lab.Options{})
	if err != nil {
		return err
	}
	if err := errors.Join(settle(r, l), lab.Sleep(r, r.Period(20*time.Second))); err != nil {
		return err
	}
	before, err := usageOf(l)
	if err != nil {
		return err
	}
	placedBefore, err := placements(r, l)
	if err != nil {
		return err
	}

	start, nodes := time.Now(), r.Size(1000)
	if err := createServices(r, l, r.Size(10000), lab.Service{Edit: func(s *corev1.Service) {
		s.Spec.Type, s.Spec.AllocateLoadBalancerNodePorts = corev1.ServiceTypeClusterIP, nil
	}}); err != nil {
		return err
	}
	placedAfterServices, err := placements(r, l)
	if err != nil {
		return err
	}
	r.Progress("creating %d Nodes", nodes)
	if err := inParallel(r, nodes, func(i int) error {
		_, err := l.Core.Nodes().Create(r, farNode(i), metav1.CreateOptions{})
		return err
	}); err != nil {
		return err
	}
	// A new Node is one more candidate for the address, and so is rightly work.
	if err := settle(r, l); err != nil {
		return err
	}
	placedFull, err := placements(r, l)
	if err != nil {
		return err
	}
	const rounds = 5
	r.Progress("sending %d status updates for each", rounds)
	cpu, _, err := cpuDuring(l, func() error {
		return inParallel(r, rounds*nodes, func(i int) error {
			patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`,
				start.Add(time.Duration(i)*time.Second).Format(time.RFC3339))
			_, err := l.Core.Nodes().Patch(r, farNode(i%nodes).Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
			return err
		})
	})
	if err = errors.Join(err, settle(r, l)); err != nil {
		return err
	}
	after, err := usageOf(l)
	if err != nil {
		return err
	}
	writes, err := writesSince(l, start)
	if err != nil {
		return err
	}
	placedAtEnd, err := placements(r, l)
	if err != nil {
		return err
	}
	limit := atMost(mebibytes(20 << 20))
	r.Report(Row{Name: fmt.Sprintf("%d Services and %d Nodes: controller grows", r.Size(10000), nodes), Value: mebibytes(after.controller.Resident - before.controller.Resident), Target: limit})
	r.Report(Row{Name: "speaker grows", Value: mebibytes(after.speaker.Resident - before.speaker.Resident), Target: limit})
	if !r.Other {
		r.Report(Row{
			Name:  "addresses placed again for the Services and updates",
			Value: count(placedAfterServices - placedBefore + placedAtEnd - placedFull), Target: atMost(count(0)),
		})
	}
	r.Report(Row{Name: "API writes", Value: count(len(writes)), Target: atMost(count(0)), Beside: countsOf(writes, 1)})
	r.Report(Row{Name: "CPU of all programs per Node update", Value: took(cpu / time.Duration(rounds*nodes))})
	return nil
}

// placements returns how often Herald's speakers have worked out where an address belongs.
func placements(r *Run, l *lab.Lab) (sum float64, err error) {
	if r.Other {
		return 0, nil
	}
	for _, n := range l.Nodes {
		metrics, err := n.Speaker.Metrics()
		if err != nil {
			return 0, err
		}
		sum += metrics.Sum("herald_speaker_placements_total")
	}
	if sum == 0 {
		return 0, errors.New("the speakers serve an address and count no placement")
	}
	return sum, nil
}

// farNode is a Node of a real one's size, with no machine behind it.
func farNode(i int) *corev1.Node {
	name := fmt.Sprintf("far-%d", i)
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
			corev1.LabelTopologyZone: fmt.Sprintf("rack-%d", i/40),
		}},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprintf("10.8.%d.%d", i/250, i%250+1)}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}},
		},
	}
	for image := range 50 { // as many as a kubelet reports
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{SizeBytes: 1 << 27, Names: []string{
			fmt.Sprintf("registry.example/app-%d@sha256:%064d", image, image), fmt.Sprintf("registry.example/app-%d:v1", image),
		}})
	}
	return n
}
