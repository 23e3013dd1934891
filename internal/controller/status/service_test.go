package status

import (
	"net/netip"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
	"github.com/herald-lb/herald/internal/reachability"
)

func TestAConditionOutlastsTheGraceOfAnEditWhileASpeakerAnnounces(t *testing.T) {
	service := &model.Service{Key: key("web"), Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}, Announced: model.Condition{Status: metav1.ConditionTrue}}
	index := model.NewAddressIndex()
	index.Update(nil, service)
	cfg, nodes := config.Build(config.Objects{}, config.Memory{}, nil), []*model.Node{{Name: "a"}}
	for routed, outlasts := range map[string]bool{"192.0.2.1": true, "192.0.2.2": false} {
		report := reachability.NewReport(&heraldv1.Speaker{
			ObjectMeta: metav1.ObjectMeta{Name: "a"},
			Status:     heraldv1.SpeakerStatus{State: heraldv1.SpeakerRunning, Routed: []string{routed}},
		})
		e := reachability.Evaluator{
			Config: cfg, Placer: placement.New(cfg, nodes, nil), Services: services{index, cache.NewEndpoints(nil)},
			Speakers: reachability.NewSpeakers([]*reachability.Report{report}, nodes, nil, time.Now()),
		}
		if got := (plan{service: service, verdict: e.Service(service)}).holdDown(); (got > cache.EditGrace) != outlasts {
			t.Errorf("while the speaker routes %s, the hold-down is %s", routed, got)
		}
	}
}
