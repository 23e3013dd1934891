package daemon

import (
	"flag"
	"fmt"
	"slices"
	"strings"
)

const helpWidth = 100

var summaries = map[Program]string{
	Controller: "Herald's controller gives addresses to LoadBalancer Services and says on each whether it is reachable.",
	Speaker:    "Herald's speaker makes the addresses of LoadBalancer Services reachable by ARP, NDP and BGP. It runs on every node.",
}

func (c *Command) help() string {
	var out strings.Builder
	wrap(&out, "", summaries[c.program])
	fmt.Fprintf(&out, "\nUsage: %s [flags]\n\nFlags:\n", c.program)
	var retired []string
	c.Flags.VisitAll(func(f *flag.Flag) {
		if isRetired(f) {
			retired = append(retired, "--"+f.Name)
			return
		}
		value, usage := flag.UnquoteUsage(f)
		head := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
		if slices.Contains(c.required, f.Name) {
			head += " (required)"
		} else if f.DefValue != "" && f.DefValue != "false" {
			head += " (default " + f.DefValue + ")"
		}
		if variable := c.variables[f.Name]; variable != "" {
			head += " [$" + variable + "]"
		}
		out.WriteString("  " + head + "\n")
		wrap(&out, "        ", usage)
	})
	out.WriteString("\nMetalLB's flags that are accepted and have no effect:\n")
	wrap(&out, "  ", strings.Join(retired, " "))
	return out.String()
}

func wrap(out *strings.Builder, indent, text string) {
	line := indent
	for word := range strings.FieldsSeq(text) {
		if line != indent && len(line)+len(word) > helpWidth {
			out.WriteString(strings.TrimRight(line, " ") + "\n")
			line = indent
		}
		line += word + " "
	}
	out.WriteString(strings.TrimRight(line, " ") + "\n")
}
