package assign

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// reportUsage keeps each pool's status up to date. It also raises mayPrune, since
// the same changes can leave a remembered range unused.
func (l *leader) reportUsage(ctx context.Context, mayPrune cache.Signal) {
	shown := cache.New(l.Caches, client.Query{Resource: client.IPAddressPools, Namespace: l.Namespace},
		func(p *v1beta1.IPAddressPool) *v1beta1.IPAddressPoolStatus { return new(p.Status) })
	cache.Notify(shown, l.usageChanged)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { cache.RunAll(ctx, shown) })
	if cache.WaitSynced(ctx, shown) != nil {
		return
	}
	failing := false
	for ; l.usageChanged.Wait(ctx); cache.Sleep(ctx, housekeepingPause) {
		l.WaitIdle(ctx)
		mayPrune.Raise()
		err := l.writeUsage(ctx, shown)
		if err != nil {
			l.usageChanged.Raise()
			if !failing && ctx.Err() == nil {
				l.Log.Warn("cannot write a pool's status; will try again", zap.Error(err))
			}
		}
		failing = err != nil
	}
}

func (l *leader) writeUsage(ctx context.Context, shown *cache.Cache[v1beta1.IPAddressPoolStatus]) (lastErr error) {
	want := map[string]v1beta1.IPAddressPoolStatus{}
	for _, name := range l.Config.Current().SetAsidePools {
		// A pool that is set aside has nothing available. Its last count of assigned addresses stands.
		if old := shown.Get(model.Key{Namespace: l.Namespace, Name: name}); old != nil {
			want[name] = v1beta1.IPAddressPoolStatus{AssignedIPv4: old.AssignedIPv4, AssignedIPv6: old.AssignedIPv6}
		}
	}
	for _, u := range l.usage() {
		want[u.Pool] = v1beta1.IPAddressPoolStatus{
			AssignedIPv4: u.IPv4.Assigned, AvailableIPv4: u.IPv4.Available,
			AssignedIPv6: u.IPv6.Assigned, AvailableIPv6: u.IPv6.Available,
		}
	}
	for name, status := range want {
		key := model.Key{Namespace: l.Namespace, Name: name}
		if old := shown.Get(key); old == nil || *old == status {
			continue
		}
		patch, err := json.Marshal(map[string]v1beta1.IPAddressPoolStatus{"status": status})
		if err == nil {
			err = l.Client.Patch(ctx, client.IPAddressPools, key, types.MergePatchType, patch, nil, "status")
		}
		if err != nil && !client.IsStale(err) {
			lastErr = fmt.Errorf("IPAddressPool %q: %w", name, err)
		}
	}
	return lastErr
}

func (l *leader) usage() []allocator.Usage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.allocator.Usage()
}
