package speaker

import (
	"testing"
	"time"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
)

// takeTurns has two speakers answer each other's reports for a time. It returns how many were written.
func takeTurns(bootIDs [2]string, period time.Duration) (seen [2]duplicate, writes int, now time.Time) {
	now = time.Unix(1, 0)
	for i, end := 0, now.Add(period); now.Before(end); i = 1 - i {
		report := &heraldv1.SpeakerStatus{State: heraldv1.SpeakerRunning, BootID: bootIDs[i], Pod: string(rune('a' + i))}
		if seen[i].certain {
			report.Problems = []heraldv1.Problem{{Reason: heraldv1.ProblemDuplicateSpeaker}}
		}
		writes++
		seen[i].wrote(now)
		other := &seen[1-i]
		other.overwrote(report, process{bootID: bootIDs[1-i]}, now)
		if now = now.Add(reportDelay); other.due.After(now) {
			now = other.due
		}
	}
	return seen, writes, now
}

func TestTwoSpeakersAreNamedWithoutAFight(t *testing.T) {
	for name, c := range map[string]struct {
		bootIDs [2]string
		period  time.Duration
		named   bool
	}{
		"two machines":               {[2]string{"1", "2"}, time.Second, true},
		"a restart that overlaps":    {[2]string{"1", "1"}, restartOverlap - time.Second, false},
		"one machine, for some time": {[2]string{"1", "1"}, 10 * time.Minute, true},
	} {
		seen, writes, now := takeTurns(c.bootIDs, c.period)
		if named := seen[0].certain || seen[1].certain; named != c.named {
			t.Errorf("%s: named: %t, want %t", name, named, c.named)
		}
		if limit := 6 + int(c.period/duplicateTurn); writes > limit {
			t.Errorf("%s: %d writes, want at most %d", name, writes, limit)
		}
		seen[1].wrote(now)
		if seen[1].expire(now.Add(time.Minute)); seen[1].certain {
			t.Errorf("%s: a speaker that was killed is not forgotten", name)
		}
	}
}
