package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Version is a Herald that the lab can run: the checkout, or a release. See Releases.
type Version struct{ dir string }

// Checkout is the code under test.
var Checkout Version

// Releases returns the commits in hack/releases, which hack/setup has unpacked and built.
func Releases() ([]Version, error) {
	list, err := ReadFiles("hack/releases")
	if err != nil {
		return nil, err
	}
	var releases []Version
	for line := range strings.Lines(list) {
		commit, _, _ := strings.Cut(line, "#")
		if commit = strings.TrimSpace(commit); commit == "" {
			continue
		}
		dir, err := filepath.Abs(filepath.Join(setupDir("HERALD_RELEASES", "releases"), commit))
		if err == nil {
			_, err = os.Stat(dir)
		}
		if err != nil {
			return nil, fmt.Errorf("the release %s is not built; run hack/setup releases: %w", commit, err)
		}
		releases = append(releases, Version{dir})
	}
	return releases, nil
}

// String returns the short name of a release's commit, or "checkout".
func (v Version) String() string {
	if v == Checkout {
		return "checkout"
	}
	return fmt.Sprintf("%.7s", filepath.Base(v.dir))
}

// Path returns the path of a file in the version's source tree.
func (v Version) Path(name string) string {
	if v == Checkout {
		top, _ := Root() // Without it, opening the file fails.
		return filepath.Join(top, name)
	}
	return filepath.Join(v.dir, name)
}

// Binary returns the path of the version's controller, speaker or kubectl-herald.
func (v Version) Binary(name string) (string, error) {
	if v == Checkout {
		return Binary(name)
	}
	return Tool(filepath.Join(v.dir, "bin", name))
}
