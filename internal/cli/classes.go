package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/model"
)

// classless is the word in --lb-class for Services without a class.
const classless = "none"

// classes is the value of --lb-class. The flag may be repeated.
type classes model.Classes

func (c *classes) Set(list string) error {
	parsed, err := ParseClasses(list)
	*c = append(*c, parsed...)
	return err
}

func (c *classes) String() string {
	names := make([]string, len(*c))
	for i, class := range *c {
		names[i] = cmp.Or(class, classless)
	}
	return strings.Join(names, ",")
}

// ParseClasses reads the value of --lb-class. An empty list gives nil.
func ParseClasses(list string) (model.Classes, error) {
	var out model.Classes
	for _, class := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if len(validation.IsQualifiedName(class)) > 0 {
			return nil, fmt.Errorf("no Service can have the class %q; want a name such as example.com/internal, or %s", class, classless)
		}
		if class == classless {
			class = ""
		}
		if !slices.Contains(out, class) {
			out = append(out, class)
		}
	}
	return out, nil
}
