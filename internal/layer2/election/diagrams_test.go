package election_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	tablePattern = regexp.MustCompile(`(?s)Transitions = transitions\[.*?\]\{(.*?)\n\}`)
	rowPattern   = regexp.MustCompile(`(?s)(\w+): +\{(.*?)\}`)
	cellPattern  = regexp.MustCompile(`(\w+): (\w+)`)
	arrowPattern = regexp.MustCompile(`(\w+) --> (\w+): (.*)`)
)

func TestDiagramsMatchTheTransitionTables(t *testing.T) {
	read := func(path string) string {
		b, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(b)
	}
	var coded, drawn []string
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		for _, table := range tablePattern.FindAllStringSubmatch(read(file), -1) {
			for _, row := range rowPattern.FindAllStringSubmatch(table[1], -1) {
				for _, cell := range cellPattern.FindAllStringSubmatch(row[2], -1) {
					coded = append(coded, row[1]+" --> "+cell[2]+": "+cell[1])
				}
			}
		}
	}
	for _, arrow := range arrowPattern.FindAllStringSubmatch(read("../../../docs/internals/election.md"), -1) {
		for event := range strings.SplitSeq(arrow[3], ", ") {
			drawn = append(drawn, arrow[1]+" --> "+arrow[2]+": "+event)
		}
	}
	slices.Sort(coded)
	slices.Sort(drawn)
	if len(coded) == 0 || !slices.Equal(coded, drawn) {
		t.Errorf("the tables have\n%s\n\nand the diagrams\n%s", strings.Join(coded, "\n"), strings.Join(drawn, "\n"))
	}
}
