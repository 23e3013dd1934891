package model

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/api"
)

// Classless is the word in --lb-class for Services without a class.
const Classless = "none"

// Classes says which Services are Herald's to serve. The empty string stands for
// Services without a class.
type Classes []string

// DefaultClasses are served when --lb-class is not given.
func DefaultClasses() Classes { return Classes{"", api.Class} }

// Serves reports whether the Service is of one of these classes.
func (c Classes) Serves(s *Service) bool { return slices.Contains(c, s.Class) }

// ParseClasses reads the value of --lb-class. An empty list gives nil.
func ParseClasses(list string) (Classes, error) {
	var out Classes
	for _, class := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if len(validation.IsQualifiedName(class)) > 0 {
			return nil, fmt.Errorf("no Service can have the class %q; want a name such as example.com/internal, or %s", class, Classless)
		}
		if class == Classless {
			class = ""
		}
		if !slices.Contains(out, class) {
			out = append(out, class)
		}
	}
	return out, nil
}
