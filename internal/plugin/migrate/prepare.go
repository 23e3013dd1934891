package migrate

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/internal/api"
	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/manifests"
)

// The marks by which Helm knows its own.
const (
	helmName      = "meta.helm.sh/release-name"
	helmNamespace = "meta.helm.sh/release-namespace"
	helmPolicy    = "helm.sh/resource-policy"
)

// preparation makes room for Herald. None of it touches traffic.
func (m *migration) preparation() []step {
	var steps []step
	add := func(needed bool, what string, do func(context.Context) error) {
		if needed {
			steps = append(steps, step{what, do})
		}
	}
	fresh := !m.has(preparedKey)
	add(m.progress == nil, fmt.Sprintf("Save MetalLB's objects, your configuration and the addresses in %q", m.SaveTo), m.begin)
	add(fresh && len(m.releases) > 0, "Take the CRDs out of Helm's records, so that `helm uninstall` cannot delete your pools with them", m.disownReleases)
	add(len(m.webhooks) > 0 || slices.ContainsFunc(m.crds, convertsByWebhook),
		"Remove the validating and conversion webhooks, which would block requests once MetalLB's controller is gone", m.removeWebhooks)
	add(len(m.controllers) > 0, "Stop MetalLB's controller, and wait until it is gone", m.stopControllers)
	add(len(m.policies) > 0, "Remove MetalLB's NetworkPolicies", func(ctx context.Context) error {
		return m.cluster.remove(ctx, metav1.DeletePropagationBackground, m.policies...)
	})
	what := fmt.Sprintf("Replace the CRDs in place with Herald's, marked for the Helm release %q to adopt", m.Release)
	if len(m.converted) > 0 {
		what += fmt.Sprintf("; from ConfigMap %s, create %s", m.legacyName, enumerate(m.converted))
	}
	add(fresh, what, m.installCRDs)
	peers := m.peersLackingDualStack()
	add(len(peers) > 0, "Set dualStackAddressFamily where this MetalLB sends both families unasked: "+enumerate(peers), m.setDualStack)
	return steps
}

func (m *migration) progressObject() object {
	o := object{&unstructured.Unstructured{Object: fields{"apiVersion": "v1", "kind": "ConfigMap"}}, configMaps}
	o.SetNamespace(m.Namespace)
	o.SetName(api.MigrationConfigMap)
	return o
}

// begin saves the copy, and tells Herald's speakers to hold back.
func (m *migration) begin(ctx context.Context) (err error) {
	if m.SaveTo, err = filepath.Abs(m.SaveTo); err != nil {
		return err
	}
	if err := m.save(m.SaveTo); err != nil {
		return fmt.Errorf("saving a copy: %w", err)
	}
	m.progress = map[string]string{savedKey: m.SaveTo, legacyKey: m.legacyName, versionKey: m.versionHint()}
	if len(m.speakers) > 0 {
		// If MetalLB has come back beside a working Herald, a hold would take from Herald what MetalLB may not have.
		l := m.cluster.lister(ctx)
		reports := m.reports(l)
		if l.err != nil {
			return l.err
		}
		if !m.heraldInstalled {
			reports, m.progress[api.HoldLayer2] = nil, "true"
		}
		moved := filter(slices.Collect(maps.Keys(reports)), func(node string) bool {
			peers := reports[node].Peers
			return len(peers) > 0 && !slices.ContainsFunc(peers, func(p heraldv1.Peer) bool { return p.State != heraldv1.PeerEstablished })
		})
		held := filter(m.speakerNodes, func(node string) bool { return !slices.Contains(moved, node) })
		m.progress[api.HoldBGP], m.progress[api.HoldBGPUnlessListed] = strings.Join(held, "\n"), strings.Join(unite(held, moved), "\n")
	}
	o := m.progressObject()
	if err := unstructured.SetNestedStringMap(o.Object, m.progress, "data"); err != nil {
		return err
	}
	return m.cluster.create(ctx, o)
}

// record sets a key of the progress. An empty value removes it.
func (m *migration) record(ctx context.Context, key, value string) error {
	change := fields{key: value}
	if m.progress[key] = value; value == "" {
		delete(m.progress, key)
		change[key] = nil
	}
	return m.cluster.patch(ctx, m.progressObject(), fields{"data": change})
}

func (m *migration) disownReleases(ctx context.Context) error {
	for _, r := range m.releases {
		if err := r.disown(ctx, m.cluster); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) removeWebhooks(ctx context.Context) error {
	if err := m.cluster.remove(ctx, metav1.DeletePropagationBackground, m.webhooks...); err != nil {
		return err
	}
	// BGPPeer v1beta2 has every field of v1beta1 under the same name, so no conversion is needed.
	for _, crd := range filter(m.crds, convertsByWebhook) {
		if err := m.cluster.patch(ctx, crd, fields{"spec": fields{"conversion": fields{"strategy": "None", "webhook": nil}}}); err != nil {
			return err
		}
	}
	if !m.peersUnread {
		return nil
	}
	return m.retry(ctx, func() error {
		l := m.cluster.lister(ctx)
		peers := l.list(from(client.BGPPeers), m.Namespace)
		if l.err != nil {
			return l.err
		}
		return saveObjects(filepath.Join(m.SaveTo, peersFile), peers)
	})
}

// stopControllers keeps the Deployments until the end, since later runs read their flags.
func (m *migration) stopControllers(ctx context.Context) error {
	for _, o := range m.controllers {
		if err := m.cluster.patch(ctx, o, fields{"spec": fields{"replicas": 0}}); err != nil {
			return err
		}
	}
	return m.await(ctx, func(l *lister) (running []string) {
		for _, d := range asAll[appsv1.Deployment](l, m.controllers) {
			selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
			l.fail(err)
			for _, p := range listAs[corev1.Pod](l, pods, m.Namespace) {
				ended := p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
				if err == nil && selector.Matches(labels.Set(p.Labels)) && !ended {
					running = append(running, fmt.Sprintf("pod %s is still there (if its node is dead, delete it with --force)", p.Name))
				}
			}
		}
		return running
	})
}

func (m *migration) installCRDs(ctx context.Context) error {
	files, _ := fs.Glob(manifests.CRDs, "crds/*.yaml") // it fails only on a bad pattern
	for _, file := range files {
		text, err := manifests.CRDs.ReadFile(file)
		if err != nil {
			return err
		}
		crd := object{&unstructured.Unstructured{}, crds}
		if err := yaml.Unmarshal(text, crd.Unstructured); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if err := m.installCRD(ctx, crd); err != nil {
			return fmt.Errorf("installing %s: %w", crd, err)
		}
	}
	for _, o := range m.converted {
		// A new CRD takes a moment to be served.
		if err := m.retry(ctx, func() error { return m.cluster.create(ctx, o) }); err != nil {
			return err
		}
	}
	return m.record(ctx, preparedKey, "true")
}

// setDualStack changes nothing for MetalLB, which does not know the field.
func (m *migration) setDualStack(ctx context.Context) error {
	const field = "dualStackAddressFamily"
	lacking := m.peersLackingDualStack()
	// The API server drops the field until it has taken the new CRD into use.
	return m.await(ctx, func(l *lister) (missing []string) {
		for _, peer := range l.list(from(client.BGPPeers), m.Namespace) {
			if set, _, _ := unstructured.NestedBool(peer.Object, "spec", field); !set && hasName(lacking, peer.GetName()) {
				l.fail(m.cluster.patch(ctx, peer, fields{"spec": fields{field: true}}))
				missing = append(missing, fmt.Sprintf("%s does not keep %s", peer, field))
			}
		}
		return missing
	})
}

// installCRD never deletes: that would delete every object of the kind.
func (m *migration) installCRD(ctx context.Context, crd object) error {
	annotations := map[string]string{helmName: m.Release, helmNamespace: m.Namespace, helmPolicy: "keep"}
	maps.Copy(annotations, crd.GetAnnotations())
	crd.SetAnnotations(annotations)
	crd.SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm"})

	client := m.cluster.at(crd)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := client.Get(ctx, crd.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return m.cluster.create(ctx, crd)
		} else if err != nil {
			return err
		}
		live.Object["spec"] = crd.Object["spec"]
		live.SetAnnotations(crd.GetAnnotations())
		live.SetLabels(crd.GetLabels())
		live.SetOwnerReferences(nil)
		_, err = client.Update(ctx, live, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	// Own next to nothing, or each later server-side apply of a changed CRD would conflict with
	// us. An empty list would not do: the API server would then invent an owner for every field.
	return m.cluster.patch(ctx, crd, fields{"metadata": fields{"managedFields": []fields{{
		"manager": "kubectl-herald", "operation": "Update", "apiVersion": crd.GetAPIVersion(), "fieldsType": "FieldsV1",
		"fieldsV1": fields{"f:metadata": fields{"f:annotations": fields{"f:" + helmPolicy: fields{}}}},
	}}}})
}
