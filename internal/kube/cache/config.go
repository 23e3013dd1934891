package cache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// faultDelay is how long a change that brings a fault waits for its other half. Each
// kind has a watch of its own, so a peer can arrive before the profile applied with it.
const faultDelay = 250 * time.Millisecond

// EditGrace is how long something that an edit takes away may take to come back, as it does
// when an object is replaced or renamed, before traffic is affected.
const EditGrace = 5 * time.Second

// ConfigSource watches the configuration objects of one namespace and keeps a
// config.Config built from them. It is also a prometheus.Collector.
type ConfigSource struct {
	namespace string
	log       *zap.Logger

	pools       *Cache[v1beta1.IPAddressPool]
	l2          *Cache[v1beta1.L2Advertisement]
	bgp         *Cache[v1beta1.BGPAdvertisement]
	peers       *Cache[v1beta2.BGPPeer]
	profiles    *Cache[v1beta1.BFDProfile]
	communities *Cache[v1beta1.Community]
	secrets     *Cache[corev1.Secret]
	memory      *Cache[ConfigMapData]
	sources     []Source
	withGrants  func(config.Memory) config.Memory // see UseGrants

	changed Signal
	synced  chan struct{}
	current atomic.Pointer[config.Config]

	mu          sync.Mutex // covers subscribers, and is held while they are called
	subscribers []*func(*config.Config)
}

// NewConfigSource returns a ConfigSource whose Config is empty until it has synced.
func NewConfigSource(f *Factory, namespace string, log *zap.Logger) *ConfigSource {
	s := &ConfigSource{namespace: namespace, log: log, changed: NewSignal(), synced: make(chan struct{})}
	s.current.Store(&config.Config{})
	in := func(r client.Resource) client.Query { return client.Query{Resource: r, Namespace: namespace} }
	s.pools = input(s, New(f, in(client.IPAddressPools), func(p *v1beta1.IPAddressPool) *v1beta1.IPAddressPool {
		p = withoutBookkeeping(p)
		p.Status = v1beta1.IPAddressPoolStatus{} // the controller's own writes are no change of configuration
		return p
	}))
	s.l2 = input(s, New(f, in(client.L2Advertisements), withoutBookkeeping[*v1beta1.L2Advertisement]))
	s.bgp = input(s, New(f, in(client.BGPAdvertisements), withoutBookkeeping[*v1beta1.BGPAdvertisement]))
	s.peers = input(s, New(f, in(client.BGPPeers), withoutBookkeeping[*v1beta2.BGPPeer]))
	s.profiles = input(s, New(f, in(client.BFDProfiles), withoutBookkeeping[*v1beta1.BFDProfile]))
	s.communities = input(s, New(f, in(client.Communities), withoutBookkeeping[*v1beta1.Community]))
	secrets := in(client.Secrets)
	secrets.Fields = "type!=helm.sh/release.v1" // these are large, and never a password
	s.secrets = input(s, New(f, secrets, passwordOnly))
	s.memory = input(s, NewConfigMap(f, namespace, api.PoolMemoryConfigMap))
	return s
}

func input[T any](s *ConfigSource, c *Cache[T]) *Cache[T] {
	Notify(c, s.changed)
	s.sources = append(s.sources, c)
	return c
}

// withoutBookkeeping copies an object without what changes at every write.
func withoutBookkeeping[O interface {
	client.Object
	DeepCopy() O
}](obj O) O {
	obj = obj.DeepCopy()
	obj.SetResourceVersion("")
	obj.SetManagedFields(nil)
	delete(obj.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	return obj
}

func passwordOnly(s *corev1.Secret) *corev1.Secret {
	data := maps.Clone(s.Data)
	maps.DeleteFunc(data, func(key string, _ []byte) bool { return key != corev1.BasicAuthPasswordKey })
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}, Type: s.Type, Data: data}
}

// Run watches the objects until the context ends.
func (s *ConfigSource) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { RunAll(ctx, s.sources...) })
	if WaitSynced(ctx, s.sources...) != nil {
		return
	}
	s.publish(s.build())
	close(s.synced)
	for s.changed.Wait(ctx) {
		next := s.build()
		if len(s.newFaults(next)) > 0 && Sleep(ctx, faultDelay) {
			next = s.build()
		}
		s.publish(next)
	}
}

// Synced is closed once Current has been built from every object.
func (s *ConfigSource) Synced() <-chan struct{} { return s.synced }

// Current returns the newest Config.
func (s *ConfigSource) Current() *config.Config { return s.current.Load() }

// Subscribe calls f with each new Config until cancel is called. f must not block.
func (s *ConfigSource) Subscribe(f func(*config.Config)) (cancel func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers = append(s.subscribers, &f)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.subscribers = slices.DeleteFunc(s.subscribers, func(o *func(*config.Config)) bool { return o == &f })
	}
}

func (s *ConfigSource) build() *config.Config {
	var memory config.Memory
	if data := s.memory.Get(model.Key{Namespace: s.namespace, Name: api.PoolMemoryConfigMap}); data != nil {
		memory = config.ParseMemory(*data)
	}
	if s.withGrants != nil {
		memory = s.withGrants(memory)
	}
	return config.Build(config.Objects{
		Pools:             s.pools.All(),
		L2Advertisements:  s.l2.All(),
		BGPAdvertisements: s.bgp.All(),
		Peers:             s.peers.All(),
		BFDProfiles:       s.profiles.All(),
		Communities:       s.communities.All(),
		Secrets:           s.secrets.All(),
	}, memory, s.Current())
}

func (s *ConfigSource) newFaults(next *config.Config) []config.Fault {
	known := s.Current().Faults
	return slices.DeleteFunc(slices.Clone(next.Faults), func(f config.Fault) bool { return slices.Contains(known, f) })
}

func (s *ConfigSource) publish(next *config.Config) {
	for _, fault := range s.newFaults(next) {
		s.log.Warn("configuration has a fault", zap.String("severity", string(fault.Severity)), zap.Stringer("fault", fault))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(next)
	for _, f := range s.subscribers {
		(*f)(next)
	}
}

var (
	configLoadedDesc = prometheus.NewDesc("metallb_k8s_client_config_loaded_bool", "1 once the configuration has been read.", nil, nil)
	configStaleDesc  = prometheus.NewDesc("metallb_k8s_client_config_stale_bool", "1 while some configuration object has an error and is not in use as written.", nil, nil)
)

// Describe implements prometheus.Collector.
func (*ConfigSource) Describe(out chan<- *prometheus.Desc) {
	out <- configLoadedDesc
	out <- configStaleDesc
}

// Collect implements prometheus.Collector.
func (s *ConfigSource) Collect(out chan<- prometheus.Metric) {
	for desc, set := range map[*prometheus.Desc]bool{configLoadedDesc: IsSynced(s), configStaleDesc: !s.Current().Valid()} {
		value := 0.0
		if set {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
}
