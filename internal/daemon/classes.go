package daemon

import (
	"cmp"
	"strings"

	"github.com/herald-lb/herald/internal/model"
)

// classes is the value of --lb-class. The flag may be repeated.
type classes model.Classes

func (c *classes) Set(list string) error {
	parsed, err := model.ParseClasses(list)
	*c = append(*c, parsed...)
	return err
}

func (c *classes) String() string {
	names := make([]string, len(*c))
	for i, class := range *c {
		names[i] = cmp.Or(class, model.Classless)
	}
	return strings.Join(names, ",")
}
