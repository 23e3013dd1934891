package yamlfile

import (
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// templateAdvice is for a Helm template that was given in place of its output.
const templateAdvice = "looks like a template; render it first, as in: helm template CHART | kubectl herald check -f -"

// typos are mistakes that the parser's own message does not name.
var typos = []struct {
	pattern *regexp.Regexp
	message string
}{
	{regexp.MustCompile(`^ *[\t\x{a0}]\s*[^\s#"{}\]]`), "this line is indented with a tab or a no-break space; YAML takes only spaces"},
	{regexp.MustCompile("^```"), "this is a Markdown fence; remove it"},
	{regexp.MustCompile(`^[^#"']*:\x{a0}`), "a no-break space follows the colon; type a plain one"},
	{regexp.MustCompile(`^[^#"']*\{\{`), "this " + templateAdvice},
}

var parserMessage = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// maxSearched bounds the text that is parsed again and again to find the line of an error.
const maxSearched = 256 << 10

// explain says where and why a text is not YAML, and what to change.
func (in *Input) explain(err error, text string) (line int, message string) {
	if strings.Contains(text, "\x00") {
		return 1, "this is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"
	}
	message = err.Error()
	if parts := parserMessage.FindStringSubmatch(message); parts != nil {
		line, _ = strconv.Atoi(parts[1])
		message = parts[2]
	}
	// The parser names no line for some errors, and for a misplaced line the start of the block around it.
	vague := line == 0 || strings.HasPrefix(message, "did not find expected key") || strings.HasPrefix(message, "did not find expected '-'")
	if vague && in.searched+len(text) <= maxSearched {
		in.searched += len(text)
		lines := strings.Split(text, "\n")
		line = sort.Search(len(lines), func(n int) bool {
			var node yaml.Node
			partErr := yaml.Unmarshal([]byte(strings.Join(lines[:n], "\n")), &node)
			return partErr != nil && partErr.Error() == err.Error()
		})
	}
	at := 0
	for content := range strings.Lines(text) {
		if at++; at > line+1 {
			break
		}
		for _, typo := range typos {
			if at >= line-1 && typo.pattern.MatchString(clip(content)) {
				return at, typo.message
			}
		}
	}
	if strings.Contains(message, "<document start>") && strings.HasPrefix(text, "{") {
		return line + 1, "something follows the end of an object; put a line of --- between objects"
	}
	if strings.HasPrefix(message, "control characters") {
		return max(line, 1), `not valid YAML: there is a control character; remove it, or write it as an escape such as "\u009b"`
	}
	return max(line, 1), "not valid YAML: " + clip(message) + "; check the indentation and quotes here and just above"
}

// clip shortens text from a file for a message. It leaves any legal name or path of a field whole.
func clip(text string) string {
	const limit = 512
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
