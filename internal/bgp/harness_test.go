package bgp

import (
	"context"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/herald-lb/herald/internal/bgp/route"
	"github.com/herald-lb/herald/internal/link"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
)

// eth0 is a working link. An address may be marked as in "fd00::1/64,deprecated", and a gateway as in "via=fd00::1".
func eth0(addrs string) link.Link {
	l := link.Link{Index: 2, Name: "eth0", Up: true, Carrier: true, Ethernet: true}
	for field := range strings.FieldsSeq(addrs) {
		if gateway, ok := strings.CutPrefix(field, "via="); ok {
			l.Gateways = append(l.Gateways, addr(gateway))
			continue
		}
		text, flag, _ := strings.Cut(field, ",")
		l.Addrs = append(l.Addrs, prefix(text))
		switch flag {
		case "deprecated":
			l.Deprecated = append(l.Deprecated, prefix(text))
		case "temporary":
			l.Temporary = append(l.Temporary, prefix(text))
		}
	}
	return l
}

// fakeLinks is a node with one interface.
type fakeLinks struct {
	mu      sync.Mutex
	eth0    link.Link
	changed chan struct{}
}

func (f *fakeLinks) Links() []link.Link {
	f.mu.Lock()
	defer f.mu.Unlock()
	return []link.Link{f.eth0}
}

func (f *fakeLinks) Synced() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

func (f *fakeLinks) Subscribe(func(link.Link) bool) (<-chan struct{}, func()) {
	return f.changed, func() {}
}

func (f *fakeLinks) set(addrs ...netip.Prefix) { f.edit(func(l *link.Link) { l.Addrs = addrs }) }

func (f *fakeLinks) edit(change func(*link.Link)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.eth0)
	signal(f.changed)
}

// rig is a running Speaker, in fake time, whose connections end at scripted routers.
type rig struct {
	*Speaker
	t        *testing.T
	links    *fakeLinks
	registry *prometheus.Registry
	stop     func()

	mu        sync.Mutex
	listening map[string]chan net.Conn
	dials     []time.Time
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, registry: prometheus.NewPedanticRegistry(), listening: map[string]chan net.Conn{}}
		r.links = &fakeLinks{eth0: eth0("10.0.0.11/24 fd00::11/64"), changed: make(chan struct{}, 1)}
		r.Speaker = New(Options{
			Node: "n1", Links: r.links, Log: zap.NewNop(), Registerer: r.registry,
			IsService: func(netip.Addr) bool { return false }, OnChange: func() {},
		})
		r.dial = r.connect
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { _ = r.Run(ctx) })
		r.stop = func() { cancel(); running.Wait(); synctest.Wait() }
		defer r.stop()
		test(t, r)
	})
}

func (r *rig) connect(_ context.Context, p route.Peer, _ addrPair) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dials = append(r.dials, time.Now())
	ours, theirs := net.Pipe()
	select {
	case r.listening[p.Name] <- theirs:
		return ours, nil
	default:
		return nil, syscall.ECONNREFUSED
	}
}

func (r *rig) dialTimes() []time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.dials)
}

func (r *rig) status(name string) PeerStatus {
	r.t.Helper()
	synctest.Wait()
	for _, s := range r.Status() {
		if s.Name == name {
			return s
		}
	}
	r.t.Fatalf("no status for peer %q", name)
	return PeerStatus{}
}

func testPeer(name string) route.Peer {
	return route.Peer{Name: name, Address: addr("10.0.0.1"), Source: addr("10.0.0.11"), MyASN: 64512, PeerASN: 64500, HoldTime: route.DefaultHoldTime}
}

func routerOpen() open {
	return open{asn: 64500, id: addr("10.0.0.1"), hold: route.DefaultHoldTime, families: perFamily[bool]{true, true}, gracefulRestart: true}
}

// heardRoute is a route as a router decoded it.
type heardRoute struct {
	nextHop string
	attrs   map[wire.BGPAttrType]wire.PathAttributeInterface
}

// view is all that a router has heard on one connection.
type view struct {
	routes       map[string]heardRoute
	open         *wire.BGPOpen
	updates      int
	keepalives   int
	routesAtEnd  map[wire.RouteFamily]int // how many routes it had at each End-of-RIB
	notification errorCode
	closed       bool
}

func (v *view) hear(m *wire.BGPMessage) {
	switch body := m.Body.(type) {
	case *wire.BGPOpen:
		v.open = body
	case *wire.BGPKeepAlive:
		v.keepalives++
	case *wire.BGPNotification:
		v.notification = errorCode{body.ErrorCode, body.ErrorSubcode}
	case *wire.BGPUpdate:
		if end, f := body.IsEndOfRib(); end {
			v.routesAtEnd[f] = len(v.routes)
			return
		}
		v.updates++
		v.apply(body)
	}
}

func (v *view) apply(u *wire.BGPUpdate) {
	r := heardRoute{attrs: map[wire.BGPAttrType]wire.PathAttributeInterface{}}
	var reached []string
	for _, p := range u.WithdrawnRoutes {
		delete(v.routes, p.String())
	}
	for _, p := range u.NLRI {
		reached = append(reached, p.String())
	}
	for _, attr := range u.PathAttributes {
		r.attrs[attr.GetType()] = attr
		switch a := attr.(type) {
		case *wire.PathAttributeNextHop:
			r.nextHop = a.Value.String()
		case *wire.PathAttributeMpReachNLRI:
			r.nextHop = a.Nexthop.String()
			for _, p := range a.Value {
				reached = append(reached, p.String())
			}
		case *wire.PathAttributeMpUnreachNLRI:
			for _, p := range a.Value {
				delete(v.routes, p.String())
			}
		}
	}
	for _, p := range reached {
		v.routes[p] = r
	}
}

func newView() view {
	return view{routes: map[string]heardRoute{}, routesAtEnd: map[wire.RouteFamily]int{}}
}

func (v view) prefixes() []string { return slices.Sorted(maps.Keys(v.routes)) }

// router is the far end of one connection. It decodes with gobgp's parser.
type router struct {
	t    *testing.T
	conn net.Conn

	mu    sync.Mutex
	view  view
	stall chan struct{} // while not nil, nothing is read until it closes
}

// accept waits for the peer's next attempt.
func (r *rig) accept(name string) *router {
	r.t.Helper()
	incoming := make(chan net.Conn, 1)
	r.mu.Lock()
	r.listening[name] = incoming
	r.mu.Unlock()
	r.Synced()
	rt := &router{t: r.t, view: newView()}
	select {
	case rt.conn = <-incoming:
	case <-time.After(time.Minute):
		r.t.Fatalf("peer %q was not dialled", name)
	}
	r.mu.Lock()
	delete(r.listening, name)
	r.mu.Unlock()
	go rt.read()
	return rt
}

func (r *rig) establish(name string, o open) *router {
	r.t.Helper()
	rt := r.accept(name)
	rt.write(encode(r.t, o.message(false)), encode(r.t, wire.NewBGPKeepAliveMessage()))
	if s := r.status(name); s.State != Established {
		r.t.Fatalf("status = %+v, want it established", s)
	}
	return rt
}

func (rt *router) read() {
	for frames := newFrameReader(rt.conn); ; {
		f, err := frames.next()
		rt.mu.Lock()
		if err != nil {
			rt.view.closed = true
			rt.mu.Unlock()
			return
		}
		header := &wire.BGPHeader{Type: f.kind, Len: uint16(headerSize + len(f.body))}
		if m, err := wire.ParseBGPBody(header, slices.Clone(f.body)); err != nil {
			rt.t.Errorf("the router cannot parse % x: %v", f.body, err)
		} else {
			rt.view.hear(m)
		}
		stall := rt.stall
		rt.mu.Unlock()
		if stall != nil {
			<-stall
		}
	}
}

// stopReading takes effect after the next message.
func (rt *router) stopReading() (resume func()) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	stall := make(chan struct{})
	rt.stall = stall
	return sync.OnceFunc(func() { close(stall) })
}

func (rt *router) write(messages ...[]byte) {
	rt.t.Helper()
	if _, err := rt.conn.Write(slices.Concat(messages...)); err != nil && err != io.ErrClosedPipe { //nolint:errorlint // Returned bare.
		rt.t.Error(err)
	}
}

// heard returns the view once nothing is left to happen without time passing.
func (rt *router) heard() view {
	synctest.Wait()
	rt.mu.Lock()
	defer rt.mu.Unlock()
	v := rt.view
	v.routes = maps.Clone(v.routes)
	return v
}

func encode(t testing.TB, m *wire.BGPMessage) []byte {
	t.Helper()
	b, err := m.Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func rawMessage(size uint16, kind uint8, body ...byte) []byte {
	return slices.Concat(marker, []byte{byte(size >> 8), byte(size), kind}, body)
}

// nth is the nth host prefix after first.
func nth(first string, n int) netip.Prefix {
	b := addr(first).AsSlice()
	b[len(b)-2], b[len(b)-1] = byte(n>>8), byte(n)
	a, _ := netip.AddrFromSlice(b)
	return netip.PrefixFrom(a, a.BitLen())
}
