package plugin

import "testing"

func TestCheckKubernetes(t *testing.T) {
	for version, ok := range map[string]bool{
		"v1.30.14": false, "v1.29.3+k3s1": false, "v1.31.0": true, "v1.31.0-rc.1": true, "v1.34.3+rke2r1": true, "v0.0.0-master+abc": true, "": true,
	} {
		if err := checkKubernetes(version); (err == nil) != ok {
			t.Errorf("%q: got %v, want it accepted: %t", version, err, ok)
		}
	}
}
