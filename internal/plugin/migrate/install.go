package migrate

import (
	"context"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	nameLabel      = "app.kubernetes.io/name"
	componentLabel = "app.kubernetes.io/component"
)

// install is what is left of MetalLB's installation, frr-k8s included if it came with it.
type install struct {
	controllers []object // Deployments
	daemonSets  []object
	webhooks    []object
	crds        []object
	policies    []object // NetworkPolicies, of which a default-deny would cut Herald's controller off
	releases    []release
	managed     []managed
	crdNames    []string // of every group
	// rest goes last. A ClusterRole stands before the binding by which it is found.
	rest []object
	// nodePods are the speakers and frr-k8s daemons, by node.
	nodePods map[string][]object
	// speakerNodes are those of nodePods that have a speaker, in order. frr-k8s may run on more.
	speakerNodes []string
	// speakers are the pod specs of the speakers and of their DaemonSet.
	speakers []*corev1.PodSpec
	// viaFRRK8s names the speakers that leave their BGP sessions to frr-k8s.
	viaFRRK8s map[string]bool
	// frrOwn are the FRRConfigurations that MetalLB's speakers wrote; frrUsers are the others.
	frrOwn, frrUsers []object
	// controller and speaker are the programs' pod specs, where they are still known.
	controller, speaker *corev1.PodSpec
}

// objects returns all that the migration removes or changes, in an order fit to apply.
func (in *install) objects() []object {
	var records []object
	for _, r := range in.releases {
		records = append(records, r.secret)
	}
	return slices.Concat(in.crds, records, in.rest, in.policies, in.controllers, in.daemonSets, in.webhooks)
}

// present reports whether MetalLB itself is there. Its CRDs alone say nothing: they are Herald's too.
func (in *install) present() bool { return len(in.objects()) > len(in.crds) || len(in.nodePods) > 0 }

var chartLabel = regexp.MustCompile(`^(metallb|frr-k8s)-v?\d`)

// isMetalLB tells MetalLB's objects by the labels that its chart and manifests set.
func isMetalLB(o metav1.Object) bool {
	own := o.GetLabels()
	for _, key := range []string{"app", nameLabel, "app.kubernetes.io/part-of"} {
		if own[key] == "metallb" || own[key] == "frr-k8s" {
			return !isHerald(o)
		}
	}
	return chartLabel.MatchString(own["helm.sh/chart"])
}

func isHerald(o metav1.Object) bool { return o.GetLabels()[nameLabel] == "herald" }

func is(o metav1.Object, component string) bool {
	return o.GetLabels()["component"] == component || o.GetLabels()[componentLabel] == component
}

// byName holds the kinds that users may well label as MetalLB does, such as the Secret
// with a BGP password, and of which MetalLB leaves some unlabelled.
var byName = map[resource]*regexp.Regexp{
	secrets:    regexp.MustCompile(`^(.+-)?(memberlist|webhook-cert|webhook-server-cert)$`),
	configMaps: regexp.MustCompile(`^(.+-)?frr-startup$`),
	services:   regexp.MustCompile(`^(.+-)?(webhook|monitor|metrics)-service$`),
}

// unlabelled are the names that count without MetalLB's labels.
var unlabelled = []string{
	"memberlist", "metallb-memberlist", "metallb-webhook-cert", "webhook-server-cert", "frr-k8s-webhook-server-cert",
	"frr-startup", "frr-k8s-frr-startup", "metallb-webhook-service", "webhook-service", "frr-k8s-webhook-service",
}

func belongs(o object) bool {
	if pattern, ok := byName[o.resource]; ok {
		return pattern.MatchString(o.GetName()) && (isMetalLB(o) || slices.Contains(unlabelled, o.GetName()))
	}
	return isMetalLB(o)
}

func findInstall(ctx context.Context, c cluster, namespace string) (*install, error) {
	in := &install{}
	for _, find := range []func(context.Context, cluster, string) error{
		in.findNamespaced, in.findClusterRoles, in.findWebhooks, in.findCRDs, in.findNodePods, in.findFRRConfigurations,
		in.findReleases, in.findManagers,
	} {
		if err := find(ctx, c, namespace); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// usedBy reports whether a pod mounts the Secret or stands behind the Service.
func usedBy(o object, pod *corev1.Pod) bool {
	if o.resource == services {
		selector, _, _ := unstructured.NestedStringMap(o.Object, "spec", "selector")
		return len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels))
	}
	return o.resource == secrets && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Secret != nil && v.Secret.SecretName == o.GetName()
	})
}

func (in *install) findNamespaced(ctx context.Context, c cluster, namespace string) error {
	everyone, err := listAs[corev1.Pod](ctx, c, pods, namespace)
	if err != nil {
		return err
	}
	// In a shared namespace, a name such as webhook-server-cert may well be another program's.
	strangers := filter(everyone, func(p *corev1.Pod) bool {
		return !isMetalLB(p) && !isHerald(p) && !is(p, "statuscleaner") && !hasEnv(&p.Spec, "METALLB_NODE_NAME")
	})
	for _, r := range []resource{
		serviceAccounts, roles, roleBindings, secrets, configMaps, services,
		podMonitors, serviceMonitors, prometheusRules, networkPolicies, deployments, daemonSets,
	} {
		all, err := c.list(ctx, r, namespace)
		if err != nil {
			return err
		}
		for _, o := range filter(all, belongs) {
			switch {
			case !isMetalLB(o) && slices.ContainsFunc(strangers, func(p *corev1.Pod) bool { return usedBy(o, p) }):
			case r == deployments && is(o, "controller"):
				d, err := as[appsv1.Deployment](o)
				if err != nil {
					return err
				}
				in.controllers, in.controller = append(in.controllers, o), &d.Spec.Template.Spec
			case r == daemonSets:
				d, err := as[appsv1.DaemonSet](o)
				if err != nil {
					return err
				}
				if in.daemonSets = append(in.daemonSets, o); is(o, "speaker") {
					in.speaker = &d.Spec.Template.Spec
				}
			case r == networkPolicies:
				in.policies = append(in.policies, o)
			default:
				in.rest = append(in.rest, o)
			}
		}
	}
	return nil
}

// findClusterRoles goes by the bindings, whose subjects tell this MetalLB from one in another namespace.
func (in *install) findClusterRoles(ctx context.Context, c cluster, namespace string) error {
	bindings, err := c.list(ctx, clusterRoleBindings, "")
	if err != nil {
		return err
	}
	all, err := c.list(ctx, clusterRoles, "")
	if err != nil {
		return err
	}
	for _, o := range filter(bindings, belongs) {
		binding, err := as[rbacv1.ClusterRoleBinding](o)
		if err != nil {
			return err
		}
		if len(binding.Subjects) == 0 || slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Namespace != namespace }) {
			continue
		}
		in.rest = append(in.rest, filter(all, func(role object) bool {
			return role.GetName() == binding.RoleRef.Name && (isMetalLB(role) || role.GetName() == "frr-k8s-daemon-role")
		})...)
		in.rest = append(in.rest, o)
	}
	return nil
}

func (in *install) findWebhooks(ctx context.Context, c cluster, namespace string) error {
	all, err := c.list(ctx, webhooks, "")
	if err != nil {
		return err
	}
	for _, o := range all {
		config, err := as[admissionv1.ValidatingWebhookConfiguration](o)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(config.Webhooks, func(w admissionv1.ValidatingWebhook) bool {
			return strings.HasSuffix(w.Name, ".metallb.io") && w.ClientConfig.Service != nil && w.ClientConfig.Service.Namespace == namespace
		}) {
			in.webhooks = append(in.webhooks, o)
		}
	}
	return nil
}

func (in *install) findCRDs(ctx context.Context, c cluster, _ string) error {
	all, err := c.list(ctx, crds, "")
	in.crds = filter(all, func(o object) bool { return o.text("spec", "group") == "metallb.io" })
	for _, o := range all {
		in.crdNames = append(in.crdNames, o.GetName())
	}
	return err
}

func (in *install) hasCRD(r resource) bool {
	return slices.Contains(in.crdNames, r.GroupResource().String())
}

func (in *install) findNodePods(ctx context.Context, c cluster, namespace string) error {
	all, err := c.list(ctx, pods, namespace)
	if err != nil {
		return err
	}
	in.nodePods, in.viaFRRK8s = map[string][]object{}, map[string]bool{}
	in.speakerNodes, in.speakers = nil, nil
	if in.speaker != nil {
		in.speakers = append(in.speakers, in.speaker)
	}
	for _, o := range all {
		pod, err := as[corev1.Pod](o)
		if err != nil {
			return err
		}
		// With the chart's nameOverride, only the environment gives a speaker away.
		isSpeaker := !isHerald(pod) && hasEnv(&pod.Spec, "METALLB_NODE_NAME")
		if !pod.Spec.HostNetwork || pod.Spec.NodeName == "" || is(pod, "controller") || is(pod, "statuscleaner") || (!isSpeaker && !isMetalLB(pod)) {
			continue
		}
		in.nodePods[pod.Spec.NodeName] = append(in.nodePods[pod.Spec.NodeName], o)
		if isSpeaker || !isFRRK8s(pod) {
			in.speakerNodes, in.speakers = append(in.speakerNodes, pod.Spec.NodeName), append(in.speakers, &pod.Spec)
			in.viaFRRK8s[pod.Name] = bgpType(&pod.Spec) == "frr-k8s"
		}
	}
	in.speakerNodes = unite(in.speakerNodes)
	return nil
}

func isFRRK8s(o metav1.Object) bool {
	return o.GetLabels()["app"] == "frr-k8s" || o.GetLabels()[nameLabel] == "frr-k8s" || is(o, "frr-k8s")
}

func (in *install) findFRRConfigurations(ctx context.Context, c cluster, namespace string) error {
	all, err := c.list(ctx, frrConfigurations, "")
	for _, o := range all {
		node := o.text("spec", "nodeSelector", "matchLabels", corev1.LabelHostname)
		switch {
		case node != "" && o.GetName() == "metallb-"+node:
			in.frrOwn = append(in.frrOwn, o)
		case o.GetNamespace() == namespace: // an frr-k8s in another namespace stays, and goes on serving its own
			in.frrUsers = append(in.frrUsers, o)
		}
	}
	return err
}

func hasEnv(pod *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == name })
	})
}

// flagValue returns what a pod's arguments give a flag: "true" if it stands alone, "" if it is absent.
func flagValue(pod *corev1.PodSpec, name string) string {
	if pod == nil {
		return ""
	}
	for _, c := range pod.Containers {
		for i, arg := range c.Args {
			flag, value, joined := strings.Cut(arg, "=")
			switch {
			case flag != "--"+name && flag != "-"+name:
			case joined:
				return value
			case i+1 < len(c.Args) && !strings.HasPrefix(c.Args[i+1], "-"):
				return c.Args[i+1]
			default:
				return "true"
			}
		}
	}
	return ""
}
