package assign

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/herald-lb/herald/internal/kube"
)

func TestOnlyARefusalRulesAWriteOut(t *testing.T) {
	for err, want := range map[error]bool{
		io.ErrUnexpectedEOF:                                       true,
		context.Canceled:                                          true,
		apierrors.NewTimeoutError("etcd", 0):                      true,
		apierrors.NewInternalError(errors.New("etcd")):            true,
		apierrors.NewConflict(schema.GroupResource{}, "web", nil): false,
		apierrors.NewTooManyRequests("busy", 1):                   false,
		kube.ErrNoEffect:                                          false,
	} {
		if got := mayLand(fmt.Errorf("writing: %w", err)); got != want {
			t.Errorf("mayLand(%v) = %t", err, got)
		}
	}
}
