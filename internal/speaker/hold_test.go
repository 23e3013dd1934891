package speaker

import (
	"testing"

	"github.com/herald-lb/herald/internal/kube/cache"
)

func TestMigrationHold(t *testing.T) {
	for name, c := range map[string]struct {
		data cache.ConfigMapData
		want hold
	}{
		"nothing is held":            {cache.ConfigMapData{"prepared": "true"}, hold{}},
		"both are held":              {cache.ConfigMapData{"hold-layer2": "true", "hold-bgp": "a\nb", "hold-bgp-unless-listed": "a\nb"}, hold{true, true}},
		"the node has had its turn":  {cache.ConfigMapData{"hold-bgp": "a", "hold-bgp-unless-listed": "a\nb"}, hold{}},
		"the node has joined since":  {cache.ConfigMapData{"hold-bgp": "a", "hold-bgp-unless-listed": "a"}, hold{bgp: true}},
		"an earlier plugin's hold":   {cache.ConfigMapData{"hold-bgp": "a b"}, hold{bgp: true}},
		"an earlier plugin's let go": {cache.ConfigMapData{"hold-bgp": "a"}, hold{}},
	} {
		if got := parseHold(c.data, "b"); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
