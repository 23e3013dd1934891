package status

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/reachability"
)

// misplacedWait is how long a term waits for the lists of other namespaces. Starting
// without them would rewrite the conditions that mention them, twice.
const misplacedWait = 2 * time.Second

// mirrors are those that only a leader needs.
type mirrors struct {
	endpoints *cache.Endpoints
	reports   *cache.Cache[reachability.Report]
	pods      *cache.Cache[reachability.Pod]
	states    *cache.Cache[v1beta1.ConfigurationState]
	l2, bgp   *ledger
	misplaced []*cache.Cache[reachability.Misplaced]
}

func newMirrors(c *cache.Factory, writer *client.Client, namespace string) mirrors {
	m := mirrors{
		endpoints: cache.NewEndpoints(c),
		reports:   cache.New(c, client.Query{Resource: client.Speakers, Namespace: namespace}, reachability.NewReport),
		pods:      cache.New(c, client.Query{Resource: client.Pods, Namespace: namespace}, reachability.NewPod),
		states:    cache.New(c, client.Query{Resource: client.ConfigurationStates, Namespace: namespace}, cutState),
		l2:        newL2Ledger(c, writer, namespace),
		bgp:       newBGPLedger(c, writer, namespace),
	}
	m.misplaced = []*cache.Cache[reachability.Misplaced]{
		misplacedMirror[*v1beta1.IPAddressPool](c, namespace, client.IPAddressPools, config.KindPool),
		misplacedMirror[*v1beta1.L2Advertisement](c, namespace, client.L2Advertisements, config.KindL2Advertisement),
		misplacedMirror[*v1beta1.BGPAdvertisement](c, namespace, client.BGPAdvertisements, config.KindBGPAdvertisement),
		misplacedMirror[*v1beta2.BGPPeer](c, namespace, client.BGPPeers, config.KindPeer),
		misplacedMirror[*v1beta1.BFDProfile](c, namespace, client.BFDProfiles, config.KindBFDProfile),
		misplacedMirror[*v1beta1.Community](c, namespace, client.Communities, config.KindCommunity),
	}
	return m
}

func (m *mirrors) sources() []cache.Source {
	return []cache.Source{m.endpoints, m.reports, m.pods, m.states, m.l2, m.bgp}
}

func (m *mirrors) misplacedSources() []cache.Source {
	sources := make([]cache.Source, len(m.misplaced))
	for i, mirror := range m.misplaced {
		sources[i] = mirror
	}
	return sources
}

func (m *mirrors) awaitMisplaced(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, misplacedWait)
	defer cancel()
	_ = cache.WaitSynced(ctx, m.misplacedSources()...) // the mirrors log what holds them up
}

func (m *mirrors) allMisplaced() []reachability.Misplaced {
	var all []reachability.Misplaced
	for _, mirror := range m.misplaced {
		for _, object := range mirror.All() {
			all = append(all, *object)
		}
	}
	slices.SortFunc(all, func(a, b reachability.Misplaced) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Compare(b.Key)) })
	return all
}

// misplacedMirror follows the objects of one kind in all namespaces but Herald's.
func misplacedMirror[O client.Object](c *cache.Factory, namespace string, r client.Resource, kind config.Kind) *cache.Cache[reachability.Misplaced] {
	return cache.New(c, client.Query{Resource: r, Fields: "metadata.namespace!=" + namespace}, func(obj O) *reachability.Misplaced {
		return &reachability.Misplaced{Kind: kind, Key: client.KeyOf(obj), UID: obj.GetUID()}
	})
}

// subscribe turns each change into work for just the Services that it concerns.
func (t *term) subscribe() (cancel func()) {
	written := func(service model.Key) { t.queue.Add(service); t.echo.changed() }
	cancels := []func(){
		t.Services.Subscribe(t.serviceChanged),
		t.mirrors.endpoints.SubscribeServices(func(key model.Key) {
			if s := t.served(t.Services.Get(key)); s != nil {
				t.enqueueAt(s.Addresses)
			}
		}),
		t.mirrors.l2.follow(written),
		t.mirrors.bgp.follow(written),
		cache.Notify(t.mirrors.states, t.choresWake),
		cache.Notify(t.mirrors.reports, t.viewWake),
		cache.Notify(t.mirrors.pods, t.viewWake),
		cache.Notify(t.Nodes, t.nodesChanged, t.viewWake),
		t.Config.Subscribe(func(*config.Config) { t.viewWake.Raise() }),
	}
	for _, mirror := range t.mirrors.misplaced {
		cancels = append(cancels, cache.Notify(mirror, t.misplacedChanged, t.viewWake), mirror.Subscribe(t.warnMisplaced))
	}
	return func() {
		for _, cancel := range cancels {
			cancel()
		}
	}
}

// served returns nil for a Service of another class.
func (t *term) served(s *model.Service) *model.Service {
	if s == nil || !t.Classes.Serves(s) {
		return nil
	}
	return s
}

func (t *term) serviceChanged(key model.Key, before, after *model.Service) {
	before, after = t.served(before), t.served(after)
	if before == nil && after == nil {
		return
	}
	t.index.Update(before, after)
	t.tally.update(before, after)
	t.echo.changed()
	t.queue.Add(key)
	if before != nil && after != nil && onlyAnnouncedDiffers(*before, *after) {
		return
	}
	for _, s := range []*model.Service{before, after} {
		if s != nil {
			t.enqueueAt(s.Addresses)
		}
	}
}

func onlyAnnouncedDiffers(a, b model.Service) bool {
	a.Announced, a.ResourceVersion = b.Announced, b.ResourceVersion
	return reflect.DeepEqual(a, b)
}

func (t *term) enqueueAt(addrs []netip.Addr) {
	for _, addr := range addrs {
		for _, s := range t.index.At(addr) {
			t.queue.Add(s.Key)
		}
	}
}
