package assign

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"k8s.io/client-go/rest"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/kube/client"
	"github.com/herald-lb/herald/internal/model"
)

func decision(message string) allocator.Decision {
	return allocator.Decision{Service: &model.Service{Key: model.Key{Name: "web"}}, Condition: model.Condition{Message: message}}
}

func TestBackOffFromARival(t *testing.T) {
	f, now, same := newRivalDetector(), time.Unix(0, 0), decision("same")
	var pauses []int
	for range 11 {
		f.wrote(same, now)
		pause := time.Duration(0)
		if r := f.blocking(same, now); r != nil {
			pause = r.quietUntil.Sub(now)
		}
		pauses, now = append(pauses, int(pause.Seconds())), now.Add(pause+time.Second)
	}
	if want := []int{0, 0, 0, 15, 30, 60, 120, 240, 480, 480, 480}; !slices.Equal(pauses, want) {
		t.Errorf("pauses = %v s, want %v", pauses, want)
	}
	f.wrote(same, now)
	if f.blocking(decision("after an edit"), now) != nil {
		t.Error("the owner's edit waits for the rival")
	}
}

func TestWhatIsNoRival(t *testing.T) {
	for name, c := range map[string]struct {
		every    time.Duration
		messages []string
	}{
		"an owner who edits back and forth":     {time.Second, []string{"a", "b"}},
		"a tool that replaces it now and again": {5 * time.Minute, []string{"a"}},
	} {
		f, now := newRivalDetector(), time.Unix(0, 0)
		for i := range 20 {
			d := decision(c.messages[i%len(c.messages)])
			if f.wrote(d, now); f.blocking(d, now) != nil {
				t.Fatalf("%s: write %d starts a back-off", name, i)
			}
			now = now.Add(c.every)
		}
	}
}

// A rival's next write can start a second decision while the first one's reply is still on its way.
func TestTwoWritersNameARivalOnce(t *testing.T) {
	const both = 2
	var arrived sync.WaitGroup
	arrived.Add(both)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived.Done()
		arrived.Wait()
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Service", "metadata": {"resourceVersion": "2"}}`)
	}))
	defer server.Close()
	client, err := client.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.WarnLevel)
	log, registry := zap.New(core), prometheus.NewRegistry()
	leader := &leader{detector: newRivalDetector(), Loop: New(Options{
		Client: client, Services: &cache.Cache[model.Service]{}, Events: kube.NewRecorder(client, log, registry), Log: log, Registerer: registry,
	})}
	leader.work = sync.NewCond(&leader.mu)

	d := decision("same")
	d.Service.Namespace, d.Service.ResourceVersion, d.Service.ForeignIngress = "default", "1", true
	for range 1 + rewritesAllowed {
		leader.detector.wrote(d, time.Now().Add(time.Hour)) // so that the back-off outlasts any stall of this test
	}
	var writing sync.WaitGroup
	for range both {
		writing.Go(func() {
			if yielded, err := leader.yieldToRival(t.Context(), d); !yielded || err != nil {
				t.Errorf("yielded = %t, with the error %v", yielded, err)
			}
		})
	}
	writing.Wait()
	if got := logs.FilterMessage("backing off from a rival").Len(); got != 1 {
		t.Errorf("the rival was named %d times, want once", got)
	}
}
