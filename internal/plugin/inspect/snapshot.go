// Package inspect works out what kubectl herald shows. It reads a cluster once, and
// then asks the same packages as the controller and the speakers do.
package inspect

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/plugin/yamlfile"
	"github.com/herald-lb/herald/internal/reachability"
)

// Snapshot is a cluster at one moment.
type Snapshot struct {
	Namespace string // Herald's
	Time      time.Time
	Classes   model.Classes
	// Controller is the replica that holds a Lease that has not run out, or empty.
	Controller string
	// MetalLBController is a pod of that program, for which Herald's controller stops, or empty.
	MetalLBController string

	Objects   config.Objects
	Memory    config.Memory
	Misplaced []reachability.Misplaced

	Services []*model.Service // of type LoadBalancer and of every class, sorted by key
	// ExternalIPs are those of Services of other types.
	ExternalIPs map[model.Key][]netip.Addr
	Endpoints   map[model.Key]model.Endpoints
	Nodes       []*model.Node
	Namespaces  []*model.Namespace
	Reports     []*reachability.Report
	Pods        []*reachability.Pod
}

// findNamespace returns the namespace that has the controller's Lease, or else the default one.
func findNamespace(ctx context.Context, c *client.Client) (string, error) {
	var found []string
	_, err := client.Each(ctx, c, client.Named(client.Leases, "", api.ControllerLease), func(l *coordinationv1.Lease) { found = append(found, l.Namespace) })
	switch {
	case err != nil && !apierrors.IsForbidden(err):
		return "", fmt.Errorf("reading the cluster: %w", err)
	case len(found) > 1:
		return "", fmt.Errorf("there are controllers in the namespaces %s; choose one with --herald-namespace", strings.Join(found, " and "))
	case len(found) == 1:
		return found[0], nil
	}
	return api.DefaultNamespace, nil
}

// Load reads a cluster. With no namespace, it looks for the controller. With no classes, it infers them
// from the Services that have Herald's conditions. files may name Secrets that no peer of the cluster does.
func Load(ctx context.Context, c *client.Client, namespace string, classes model.Classes, files []*yamlfile.File) (s *Snapshot, err error) {
	if namespace == "" {
		if namespace, err = findNamespace(ctx, c); err != nil {
			return nil, err
		}
	}
	s = &Snapshot{Namespace: namespace, Time: time.Now(), Classes: classes, Endpoints: map[model.Key]model.Endpoints{}, ExternalIPs: map[model.Key][]netip.Addr{}}
	own := func(r client.Resource) client.Query { return client.Query{Resource: r, Namespace: namespace} }
	var (
		endpointSlices []*model.Slice
		leases         []*coordinationv1.Lease
		memories       []*corev1.ConfigMap
		pods           []*corev1.Pod
		misplaced      [6][]reachability.Misplaced
	)
	g, listCtx := errgroup.WithContext(ctx)
	l := loader{listCtx, c, g, namespace}
	configuration(l, client.IPAddressPools, config.KindPool, &s.Objects.Pools, &misplaced[0])
	configuration(l, client.L2Advertisements, config.KindL2Advertisement, &s.Objects.L2Advertisements, &misplaced[1])
	configuration(l, client.BGPAdvertisements, config.KindBGPAdvertisement, &s.Objects.BGPAdvertisements, &misplaced[2])
	configuration(l, client.BGPPeers, config.KindPeer, &s.Objects.Peers, &misplaced[3])
	configuration(l, client.BFDProfiles, config.KindBFDProfile, &s.Objects.BFDProfiles, &misplaced[4])
	configuration(l, client.Communities, config.KindCommunity, &s.Objects.Communities, &misplaced[5])
	list(l, client.Named(client.ConfigMaps, namespace, api.PoolMemoryConfigMap), (*corev1.ConfigMap).DeepCopy, &memories)
	list(l, client.Named(client.Leases, namespace, api.ControllerLease), (*coordinationv1.Lease).DeepCopy, &leases)
	g.Go(func() error {
		_, err := client.Each(listCtx, c, cache.OtherServices, func(service *corev1.Service) {
			if addrs := model.ExternalIPs(service); addrs != nil {
				s.ExternalIPs[client.KeyOf(service)] = addrs
			}
		})
		return err
	})
	list(l, cache.LoadBalancers, model.NewService, &s.Services)
	list(l, client.Query{Resource: client.EndpointSlices, Labels: discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService}, model.NewSlice, &endpointSlices)
	list(l, client.Query{Resource: client.Nodes}, model.NewNode, &s.Nodes)
	list(l, client.Query{Resource: client.Namespaces}, model.NewNamespace, &s.Namespaces)
	list(l, own(client.Speakers), reachability.NewReport, &s.Reports)
	list(l, own(client.Pods), (*corev1.Pod).DeepCopy, &pods)
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("reading the cluster: %w", err)
	}

	s.Misplaced = slices.Concat(misplaced[:]...)
	slices.SortFunc(s.Services, func(a, b *model.Service) int { return a.Compare(b.Key) })
	slices.SortFunc(s.Nodes, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
	byService := map[model.Key][]*model.Slice{}
	for _, slice := range endpointSlices {
		byService[slice.Service] = append(byService[slice.Service], slice)
	}
	for _, service := range s.Services {
		s.Endpoints[service.Key] = model.Merge(byService[service.Key])
	}
	if len(memories) > 0 {
		s.Memory = config.ParseMemory(memories[0].Data)
	}
	if len(leases) > 0 {
		s.Controller = liveHolder(&leases[0].Spec, s.Time)
	}
	for _, pod := range pods {
		s.Pods = append(s.Pods, reachability.NewPod(pod))
	}
	leaderPod, _, _ := strings.Cut(s.Controller, "_")
	s.MetalLBController = kube.MetalLBController(pods, leaderPod)
	if len(s.Classes) == 0 {
		s.Classes = inferClasses(s.Services)
	}
	if err := s.loadSecrets(ctx, c, files); err != nil {
		return nil, fmt.Errorf("reading the cluster: %w", err)
	}
	return s, nil
}

type loader struct {
	ctx       context.Context
	client    *client.Client
	group     *errgroup.Group
	namespace string
}

func list[O client.Object, T any](l loader, q client.Query, transform func(O) T, into *[]T) {
	l.group.Go(func() error {
		_, err := client.Each(l.ctx, l.client, q, func(obj O) { *into = append(*into, transform(obj)) })
		return err
	})
}

// configuration lists a kind in all namespaces or, for a user who may not, in Herald's.
func configuration[O client.Object](l loader, r client.Resource, kind config.Kind, into *[]O, misplaced *[]reachability.Misplaced) {
	visit := func(obj O) {
		if obj.GetNamespace() == l.namespace {
			*into = append(*into, obj)
		} else {
			*misplaced = append(*misplaced, reachability.Misplaced{Kind: kind, Key: client.KeyOf(obj)})
		}
	}
	l.group.Go(func() error {
		_, err := client.Each(l.ctx, l.client, client.Query{Resource: r}, visit)
		if apierrors.IsForbidden(err) {
			_, err = client.Each(l.ctx, l.client, client.Query{Resource: r, Namespace: l.namespace}, visit)
		}
		return err
	})
}

// loadSecrets adds those that peers name. One that the user may not read is taken to be in order.
func (s *Snapshot) loadSecrets(ctx context.Context, c *client.Client, files []*yamlfile.File) error {
	seen := map[string]bool{}
	for _, peer := range slices.Concat(s.Objects.Peers, objectsIn(files).Peers) {
		name := strings.TrimSpace(peer.Spec.PasswordSecret.Name)
		if seen[name] || len(validation.IsDNS1123Subdomain(name)) > 0 {
			continue
		}
		seen[name] = true
		secret := &corev1.Secret{}
		switch err := c.Get(ctx, client.Secrets, model.Key{Namespace: s.Namespace, Name: name}, secret); {
		case apierrors.IsNotFound(err):
			continue
		case apierrors.IsForbidden(err):
			secret = &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Type:       corev1.SecretTypeBasicAuth,
				Data:       map[string][]byte{corev1.BasicAuthPasswordKey: []byte("unread")},
			}
		case err != nil:
			return err
		}
		s.Objects.Secrets = append(s.Objects.Secrets, secret)
	}
	return nil
}

// liveHolder allows for a clock that runs a little ahead of the controller's.
func liveHolder(lease *coordinationv1.LeaseSpec, now time.Time) string {
	validFor := 2 * time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
	if lease.RenewTime == nil || now.Sub(lease.RenewTime.Time) > validFor {
		return ""
	}
	return ptr.Deref(lease.HolderIdentity, "")
}

// inferClasses stands in for the controller's --lb-class, which the API does not show. A
// default class counts unless the controller has passed over its Services for those of another.
func inferClasses(services []*model.Service) model.Classes {
	var served, present model.Classes
	for _, s := range services {
		if s.Assigned.Status != "" && !served.Serves(s) {
			served = append(served, s.Class)
		}
		if !present.Serves(s) {
			present = append(present, s.Class)
		}
	}
	if len(served) == 0 {
		return model.DefaultClasses()
	}
	for _, class := range model.DefaultClasses() {
		if !slices.Contains(present, class) {
			served = append(served, class)
		}
	}
	return served
}
