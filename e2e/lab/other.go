package lab

import (
	"crypto/rand"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// otherAccess lets another implementation do anything, since we do not know what it needs.
const otherAccess = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: herald-controller, namespace: metallb-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: herald-speaker, namespace: metallb-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: other}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:metallb-system"}]
`

// otherControllerFlags turn the webhooks off, for which the lab has no Service.
var otherControllerFlags = []string{"--webhook-mode=disabled"}

// otherSpeakerFlags turn memberlist on, as MetalLB's manifests do.
func (n *Node) otherSpeakerFlags() []string {
	return []string{"--ml-bindaddr=" + n.Management.V4.String(), "--ml-labels=component=speaker", "--ml-secret-key-path=" + n.lab.Dir}
}

// prepareOther makes what MetalLB's programs need before they start: a key, and Pod
// objects, through which the speakers find each other.
func (l *Lab) prepareOther() error {
	if _, err := l.WriteFile("secretkey", rand.Text()); err != nil {
		return err
	}
	for _, p := range l.Programs() {
		if err := l.createPod(p); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) createPod(p *Program) error {
	pods := l.Core.Pods(Namespace)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: p.Name, Labels: map[string]string{"component": p.binary}},
		Spec:       corev1.PodSpec{NodeName: p.Host.Name, Containers: []corev1.Container{{Name: p.binary, Image: p.binary}}},
	}
	pod, err := pods.Create(l.ctx, pod, metav1.CreateOptions{})
	if n := l.Node(p.Host.Name); err == nil && n != nil {
		pod.Status.PodIP = n.Management.V4.String()
		_, err = pods.UpdateStatus(l.ctx, pod, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("the Pod of %s: %w", p.Name, err)
	}
	return nil
}

// reachAPI fails unless the node can open a connection to the API server.
func (n *Node) reachAPI() error {
	conn, err := n.DialContext(n.lab.ctx, "tcp", strings.TrimPrefix(n.lab.API.URL, "https://"))
	if err != nil {
		return err
	}
	return conn.Close()
}
