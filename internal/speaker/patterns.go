package speaker

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// CompilePatterns compiles patterns for interface names. An empty one, which would
// match every name, is left out. With an error, it still returns the good ones.
func CompilePatterns(texts []string) ([]*regexp.Regexp, error) {
	var out []*regexp.Regexp
	var errs []error
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		if re, err := regexp.Compile(text); err != nil {
			errs = append(errs, fmt.Errorf("%q is no regular expression such as ^wg.*: %w", text, err))
		} else {
			out = append(out, re)
		}
	}
	return out, errors.Join(errs...)
}
