package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"sync"
	"testing"
	"testing/synctest"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

// statusStore stands in for the API server, and for the watch that feeds a statusObjects.
type statusStore struct {
	kept *statusObjects

	mu             sync.Mutex
	objects        map[string]*entry
	requests, most int
}

func (s *statusStore) RoundTrip(r *http.Request) (*http.Response, error) {
	body, name := []byte("{}"), path.Base(r.URL.Path)
	var after *entry
	if r.Method != http.MethodDelete {
		var (
			obj v1beta1.ServiceBGPStatus
			err error
		)
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
		if err = json.Unmarshal(body, &obj); err != nil {
			return nil, err
		}
		if name != "status" {
			obj.Status = v1beta1.BGPStatus{} // only the subresource takes it
		}
		name, after = obj.Name, readEntry(&obj.ObjectMeta, obj.Status.Node, obj.Status.Peers)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept.index(model.Key{}, s.objects[name], after)
	if s.objects[name] = after; after == nil {
		delete(s.objects, name)
	}
	s.requests, s.most = s.requests+1, max(s.most, len(s.objects))
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func TestBGPStatusesFillTheCapAndThenRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const services, nodes, deleted = MaxBGPStatuses / 2, 3, 100
		store := &statusStore{objects: map[string]*entry{}}
		c, err := client.NewClient(&rest.Config{Host: "http://api.invalid", Transport: store})
		if err != nil {
			t.Fatal(err)
		}
		var (
			e     cacheWaiter
			queue = workqueue.NewTyped[model.Key]()
			l     = newBGPStatuses(cache.NewFactory(c), c, "metallb-system")
			want  = map[model.Key][]entry{}
		)
		defer queue.ShutDown()
		store.kept, l.changed = l, func(service model.Key) { queue.Add(service); e.changed() }
		for i := range services {
			service := key(fmt.Sprint("s", i))
			for n := range nodes {
				want[service] = append(want[service], newEntry(fmt.Sprint(service.Name, ".", n), service, fmt.Sprint(n), []string{"tor"}))
			}
			queue.Add(service)
		}
		for range workers {
			go func() {
				for service, closed := queue.Get(); !closed; service, closed = queue.Get() {
					if !l.holds(service, want[service]) {
						if err := l.set(t.Context(), &e, service, want[service]); err != nil {
							t.Error(err)
						}
					}
					queue.Done(service)
				}
			}()
		}

		// No time passes in Wait, so a worker that sat out a timeout would leave the count short.
		check := func(when string, requests int) {
			synctest.Wait()
			lacking := 0
			for service, entries := range want {
				if len(l.of(service)) < len(entries) {
					lacking++
				}
			}
			if len(store.objects) != MaxBGPStatuses || store.most != MaxBGPStatuses || store.requests != requests || l.omissions() != lacking {
				t.Fatalf("%s: %d objects, at most %d, in %d requests, want %d; %d Services counted as omitted, want %d",
					when, len(store.objects), store.most, store.requests, requests, l.omissions(), lacking)
			}
		}
		check("at first", 2*MaxBGPStatuses)

		freed := 0
		for i := range deleted {
			service := key(fmt.Sprint("s", i))
			freed += len(l.of(service))
			delete(want, service)
		}
		for i := range deleted {
			queue.Add(key(fmt.Sprint("s", i)))
		}
		check("after deletions", 2*MaxBGPStatuses+3*freed)
	})
}
