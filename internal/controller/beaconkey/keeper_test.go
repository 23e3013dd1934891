package beaconkey

import (
	"bytes"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/layer2/beacon"
)

// settle follows the plans until there are none, and returns each state that was stored.
func settle(t *testing.T, h *history, stored *corev1.Secret) (states []*corev1.Secret, took time.Duration) {
	t.Helper()
	for range 20 {
		next, wait, err := h.plan(time.Unix(0, 0).Add(took), stored)
		switch {
		case err != nil:
			t.Fatal(err)
		case next != nil:
			stored, states = next, append(states, next)
		case wait == 0:
			return states, took
		}
		took += wait
	}
	t.Fatal("the Secret never settles")
	return nil, 0
}

func accepts(s *corev1.Secret, key []byte) bool {
	for field, value := range s.Data {
		if field != beacon.FieldCluster && bytes.Equal(value, key) {
			return true
		}
	}
	return false
}

func TestMissingSecretIsWrittenOnce(t *testing.T) {
	for name, stored := range map[string]*corev1.Secret{"absent": nil, "empty": {}} {
		if states, _ := settle(t, &history{}, stored); len(states) != 1 {
			t.Errorf("%s: %d writes, want 1", name, len(states))
		}
	}
}

func TestRotationNeverPartsSpeakersOneStepApart(t *testing.T) {
	for name, trigger := range map[string]func(*corev1.Secret) *corev1.Secret{
		"annotation": func(s *corev1.Secret) *corev1.Secret {
			s.Annotations = map[string]string{RotateAnnotation: ""}
			return s
		},
		"own key": func(s *corev1.Secret) *corev1.Secret {
			s.Data[beacon.FieldNextKey] = []byte("a key that the user chose\n")
			return s
		},
		"deletion": func(*corev1.Secret) *corev1.Secret { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			h := &history{}
			created, _ := settle(t, h, nil)
			first, edited := created[0], trigger(created[0].DeepCopy())
			states, took := settle(t, h, edited)
			before := first
			if edited != nil {
				before = edited
			}
			for i, s := range states {
				if !accepts(s, before.Data[beacon.FieldKey]) || !accepts(before, s.Data[beacon.FieldKey]) ||
					!bytes.Equal(s.Data[beacon.FieldCluster], first.Data[beacon.FieldCluster]) {
					t.Errorf("step %d parts those who have seen it from those who have not", i)
				}
				before = s
			}
			if accepts(before, first.Data[beacon.FieldKey]) || len(before.Data) != 2 || len(before.Annotations) > 0 || took != 2*overlap {
				t.Errorf("after %v: %d entries and annotations %v, want only a new key after %v", took, len(before.Data), before.Annotations, 2*overlap)
			}
		})
	}
}

func TestBadSecretIsLeftAloneAndExplained(t *testing.T) {
	stored := &corev1.Secret{Data: map[string][]byte{beacon.FieldCluster: []byte("lab"), beacon.FieldKey: []byte("hunter2")}}
	next, _, err := (&history{}).plan(time.Now(), stored)
	if next != nil || err == nil || !strings.Contains(err.Error(), `"key" has 7 bytes`) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, %v; want no write, and an error that names the entry but not its value", next, err)
	}
}

func TestAnOlderCopyBringsNoReplacedKeyBack(t *testing.T) {
	h := &history{}
	created, _ := settle(t, h, nil)
	older, edited := created[0], created[0].DeepCopy()
	edited.Annotations = map[string]string{RotateAnnotation: ""}
	settle(t, h, edited)
	if states, _ := settle(t, h, older); len(states) == 0 || accepts(states[len(states)-1], older.Data[beacon.FieldKey]) {
		t.Error("the replaced key stays in use")
	}
	if states, _ := settle(t, h, older); len(states) > 0 {
		t.Error("the keeper fights with whatever keeps putting the key back")
	}
}
