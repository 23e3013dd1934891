package status

import (
	"context"
	"slices"
	"time"

	"github.com/herald-lb/herald/internal/kube/cache"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/placement"
	"github.com/herald-lb/herald/internal/reachability"
)

// viewPause lets a burst of reports cost one refresh.
const viewPause = 20 * time.Millisecond

// view is what Services are judged against.
type view struct {
	judge reachability.Judge
	nodes []*model.Node
	// troubled has each Service whose last reason was not Announced, and whether it needs
	// speakers. Its verdict may change without any of its addresses being mentioned.
	troubled map[model.Key]bool
	// doubted has, for each Service whose bad news is being held back, when it first came up.
	doubted map[model.Key]time.Time
}

func newView() view {
	return view{troubled: map[model.Key]bool{}, doubted: map[model.Key]time.Time{}}
}

// services is the term's side of verdict.Services.
type services struct {
	*model.AddressIndex

	endpoints *cache.Endpoints
}

func (s services) EndpointsOf(key model.Key) model.Endpoints { return s.endpoints.Of(key) }

func (t *term) keepView(ctx context.Context) {
	for {
		// No watch tells when a restart has taken too long.
		var recheck <-chan time.Time
		if slices.ContainsFunc(t.judge().Speakers.All(), func(s *reachability.Speaker) bool { return s.State == reachability.StateRestarting }) {
			recheck = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-t.viewWake:
		case <-recheck:
		}
		t.refresh(time.Now())
		time.Sleep(viewPause)
	}
}

// judge returns the present inputs. Only the holder of t.mu may use its Placer.
func (t *term) judge() reachability.Judge {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.view.judge
}

// refresh brings the view up to date and queues the Services whose verdict may have changed.
func (t *term) refresh(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.choresWake.Raise()

	old := t.view.judge
	nodesChanged, misplacedChanged := t.nodesChanged.Lower(), t.misplacedChanged.Lower()
	if nodesChanged {
		t.view.nodes = t.Nodes.All()
	}
	next := reachability.Judge{
		Namespace: t.Namespace,
		Config:    t.Config.Current(),
		Placer:    old.Placer,
		Speakers:  reachability.NewSpeakers(t.mirrors.reports.All(), t.view.nodes, t.mirrors.pods.All(), now),
		Services:  services{t.index, t.mirrors.endpoints},
		Misplaced: old.Misplaced,
	}
	if misplacedChanged {
		next.Misplaced = t.mirrors.allMisplaced()
	}
	if old.Placer == nil || next.Config != old.Config || nodesChanged || !slices.Equal(ignoringExclusion(old.Speakers), ignoringExclusion(next.Speakers)) {
		next.Placer = placement.New(next.Config, t.view.nodes, next.Speakers.IgnoresExclusion)
	}
	t.view.judge = next
	if old.Placer == nil {
		return // subscribing has queued every Service
	}

	change := reachability.Changed(old.Speakers, next.Speakers)
	t.enqueueAt(t.index.Within(change.Addresses))
	t.enqueueAt(t.index.Within(reachability.ChangedAggregates(next.Config, old.Speakers, next.Speakers)))
	if next.Placer != old.Placer {
		t.enqueueAt(t.index.Within(placement.Changed(old.Placer, next.Placer)))
	}
	// A message that says what to change may point at a bad or misplaced object.
	rewording := misplacedChanged || !slices.Equal(next.Config.Faults, old.Config.Faults)
	if rewording || change.Obstacles || next.Config != old.Config {
		for key, needsSpeakers := range t.view.troubled {
			if rewording || needsSpeakers {
				t.queue.Add(key)
			}
		}
	}
}

func ignoringExclusion(speakers *reachability.Speakers) []string {
	var nodes []string
	for _, s := range speakers.All() {
		if s.Status.IgnoresExcludeLabel {
			nodes = append(nodes, s.Node)
		}
	}
	return nodes
}
