package yamlfile

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits that Read enforces. An entry is a key with its value, or an item of a list.
const (
	MaxFileBytes   = 16 << 20
	maxFileEntries = 1_000_000
	maxDirectives  = 100 // the parser compares each with every other

	// These are for all the files of one Reader.
	maxFiles     = 20_000
	maxBytes     = 64 << 20
	maxEntries   = 4_000_000
	maxDocuments = 100_000
)

// Reader reads the input of one command. The zero Reader is ready for use.
type Reader struct {
	files, bytes, entries, documents int
	aliased                          size
	searched                         int // bytes in which the line of a syntax error was looked for
}

// Text is text that is within the limits and has not been parsed yet. Parsing is the slow
// part, so a caller reads all its files first.
type Text struct {
	Name, Content string
	reader        *Reader
}

// Files that were joined with cat have byte order marks in the middle.
var plainText = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "")

// Read takes UTF-8, or UTF-16 with a byte order mark, with any line ending.
func (r *Reader) Read(name string, in io.Reader) (Text, error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxFileBytes+1))
	if err != nil {
		return Text{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > MaxFileBytes {
		return Text{}, fmt.Errorf("%s is larger than %d MiB; split it", name, MaxFileBytes>>20)
	}
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data) // it replaces what it cannot read
	text := plainText.Replace(string(decoded))

	entries := countEntries(text)
	r.files, r.bytes, r.entries = r.files+1, r.bytes+len(data), r.entries+entries
	r.documents += strings.Count(text, "\n---")
	var limit string
	switch {
	case entries > maxFileEntries:
		return Text{}, fmt.Errorf("%s has more than %d keys and list items; split it", name, maxFileEntries)
	case strings.Count(text, "%TAG ")+strings.Count(text, "%TAG\t") > maxDirectives:
		return Text{}, fmt.Errorf("%s has more than %d %%TAG directives; remove them", name, maxDirectives)
	case r.files > maxFiles:
		limit = fmt.Sprint(maxFiles, " files")
	case r.bytes > maxBytes:
		limit = fmt.Sprint(maxBytes>>20, " MiB")
	case r.entries > maxEntries:
		limit = fmt.Sprint(maxEntries, " keys and list items")
	case r.documents > maxDocuments:
		limit = fmt.Sprint(maxDocuments, " documents")
	default:
		return Text{name, text, r}, nil
	}
	return Text{}, fmt.Errorf("%s takes the input past %s; give less at a time", name, limit)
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
