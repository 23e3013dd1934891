package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/plugin/inspect"
	"github.com/herald-lb/herald/internal/plugin/migrate/legacy"
)

// The keys of api.MigrationConfigMap that only this package reads. All other progress
// is read off the cluster itself.
const (
	savedKey    = "saved-to"         // the folder with the saved copy
	legacyKey   = "legacy-configmap" // the ConfigMap to convert, if there is one
	versionKey  = "metallb-version"  // see versionHint
	preparedKey = "prepared"         // present once the CRDs are Herald's and the ConfigMap is converted
)

// survey is the cluster as it was when a run began.
type survey struct {
	*install
	// progress is the data of api.MigrationConfigMap, or nil before the first step.
	progress   map[string]string
	configMaps map[string]map[string]string // their data, by name

	configObjects []object
	// peersUnread is set if a dead conversion webhook stands between us and the BGPPeers.
	peersUnread bool
	legacyName  string
	converted   []object // from that ConfigMap, and not in the cluster yet
	legacyNotes []string
	config      *config.Config

	// oldPools are of the kind AddressPool, which MetalLB read until 0.14.
	oldPools []object

	behaviour behaviour
	nodes     []*model.Node    // the live ones among knownNodes
	services  []*model.Service // MetalLB's, with or without an address
	unplaced  []announcement   // what Herald would not announce

	heraldInstalled bool
}

func takeSurvey(l *lister, namespace string) *survey {
	s := &survey{install: findInstall(l, namespace), configMaps: map[string]map[string]string{}}
	for _, m := range listAs[corev1.ConfigMap](l, configMaps, namespace) {
		s.configMaps[m.Name] = m.Data
	}
	s.progress = s.configMaps[api.MigrationConfigMap]
	s.heraldInstalled = slices.ContainsFunc(l.list(deployments, namespace), func(o object) bool { return isHerald(o) })
	s.readConfig(l)
	l.fail(s.convertLegacy())
	s.buildConfig(l)
	s.readBehaviour()
	s.readNodes(l)
	s.readServices(l)
	s.findUnplaced(l)
	return s
}

func (s *survey) has(key string) bool {
	_, ok := s.progress[key]
	return ok
}

// class is the load balancer class that MetalLB serves.
func (s *survey) class() string {
	return cmp.Or(flagValue(s.controller, "lb-class"), flagValue(s.speaker, "lb-class"))
}

// classes are the class, and those of the Services that a MetalLB which knows no classes has served.
func (s *survey) classes() []string {
	classes := []string{s.class()}
	for _, svc := range s.services {
		classes = append(classes, svc.Class)
	}
	return unite(classes)
}

// classList is what makes Herald serve the classes.
func (s *survey) classList() string {
	classes := s.classes()
	if len(classes) > 1 && classes[0] == "" {
		classes[0] = "none"
	}
	return strings.Join(classes, ",")
}

func (s *survey) readServices(l *lister) {
	inPool := func(addr netip.Addr) bool { _, ok := s.config.Locate(addr); return ok }
	s.services = nil
	for _, svc := range listAs[corev1.Service](l, services, metav1.NamespaceAll) {
		service := model.NewService(svc)
		if svc.Spec.Type == corev1.ServiceTypeLoadBalancer &&
			(service.Class == s.class() || (s.behaviour.everyClass && slices.ContainsFunc(service.Addresses, inPool))) {
			s.services = append(s.services, service)
		}
	}
}

// knownNodes are those where MetalLB has a speaker, or had one earlier in the migration.
func (s *survey) knownNodes() []string {
	return unite(s.speakerNodes, s.heldNodes(), strings.Fields(s.progress[api.HoldBGPUnlessListed]))
}

// heldNodes are those whose BGP sessions are still MetalLB's.
func (s *survey) heldNodes() []string { return strings.Fields(s.progress[api.HoldBGP]) }

// sessionsMoved reports whether a node's BGP sessions have been taken from MetalLB.
func (s *survey) sessionsMoved(node string) bool {
	listed, recorded := s.progress[api.HoldBGPUnlessListed] // not by earlier releases of this command
	return !slices.Contains(s.heldNodes(), node) && (!recorded || slices.Contains(strings.Fields(listed), node))
}

func (s *survey) readNodes(l *lister) {
	live := l.liveNodes()
	s.nodes = nil
	for _, name := range s.knownNodes() {
		if n := live[name]; n != nil {
			s.nodes = append(s.nodes, n)
		}
	}
}

// conversionTimeout bounds the wait for a conversion webhook, which the API server keeps retrying.
const conversionTimeout = 15 * time.Second

func (s *survey) readConfig(l *lister) {
	for _, kind := range slices.Sorted(maps.Keys(inspect.ConfigResources)) {
		s.configObjects = append(s.configObjects, s.listConfig(l, from(inspect.ConfigResources[kind]))...)
	}
	if !s.peersUnread { // this kind has the same conversion webhook
		s.oldPools = l.list(addressPools, s.namespace)
	}
}

func (s *survey) listConfig(l *lister, r resource) []object {
	if r != from(client.BGPPeers) || !slices.ContainsFunc(s.crds, convertsByWebhook) {
		return l.list(r, s.namespace)
	}
	limited, cancel := context.WithTimeout(l.ctx, conversionTimeout)
	defer cancel()
	attempt := l.cluster.lister(limited)
	peers := attempt.list(r, s.namespace)
	s.peersUnread = attempt.err != nil
	return peers
}

func convertsByWebhook(crd object) bool {
	return crd.text("spec", "conversion", "strategy") == "Webhook"
}

// convertLegacy finds the old ConfigMap. One that lingers beside pools is out of use.
func (s *survey) convertLegacy() error {
	name := s.progress[legacyKey]
	if s.progress == nil && len(s.ofKind(config.KindPool)) == 0 {
		name = cmp.Or(flagValue(s.controller, "config"), "config")
	}
	text, ok := s.configMaps[name][legacy.DataKey]
	if !ok || s.has(preparedKey) {
		return nil
	}
	result, err := legacy.Convert(text, s.namespace)
	if err != nil {
		return fmt.Errorf("converting ConfigMap %s/%s: %w", s.namespace, name, err)
	}
	s.legacyName, s.legacyNotes = name, result.Notes
	for _, typed := range result.List() {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		if err != nil {
			return err
		}
		o := object{Unstructured: &unstructured.Unstructured{Object: content}}
		kind := config.Kind(o.GetKind())
		if o.resource = from(inspect.ConfigResources[kind]); !hasName(s.ofKind(kind), o.GetName()) {
			s.converted = append(s.converted, o)
		}
	}
	return nil
}

func (s *survey) ofKind(kind config.Kind) []object {
	return filter(slices.Concat(s.configObjects, s.converted), func(o object) bool { return o.GetKind() == string(kind) })
}

// buildConfig reads the configuration as Herald will.
func (s *survey) buildConfig(l *lister) {
	s.config = config.Build(config.Objects{
		Pools:             asAll[v1beta1.IPAddressPool](l, s.ofKind(config.KindPool)),
		L2Advertisements:  asAll[v1beta1.L2Advertisement](l, s.ofKind(config.KindL2Advertisement)),
		BGPAdvertisements: asAll[v1beta1.BGPAdvertisement](l, s.ofKind(config.KindBGPAdvertisement)),
		Peers:             asAll[v1beta2.BGPPeer](l, s.ofKind(config.KindPeer)),
		BFDProfiles:       asAll[v1beta1.BFDProfile](l, s.ofKind(config.KindBFDProfile)),
		Communities:       asAll[v1beta1.Community](l, s.ofKind(config.KindCommunity)),
		Secrets:           listAs[corev1.Secret](l, secrets, s.namespace),
	}, config.ParseMemory(s.configMaps[api.PoolMemoryConfigMap]), nil)
}

func (s *survey) usesBGP() bool { return len(s.config.Peers) > 0 || s.peersUnread }

// sessionPods returns the pods that must go for a node's BGP sessions to close. A speaker that
// leaves them to frr-k8s can stay, unless that frr-k8s is not ours to stop.
func (s *survey) sessionPods(node string) []object {
	holders := filter(s.nodePods[node], func(o object) bool { return !s.viaFRRK8s[o.GetName()] })
	if len(holders) == 0 && (s.progress == nil || !s.sessionsMoved(node)) {
		return s.nodePods[node]
	}
	return holders
}

// outlivesSessions reports whether a node's speaker can stay while its BGP sessions move.
func (s *survey) outlivesSessions(node string) bool {
	return len(s.sessionPods(node)) < len(s.nodePods[node])
}
