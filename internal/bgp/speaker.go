package bgp

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

// Links is the node's interfaces, as a *link.Monitor knows them.
type Links interface {
	Links() []link.Link
	Synced() <-chan struct{}
	Subscribe(interested func(link.Link) bool) (changed <-chan struct{}, cancel func())
}

// Options configure a Speaker.
type Options struct {
	// Node is the node's name, from which a router ID is derived as a last resort.
	Node  string
	Links Links
	// IsService reports whether an address is a Service's, and so no next hop. It must not call the Speaker.
	IsService  func(netip.Addr) bool
	Log        *zap.Logger
	Registerer prometheus.Registerer
	// OnChange is called, from any goroutine, when Status may have changed. It must not block.
	OnChange func()
}

// Speaker runs one session for each peer. Its methods may be called from any goroutine,
// also before Run, and none but Run waits for a router.
type Speaker struct {
	shared
	closeSynced func()
	running     sync.WaitGroup

	mu       sync.Mutex          // covers what follows
	ctx      context.Context     //nolint:containedctx // Run's, for the sessions that SetPeers starts.
	stopped  bool                // Run's context has ended
	sessions map[string]*session // by the peer's name
	closing  map[*session]bool   // replaced or removed, and still closing
	tables   map[string]*table   // by the peer's name, whether or not it has a session
}

// New returns a Speaker with no peers.
func New(o Options) *Speaker {
	s := &Speaker{
		shared:   shared{Options: o, synced: make(chan struct{}), dial: dialTCP, neighbors: link.Neighbors},
		sessions: map[string]*session{},
		closing:  map[*session]bool{},
		tables:   map[string]*table{},
	}
	s.closeSynced = sync.OnceFunc(func() { close(s.synced) })
	o.Registerer.MustRegister(collector{s})
	return s
}

// Run keeps the sessions up until ctx ends. Then a session with graceful restart closes
// without a word, so that its router keeps our routes; any other marks its routes with
// GRACEFUL_SHUTDOWN, waits a second and sends CEASE. That takes at most three seconds.
func (s *Speaker) Run(ctx context.Context) error {
	s.mu.Lock()
	s.ctx = context.WithoutCancel(ctx)
	for _, session := range s.sessions {
		s.startLocked(session)
	}
	s.mu.Unlock()

	<-ctx.Done()
	s.mu.Lock()
	s.stopped = true
	for _, session := range s.sessions {
		session.cancel(errStopping)
	}
	s.mu.Unlock()
	s.running.Wait()
	return nil
}

// Synced says that every route has been set. No router is dialled before.
func (s *Speaker) Synced() { s.closeSynced() }

// SetPeers replaces the set of peers. A session whose settings are unchanged is left alone.
func (s *Speaker) SetPeers(peers []route.Peer) {
	if s.setPeers(peers) {
		s.OnChange()
	}
}

func (s *Speaker) setPeers(peers []route.Peer) (changed bool) {
	wanted := make(map[string]route.Peer, len(peers))
	for _, p := range peers {
		wanted[p.Name] = p
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return false
	}
	for name, old := range s.sessions {
		p, stays := wanted[name]
		switch {
		case !stays:
			s.stopLocked(old, newNotification(ceaseDeconfigured, nil, "the peer was removed"))
			s.dropIfUnusedLocked(name)
		case !p.Equal(old.peer):
			s.stopLocked(old, old.closeCause(p))
		default:
			continue
		}
		changed = true
	}
	for name, p := range wanted {
		if s.sessions[name] != nil {
			continue
		}
		changed = true
		s.sessions[name] = &session{
			shared: &s.shared, peer: p, table: s.tableLocked(name), done: make(chan struct{}), stopBFD: func() {},
			log:    s.Log.With(zap.String("peer", name), zap.String("address", p.Endpoint())),
			report: report{state: Idle, since: time.Now(), failing: p.Unusable},
		}
		if s.ctx != nil {
			s.startLocked(s.sessions[name])
		}
	}
	return changed
}

func (s *Speaker) stopLocked(old *session, cause error) {
	delete(s.sessions, old.peer.Name)
	if old.cancel != nil {
		s.closing[old] = true
		old.cancel(cause)
	}
}

// startLocked runs a session once those that had its table or its router are gone.
func (s *Speaker) startLocked(next *session) {
	var before []*session
	for old := range s.closing {
		if old.peer.Name == next.peer.Name || old.peer.Endpoint() == next.peer.Endpoint() {
			before = append(before, old)
		}
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	next.cancel = cancel
	s.running.Go(func() {
		defer close(next.done)
		for _, old := range before {
			<-old.done
		}
		if ctx.Err() == nil {
			next.run(ctx)
		}
		<-ctx.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.closing, next)
	})
}

// SetRoute offers prefix to the named peer, which need not exist yet. The route stays,
// through any change to the peer, until it is withdrawn.
func (s *Speaker) SetRoute(peer string, prefix netip.Prefix, attrs route.Attributes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tableLocked(peer).set(prefix.Masked(), entry{attrs, true})
}

// Withdraw undoes SetRoute.
func (s *Speaker) Withdraw(peer string, prefix netip.Prefix) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[peer]; t != nil {
		t.set(prefix.Masked(), entry{})
		s.dropIfUnusedLocked(peer)
	}
}

func (s *Speaker) tableLocked(peer string) *table {
	if s.tables[peer] == nil {
		s.tables[peer] = newTable()
	}
	return s.tables[peer]
}

func (s *Speaker) dropIfUnusedLocked(peer string) {
	if s.sessions[peer] == nil && s.tables[peer].size() == (perFamily[int]{}) {
		delete(s.tables, peer)
	}
}

// Status describes every session, in the order of the peers' names.
func (s *Speaker) Status() []PeerStatus {
	var all []PeerStatus
	for _, session := range s.sortedSessions() {
		all = append(all, session.status())
	}
	return all
}

func (s *Speaker) sortedSessions() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.sessions), func(a, b *session) int { return cmp.Compare(a.peer.Name, b.peer.Name) })
}
