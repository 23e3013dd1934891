package cache

import (
	"slices"
	"syscall"
	"testing"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/herald-lb/herald/internal/kube/client"
)

func TestAnErrorIsLoggedAtItsStartAndEnd(t *testing.T) {
	const (
		away    = "cannot read from the API server; going on with what was last seen"
		refused = "cannot read; trying again until it works"
	)
	for name, c := range map[string]struct {
		err  error
		want []string // for two caches that retry, and then succeed
	}{
		"an outage":         {syscall.ECONNREFUSED, []string{away, "the API server answers again"}},
		"a refusal":         {apierrors.NewForbidden(schema.GroupResource{}, "", nil), []string{refused, refused, "can read again", "can read again"}},
		"a missing CRD":     {apierrors.NewNotFound(schema.GroupResource{}, ""), []string{refused, refused, "can read again", "can read again"}},
		"compacted history": {apierrors.NewResourceExpired("too old"), nil},
	} {
		t.Run(name, func(t *testing.T) {
			core, logs := observer.New(zap.InfoLevel)
			klog.SetLoggerWithOptions(zapr.NewLogger(zap.New(core)), klog.ContextualLogger(true))
			t.Cleanup(klog.ClearLogger)

			var seen errorLog
			for _, err := range []error{c.err, c.err, c.err, nil, nil} {
				seen.record(t.Context(), client.Query{Resource: client.IPAddressPools}, err)
				seen.record(t.Context(), client.Query{Resource: client.BGPPeers}, err)
			}
			var got []string
			for _, entry := range logs.All() {
				got = append(got, entry.Message)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("logged %q, want %q", got, c.want)
			}
		})
	}
}
