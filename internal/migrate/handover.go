package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube"
)

// handover moves the traffic.
//
// Layer 2 is made before it is broken. Herald ranks nodes by MetalLB's hash, so if all of its
// speakers start claiming at one instant, each address is answered twice with the same MAC.
// A router takes only one session from a node, so BGP is broken and made one node at a
// time, while the other nodes' routes carry the traffic. Speakers stay through that where
// they can, since each one that leaves has the others pull its layer 2 addresses to their nodes.
func (m *migration) handover() []step {
	steps := []step{{"Wait until Herald's controller is ready, and a speaker beside each of MetalLB's", func(ctx context.Context) error {
		return m.await(ctx, m.heraldUnready)
	}}}
	if len(m.nodePods) > 0 || m.has(api.HoldLayer2) {
		steps = append(steps, step{"Let Herald answer ARP and NDP beside MetalLB, and wait until it holds the addresses", m.releaseLayer2})
	}
	if m.usesBGP() {
		steps = append(steps, step{"Node by node, stop the pod that has MetalLB's BGP sessions and wait for Herald's", m.replaceSessionsInTurn})
	}
	if !m.usesBGP() || slices.ContainsFunc(m.speakerNodes(), m.outlivesSessions) {
		steps = append(steps, step{"Stop MetalLB's speakers, all at once", m.stopSpeakers})
	}
	return append(steps, step{"Remove the rest of MetalLB and its status objects", m.finish})
}

func (m *migration) releaseLayer2(ctx context.Context) error {
	if err := m.record(ctx, api.HoldLayer2, ""); err != nil {
		return err
	}
	expected, err := m.layer2Addresses(ctx)
	if err != nil {
		return err
	}
	return m.awaitUnlessForced(ctx, func(ctx context.Context) ([]string, error) { return m.unheld(ctx, expected) })
}

// orphanPods deletes the DaemonSets but not their pods, which can then be stopped in any order for good.
func (m *migration) orphanPods(ctx context.Context) error {
	if err := m.cluster.remove(ctx, metav1.DeletePropagationOrphan, m.daemonSets...); err != nil {
		return err
	}
	err := m.await(ctx, func(ctx context.Context) (left []string, err error) {
		all, err := m.cluster.list(ctx, daemonSets, m.Namespace)
		for _, o := range filter(all, belongs) {
			left = append(left, o.String()+" is still there")
		}
		return left, err
	})
	if err != nil {
		return err
	}
	return m.findNodePods(ctx, m.cluster, m.Namespace)
}

// stopSpeakers stops all together, because one that outlived another would take over its addresses.
func (m *migration) stopSpeakers(ctx context.Context) error {
	if err := m.orphanPods(ctx); err != nil {
		return err
	}
	var g errgroup.Group
	var all []object
	for _, pods := range m.nodePods {
		all = append(all, pods...)
		g.Go(func() error { return m.cluster.remove(ctx, metav1.DeletePropagationBackground, pods...) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return m.await(ctx, func(ctx context.Context) ([]string, error) { return m.stillRunning(ctx, all) })
}

func (m *migration) replaceSessionsInTurn(ctx context.Context) error {
	if err := m.orphanPods(ctx); err != nil {
		return err
	}
	held := strings.Fields(m.progress[api.HoldBGP])
	// A run may have ended between releasing a node and seeing its sessions come up.
	settled := func(node string) bool { return !slices.Contains(held, node) }
	if err := m.awaitSessions(ctx, settled); err != nil {
		return err
	}
	for _, node := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(held, m.speakerNodes())))) {
		fmt.Fprintln(m.out, " ", node)
		holders := m.sessionPods(node)
		doomed := holders
		if !m.outlivesSessions(node) {
			// An frr-k8s that stays keeps a session open for as long as the FRRConfiguration exists.
			doomed = slices.Concat(holders, filter(m.frrOwn, func(o object) bool { return o.GetName() == "metallb-"+node }))
		}
		if err := m.cluster.remove(ctx, metav1.DeletePropagationBackground, doomed...); err != nil {
			return err
		}
		// Herald dials until the router has let go of the old session, which is sooner than the pod is gone.
		held = slices.DeleteFunc(held, func(n string) bool { return n == node })
		if err := m.record(ctx, api.HoldBGP, strings.Join(held, "\n")); err != nil {
			return err
		}
		if err := m.await(ctx, func(ctx context.Context) ([]string, error) { return m.stillRunning(ctx, holders) }); err != nil {
			return err
		}
		// The speaker may have written its FRRConfiguration again before it stopped.
		if err := m.cluster.remove(ctx, metav1.DeletePropagationBackground, doomed...); err != nil {
			return err
		}
		if err := m.awaitSessions(ctx, func(n string) bool { return n == node }); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) awaitSessions(ctx context.Context, on func(node string) bool) error {
	return m.awaitUnlessForced(ctx, func(ctx context.Context) ([]string, error) { return m.sessionsDown(ctx, on) })
}

// leftovers are removed last. Helm's records lead, since the other objects tell where they are.
func (m *migration) leftovers() []object {
	var records []object
	for _, r := range m.releases {
		if r.whole {
			records = append(records, r.secret)
		}
	}
	return slices.Concat(records, m.frrOwn, m.rest, m.controllers)
}

func (m *migration) finish(ctx context.Context) error {
	var doomed []object
	for _, r := range []kube.Resource{kube.ServiceL2Statuses, kube.ServiceBGPStatuses, kube.ConfigurationStates} {
		all, err := m.cluster.list(ctx, from(r), m.Namespace)
		if err != nil {
			return err
		}
		doomed = append(doomed, filter(all, writtenByMetalLB)...)
	}
	return m.cluster.remove(ctx, metav1.DeletePropagationBackground, slices.Concat(doomed, m.leftovers(), []object{m.progressObject()})...)
}

// writtenByMetalLB tells its status objects from Herald's, which have fixed names and no pod for an owner.
func writtenByMetalLB(status object) bool {
	return status.GetGenerateName() != "" ||
		slices.ContainsFunc(status.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.Kind == "Pod" })
}
