package speaker

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

const (
	// fieldManager is what the API server calls a speaker, after its user agent.
	fieldManager = "herald-speaker"
	// restartOverlap is how long two speakers on one machine may be a restart, one still ending.
	restartOverlap = 10 * time.Second
	// duplicateTurn is how long each of two speakers leaves the other's report standing, once it
	// names the fault. Taking turns is the only way to learn that the other has been killed.
	duplicateTurn = 30 * time.Second
)

// process identifies the speaker that a report is from.
type process struct {
	started     int64
	bootID, pod string
}

func processOf(s *heraldv1.SpeakerStatus) process {
	return process{s.StartedAt.Unix(), s.BootID, s.Pod}
}

// writtenBySpeaker is false if another client, such as kubectl, has changed whom a report is from.
func writtenBySpeaker(s *heraldv1.Speaker) bool {
	return !slices.ContainsFunc(s.ManagedFields, func(m metav1.ManagedFieldsEntry) bool {
		return m.Manager != fieldManager && m.FieldsV1 != nil && bytes.Contains(m.FieldsV1.GetRawBytes(), []byte(`"f:startedAt"`))
	})
}

// duplicate is another speaker that writes this node's report. The zero value is none.
type duplicate struct {
	process

	first    time.Time // when it first overwrote ours
	answered time.Time // when ours last replaced its report; zero while its report stands
	due      time.Time // ours is not written before
	certain  bool      // it is no predecessor's last write
}

// overwrote notes that the stored report is another speaker's.
func (d *duplicate) overwrote(theirs *heraldv1.SpeakerStatus, own process, now time.Time) {
	other := processOf(theirs)
	switch {
	case theirs.State != heraldv1.SpeakerRunning:
		*d = duplicate{}
	case d.first.IsZero():
		*d = duplicate{process: other, first: now}
	case !d.answered.IsZero():
		d.certain = d.certain || other == d.process && (other.bootID != own.bootID || now.Sub(d.first) >= restartOverlap)
		told := slices.ContainsFunc(theirs.Problems, func(p heraldv1.Problem) bool { return p.Reason == heraldv1.ProblemDuplicateSpeaker })
		wait := restartOverlap / 2
		if told {
			wait = duplicateTurn
		} else if d.certain {
			wait = 0
		}
		d.process, d.answered, d.due = other, time.Time{}, now.Add(wait)
	}
}

// wrote notes that our report is stored.
func (d *duplicate) wrote(now time.Time) {
	if !d.first.IsZero() && d.answered.IsZero() {
		d.answered = now
	}
}

// expire forgets a speaker that has missed its turn.
func (d *duplicate) expire(now time.Time) {
	if !d.answered.IsZero() && now.Sub(d.answered) > duplicateTurn+restartOverlap {
		*d = duplicate{}
	}
}

// problem reads the same from both speakers, so that their turns rewrite no condition.
func (d *duplicate) problem(node string, own process) heraldv1.Problem {
	names := []string{own.String(), d.String()}
	slices.Sort(names)
	return heraldv1.Problem{Reason: heraldv1.ProblemDuplicateSpeaker, Message: fmt.Sprintf(
		"two speakers run under the node name %s (%s and %s); give each the --node-name of its own node, or stop one", node, names[0], names[1])}
}

func (p process) String() string {
	if p.pod != "" {
		return "pod " + p.pod
	}
	return fmt.Sprintf("one started at %s with boot ID %s", time.Unix(p.started, 0).UTC().Format(time.RFC3339), cmp.Or(p.bootID, "unknown"))
}
