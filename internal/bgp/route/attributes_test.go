package route

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestParseCommunity(t *testing.T) {
	for text, want := range map[string]string{
		"64512:100":            "64512:100",
		"1 : 02\n":             "1:2",
		"Large:4200000000:1:2": "large:4200000000:1:2",
		"NO_EXPORT":            "65535:65281",
		"blackhole":            "65535:666",
		"1:2:3":                `community "1:2:3": write a large community as large:1:2:3`,
		"70000:1":              "such as large:70000:0:1",
		"large:1:2":            "want a form such as",
		"1:2:3:4":              "want a form such as",
		"-1:2":                 "want a form such as",
		"":                     "want a form such as",
	} {
		c, err := ParseCommunity(text)
		if err == nil && c.String() != want || err != nil && (!strings.Contains(want, " ") || !strings.Contains(err.Error(), want)) {
			t.Errorf("ParseCommunity(%q) = %v, %v; want %s", text, c, err, want)
		}
	}
}

func FuzzCommunity(f *testing.F) {
	f.Add("1:2")
	f.Add("large:1:2:3")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := ParseCommunity(text); err == nil {
			if again, err := ParseCommunity(c.String()); err != nil || again != c {
				t.Fatalf("%q prints as %s, which reads as %v, %v", text, c, again, err)
			}
		}
	})
}

func TestMerge(t *testing.T) {
	a := NewAttributes(Path{LocalPref: 50, Communities: []Community{Large(1, 1, 1), Standard(2, 2)}, HasMED: true, MED: 9, Prepend: 2})
	b := NewAttributes(Path{LocalPref: 70, Communities: []Community{Standard(2, 2), Standard(1, 1)}, HasMED: true, MED: 4}).WithWeight(3)
	const want = "local preference 70, MED 4, prepend 2, weight 3, communities [1:1 2:2 large:1:1:1]"
	if got := a.Merge(b).String(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func anyAttributes() *rapid.Generator[Attributes] {
	return rapid.Custom(func(t *rapid.T) Attributes {
		small := rapid.Uint32Range(0, 2)
		return NewAttributes(Path{
			LocalPref: small.Draw(t, "localPref"), MED: small.Draw(t, "MED"), HasMED: rapid.Bool().Draw(t, "hasMED"),
			Prepend: uint8(small.Draw(t, "prepend")), Weight: small.Draw(t, "weight"),
			Communities: rapid.SliceOfN(rapid.SampledFrom([]Community{Standard(1, 1), Standard(1, 2), Large(1, 1, 0)}), 0, 3).Draw(t, "communities"),
		})
	})
}

func TestMergeIgnoresOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := anyAttributes().Draw(t, "a"), anyAttributes().Draw(t, "b"), anyAttributes().Draw(t, "c")
		if x, y := a.Merge(b).Merge(c), c.Merge(a).Merge(b).Merge(a); x != y {
			t.Fatalf("%s differs from %s", x, y)
		}
	})
}

func TestPasswordIsNeverPrinted(t *testing.T) {
	p := Peer{Password: "hunter2"}
	encoded, err := json.Marshal(p)
	if text := fmt.Sprintf("%v %+v %#v %s", p, p, p, encoded); err != nil || strings.Contains(text, "hunter2") {
		t.Errorf("got %s, %v", text, err)
	}
}
