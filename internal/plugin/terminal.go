package plugin

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/herald-lb/herald/internal/config"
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

// safeWriter passes each line through safe. A write must not end inside a character.
type safeWriter struct{ io.Writer }

func (w safeWriter) Write(p []byte) (int, error) {
	lines := strings.Split(string(p), "\n")
	for i := range lines {
		lines[i] = safe(lines[i])
	}
	_, err := io.WriteString(w.Writer, strings.Join(lines, "\n"))
	return len(p), err
}

// style is the parameter of an ANSI escape sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// cell is a piece of text to print. Only a screen turns it into bytes, and makes it safe.
type cell struct {
	text  string
	style style
}

func text(format string, args ...any) cell { return cell{text: fmt.Sprintf(format, args...)} }

func severityCell(s config.Severity) cell {
	if s == config.Error {
		return cell{"error", red}
	}
	return cell{"warning", yellow}
}

// screen prints for people.
type screen struct {
	out    io.Writer
	colour bool
	// all turns off the shortening that keeps a large cluster on one screen.
	all bool
}

func newScreen(out io.Writer, all bool) screen {
	file, isFile := out.(*os.File)
	// Of Windows' consoles, only Windows Terminal is sure to understand the sequences.
	capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	return screen{out, isFile && term.IsTerminal(int(file.Fd())) && capable && os.Getenv("NO_COLOR") == "", all}
}

func (s screen) paint(c cell) string {
	if !s.colour || c.style == plain {
		return safe(c.text)
	}
	return "\x1b[" + string(c.style) + "m" + safe(c.text) + "\x1b[0m"
}

func (s screen) line(cells ...cell) {
	var b strings.Builder
	for _, c := range cells {
		b.WriteString(s.paint(c))
	}
	fmt.Fprintln(s.out, strings.TrimRight(b.String(), " "))
}

// table aligns columns itself, since text/tabwriter would count the colours as text.
func (s screen) table(indent string, rows [][]cell) {
	width := func(c cell) int { return utf8.RuneCountInString(safe(c.text)) }
	widths := map[int]int{}
	for _, row := range rows {
		for i, c := range row[:len(row)-1] {
			widths[i] = max(widths[i], width(c))
		}
	}
	for _, row := range rows {
		cells := []cell{{text: indent}}
		for i, c := range row {
			cells = append(cells, c, cell{text: strings.Repeat(" ", max(widths[i]-width(c), 0)+2)})
		}
		s.line(cells...)
	}
}

func header(titles ...string) []cell {
	row := make([]cell, len(titles))
	for i, title := range titles {
		row[i] = cell{title, bold}
	}
	return row
}

// join lists up to limit items, and counts the rest.
func (s screen) join(items []string, limit int) string {
	switch {
	case len(items) == 0:
		return "-"
	case s.all || len(items) <= limit:
		return strings.Join(items, ", ")
	default:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
	}
}

// maxRows is the length to which a list is cut, unless all is set.
const maxRows = 15

// shorten cuts a table's rows, and says so in a last row.
func (s screen) shorten(rows [][]cell) [][]cell {
	if s.all || len(rows) <= maxRows+1 {
		return rows
	}
	return append(rows[:maxRows:maxRows], []cell{text("... and %d more; --all shows them", len(rows)-maxRows)})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
