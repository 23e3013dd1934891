package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits that Parse enforces. Those on aliases are for all the files of one Input.
const (
	maxDepth         = 200
	maxKeys          = 100_000 // of one mapping
	maxAliasedValues = 500_000
	maxAliasedBytes  = 16 << 20
)

var separator = regexp.MustCompile(`^---(\s|$)`)

// Parse visits the root of each document that is not blank, with every alias replaced by the node that
// it names. A syntax error becomes a Diagnostic, and hides no other document. The error is a limit's.
func (f *File) Parse(visit func(*yaml.Node)) error {
	start, end, firstLine, line := 0, 0, 0, 0
	for text := range strings.Lines(f.text) {
		if strings.HasPrefix(text, "---") && separator.MatchString(text) {
			if err := f.parse(f.text[start:end], firstLine, visit); err != nil {
				return err
			}
			start, firstLine = end, line
		}
		end, line = end+len(text), line+1
	}
	return f.parse(f.text[start:], firstLine, visit)
}

// parse reads a part of the file that has offset lines before it.
func (f *File) parse(text string, offset int, visit func(*yaml.Node)) error {
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		text = escape(text, yamlEscape) // JSON's strings may hold controls that YAML's may not
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); !f.full(); {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"):
			return fmt.Errorf("%s:%d: %w", f.Name, offset+1, errTooDeep)
		case err != nil:
			line, message := f.input.explain(err, text)
			f.Errorf(offset+line, "%s", message)
			return nil
		}
		e := expansion{File: f, offset: offset, sizes: map[*yaml.Node]size{}}
		if _, err := e.expand(&document, 0); err != nil {
			return err
		}
		if root := document.Content[0]; !isNull(root) {
			visit(root)
		}
	}
	return nil
}

var errTooDeep = fmt.Errorf("values are nested more than %d deep", maxDepth)

// size is that of a node with its aliases written out.
type size struct{ values, bytes, depth int }

// expansion replaces the aliases of one document. It visits each node once.
type expansion struct {
	*File
	offset int
	sizes  map[*yaml.Node]size // of the anchors that have ended
}

func (e expansion) expand(n *yaml.Node, depth int) (size, error) {
	n.Line += e.offset
	total := size{values: 1, bytes: len(n.Value) + len(n.Tag)}
	if n.Kind == yaml.AliasNode {
		var ended bool
		if total, ended = e.sizes[n.Alias]; !ended {
			return size{}, fmt.Errorf("%s:%d: an alias stands inside its own anchor, and would repeat without end; write the values out", e.Name, n.Line)
		}
		all := &e.input.aliased
		all.values, all.bytes = all.values+total.values, all.bytes+total.bytes
		if all.values > maxAliasedValues || all.bytes > maxAliasedBytes {
			return size{}, fmt.Errorf("%s:%d: aliases and merges repeat more than %d values or %d MiB, which is the limit; use fewer",
				e.Name, n.Line, maxAliasedValues, maxAliasedBytes>>20)
		}
	}
	if depth+total.depth > maxDepth {
		return size{}, fmt.Errorf("%s:%d: %w", e.Name, n.Line, errTooDeep)
	}
	if n.Kind == yaml.MappingNode && len(n.Content) > 2*maxKeys {
		return size{}, fmt.Errorf("%s:%d: this mapping has more than %d keys", e.Name, n.Line, maxKeys)
	}
	for i, child := range n.Content {
		s, err := e.expand(child, depth+1)
		if err != nil {
			return size{}, err
		}
		total = size{total.values + s.values, total.bytes + s.bytes, max(total.depth, s.depth+1)}
		if child.Kind == yaml.AliasNode {
			n.Content[i] = child.Alias
		}
	}
	if n.Anchor != "" {
		e.sizes[n] = total
	}
	return total, nil
}

// isNull reports whether a value is null, left out, or the empty node that Child returns.
func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// Pair is one key of a mapping, and its value.
type Pair struct {
	Key, Value *yaml.Node
	// Merged pairs come from "<<", and yield to an earlier pair with the same key.
	Merged bool
}

// Pairs lists a mapping's own pairs, then those that "<<" brings in. Any other node has none.
func Pairs(n *yaml.Node) []Pair { return appendPairs(nil, n, false) }

func appendPairs(pairs []Pair, n *yaml.Node, merged bool) []Pair {
	var sources []*yaml.Node
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		switch key, value := n.Content[i], n.Content[i+1]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == "!!merge" && value.Kind == yaml.MappingNode:
			sources = append(sources, value)
		default:
			pairs = append(pairs, Pair{key, value, merged})
		}
	}
	for _, source := range sources {
		pairs = appendPairs(pairs, source, true)
	}
	return pairs
}

// Child follows keys down from a mapping, and returns an empty node if one is missing.
func Child(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		pairs := Pairs(n)
		i := slices.IndexFunc(pairs, func(p Pair) bool { return p.Key.Value == key })
		if i < 0 {
			return &yaml.Node{}
		}
		n = pairs[i].Value
	}
	return n
}
