// Package yamlfile reads the files that people give to kubectl apply. It keeps the objects
// that concern Herald, knows the line of each field, and reports what the API server would
// refuse or silently drop.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/herald-lb/herald/internal/config"
)

// maxErrors is the number of errors, in all files together, at which reading stops.
const maxErrors = 1000

// Diagnostic is an error or a warning that the plugin prints: about a place in a file, or about an object in the cluster.
type Diagnostic struct {
	File     string          `json:"file,omitempty"`
	Line     int             `json:"line,omitempty"`
	Severity config.Severity `json:"severity"`
	Kind     string          `json:"kind,omitempty"`
	Name     string          `json:"name,omitempty"`
	Field    string          `json:"field,omitempty"`
	Reason   string          `json:"reason,omitempty"`
	Message  string          `json:"message"`
}

// File is what was read from one file.
type File struct {
	Name        string
	Documents   []*Document
	Diagnostics []Diagnostic
	// Others counts the objects that do not concern Herald.
	Others int
	// OtherServices are those of them that are Services, since one may replace a LoadBalancer.
	OtherServices []OtherService
	// Skipped is true for a file in a folder that is no manifest, such as a chart's values.
	Skipped bool

	errors *int // of all files
}

// OtherService is a Service whose type is not LoadBalancer. Namespace and Type may be empty.
type OtherService struct {
	Namespace, Name, Type string
	ExternalIPs           []netip.Addr
}

// Empty reports whether the file holds no object, nor an attempt at one.
func (f *File) Empty() bool { return len(f.Documents)+len(f.Diagnostics)+f.Others == 0 }

// Read reads one file of YAML or JSON, with any number of documents, and Lists.
// A document that cannot be parsed does not hide the others.
func Read(name string, r io.Reader) (*File, error) {
	text, err := new(Reader).Read(name, r)
	if err != nil {
		return nil, err
	}
	return parse(source{Text: text}, new(int))
}

func parse(s source, errorCount *int) (*File, error) {
	f := &File{Name: s.Name, errors: errorCount}
	if s.template && strings.Contains(s.Content, "{{") {
		if f.Skipped = true; strings.Contains(s.Content, "apiVersion: metallb.io/") {
			f.add(Diagnostic{File: f.Name, Line: 1, Severity: config.Warning, Message: "this was not checked, as it " + TemplateAdvice})
		}
		return f, nil
	}
	var strays []int // the lines of documents that are nothing like an object
	for root, err := range s.Documents() {
		syntax, isSyntax := errors.AsType[*SyntaxError](err)
		switch {
		case isSyntax:
			f.errorf(syntax.Line, "%s", syntax.Message)
		case err != nil:
			return nil, err
		case resemblesObject(root):
			f.object(root, "", "")
		default:
			strays = append(strays, root.Line)
		}
		if f.full() {
			return f, nil
		}
	}
	if f.Skipped = s.inFolder && f.Empty() && len(strays) > 0; !f.Skipped {
		for _, line := range strays {
			f.errorf(line, "%s", notAnObject)
		}
	}
	return f, nil
}

const notAnObject = "this is not a Kubernetes object, which starts with apiVersion and kind"

func (f *File) full() bool { return *f.errors >= maxErrors }

func (f *File) add(diagnostic Diagnostic) {
	if f.full() {
		return
	}
	if diagnostic.Severity == config.Error {
		*f.errors++
	}
	if f.full() {
		diagnostic = Diagnostic{File: f.Name, Line: diagnostic.Line, Severity: config.Error, Message: fmt.Sprintf("reading stops here, at the limit of %d errors", maxErrors)}
	}
	f.Diagnostics = append(f.Diagnostics, diagnostic)
}

func (f *File) errorf(line int, format string, args ...any) {
	f.add(Diagnostic{File: f.Name, Line: line, Severity: config.Error, Message: fmt.Sprintf(format, args...)})
}
