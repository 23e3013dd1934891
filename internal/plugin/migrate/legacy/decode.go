package legacy

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/plugin/yamlfile"
)

// maxFaults is the number of errors at which reading stops.
const maxFaults = 100

type faults []error

func (f *faults) addf(format string, args ...any) {
	if len(*f) < maxFaults {
		*f = append(*f, errors.New(yamlfile.Clip(fmt.Sprintf(format, args...))))
	}
}

func (f faults) join() error {
	if len(f) == maxFaults {
		f = append(f, fmt.Errorf("reading stopped at the limit of %d errors", maxFaults))
	}
	return errors.Join(f...)
}

// decoder fills in the old format. The YAML library's own decoder compares each key of a mapping
// with every other, and its errors speak of Go types and quote values, which may be passwords.
type decoder struct{ faults faults }

func (d *decoder) decode(n *yaml.Node, out reflect.Value, path string) {
	fail := func(problem string) {
		d.faults.addf("line %d: %s %s", n.Line, cmp.Or(path, "the configuration"), problem)
	}
	switch kind := out.Kind(); {
	case yamlfile.IsNull(n) || len(d.faults) == maxFaults:
	case kind == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(n, out.Elem(), path)
	case kind == reflect.Struct || kind == reflect.Map:
		if n.Kind != yaml.MappingNode {
			fail(`must hold "key: value" lines, with a space after each colon`)
		}
		d.mapping(n, out, path)
	case kind == reflect.Slice && n.Kind != yaml.SequenceNode:
		fail(`must be a list; start each item with "- "`)
	case kind == reflect.Slice:
		for i, item := range n.Content {
			if !yamlfile.IsNull(item) && len(d.faults) < maxFaults {
				out.Set(reflect.Append(out, reflect.Zero(out.Type().Elem())))
				d.decode(item, out.Index(out.Len()-1), fmt.Sprintf("%s[%d]", path, i))
			}
		}
	case strings.ContainsRune(n.Value, unicode.ReplacementChar):
		fail("is not in UTF-8; save the file as UTF-8")
	case n.Kind == yaml.ScalarNode && n.Decode(out.Addr().Interface()) == nil:
	case kind == reflect.String:
		fail("must be one piece of text; put it in quotes")
	case kind == reflect.Bool:
		fail("must be true or false, without quotes")
	default:
		fail("must be a whole number in the field's range, without quotes or a unit")
	}
}

func (d *decoder) mapping(n *yaml.Node, out reflect.Value, path string) {
	var keys []string
	fields := map[string]reflect.Value{}
	if out.Kind() == reflect.Map {
		out.Set(reflect.MakeMap(out.Type()))
	} else {
		for field, value := range out.Fields() {
			key := field.Tag.Get("yaml")
			keys, fields[key] = append(keys, key), value
		}
	}
	seen := map[string]bool{}
	for _, p := range yamlfile.Pairs(n) {
		key := p.Key.Value
		at := strings.TrimPrefix(path+"."+key, ".")
		switch {
		case len(d.faults) == maxFaults:
			return
		case seen[key] && p.Merged:
		case seen[key]:
			d.faults.addf("line %d: %q appears twice; keep one", p.Key.Line, at)
		case out.Kind() == reflect.Map:
			value := reflect.New(out.Type().Elem()).Elem()
			d.decode(p.Value, value, at)
			out.SetMapIndex(reflect.ValueOf(key), value)
		case fields[key].IsValid():
			d.decode(p.Value, fields[key], at)
		default:
			d.faults.addf("line %d: %s has no key %q%s", p.Key.Line, cmp.Or(path, "the configuration"), key,
				cmp.Or(config.DidYouMean(key, keys), "; check its indentation: the keys here are "+strings.Join(keys, ", ")))
		}
		seen[key] = true
	}
}
