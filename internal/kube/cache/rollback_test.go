package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// apiServer serves Namespaces from memory. Like the real one, it answers lists from etcd,
// and its open watches know nothing of a restore.
type apiServer struct {
	mu       sync.Mutex
	stored   map[string]int // each object's revision
	revision int
	watches  []*io.PipeWriter
	stale    bool
	lists    int // of all objects
}

func namespace(name string, revision int) corev1.Namespace {
	return corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(revision)},
	}
}

func (s *apiServer) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	if r.URL.Query().Has("watch") {
		out, in := io.Pipe()
		response.Body, s.watches = out, append(s.watches, in)
		return response, nil
	}
	list := corev1.NamespaceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
	list.ResourceVersion = strconv.Itoa(s.revision)
	only, named := strings.CutPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")
	if !named {
		s.lists++
	}
	for name, revision := range s.stored {
		if !named || name == only {
			list.Items = append(list.Items, namespace(name, revision))
		}
	}
	raw, err := json.Marshal(list)
	response.Body = io.NopCloser(bytes.NewReader(raw))
	return response, err
}

func (s *apiServer) do(f func()) {
	s.mu.Lock()
	f()
	s.mu.Unlock()
	time.Sleep(time.Millisecond)
}

func (s *apiServer) write(kind, name string) {
	s.do(func() {
		s.revision++
		if s.stored[name] = s.revision; kind == "DELETED" {
			delete(s.stored, name)
		}
		for _, w := range s.watches {
			if !s.stale {
				_ = json.NewEncoder(w).Encode(map[string]any{"type": kind, "object": namespace(name, s.revision)})
			}
		}
	})
}

func (s *apiServer) restart() {
	s.do(func() {
		for _, w := range s.watches {
			_ = w.Close()
		}
		s.watches, s.stale = nil, false
	})
}

func TestRollback(t *testing.T) {
	for name, c := range map[string]struct {
		restoreAt int // the revision when the caches next ask; 0 for no restore
		restart   bool
	}{
		"restart alone":                      {0, true},
		"restore and restart":                {1, true},
		"restore, and the revision is past":  {500, true},
		"restore under a running server":     {1, false},
		"the same, and the revision is past": {500, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &apiServer{stored: map[string]int{"old": 1}, revision: 1}
				api, err := client.NewClient(&rest.Config{Host: "http://127.0.0.1", Transport: s})
				if err != nil {
					t.Fatal(err)
				}
				f := NewFactory(api)
				first, second := NewNamespaces(f), NewNamespaces(f)
				go RunAll(t.Context(), first, second)
				var starts atomic.Int32
				go func() {
					_ = f.RestartOnRollback(func(ctx context.Context) error { starts.Add(1); <-ctx.Done(); return nil })(t.Context())
				}()
				want := func(when string, after time.Duration) {
					t.Helper()
					time.Sleep(after)
					synctest.Wait()
					for _, cache := range []*Cache[model.Namespace]{first, second} {
						var got []string
						for _, n := range cache.All() {
							got = append(got, n.Name)
						}
						if slices.Sort(got); !slices.Equal(got, slices.Sorted(maps.Keys(s.stored))) {
							t.Fatalf("%s: the cache has %v, and etcd %v", when, got, s.stored)
						}
					}
				}
				want("at first", time.Second)
				s.write("ADDED", "ghost")
				s.write("DELETED", "old")
				want("before the restore", time.Minute)

				wantStarts := int32(1)
				if c.restoreAt != 0 {
					s.do(func() { s.stored, s.revision, s.stale = map[string]int{"old": 1}, c.restoreAt, true })
					wantStarts = 2
				}
				if c.restart {
					s.restart()
				}
				want("after the restore", 15*time.Second)
				s.write("ADDED", "new")
				want("after a new write", 3*pollInterval)

				s.restart()
				want("after the last restart", 15*time.Second)
				s.do(func() { s.lists = 0 })
				s.write("DELETED", "new")
				want("by the watch", 0)
				want("at rest", time.Minute)
				if s.lists != 0 || starts.Load() != wantStarts {
					t.Errorf("%d lists at rest and %d starts of the task, want none and %d", s.lists, starts.Load(), wantStarts)
				}
			})
		})
	}
}
