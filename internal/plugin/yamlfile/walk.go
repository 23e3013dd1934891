package yamlfile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/herald-lb/herald/internal/config"
)

// walker turns a document's nodes into values for encoding/json, leaving out with a
// Diagnostic whatever does not fit the type. No Diagnostic quotes a value: it may be a password.
type walker struct {
	*Document
	root reflect.Type
	// plain is set for YAML that does not go by way of kubectl and the API server. Text is then
	// taken as it was typed, so that a password such as 0123 needs no quotes.
	plain bool
}

// Decode fills in a struct, by its JSON names, from plain YAML. What does not fit becomes a Diagnostic.
func Decode[T any](f *File, n *yaml.Node) (out T) {
	walker{&Document{file: f, lines: map[string]int{"": n.Line}}, reflect.TypeFor[T](), true}.decode(n, &out)
	return out
}

// decode returns the size of the document as JSON.
func (w walker) decode(n *yaml.Node, into any) (size int, ok bool) {
	data, err := json.Marshal(w.value(n, w.root, ""))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		w.report(config.Error, "", "cannot be read: %v", err)
	}
	return len(data), err == nil && !w.file.full()
}

// serverOwned are fields in the output of kubectl get that applying it does not set.
var serverOwned = []string{"status", "metadata.managedFields", "metadata.creationTimestamp", "metadata.uid"}

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// value returns nil for a node that is empty or does not fit.
func (w walker) value(n *yaml.Node, t reflect.Type, path string) any {
	t = concrete(t)
	if isNull(n) || slices.Contains(serverOwned, path) || w.file.full() {
		return nil
	}
	switch {
	case n.Kind == yaml.MappingNode && n.Style == yaml.FlowStyle && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode: // {{ .Values.x }}
		w.report(config.Error, path, "%s", templateAdvice)
		return nil
	case reflect.PointerTo(t).Implements(unmarshaler): // a time, or a port's name or number
		if number, ok := integer(n); ok {
			return number
		}
		return n.Value
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return w.mapping(n, t, path)
	case t == reflect.TypeFor[[]byte]():
		if _, err := base64.StdEncoding.DecodeString(n.Value); err != nil {
			w.report(config.Error, path, "is not base64; put plain text under stringData")
			return nil
		}
		return n.Value
	case t.Kind() == reflect.Slice:
		return w.sequence(n, t, path)
	default:
		return w.scalar(n, t, path)
	}
}

func (w walker) mapping(n *yaml.Node, t reflect.Type, path string) any {
	if n.Kind != yaml.MappingNode {
		w.report(config.Error, path, `must hold "key: value" lines, indented under it, with a space after each colon and no dash`)
		return nil
	}
	out, known := map[string]any{}, fields(t)
	for _, p := range Pairs(n) {
		if w.file.full() {
			break
		}
		name := p.Key.Value
		at, valueType := strings.TrimPrefix(path+"."+name, "."), known[name]
		if t.Kind() == reflect.Map {
			at, valueType = path+"["+name+"]", t.Elem()
		}
		_, repeated := out[name]
		if repeated && p.Merged {
			continue
		}
		w.lines[at] = p.Key.Line
		switch {
		case repeated:
			w.report(config.Error, at, "appears twice; keep one")
		case valueType == nil:
			w.report(config.Error, at, "is not a field here%s", w.hint(name, known))
		default:
			out[name] = w.value(p.Value, valueType, at)
		}
	}
	maps.DeleteFunc(out, func(_ string, v any) bool { return v == nil && t.Kind() == reflect.Struct })
	return out
}

func (w walker) sequence(n *yaml.Node, t reflect.Type, path string) any {
	if n.Kind != yaml.SequenceNode {
		w.report(config.Error, path, `must be a list; put each item on a line of its own that starts with "- "`)
		if n.Kind == yaml.ScalarNode && t.Elem().Kind() != reflect.String {
			return nil
		}
		// Reading it as a list of one spares the user complaints that the field is empty.
		n = &yaml.Node{Content: []*yaml.Node{n}}
	}
	out := make([]any, 0, len(n.Content))
	for i, item := range n.Content {
		if w.file.full() {
			break
		}
		at := fmt.Sprintf("%s[%d]", path, i)
		w.lines[at] = item.Line
		if isNull(item) && w.plain {
			continue
		} else if isNull(item) {
			w.report(config.Error, at, "is empty; remove the dash")
		}
		out = append(out, w.value(item, t.Elem(), at))
	}
	return out
}

func (w walker) scalar(n *yaml.Node, t reflect.Type, path string) any {
	truth, isBool := boolean(n)
	switch t.Kind() {
	case reflect.String:
		if n.Kind != yaml.ScalarNode {
			w.report(config.Error, path, "must be one piece of text; check the indentation, and put text that holds a colon or brackets in quotes")
			return nil
		}
		if w.plain && strings.ContainsRune(n.Value, unicode.ReplacementChar) {
			w.report(config.Error, path, "is not in UTF-8; save the file as UTF-8")
		} else if !w.plain && (isBool || n.ShortTag() == "!!int" || n.ShortTag() == "!!float") {
			w.report(config.Error, path, "must be text, but YAML reads it as a number or a truth value; put it in quotes")
		}
		return n.Value
	case reflect.Bool:
		if !isBool {
			w.report(config.Error, path, "must be true or false, without quotes")
		}
		return truth
	default:
		number, ok := integer(n)
		if !ok || n.Decode(reflect.New(t).Interface()) != nil {
			w.report(config.Error, path, "must be a whole number in the field's range, without quotes or a unit")
			return nil
		}
		return number
	}
}

// boolean follows kubectl, which reads YAML 1.1.
func boolean(n *yaml.Node) (value, ok bool) {
	if n.Kind != yaml.ScalarNode || n.Style != 0 && n.ShortTag() != "!!bool" {
		return false, false
	}
	switch n.Value {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
		return false, true
	}
	return false, false
}

func integer(n *yaml.Node) (int64, bool) {
	var f float64
	if n.Kind != yaml.ScalarNode || n.Decode(&f) != nil || f != math.Trunc(f) || math.Abs(f) > 1<<53 {
		return 0, false
	}
	return int64(f), true
}

// concrete looks through a pointer.
func concrete(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// fields returns the fields of a struct by their JSON names, and nothing for any other type.
func fields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	cached, _ := fieldCache.Load(t)
	if out, ok := cached.(map[string]reflect.Type); ok {
		return out
	}
	out := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			out[name] = field.Type
		} else if field.Anonymous {
			maps.Copy(out, fields(field.Type))
		}
	}
	fieldCache.Store(t, out)
	return out
}

var fieldCache sync.Map

// hint says what an unknown field may have been meant as.
func (w walker) hint(name string, known map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(known))
	guess := config.DidYouMean(name, names)
	// A singular for a plural, or the reverse, is likelier than a field of that name from far away.
	if known[name+"s"] != nil || known[strings.TrimSuffix(name, "s")] != nil {
		return guess
	}
	if homes := homesOf(name, w.root); len(homes) > 0 {
		return "; check its indentation: it belongs " + strings.Join(homes, " or ")
	}
	if newest := kinds[w.Kind]; newest != nil && len(homesOf(name, newest)) > 0 {
		return "; it needs apiVersion " + config.Kind(w.Kind).APIVersion()
	}
	if w.Kind == string(config.KindPool) && (name == "protocol" || name == "bgpAdvertisements") {
		return "; remove it, and announce the pool with an L2Advertisement or a BGPAdvertisement"
	}
	if guess != "" || len(names) > 10 {
		return guess
	}
	return "; the fields are " + strings.Join(names, ", ")
}

// homesOf lists the shallowest places in a type that have a field of that name.
func homesOf(name string, root reflect.Type) []string {
	var homes []string
	for level := map[string]reflect.Type{"": root}; len(level) > 0 && len(homes) == 0; {
		next := map[string]reflect.Type{}
		for path, t := range level {
			for field, inner := range fields(t) {
				at := strings.TrimPrefix(path+"."+field, ".")
				if inner = concrete(inner); inner.Kind() == reflect.Slice {
					inner = inner.Elem()
				}
				if !slices.Contains(serverOwned, at) && at != "metadata.ownerReferences" {
					next[at] = inner
				}
				if field == name && path == "" {
					homes = append(homes, "at the top level")
				} else if field == name {
					homes = append(homes, "under "+path)
				}
			}
		}
		level = next
	}
	slices.Sort(homes)
	return homes
}
