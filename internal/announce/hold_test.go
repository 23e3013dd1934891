package announce

import (
	"testing"

	"github.com/herald-lb/herald/internal/kube"
)

func TestMigrationHold(t *testing.T) {
	for name, c := range map[string]struct {
		data kube.ConfigMapData
		want hold
	}{
		"nothing is held":            {kube.ConfigMapData{"prepared": "true"}, hold{}},
		"both are held":              {kube.ConfigMapData{"hold-layer2": "true", "hold-bgp": "a\nb", "hold-bgp-unless-listed": "a\nb"}, hold{true, true}},
		"the node has had its turn":  {kube.ConfigMapData{"hold-bgp": "a", "hold-bgp-unless-listed": "a\nb"}, hold{}},
		"the node has joined since":  {kube.ConfigMapData{"hold-bgp": "a", "hold-bgp-unless-listed": "a"}, hold{bgp: true}},
		"an earlier plugin's hold":   {kube.ConfigMapData{"hold-bgp": "a b"}, hold{bgp: true}},
		"an earlier plugin's let go": {kube.ConfigMapData{"hold-bgp": "a"}, hold{}},
	} {
		if got := parseHold(c.data, "b"); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
