package neighbor

import (
	"context"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// groupsPerSocket fits the 20 KB that older kernels let a socket spend on memberships.
	groupsPerSocket = 256
	joinRetry       = 10 * time.Second
)

// groupSocket holds multicast memberships until it is closed.
type groupSocket interface {
	join(group netip.Addr) error
	leave(group netip.Addr) error
	io.Closer
}

// groups keeps the link in the solicited-node groups of the addresses that we answer
// for. Only a real join sends the MLD reports that a snooping switch waits for.
type groups struct {
	kernel kernel
	log    *zap.Logger
	wake   chan struct{}

	mu    sync.Mutex // covers users and dirty; never held in a system call
	users map[group]int32
	dirty []group // those whose first user came or last user went

	// These belong to run.
	holders  []*holder
	joined   map[group]*holder
	fallback io.Closer // keeps the adapter's filter open while joins fail
}

type holder struct {
	groupSocket
	groups int
}

func newGroups(k kernel, log *zap.Logger) *groups {
	return &groups{
		kernel: k,
		log:    log,
		wake:   make(chan struct{}, 1),
		users:  map[group]int32{},
		joined: map[group]*holder{},
	}
}

// count adds or removes one user of addr's group. Addresses that end alike share one.
func (g *groups) count(addr netip.Addr, delta int32) {
	if !addr.Is6() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	id := groupOf(addr)
	if g.users[id] += delta; g.users[id] == 0 {
		delete(g.users, id)
	}
	g.dirty = append(g.dirty, id)
	signal(g.wake)
}

func (g *groups) run(ctx context.Context) {
	defer g.close()
	failed := map[group]struct{}{}
	var retry <-chan time.Time
	for {
		var err error
		for _, id := range g.takeDirty() {
			if ctx.Err() != nil {
				return
			}
			// After one failure the rest would fail too, so only leaving is still tried.
			delete(failed, id)
			if !g.wanted(id) {
				g.leave(id)
				continue
			}
			if err == nil {
				err = g.join(id)
			}
			if err != nil {
				failed[id] = struct{}{}
			}
		}
		if err != nil && retry == nil {
			retry = time.After(joinRetry)
		}
		g.setFallback(len(failed) > 0, err)

		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		case <-retry:
			retry = nil
			g.markDirty(failed)
		}
	}
}

func (g *groups) takeDirty() []group {
	g.mu.Lock()
	defer g.mu.Unlock()
	dirty := g.dirty
	g.dirty = nil
	return dirty
}

func (g *groups) markDirty(ids map[group]struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range ids {
		g.dirty = append(g.dirty, id)
	}
}

func (g *groups) wanted(id group) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.users[id] > 0
}

func (g *groups) join(id group) error {
	if g.joined[id] != nil {
		return nil
	}
	i := slices.IndexFunc(g.holders, func(h *holder) bool { return h.groups < groupsPerSocket })
	if i < 0 {
		s, err := g.kernel.groupSocket()
		if err != nil {
			return err
		}
		i, g.holders = len(g.holders), append(g.holders, &holder{groupSocket: s})
	}
	h := g.holders[i]
	if err := h.join(id.addr()); err != nil {
		g.closeIfEmpty(h)
		return err
	}
	h.groups++
	g.joined[id] = h
	return nil
}

func (g *groups) leave(id group) {
	h := g.joined[id]
	if h == nil {
		return
	}
	if err := h.leave(id.addr()); err != nil {
		g.log.Debug("cannot leave a multicast group", zap.Error(err))
	}
	h.groups--
	delete(g.joined, id)
	g.closeIfEmpty(h)
}

func (g *groups) closeIfEmpty(h *holder) {
	if h.groups == 0 {
		_ = h.Close()
		g.holders = slices.DeleteFunc(g.holders, func(other *holder) bool { return other == h })
	}
}

// setFallback receives all multicast while joins fail, as they do on a kernel without IPv6.
func (g *groups) setFallback(on bool, cause error) {
	switch {
	case on && g.fallback == nil && cause != nil:
		var err error
		g.fallback, err = g.kernel.allMulticast()
		g.log.Warn("cannot join IPv6 multicast groups; a switch that snoops MLD may withhold solicitations",
			zap.Error(cause), zap.NamedError("allMulticast", err))
	case !on && g.fallback != nil:
		_ = g.fallback.Close()
		g.fallback = nil
	}
}

// close leaves all groups, and marks them to be joined again by another run.
func (g *groups) close() {
	g.setFallback(false, nil)
	// The kernel's list has the latest join first, so this order spares it a search for each.
	for _, h := range slices.Backward(g.holders) {
		_ = h.Close()
	}
	g.holders = nil
	clear(g.joined)
	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range g.users {
		g.dirty = append(g.dirty, id)
	}
}
