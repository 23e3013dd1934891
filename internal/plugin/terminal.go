package plugin

import (
	"strconv"
	"strings"
	"unicode"
)

// safe spells out the characters of text that a terminal would act on or hide.
func safe(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
