package lease

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

func TestFenceStopsWritesWhenTheDeadlinePasses(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	plain, err := client.NewClient(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		t.Fatal(err)
	}
	f := newFence()
	fenced, err := plain.WithDial(f.dial)
	if err != nil {
		t.Fatal(err)
	}
	defer f.shut()

	check := func(when string, passes bool) {
		t.Helper()
		before := arrived.Load()
		err := fenced.Delete(t.Context(), client.Services, model.Key{Namespace: "default", Name: "web"})
		if (arrived.Load() > before) != passes || !passes && err == nil {
			t.Fatalf("%s: %d requests arrived, and the error is %v", when, arrived.Load()-before, err)
		}
	}
	check("before leading", false)
	f.openUntil(time.Now().Add(time.Hour))
	check("while leading", true)
	// As after a pause: the connection is open, the context alive, and no timer has fired yet.
	f.openUntil(time.Now().Add(-time.Millisecond))
	check("past the deadline", false)
	f.shut()
	check("on standby", false)
	f.openUntil(time.Now().Add(time.Hour))
	check("leading again", true)
}
