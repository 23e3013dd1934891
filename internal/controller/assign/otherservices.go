package assign

import (
	"context"
	"net/netip"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// OtherService is what concerns the controller in a Service that is not of type LoadBalancer.
type OtherService struct {
	key         model.Key
	externalIPs []netip.Addr
	// versionToClear is its resource version, if it was a LoadBalancer and still has Herald's conditions.
	versionToClear string
}

// NewOtherServices caches the Services of other types. One that is of no concern takes no memory.
func NewOtherServices(f *cache.Factory) *cache.Cache[OtherService] {
	return cache.New(f, cache.OtherServices, newOtherService)
}

func newOtherService(s *corev1.Service) *OtherService {
	o := &OtherService{key: client.KeyOf(s), externalIPs: model.ExternalIPs(s)}
	for _, conditionType := range []string{api.ConditionAssigned, api.ConditionAnnounced} {
		if meta.FindStatusCondition(s.Status.Conditions, conditionType) != nil {
			o.versionToClear = s.ResourceVersion
		}
	}
	if o.externalIPs == nil && o.versionToClear == "" {
		return nil
	}
	return o
}

func (o *OtherService) reservations() []allocator.Reservation {
	if o == nil {
		return nil
	}
	return allocator.ExternalReservations(o.key, o.externalIPs)
}

func (l *leader) otherServiceChanged(_ model.Key, before, after *OtherService) {
	l.updateUsage(func() { l.allocator.Reserve(before.reservations(), after.reservations()) })
}

// clearOtherServices takes Herald's conditions and annotation off Services that have changed their type.
func (l *leader) clearOtherServices(ctx context.Context) {
	changed := cache.NewSignal()
	defer cache.Notify(l.OtherServices, changed)()
	for ; changed.Wait(ctx); cache.Sleep(ctx, housekeepingPause) {
		for _, s := range l.OtherServices.All() {
			if s.versionToClear == "" {
				continue
			}
			l.WaitIdle(ctx)
			if err := l.status.Clear(ctx, s.key, s.versionToClear); err != nil && !client.IsStale(err) {
				l.Log.Debug("cannot clean up after a change of type; will try again", zap.Stringer("service", s.key), zap.Error(err))
				changed.Raise()
				cache.Sleep(ctx, firstRetry)
			}
		}
	}
}
