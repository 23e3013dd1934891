package assign

import (
	"slices"
	"testing"
	"time"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/model"
)

func decision(message string) allocator.Decision {
	return allocator.Decision{Service: &model.Service{Key: model.Key{Name: "web"}}, Condition: model.Condition{Message: message}}
}

func TestBackOffFromARival(t *testing.T) {
	f, now, same := newFights(), time.Unix(0, 0), decision("same")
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

func TestWhatIsNoFight(t *testing.T) {
	for name, c := range map[string]struct {
		every    time.Duration
		messages []string
	}{
		"an owner who edits back and forth":     {time.Second, []string{"a", "b"}},
		"a tool that replaces it now and again": {5 * time.Minute, []string{"a"}},
	} {
		f, now := newFights(), time.Unix(0, 0)
		for i := range 20 {
			d := decision(c.messages[i%len(c.messages)])
			if f.wrote(d, now); f.blocking(d, now) != nil {
				t.Fatalf("%s: write %d starts a back-off", name, i)
			}
			now = now.Add(c.every)
		}
	}
}
