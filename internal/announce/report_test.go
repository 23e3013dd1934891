package announce

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/layer2"
	"github.com/herald-lb/herald/internal/link"
)

func TestInterfacesSurviveAReport(t *testing.T) {
	want := []layer2.Interface{{
		Name: "eth0", MAC: link.MAC{2, 0, 0, 0, 0, 1}, Carrier: true, Lost: []string{"b"},
		Addrs: []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")},
		Held:  []layer2.Claims{{Term: 3, Addrs: []netip.Addr{address(1), address(2), address(9), netip.MustParseAddr("2001:db8::1")}}},
	}}
	if got := readInterfaces(writeInterfaces(want)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAReportCannotNameAWholeNetwork(t *testing.T) {
	everything := heraldv1.Claims{Ranges: []string{"::-ffff::"}}
	got := readInterfaces([]heraldv1.Interface{{Name: "eth0", MAC: "02:00:00:00:00:01", Held: []heraldv1.Claims{everything, everything}}})
	if n := len(got[0].Held[0].Addrs) + len(got[0].Held[1].Addrs); n != maxReportedAddresses {
		t.Errorf("read %d addresses, want %d", n, maxReportedAddresses)
	}
}

func TestParseExclusions(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		patterns int
		err      string
	}{
		"as MetalLB installs it": {"announcedInterfacesToExclude:\r\n- ^docker.*\r\n- ^lo$\r\n", 2, ""},
		"empty":                  {"", 0, ""},
		"an empty pattern":       {`announcedInterfacesToExclude: [" ", wg]`, 1, ""},
		"a glob":                 {`announcedInterfacesToExclude: ["*veth", wg]`, 1, `"*veth" is no regular expression`},
		"a misspelt key":         {`announcedInterfaceToExclude: [wg]`, 0, "want a list of regular expressions"},
	} {
		patterns, err := parseExclusions(kube.ConfigMapData{exclusionsKey: c.text})
		if len(patterns) != c.patterns || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%s: got %v and %v, want %d patterns and %q", name, patterns, err, c.patterns, c.err)
		}
	}
}
