package kube

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/config"
)

func TestAFaultyChangeWaitsForItsOtherHalf(t *testing.T) {
	peer := &v1beta2.BGPPeer{
		ObjectMeta: metav1.ObjectMeta{Namespace: "lb", Name: "router"},
		Spec:       v1beta2.BGPPeerSpec{MyASN: 64512, PeerASN: 64513, PeerAddress: "10.0.0.1", BFDProfile: "fast"},
	}
	profile := &v1beta1.BFDProfile{ObjectMeta: metav1.ObjectMeta{Namespace: "lb", Name: "fast"}}
	for name, c := range map[string]struct {
		profileAfter time.Duration
		wantFaults   []int // of each Config that is published
	}{
		"the profile follows at once": {profileAfter: faultDelay / 2, wantFaults: []int{0}},
		"the profile comes late":      {profileAfter: 2 * faultDelay, wantFaults: []int{1, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := NewConfigSource(nil, "lb", zap.NewNop())
				s.sources = nil // the test feeds the mirrors
				go RunAll(t.Context(), s)
				<-s.Synced()
				var faults []int
				s.Subscribe(func(c *config.Config) { faults = append(faults, len(c.Faults)) })

				s.peers.set(KeyOf(peer), peer)
				time.Sleep(c.profileAfter)
				s.profiles.set(KeyOf(profile), profile)
				time.Sleep(2 * faultDelay)
				synctest.Wait()
				if got := slices.Compact(faults); !slices.Equal(got, c.wantFaults) {
					t.Errorf("published Configs with %v faults, want %v", got, c.wantFaults)
				}
			})
		})
	}
}
