package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedauthorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

const (
	heraldPods  = "app.kubernetes.io/name=herald"
	speakerPods = heraldPods + ",app.kubernetes.io/component=speaker"
)

// configUIDs tells whether an object was deleted, even if it was made again.
func (f fixture) configUIDs(t *testing.T) string {
	t.Helper()
	return f.kubectl(t, "get", "--namespace", lab.Namespace, "ipaddresspools,l2advertisements,bgpadvertisements,bgppeers",
		"--no-headers", "--output=custom-columns=KIND:kind,NAME:metadata.name,UID:metadata.uid")
}

func (f fixture) wantConfig(t *testing.T, want string) {
	t.Helper()
	if got := f.configUIDs(t); got != want {
		t.Errorf("the configuration went from\n%sto\n%s", want, got)
	}
}

// chartWithNewCRDs copies the chart, as a later release with one more thing in a CRD.
func (f fixture) chartWithNewCRDs(t *testing.T) (chart string, check func()) {
	t.Helper()
	chart = filepath.Join(t.TempDir(), "herald")
	labtest.Must(t, os.CopyFS(chart, os.DirFS(f.path("manifests/chart"))))
	crds := filepath.Join(chart, "files", "crds.yaml")
	labtest.Must(t, os.WriteFile(crds, []byte(strings.ReplaceAll(readFile(t, crds), "name: Auto Assign", "name: Upgraded")), 0o644))
	return chart, func() {
		t.Helper()
		if got := f.kubectl(t, "get", "crd", "ipaddresspools.metallb.io", "--output=yaml"); !strings.Contains(got, "name: Upgraded") {
			t.Error("the upgrade did not reach the CRD")
		}
	}
}

func (f fixture) testChart(t *testing.T) {
	values := []string{"--values", f.path("manifests/chart/example-values.yaml"), "--values", f.path("e2e/cluster/testdata/values.yaml")}
	install := append([]string{"install", "herald", f.path("manifests/chart"), "--create-namespace", "--wait"}, values...)
	installed := time.Now()
	f.helm(t, install...)
	f.createService(t, "near", "lan")
	f.createService(t, "far", "routed")
	f.waitRolledOut(t)
	near, far := f.waitServed(t, f.Client, "near", 2), f.waitServed(t, f.Remote, "far", 2)
	labtest.Eventually(t, "both nodes are routed to", func() error { return f.RoutedVia(f.Nodes, far...) })
	config := f.configUIDs(t)
	defer f.watchAddresses(t)()

	t.Run("the images are stamped", func(t *testing.T) {
		got := f.kubectl(t, "get", "speakers", "--namespace", lab.Namespace, "--output=jsonpath={.items[*].status.version}")
		if want := ImageVersion + " " + ImageVersion; got != want {
			t.Errorf("the speakers report versions %q, want %q", got, want)
		}
	})
	t.Run("the speaker's account", f.testSpeakerAccount)

	t.Run("an upgrade breaks no connection", func(t *testing.T) {
		owners, before := labtest.Get(f.WaitOwners(near...))(t), f.pods(t, speakerPods)
		stop := keepTalking(t, map[*lab.Host][]netip.Addr{f.Client: near, f.Remote: far})
		chart, checkCRDs := f.chartWithNewCRDs(t)
		f.helm(t, append([]string{"upgrade", "herald", chart, "--set", "speaker.podAnnotations.rolled=yes"}, values...)...)
		f.waitRolledOut(t)
		labtest.Must(t, stop())

		after := f.pods(t, speakerPods)
		if len(after) != len(f.Nodes) || slices.ContainsFunc(after, func(p corev1.Pod) bool { return p.Annotations["rolled"] == "" }) {
			t.Errorf("not every one of the %d speakers was replaced", len(before))
		}
		if got := labtest.Get(f.WaitOwners(near...))(t); !maps.Equal(got, owners) {
			t.Errorf("the owners went from %v to %v", owners, got)
		}
		checkCRDs()
		f.wantConfig(t, config)
	})

	labtest.NoneRefused(t, f.Lab, installed)

	t.Run("installing again changes no address", func(t *testing.T) {
		f.helm(t, "uninstall", "herald")
		f.waitNoPods(t, heraldPods)
		f.wantConfig(t, config)
		// It is served first if the new controller forgets who has what.
		f.createService(t, "a-newcomer", "lan")
		f.helm(t, install...)
		f.waitRolledOut(t)
		for _, addr := range f.waitServed(t, f.Client, "a-newcomer", 2) {
			if slices.Contains(near, addr) {
				t.Errorf("%s was assigned twice", addr)
			}
		}
		labtest.Get(f.WaitOwners(near...))(t)
		labtest.Must(t, f.Client.WaitServed(near...), f.Remote.WaitServed(far...))
		f.wantConfig(t, config)
	})
}

// keepTalking uses several connections to each address until stop, which returns the first break.
func keepTalking(t *testing.T, targets map[*lab.Host][]netip.Addr) (stop func() error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var g errgroup.Group
	for host, addrs := range targets {
		// Enough of them that each of a router's equal paths carries some.
		for _, addr := range slices.Repeat(addrs, 8) {
			conn := labtest.Get(host.Connect(addr))(t)
			g.Go(func() error {
				for lab.Sleep(ctx, 100*time.Millisecond) == nil {
					if err := conn.Check(); err != nil {
						return err
					}
				}
				return errors.Join(conn.Check(), conn.Close())
			})
		}
	}
	return func() error { cancel(); return g.Wait() }
}

func (f fixture) testSpeakerAccount(t *testing.T) {
	want := func(allowed bool, namespace, verb, resource string) {
		t.Helper()
		resource, subresource, _ := strings.Cut(resource, "/")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               lab.SpeakerUser,
			Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + lab.Namespace},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Resource: resource, Subresource: subresource},
		}}
		client := labtest.Get(typedauthorizationv1.NewForConfig(f.Config))(t)
		if got := labtest.Get(client.SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t); got.Status.Allowed != allowed {
			t.Errorf("%s %s/%s in namespace %q: allowed is %t", verb, resource, subresource, namespace, got.Status.Allowed)
		}
	}
	for _, pod := range f.pods(t, speakerPods) {
		if "system:serviceaccount:"+pod.Namespace+":"+pod.Spec.ServiceAccountName != lab.SpeakerUser {
			t.Errorf("%s runs as %q, not as %s", pod.Name, pod.Spec.ServiceAccountName, lab.SpeakerUser)
		}
	}
	want(true, metav1.NamespaceAll, "list", "services")
	want(true, lab.Namespace, "list", "secrets")
	for _, namespace := range []string{metav1.NamespaceAll, "default", "kube-system", lab.Namespace} {
		for _, verb := range []string{"create", "update", "patch", "delete", "deletecollection"} {
			want(false, namespace, verb, "services")
			want(false, namespace, verb, "services/status")
		}
		for _, verb := range []string{"get", "list", "watch"} {
			if namespace != lab.Namespace {
				want(false, namespace, verb, "secrets")
			}
		}
	}
}

func (f fixture) testManifest(t *testing.T) {
	defer labtest.NoneRefused(t, f.Lab, time.Now())
	f.kubectl(t, "apply", "--filename", f.path("manifests/herald.yaml"))
	f.kubectl(t, "wait", "--for=condition=Established", "--filename", f.path("manifests/crds.yaml"))
	// What ingress.yaml starts from.
	ingress := readFile(t, f.path("manifests/examples/ingress.yaml"))
	labtest.Must(t, f.Apply(strings.Replace(ingress, "type: LoadBalancer", "type: NodePort", 1)))
	nodePort := fmt.Sprintf("http://%s:30080", f.Nodes[0].Management.V4)
	labtest.Eventually(t, "the node port answers", func() error { _, err := f.Control.Get(nodePort); return err })

	examples := map[string]func(t *testing.T){
		"layer2.yaml": func(t *testing.T) { labtest.Get(f.WaitOwners(f.waitServed(t, f.Client, "web", 2)...))(t) },
		"bgp.yaml": func(t *testing.T) {
			f.waitServed(t, f.Remote, "web-routed", 2)
			labtest.Eventually(t, "BFD is up", func() error {
				out, err := f.bird.Command("show bfd sessions")
				if err == nil && strings.Count(out, " Up ") != len(f.Nodes) {
					err = errors.New(out)
				}
				return err
			})
		},
		"dual-stack.yaml": func(t *testing.T) {
			wantAddresses(t, f.waitServed(t, f.Client, "web-pinned", 2), "[10.1.128.80 fd00:1::1:80]")
		},
		"sharing.yaml": func(t *testing.T) {
			wantAddresses(t, f.waitServed(t, f.Client, "site", 1), "[10.1.128.90]")
			labtest.Eventually(t, "the second Service answers", func() error { _, err := f.Client.Get("http://10.1.128.90:8080"); return err })
		},
		"ingress.yaml": func(t *testing.T) {
			addrs := f.waitServed(t, f.Client, "ingress", 1)
			wantAddresses(t, addrs, "[10.1.128.100]")
			if page := labtest.Get(f.Client.Fetch(addrs[0]))(t); page.Client != f.Client.V4 {
				t.Errorf("the pod saw %s, want the client's own address", page.Client)
			}
			labtest.Get(f.Control.Get(nodePort))(t)
		},
	}
	f.kubectl(t, "apply", "--filename", f.path("manifests/examples"))
	f.waitRolledOut(t)
	for _, file := range labtest.Get(os.ReadDir(f.path("manifests/examples")))(t) {
		if examples[file.Name()] == nil {
			t.Fatalf("the example %s has no check", file.Name())
		}
		t.Run(file.Name(), examples[file.Name()])
	}

	t.Run("nothing that was applied is edited", func(t *testing.T) {
		f.kubectl(t, "diff", "--kustomize", f.path("manifests"))
		f.kubectl(t, "diff", "--filename", f.path("manifests/examples"))
	})
}

func wantAddresses(t *testing.T, got []netip.Addr, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
