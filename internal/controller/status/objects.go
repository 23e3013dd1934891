package status

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// MaxBGPStatuses caps the ServiceBGPStatus objects, of which there would otherwise be
// one for each Service on each node.
const MaxBGPStatuses = 2000

// Only status objects with this label are Herald's to change. MetalLB's speakers may
// still be writing their own during a migration.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedBy      = "herald"
)

// entry is a ServiceL2Status or a ServiceBGPStatus.
type entry struct {
	name      string
	service   model.Key
	nodeLabel string
	node      string
	items     string // interfaces or peers, separated by spaces
}

func newEntry(name string, service model.Key, node string, items []string) entry {
	slices.Sort(items)
	return entry{objectName(name), service, labelValue(node), node, strings.Join(slices.Compact(items), " ")}
}

// objectName shortens a name that is too long, and keeps it unique.
func objectName(name string) string {
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:200], ".-"), digest[:16])
}

// labelValue returns a node's name, or "" if it is too long for a label.
func labelValue(node string) string {
	if len(node) > validation.LabelValueMaxLength {
		return ""
	}
	return node
}

func readEntry(meta *metav1.ObjectMeta, node string, items []string) *entry {
	service := model.Key{Namespace: meta.Labels[v1beta1.LabelServiceNamespace], Name: meta.Labels[v1beta1.LabelServiceName]}
	return &entry{meta.Name, service, meta.Labels[v1beta1.LabelNode], node, strings.Join(items, " ")}
}

// statusObjects keeps the objects of one status kind as they should be.
type statusObjects struct {
	*cache.Cache[entry]

	client    *client.Client
	resource  client.Resource
	namespace string
	// object makes the API's form of an entry.
	object  func(metav1.ObjectMeta, entry) client.Object
	limit   int // of objects; 0 for none
	changed func(service model.Key)

	mu        sync.Mutex
	byService map[model.Key][]*entry // sorted by node; a slice is never changed
	size      int                    // objects, and creations under way
	omitted   map[model.Key]struct{} // Services that lack an object because of the limit
}

func managed(r client.Resource, namespace string) client.Query {
	return client.Query{Resource: r, Namespace: namespace, Labels: managedByLabel + "=" + managedBy}
}

func newL2Statuses(caches *cache.Factory, c *client.Client, namespace string) *statusObjects {
	return &statusObjects{
		client: c, resource: client.ServiceL2Statuses, namespace: namespace,
		byService: map[model.Key][]*entry{},
		Cache: cache.New(caches, managed(client.ServiceL2Statuses, namespace), func(s *v1beta1.ServiceL2Status) *entry {
			var names []string
			for _, i := range s.Status.Interfaces {
				names = append(names, i.Name)
			}
			return readEntry(&s.ObjectMeta, s.Status.Node, names)
		}),
		object: func(meta metav1.ObjectMeta, e entry) client.Object {
			status := v1beta1.L2Status{Node: e.node, ServiceName: e.service.Name, ServiceNamespace: e.service.Namespace}
			for name := range strings.FieldsSeq(e.items) {
				status.Interfaces = append(status.Interfaces, v1beta1.InterfaceInfo{Name: name})
			}
			return &v1beta1.ServiceL2Status{ObjectMeta: meta, Status: status}
		},
	}
}

func newBGPStatuses(caches *cache.Factory, c *client.Client, namespace string) *statusObjects {
	return &statusObjects{
		client: c, resource: client.ServiceBGPStatuses, namespace: namespace, limit: MaxBGPStatuses,
		byService: map[model.Key][]*entry{}, omitted: map[model.Key]struct{}{},
		Cache: cache.New(caches, managed(client.ServiceBGPStatuses, namespace), func(s *v1beta1.ServiceBGPStatus) *entry {
			return readEntry(&s.ObjectMeta, s.Status.Node, s.Status.Peers)
		}),
		object: func(meta metav1.ObjectMeta, e entry) client.Object {
			return &v1beta1.ServiceBGPStatus{ObjectMeta: meta, Status: v1beta1.BGPStatus{
				Node: e.node, ServiceName: e.service.Name, ServiceNamespace: e.service.Namespace, Peers: strings.Fields(e.items),
			}}
		},
	}
}

// subscribe indexes the objects, and calls changed with each Service that needs another look.
func (l *statusObjects) subscribe(changed func(service model.Key)) (cancel func()) {
	l.changed = changed
	return l.Subscribe(l.index)
}

func (l *statusObjects) index(_ model.Key, before, after *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before != nil {
		l.size--
		rest := slices.DeleteFunc(slices.Clone(l.byService[before.service]), func(e *entry) bool { return e == before })
		if l.byService[before.service] = rest; len(rest) == 0 {
			delete(l.byService, before.service)
		}
		l.changed(before.service)
	}
	if after != nil {
		l.size++
		all := l.byService[after.service]
		i, _ := slices.BinarySearchFunc(all, after.node, func(e *entry, node string) int { return strings.Compare(e.node, node) })
		l.byService[after.service] = slices.Insert(slices.Clip(all), i, after)
		l.changed(after.service)
	}
	l.offerRoomLocked()
}

// offerRoomLocked offers a free place to any one of the Services that lack an object.
// That one counts as omitted until set has run, which passes on a place that it does not need.
func (l *statusObjects) offerRoomLocked() {
	if l.size >= l.limit {
		return
	}
	for service := range l.omitted {
		l.changed(service)
		return
	}
}

// of returns a Service's objects.
func (l *statusObjects) of(service model.Key) []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byService[service]
}

// holds reports whether set would have nothing to do.
func (l *statusObjects) holds(service model.Key, want []entry) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, omitted := l.omitted[service]
	return !omitted && slices.EqualFunc(l.byService[service], want, func(have *entry, want entry) bool { return *have == want })
}

func (l *statusObjects) omissions() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.omitted)
}

// set makes a Service's objects what is wanted. It returns once the cache shows them so.
func (l *statusObjects) set(ctx context.Context, waiter *cacheWaiter, service model.Key, want []entry) error {
	l.mu.Lock()
	delete(l.omitted, service)
	l.offerRoomLocked()
	l.mu.Unlock()

	have := map[string]*entry{}
	for _, e := range l.of(service) {
		have[e.name] = e
	}
	for _, e := range want {
		old := have[e.name]
		delete(have, e.name)
		if old != nil && *old == e {
			continue
		}
		if err := l.put(ctx, waiter, old, e); err != nil {
			return fmt.Errorf("writing %s %s: %w", l.resource.Plural, e.name, err)
		}
	}
	for name := range have {
		if err := l.client.Delete(ctx, l.resource, l.key(name)); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s %s: %w", l.resource.Plural, name, err)
		}
		waiter.wait(ctx, func() bool { return !slices.Contains(l.of(service), have[name]) })
	}
	return nil
}

func (l *statusObjects) put(ctx context.Context, waiter *cacheWaiter, old *entry, e entry) error {
	if old == nil {
		if !l.reserve(e.service) {
			return nil
		}
		defer l.release()
	}
	meta := metav1.ObjectMeta{Namespace: l.namespace, Name: e.name, Labels: map[string]string{
		managedByLabel:                managedBy,
		v1beta1.LabelNode:             e.nodeLabel,
		v1beta1.LabelServiceName:      e.service.Name,
		v1beta1.LabelServiceNamespace: e.service.Namespace,
	}}
	err := l.store(ctx, l.object(meta, e), old != nil, old != nil && old.nodeLabel == e.nodeLabel)
	if old != nil && apierrors.IsInvalid(err) {
		// Under MetalLB's own CRDs the node cannot change. The deletion brings a new object about.
		return l.client.Delete(ctx, l.resource, l.key(e.name))
	}
	if err == nil {
		waiter.wait(ctx, func() bool {
			return slices.ContainsFunc(l.of(e.service), func(shown *entry) bool { return *shown == e })
		})
	}
	return err
}

func (l *statusObjects) reserve(service model.Key) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limit > 0 && l.size >= l.limit {
		l.omitted[service] = struct{}{}
		return false
	}
	l.size++
	return true
}

func (l *statusObjects) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.size--
	l.offerRoomLocked()
}

func (l *statusObjects) key(name string) model.Key {
	return model.Key{Namespace: l.namespace, Name: name}
}

// store writes a status object. Its status is a subresource, so the object and its
// labels take a request of their own unless they are right already.
func (l *statusObjects) store(ctx context.Context, obj client.Object, exists, labelled bool) error {
	c, r := l.client, l.resource
	patch, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	key := client.KeyOf(obj)
	if !exists {
		err = c.Create(ctx, r, obj)
		if labelled = err == nil; err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	if !labelled {
		if err := c.Patch(ctx, r, key, types.MergePatchType, patch, nil); err != nil {
			return err
		}
	}
	return c.Patch(ctx, r, key, types.MergePatchType, patch, nil, "status")
}
