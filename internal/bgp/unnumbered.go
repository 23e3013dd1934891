package bgp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mdlayher/ndp"
	ip6 "golang.org/x/net/ipv6"

	"github.com/herald-lb/herald/internal/link"
	"github.com/herald-lb/herald/internal/model"
)

const (
	advertiseInterval = 10 * time.Second
	// solicitInterval limits the extra messages sent while the session is down.
	solicitInterval = 3 * time.Second
	solicitWait     = 500 * time.Millisecond
	ndpHopLimit     = 255
)

// routerDiscovery learns the link-local address of the router on an unnumbered link from its
// advertisements, and sends those by which a router such as FRR learns ours.
type routerDiscovery struct {
	index int
	local netip.Addr
	mac   model.MAC
	conn  *ndp.Conn

	solicited time.Time
	router    atomic.Pointer[netip.Addr] // the last one heard
	heard     chan struct{}
	stop      chan struct{}
	running   sync.WaitGroup
}

// findRouter asks the session's discovery for the router on l.
func (s *session) findRouter(ctx context.Context, l link.Link, local netip.Addr) (netip.Addr, error) {
	if s.discovery == nil {
		var err error
		if s.discovery, err = startRouterDiscovery(l, local); err != nil {
			return netip.Addr{}, unreachableError(fmt.Sprintf("cannot listen for router advertisements on %q: %v", l.Name, err))
		}
	}
	router, ok := s.discovery.find(ctx)
	if !ok {
		return netip.Addr{}, unreachableError(fmt.Sprintf(
			"no router was heard on interface %q: give its link-local address in peerAddress, or have it send IPv6 router advertisements", l.Name))
	}
	return router, nil
}

func (s *session) stopDiscovery() {
	if f := s.discovery; f != nil {
		close(f.stop)
		_ = f.conn.Close()
		f.running.Wait()
		s.discovery = nil
	}
}

func startRouterDiscovery(l link.Link, local netip.Addr) (*routerDiscovery, error) {
	ifi, err := net.InterfaceByIndex(l.Index)
	if err != nil {
		return nil, err
	}
	conn, _, err := ndp.Listen(ifi, ndp.Addr(local.String()))
	if err != nil {
		return nil, err
	}
	var filter ip6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ip6.ICMPTypeRouterAdvertisement)
	if err := errors.Join(conn.SetICMPFilter(&filter), conn.SetControlMessage(ip6.FlagHopLimit, true)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	f := &routerDiscovery{index: l.Index, local: local, mac: l.MAC, conn: conn, heard: make(chan struct{}, 1), stop: make(chan struct{})}
	f.running.Go(f.listen)
	f.running.Go(func() {
		for {
			select {
			case <-f.stop:
				return
			case <-time.After(advertiseInterval):
				f.advertise()
			}
		}
	})
	return f, nil
}

func (f *routerDiscovery) listen() {
	// Only the sender matters, so the message is not parsed.
	buf := make([]byte, 1500)
	for {
		_, control, from, err := f.conn.ReadRaw(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		from = from.WithZone("")
		if err == nil && control != nil && control.HopLimit == ndpHopLimit && from.IsLinkLocalUnicast() && from != f.local {
			f.router.Store(&from)
			signal(f.heard)
		}
	}
}

// advertise has a router lifetime of zero and no prefix, so nobody routes through us for it.
// Like a solicitation it is repeated, so a failure to send needs no handling.
func (f *routerDiscovery) advertise() {
	_ = f.conn.WriteTo(&ndp.RouterAdvertisement{Options: f.options()}, nil, netip.IPv6LinkLocalAllNodes())
}

func (f *routerDiscovery) options() []ndp.Option {
	if f.mac.IsZero() {
		return nil
	}
	return []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: f.mac.HardwareAddr()}}
}

// find falls back on the kernel's only link-local neighbour, for a router that does not advertise.
func (f *routerDiscovery) find(ctx context.Context) (netip.Addr, bool) {
	if time.Since(f.solicited) >= solicitInterval {
		f.solicited = time.Now()
		f.advertise()
		_ = f.conn.WriteTo(&ndp.RouterSolicitation{Options: f.options()}, nil, netip.IPv6LinkLocalAllRouters())
	}
	if f.router.Load() == nil {
		pause(ctx, solicitWait, f.heard)
	}
	if router := f.router.Load(); router != nil {
		return *router, true
	}
	neighbors, err := link.Neighbors(f.index)
	var only netip.Addr
	for _, n := range neighbors {
		// The kernel hears our own solicitations too, and lists us.
		if n.Addr.Is6() && n.Addr.IsLinkLocalUnicast() && n.Addr != f.local {
			if only.IsValid() {
				return netip.Addr{}, false
			}
			only = n.Addr
		}
	}
	return only, err == nil && only.IsValid()
}
