package yamlfile

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits that Read enforces. An entry is a key with its value, or an item of a list.
const (
	maxFileBytes   = 16 << 20
	maxFileEntries = 1_000_000
	maxDirectives  = 100 // the parser compares each with every other

	// These are for all the files of one Input.
	maxFiles     = 20_000
	maxBytes     = 64 << 20
	maxEntries   = 4_000_000
	maxDocuments = 100_000
	maxErrors    = 1000 // at which parsing stops
)

// Input is all that one command reads. The zero Input is ready for use.
type Input struct {
	// MaxFileBytes, if set, replaces the usual limit.
	MaxFileBytes int

	files, bytes, entries, documents, errors int
	aliased                                  size
	searched                                 int // bytes in which the line of a syntax error was looked for
}

// Open reads a file, or stdin for "-".
func (in *Input) Open(path string, stdin io.Reader) (*File, error) {
	if path == "-" {
		return in.Read("stdin", stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return in.Read(path, f)
}

// Files that were joined with cat have byte order marks in the middle.
var plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

// Read takes UTF-8, or UTF-16 with a byte order mark, with any line ending. It does not
// parse: that is the slow part, so a caller reads all its files first.
func (in *Input) Read(name string, r io.Reader) (*File, error) {
	most := cmp.Or(in.MaxFileBytes, maxFileBytes)
	data, err := io.ReadAll(io.LimitReader(r, int64(most)+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > most {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit for one file", name, most>>20)
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // it replaces what it cannot read
	text := plainText.Replace(string(decoded))

	entries := countEntries(text)
	in.files, in.bytes, in.entries = in.files+1, in.bytes+len(data), in.entries+entries
	in.documents += strings.Count(text, "\n---")
	var limit string
	switch {
	case entries > maxFileEntries:
		return nil, fmt.Errorf("%s has more than %d keys and list items; split it", name, maxFileEntries)
	case strings.Count(text, "%TAG ")+strings.Count(text, "%TAG\t") > maxDirectives:
		return nil, fmt.Errorf("%s has more than %d %%TAG directives; remove them", name, maxDirectives)
	case in.files > maxFiles:
		limit = fmt.Sprint(maxFiles, " files")
	case in.bytes > maxBytes:
		limit = fmt.Sprint(maxBytes>>20, " MiB")
	case in.entries > maxEntries:
		limit = fmt.Sprint(maxEntries, " keys and list items")
	case in.documents > maxDocuments:
		limit = fmt.Sprint(maxDocuments, " documents")
	default:
		return &File{Name: name, text: text, input: in}, nil
	}
	return nil, fmt.Errorf("%s takes the input past %s; give less at a time", name, limit)
}

// countEntries counts the signs that can start an entry, in strings and comments too. The
// parser cannot be stopped within a document, and needs some hundred bytes for each entry.
func countEntries(text string) (n int) {
	counted := false // the entry to which the next colon belongs
	for i := range len(text) {
		spaced := i+1 == len(text) || text[i+1] <= ' ' || text[i+1] == 0xc2 || text[i+1] == 0xe2 // YAML has line breaks beyond ASCII
		switch c := text[i]; {
		case c == ',' || c == '[' || c == '{' || spaced && (c == '-' || c == '?'):
			n, counted = n+1, true
		case c == ':' && spaced:
			if !counted {
				n++
			}
			counted = false
		}
	}
	return n
}
