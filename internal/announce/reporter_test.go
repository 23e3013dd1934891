package announce

import (
	"testing"
	"time"
)

func TestLongReportsAreWrittenLessOften(t *testing.T) {
	for size, want := range map[int]time.Duration{
		0:        time.Second,
		8 << 10:  time.Second,
		24 << 10: 3 * time.Second,
		1 << 20:  6 * time.Second,
	} {
		if got := reportInterval(size); got != want {
			t.Errorf("a report of %d bytes waits %v, want %v", size, got, want)
		}
	}
}
