package yamlfile

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

var pieces = []string{
	"\x00", "\x1b[2J", "\x7f", "\u0085", "\u009b", "\u00a0", "\u202e", "\u2066", "\u2028", "\ufeff", "\uffff", "\U000e0041", "\U0001f600", "é",
	"\n", "\r", "\t", " ", `"`, "'", `\`, ": ", "#", "- ", "<<", "=", "~", "yes", "null", "0123", "1e3", "64512:59", "2001-01-01", "---", "a", strings.Repeat("long ", 30),
}

// roundTrip reads the output as kubectl would.
func roundTrip(t *testing.T, text string) {
	t.Helper()
	type value struct {
		Map    map[string][]string
		Number int64
	}
	want := value{map[string][]string{text: {text}}, 1<<62 + 1}
	for format, marshal := range map[string]func(any) ([]byte, error){"json": MarshalJSON, "yaml": Marshal} {
		out, err := marshal(want)
		data := out
		if err == nil && format == "yaml" {
			data, err = yaml.YAMLToJSON(out)
		}
		var got value
		if err == nil {
			err = json.Unmarshal(data, &got)
		}
		if err != nil || !cmp.Equal(want, got) || strings.ContainsFunc(string(out), unprintable) {
			t.Fatalf("%q as %s is %q, which is read as %+v, %v", text, format, out, got, err)
		}
	}
}

func TestOutputIsPrintableAndReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var text string
		for range random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		roundTrip(t, text)
	}
}

func FuzzMarshal(f *testing.F) {
	for _, piece := range pieces {
		f.Add(piece)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if utf8.ValidString(text) {
			roundTrip(t, text)
		}
	})
}
