package explain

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
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/verdict"
)

// misplacedWait is how long a term waits for the lists of other namespaces. Starting
// without them would rewrite the conditions that mention them, twice.
const misplacedWait = 2 * time.Second

// mirrors are those that only a leader needs.
type mirrors struct {
	endpoints *kube.Endpoints
	reports   *kube.Mirror[verdict.Report]
	pods      *kube.Mirror[verdict.Pod]
	states    *kube.Mirror[v1beta1.ConfigurationState]
	l2, bgp   *ledger
	misplaced []*kube.Mirror[verdict.Misplaced]
}

func newMirrors(c *kube.Client, namespace string) mirrors {
	m := mirrors{
		endpoints: kube.NewEndpoints(c),
		reports:   kube.NewMirror(c, kube.Query{Resource: kube.Speakers, Namespace: namespace}, verdict.NewReport),
		pods:      kube.NewMirror(c, kube.Query{Resource: kube.Pods, Namespace: namespace}, verdict.NewPod),
		states:    kube.NewMirror(c, kube.Query{Resource: kube.ConfigurationStates, Namespace: namespace}, cutState),
		l2:        newL2Ledger(c, namespace),
		bgp:       newBGPLedger(c, namespace),
	}
	m.misplaced = []*kube.Mirror[verdict.Misplaced]{
		misplacedMirror[*v1beta1.IPAddressPool](c, namespace, kube.IPAddressPools, config.KindPool),
		misplacedMirror[*v1beta1.L2Advertisement](c, namespace, kube.L2Advertisements, config.KindL2Advertisement),
		misplacedMirror[*v1beta1.BGPAdvertisement](c, namespace, kube.BGPAdvertisements, config.KindBGPAdvertisement),
		misplacedMirror[*v1beta2.BGPPeer](c, namespace, kube.BGPPeers, config.KindPeer),
		misplacedMirror[*v1beta1.BFDProfile](c, namespace, kube.BFDProfiles, config.KindBFDProfile),
		misplacedMirror[*v1beta1.Community](c, namespace, kube.Communities, config.KindCommunity),
	}
	return m
}

func (m *mirrors) sources() []kube.Source {
	return []kube.Source{m.endpoints, m.reports, m.pods, m.states, m.l2, m.bgp}
}

func (m *mirrors) misplacedSources() []kube.Source {
	sources := make([]kube.Source, len(m.misplaced))
	for i, mirror := range m.misplaced {
		sources[i] = mirror
	}
	return sources
}

func (m *mirrors) awaitMisplaced(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, misplacedWait)
	defer cancel()
	_ = kube.WaitSynced(ctx, m.misplacedSources()...) // the mirrors log what holds them up
}

func (m *mirrors) allMisplaced() []verdict.Misplaced {
	var all []verdict.Misplaced
	for _, mirror := range m.misplaced {
		for _, object := range mirror.All() {
			all = append(all, *object)
		}
	}
	slices.SortFunc(all, func(a, b verdict.Misplaced) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), a.Compare(b.Key)) })
	return all
}

// misplacedMirror follows the objects of one kind in all namespaces but Herald's.
func misplacedMirror[O kube.Object](c *kube.Client, namespace string, r kube.Resource, kind config.Kind) *kube.Mirror[verdict.Misplaced] {
	return kube.NewMirror(c, kube.Query{Resource: r, Fields: "metadata.namespace!=" + namespace}, func(obj O) *verdict.Misplaced {
		return &verdict.Misplaced{Kind: kind, Key: kube.KeyOf(obj), UID: obj.GetUID()}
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
		kube.Notify(t.mirrors.states, t.choresWake),
		kube.Notify(t.mirrors.reports, t.viewWake),
		kube.Notify(t.mirrors.pods, t.viewWake),
		kube.Notify(t.Nodes, t.nodesChanged, t.viewWake),
		t.Config.Subscribe(func(*config.Config) { t.viewWake.Raise() }),
	}
	for _, mirror := range t.mirrors.misplaced {
		cancels = append(cancels, kube.Notify(mirror, t.misplacedChanged, t.viewWake), mirror.Subscribe(t.warnMisplaced))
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
	t.index.update(before, after)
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
