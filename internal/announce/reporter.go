package announce

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/version"
)

const (
	// reportDelay lets the changes that one event causes go into one write.
	reportDelay = 50 * time.Millisecond
	// reportInterval is the time between writes once reportBurst of them have followed each other.
	reportInterval = time.Second
	reportBurst    = 3
	// recheckInterval is how often the kernel's settings, which give no notice, are read again.
	recheckInterval = 10 * time.Second
	// farewellTimeout bounds the last write, so that an absent API server delays no shutdown.
	farewellTimeout = 2 * time.Second

	bootIDFile   = "/proc/sys/kernel/random/boot_id"
	fieldManager = "herald-speaker"
)

// reporter keeps this node's Speaker report current. Nothing waits for it.
type reporter struct {
	loop     *Loop
	identity heraldv1.SpeakerStatus // the fields that last as long as the process
	changed  kube.Signal
	deleted  kube.Signal

	written stored // zero if it is not known
}

// stored is the report that the API server holds.
type stored struct {
	body   []byte
	status heraldv1.SpeakerStatus
	at     time.Time
}

// mayStand reports whether the next report can wait. The API server and every speaker read
// each one whole, so a long one is rewritten less often if only its addresses have changed.
// The controller waits longer for an address than this can last, but not for other news.
func (s *stored) mayStand(next *heraldv1.SpeakerStatus, now time.Time) bool {
	const bytesPerSecond, maxSeconds = 8 << 10, 5
	lasts := time.Duration(min(len(s.body)/bytesPerSecond, maxSeconds)) * time.Second
	return now.Sub(s.at) < lasts && reflect.DeepEqual(withoutAddresses(s.status), withoutAddresses(*next))
}

func withoutAddresses(s heraldv1.SpeakerStatus) heraldv1.SpeakerStatus {
	s.Routed, s.Interfaces, s.Peers = nil, slices.Clone(s.Interfaces), slices.Clone(s.Peers)
	for i := range s.Interfaces {
		s.Interfaces[i].Held = nil
	}
	for i := range s.Peers {
		s.Peers[i].Routes = 0
	}
	return s
}

func newReporter(l *Loop, changed kube.Signal) *reporter {
	bootID, _ := os.ReadFile(bootIDFile) // without it, a restarted speaker relies on its peers alone
	return &reporter{loop: l, changed: changed, deleted: kube.NewSignal(), identity: heraldv1.SpeakerStatus{
		Version:             version.Version,
		StartedAt:           metav1.Now(),
		BootID:              strings.TrimSpace(string(bootID)),
		Pod:                 l.Pod,
		IgnoresExcludeLabel: l.IgnoreExclusion,
	}}
}

// rewrite says that the stored report is gone.
func (r *reporter) rewrite() {
	r.deleted.Raise()
	r.changed.Raise()
}

func (r *reporter) run(ctx context.Context) {
	pace := rate.NewLimiter(rate.Every(reportInterval), reportBurst)
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	failing := false
	for kube.Sleep(ctx, max(reportDelay, pace.Reserve().Delay())) {
		r.changed.Lower()
		err := r.write(ctx, heraldv1.SpeakerRunning)
		if err != nil && !failing && ctx.Err() == nil {
			r.loop.Log.Warn("cannot write the Speaker report; announcing goes on", zap.Error(err))
		}
		if failing = err != nil; failing {
			continue
		}
		select {
		case <-r.changed:
		case <-recheck.C:
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellTimeout)
	defer cancel()
	if err := r.write(ctx, heraldv1.SpeakerStopped); err != nil {
		r.loop.Log.Warn("cannot mark the Speaker report as stopped", zap.Error(err))
	}
}

// write stores the present report, unless it is stored already or can wait.
func (r *reporter) write(ctx context.Context, state heraldv1.SpeakerState) error {
	l := r.loop
	if r.deleted.Lower() {
		r.written = stored{}
	}
	segments := l.layer2.Status()
	// Until layer 2 has settled, the last process's report is the better record. And
	// the controller removes the report of a node that does not exist.
	if !segments.Settled || !l.view.hasNode(l.Node) {
		return nil
	}
	status := r.identity
	status.State = state
	status.Interfaces = writeInterfaces(segments.Interfaces)
	status.Peers = writePeers(l.bgp.Status())
	status.Routed = heraldv1.FormatRanges(l.table.routes.addresses())
	status.Problems = problems(segments, l.links.Links(), l.view.config.Current())
	body, err := json.Marshal(heraldv1.Speaker{
		TypeMeta:   metav1.TypeMeta{APIVersion: heraldv1.GroupVersion.String(), Kind: "Speaker"},
		ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Node},
		Status:     status,
	})
	if err != nil {
		return fmt.Errorf("encoding the report: %w", err)
	}
	if bytes.Equal(body, r.written.body) {
		return nil
	}
	if r.written.mayStand(&status, time.Now()) {
		r.changed.Raise() // to look again
		return nil
	}
	r.written = stored{} // a write that fails may have been stored all the same
	if err := l.Client.Apply(ctx, kube.Speakers, l.view.key(l.Node), fieldManager, body); err != nil {
		return err
	}
	r.written = stored{body, status, time.Now()}
	return nil
}
