package config

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Selectors is a list of label selectors, of which one must match. An empty list matches everything.
type Selectors []labels.Selector

// Matches reports whether the list is empty or one of its selectors matches.
func (s Selectors) Matches(l labels.Labels) bool { return len(s) == 0 || s.any(l) }

func (s Selectors) any(l labels.Labels) bool {
	for _, selector := range s {
		if selector.Matches(l) {
			return true
		}
	}
	return false
}

// Equal reports whether both lists hold the same selectors in the same order.
func (s Selectors) Equal(o Selectors) bool {
	return slices.EqualFunc(s, o, func(a, b labels.Selector) bool {
		x, _ := a.Requirements()
		y, _ := b.Requirements()
		return slices.EqualFunc(x, y, labels.Requirement.Equal)
	})
}

// String lists the selectors as kubectl writes them.
func (s Selectors) String() string {
	var parts []string
	for _, selector := range s {
		if selector.Empty() {
			return "anything"
		}
		parts = append(parts, selector.String())
	}
	if len(parts) == 0 {
		return "anything"
	}
	return strings.Join(parts, " or ")
}

// surelyMeet reports whether the two lists match a common object, as far as that shows without the objects.
func (s Selectors) surelyMeet(o Selectors) bool { return len(s) == 0 || len(o) == 0 || s.Equal(o) }

func (r *report) selectors(field string, list []metav1.LabelSelector) Selectors {
	if !r.fits(field, len(list), maxSelectors) {
		return nil
	}
	var out Selectors
	seen := map[string]bool{}
	for i := range list {
		selector := r.selector(index(field, i), &list[i])
		if selector == nil {
			continue
		}
		if seen[selector.String()] {
			r.beyondMetalLB(index(field, i), "repeats an earlier selector; remove it")
			continue
		}
		seen[selector.String()] = true
		out = append(out, selector)
	}
	return out
}

var operators = []string{"In", "NotIn", "Exists", "DoesNotExist"}

// selector returns nil after reporting an error.
func (r *report) selector(field string, s *metav1.LabelSelector) labels.Selector {
	var message, at string
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		if message == "" {
			message, at = labelError(key, s.MatchLabels[key]), field+".matchLabels"
		}
	}
	for i, e := range s.MatchExpressions {
		if message != "" {
			break
		}
		message, at = expressionError(e), index(field+".matchExpressions", i)
		if len(slices.Compact(slices.Sorted(slices.Values(e.Values)))) < len(e.Values) {
			r.beyondMetalLB(at+".values", "repeats a value; remove one")
		}
	}
	if message != "" {
		r.errorf(at, "%s", message)
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		r.errorf(field, "%s", quote(err.Error()))
		return nil
	}
	return selector
}

func expressionError(e metav1.LabelSelectorRequirement) string {
	takesValues := e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpNotIn
	switch {
	case !slices.Contains(operators, string(e.Operator)):
		return "the operator " + quote(string(e.Operator)) + " is not In, NotIn, Exists or DoesNotExist" + DidYouMean(string(e.Operator), operators)
	case takesValues && len(e.Values) == 0:
		return "the operator " + string(e.Operator) + " needs one or more values"
	case !takesValues && len(e.Values) > 0:
		return "the operator " + string(e.Operator) + " takes no values; remove them, or use In or NotIn"
	}
	return labelError(e.Key, e.Values...)
}

func labelError(key string, values ...string) string {
	const grammar = "up to 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end"
	if len(validation.IsQualifiedName(key)) > 0 {
		return quote(key) + " is not a label key, which is an optional prefix such as example.com/ and " + grammar
	}
	for _, value := range values {
		if len(validation.IsValidLabelValue(value)) == 0 {
			continue
		}
		if strings.Contains(value, ",") {
			return quote(value) + " is not a label value; to allow several, list them under matchExpressions with the operator In"
		}
		return quote(value) + " is not a label value, which is " + grammar
	}
	return ""
}
