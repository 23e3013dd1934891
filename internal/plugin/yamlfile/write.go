package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// MarshalJSON is json.MarshalIndent with a final newline, and with escapes for all that a terminal would act on or hide.
func MarshalJSON(v any) ([]byte, error) {
	data, err := json.MarshalIndent(v, "", "  ")
	return []byte(escape(string(data), jsonEscape) + "\n"), err
}

// Marshal writes as YAML what MarshalJSON writes as JSON.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := kjson.Unmarshal(data, &tree); err != nil { // it keeps integers exact
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(quoteUnprintable(tree)); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return []byte(escape(out.String(), yamlEscape)), err
}

// quoted is written in double quotes, the one style of YAML that has escapes.
type quoted string

func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}

func quoteUnprintable(tree any) any {
	switch v := tree.(type) {
	case string:
		// The encoder gets a block that starts with white space wrong, and leaves the merge key bare.
		if strings.ContainsFunc(v, unprintable) || strings.TrimLeft(v, " \n") != v || v == "<<" {
			return quoted(v)
		}
	case []any:
		for i := range v {
			v[i] = quoteUnprintable(v[i])
		}
	case map[string]any:
		out := make(map[any]any, len(v))
		for key, value := range v {
			out[quoteUnprintable(key)] = quoteUnprintable(value)
		}
		return out
	}
	return tree
}

func unprintable(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }

// escape rewrites the unprintable characters of a text that has them only in double quotes, tabs aside.
func escape(text string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\t' && unprintable(r) {
			b.WriteString(spell(r))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func jsonEscape(r rune) (text string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		text += fmt.Sprintf(`\u%04x`, unit)
	}
	return text
}

func yamlEscape(r rune) string {
	if r > 0xffff {
		return fmt.Sprintf(`\U%08x`, r)
	}
	return jsonEscape(r)
}
