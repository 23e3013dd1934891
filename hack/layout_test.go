package hack

import (
	"os/exec"
	"strings"
	"testing"
)

// The linter sees only direct imports. This test also sees those that come through a library.
func TestOnlyTheSpeakerLinksSocketLibraries(t *testing.T) {
	for program, want := range map[string]bool{"speaker": true, "controller": false, "kubectl-herald": false} {
		list := exec.CommandContext(t.Context(), "go", "list", "-deps", "../"+program)
		list.Env = append(list.Environ(), "GOOS=linux")
		packages, err := list.CombinedOutput()
		if err != nil {
			t.Fatalf("go list: %v\n%s", err, packages)
		}
		for _, library := range []string{"github.com/osrg/gobgp", "github.com/mdlayher/ndp", "netlink"} {
			if got := strings.Contains(string(packages), library); got != want {
				t.Errorf("%s links %s: got %t, want %t", program, library, got, want)
			}
		}
	}
}
