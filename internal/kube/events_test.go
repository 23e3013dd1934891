package kube

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestABurstOfNormalEventsIsCutShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder(nil, zap.NewNop(), prometheus.NewRegistry())
		taken := 0
		for range 1000 { // over two seconds, to a sender that keeps up
			r.Normal(corev1.ObjectReference{}, "Reason", "message")
			r.Warn(corev1.ObjectReference{}, "Reason", "message")
			for ; len(r.normals) > 0; taken++ {
				<-r.normals
			}
			time.Sleep(2 * time.Millisecond)
		}
		dropped := int(testutil.ToFloat64(r.dropped.WithLabelValues(corev1.EventTypeNormal)))
		if taken < 205 || taken > 210 || taken+dropped != 1000 || len(r.warnings) != 1000 {
			t.Errorf("took %d Normal Events, dropped %d, and queued %d Warnings", taken, dropped, len(r.warnings))
		}
	})
}

func TestEventsAboutLongThingsAreValid(t *testing.T) {
	name := strings.Repeat("a", 199) + "." + strings.Repeat("b", 53)
	e := event{about: corev1.ObjectReference{Name: name}, message: "x" + strings.Repeat("é", 1000), at: time.Now()}.object()
	if faults := validation.IsDNS1123Subdomain(e.Name); len(faults) > 0 || len(e.Message) > maxEventMessage || !utf8.ValidString(e.Message) {
		t.Errorf("name %q: %v; message of %d bytes", e.Name, faults, len(e.Message))
	}
}
