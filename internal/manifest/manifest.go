// Package manifest reads the files that people give to kubectl apply. It keeps the objects
// that concern Herald, knows the line of each field, and reports what the API server would
// refuse or silently drop.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/herald-lb/herald/internal/config"
)

// MaxSize is the size of the largest file that Read takes, in bytes.
const MaxSize = 16 << 20

// Finding is something wrong at one place in a file.
type Finding struct {
	File     string          `json:"file,omitempty"`
	Line     int             `json:"line,omitempty"`
	Severity config.Severity `json:"severity"`
	Kind     string          `json:"kind,omitempty"`
	Name     string          `json:"name,omitempty"`
	Field    string          `json:"field,omitempty"`
	Message  string          `json:"message"`
}

// File is what was read from one file.
type File struct {
	Name      string
	Documents []*Document
	Findings  []Finding
	// Others counts the objects that do not concern Herald.
	Others int

	budget int // how many more values may be visited; aliases can multiply them
}

// Empty reports whether the file holds nothing but comments and blank documents.
func (f *File) Empty() bool { return len(f.Documents)+len(f.Findings)+f.Others == 0 }

// Read reads YAML or JSON in UTF-8 or UTF-16, with any line ending, any number of documents,
// and Lists. A document that cannot be parsed does not hide the others.
func Read(name string, r io.Reader) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB; split it", name, MaxSize>>20)
	}
	f := &File{Name: name, budget: 100_000 + len(data)}
	var document strings.Builder
	start, line := 0, 0
	for text := range strings.Lines(decodeText(data)) {
		if separator.MatchString(text) {
			f.parse(document.String(), start)
			document.Reset()
			start = line
		}
		document.WriteString(text)
		line++
	}
	f.parse(document.String(), start)
	return f, nil
}

var separator = regexp.MustCompile(`^---(\s|$)`)

// Files that were joined with cat have byte order marks in the middle.
var plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

func decodeText(data []byte) string {
	encoding := unicode.UTF8
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || data[0] != 0 && data[1] == 0:
		encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}) || data[0] == 0 && data[1] != 0:
		encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	text, _ := encoding.NewDecoder().Bytes(data) // these decoders replace what they cannot read
	return plainText.Replace(string(text))
}

// parse reads a part of the file that has offset lines before it.
func (f *File) parse(text string, offset int) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var root yaml.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			line, message := explainSyntax(err, text)
			f.errorf(offset+line, "%s", message)
			return
		}
		shift(&root, offset)
		for _, node := range root.Content {
			f.object(node, "", "")
		}
	}
}

func shift(n *yaml.Node, lines int) {
	n.Line += lines
	for _, child := range n.Content {
		shift(child, lines)
	}
}

var (
	syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	oddIndent   = regexp.MustCompile(`^ *[\t\x{a0}]\s*[^\s#]`)
)

func explainSyntax(err error, text string) (line int, message string) {
	message = err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		message = parts[2]
	}
	lines := strings.Split(text, "\n")
	for i, content := range lines {
		switch {
		case oddIndent.MatchString(content) && !strings.HasPrefix(strings.TrimLeft(text, "- \n"), "{"):
			return i + 1, "this line is indented with a tab or a no-break space; YAML takes only spaces"
		case strings.HasPrefix(content, "```"):
			return i + 1, "this is a Markdown fence; remove it"
		case strings.Contains(content, ":\u00a0"):
			return i + 1, "a no-break space follows the colon; type a plain one"
		case strings.Contains(content, "{{"):
			return i + 1, "this looks like a template; render it first, as in: helm template CHART | kubectl herald check -f -"
		}
	}
	// For a misplaced line the parser names the start of the block around it.
	if strings.HasPrefix(message, "did not find expected key") || strings.HasPrefix(message, "did not find expected '-'") {
		line = sort.Search(len(lines), func(n int) bool {
			var node yaml.Node
			partErr := yaml.Unmarshal([]byte(strings.Join(lines[:n], "\n")), &node)
			return partErr != nil && partErr.Error() == err.Error()
		})
	}
	return max(line, 1), "not valid YAML: " + message + "; check the indentation and quotes here and just above"
}

func (f *File) errorf(line int, format string, args ...any) {
	f.Findings = append(f.Findings, Finding{File: f.Name, Line: line, Severity: config.Error, Message: fmt.Sprintf(format, args...)})
}
