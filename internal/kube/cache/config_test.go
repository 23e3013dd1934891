package cache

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
	"github.com/herald-lb/herald/internal/kube/client"
)

// startConfigSource returns a source whose caches the test feeds, and the number of faults in each Config that it publishes.
func startConfigSource(t *testing.T) (*ConfigSource, *[]int) {
	t.Helper()
	s := NewConfigSource(nil, "lb", zap.NewNop())
	s.sources = nil
	go RunAll(t.Context(), s)
	<-s.Synced()
	var faults []int
	s.Subscribe(func(c *config.Config) { faults = append(faults, len(c.Faults)) })
	return s, &faults
}

func TestASoundChangeDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, faults := startConfigSource(t)
		profile := &v1beta1.BFDProfile{ObjectMeta: metav1.ObjectMeta{Namespace: "lb", Name: "fast"}}
		s.profiles.set(client.KeyOf(profile), profile)
		synctest.Wait()
		if !slices.Equal(*faults, []int{0}) {
			t.Errorf("published Configs with %v faults, want one without any", *faults)
		}
	})
}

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
				s, faults := startConfigSource(t)
				s.peers.set(client.KeyOf(peer), peer)
				time.Sleep(c.profileAfter)
				s.profiles.set(client.KeyOf(profile), profile)
				time.Sleep(2 * faultDelay)
				synctest.Wait()
				if got := slices.Compact(*faults); !slices.Equal(got, c.wantFaults) {
					t.Errorf("published Configs with %v faults, want %v", got, c.wantFaults)
				}
			})
		})
	}
}
