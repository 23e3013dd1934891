package allocator

import (
	"os"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/model"
)

// TestStoredRecord pins the record and its digest. Clusters hold these very texts, and during an
// upgrade two releases must pick the same holders from them. Add cases; never change one.
func TestStoredRecord(t *testing.T) {
	v4, v6 := addrs("192.0.2.1")[0], addrs("2001:db8::1")[0]
	udp := func(s *model.Service) {
		s.Ports = append([]model.Port{{Protocol: corev1.ProtocolUDP, Number: 53}}, s.Ports...)
	}
	for _, c := range []struct {
		text    string
		grants  []grant
		service []edit
	}{
		{`Holds 192.0.2.1 (pool a).`, []grant{{v4, "a", "", nil}}, []edit{ports(80)}},
		{`Holds 2001:db8::1 (pool a.b), 192.0.2.1 (pool c).`, []grant{{v6, "a.b", "", nil}, {v4, "c", "", nil}}, nil},
		{documentedRecord, []grant{{v4, "a", "", nil}, {v6, "c", "b", nil}}, []edit{share("k"), ports(80)}},
		{
			`Holds 192.0.2.1 (pool a), shared under key "\"x\"), y." (terms fb2b5c80).`, []grant{{v4, "a", "", nil}},
			[]edit{share(` "x"), y. `), local("app=a,tier=b"), ports(443, 80), udp},
		},
		{
			`Holds 192.0.2.1 (pool a), shared under key "` + strings.Repeat("k", 64) + `..." (terms dfded7cf).`, []grant{{v4, "a", "", nil}},
			[]edit{share(strings.Repeat("k", 65)), ports(80)},
		},
	} {
		s := &model.Service{}
		for _, e := range c.service {
			e(s)
		}
		want := record{c.grants, shorten(SharingKey(s)), sharingDigest(s), nil}
		if got := want.String(); got != c.text {
			t.Errorf("written as %s, want %s", got, c.text)
		}
		for _, rest := range []string{"", " 192.0.2.9 (pool z), a note."} {
			s.Assigned = model.Condition{Status: "True", Message: c.text + rest}
			if got := readRecord(s); !reflect.DeepEqual(got, want) {
				t.Errorf("%s is read as %#v, want %#v", s.Assigned.Message, got, want)
			}
		}
	}
}

const documentedRecord = `Holds 192.0.2.1 (pool a), 2001:db8::1 (pool c, formerly b), shared under key "k" (terms db030597).`

func TestTheManualShowsTheRecord(t *testing.T) {
	page, err := os.ReadFile("../../docs/internals/state.md")
	if err != nil || !strings.Contains(string(page), documentedRecord) {
		t.Errorf("the page does not show %s (%v)", documentedRecord, err)
	}
}
