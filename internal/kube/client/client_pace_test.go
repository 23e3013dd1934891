package client

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/model"
)

// pacedServer refuses its first requests with 429, and notes when and from where each came.
type pacedServer struct {
	refusals int

	mu    sync.Mutex
	times []time.Time
	peers []string
}

func (s *pacedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.times, s.peers = append(s.times, time.Now()), append(s.peers, r.RemoteAddr)
	if len(s.times) <= s.refusals {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func (s *pacedServer) seen() ([]time.Time, []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.times, s.peers
}

func (s *pacedServer) connect(t *testing.T, qps float64) *Client {
	t.Helper()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubeconfig := fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]\n", server.URL)
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Connect(Options{Kubeconfig: path, Program: "test", QPS: qps})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func sendOne(ctx context.Context, c *Client, r Resource) error {
	return c.Delete(ctx, r, model.Key{Namespace: "default", Name: "x"})
}

func TestThrottledRequestWaitsAndGoesAgain(t *testing.T) {
	server := &pacedServer{refusals: 1}
	if err := sendOne(t.Context(), server.connect(t, 0), Services); err != nil {
		t.Fatal(err)
	}
	if times, _ := server.seen(); len(times) != 2 || times[1].Sub(times[0]) < time.Second {
		t.Errorf("requests came at %v, want two that are a second apart", times)
	}
}

func TestRateLimitSparesASeparateClient(t *testing.T) {
	server := &pacedServer{}
	limited := server.connect(t, 0.001) // one request, and the next long after its timeout
	separate, err := limited.Separate()
	if err != nil {
		t.Fatal(err)
	}
	if err := sendOne(t.Context(), limited, Services); err != nil {
		t.Fatal(err)
	}
	if sendOne(t.Context(), limited, Leases) == nil {
		t.Error("a request of another API group got past the limit")
	}
	for range 20 {
		if err := sendOne(t.Context(), separate, Leases); err != nil {
			t.Fatal(err)
		}
	}
	if _, peers := server.seen(); len(peers) != 21 || peers[0] == peers[1] {
		t.Errorf("requests came from %v, want 21, and the first on a connection of its own", peers)
	}
}
