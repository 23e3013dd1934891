package config

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// objects reads lines of the form "Kind name {spec} {metadata}", oldest object first.
// A Secret's spec stands for its top-level fields.
func objects(t testing.TB, lines ...string) Objects {
	t.Helper()
	var o Objects
	for i, line := range lines {
		kind, rest, _ := strings.Cut(line, " ")
		name, rest, _ := strings.Cut(rest, " ")
		spec, metadata, hasMetadata := strings.Cut(rest, "} {")
		text := "spec: " + spec
		if hasMetadata {
			text += "}\nmetadata: {" + metadata
		}
		var obj metav1.Object
		switch kind {
		case "Pool":
			obj = add(t, &o.Pools, text)
		case "L2":
			obj = add(t, &o.L2Advertisements, text)
		case "BGP":
			obj = add(t, &o.BGPAdvertisements, text)
		case "Peer":
			obj = add(t, &o.Peers, text)
		case "BFD":
			obj = add(t, &o.BFDProfiles, text)
		case "Community":
			obj = add(t, &o.Communities, text)
		case "Secret":
			secret := add[corev1.Secret](t, &o.Secrets, rest)
			secret.Data = map[string][]byte{}
			for key, value := range secret.StringData {
				secret.Data[key] = []byte(value)
			}
			obj = secret
		default:
			t.Fatalf("unknown kind in %q", line)
		}
		obj.SetName(name)
		obj.SetNamespace("metallb-system")
		obj.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(1000+i), 0)))
	}
	return o
}

func add[T any](t testing.TB, list *[]*T, text string) *T {
	t.Helper()
	obj := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), obj); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	*list = append(*list, obj)
	return obj
}

func build(t testing.TB, previous *Config, lines ...string) *Config {
	t.Helper()
	return Build(objects(t, lines...), Memory{}, previous)
}

// wantFaults checks that there is one fault for each pattern, in order, that holds its parts between "…".
func wantFaults(t testing.TB, c *Config, patterns ...string) {
	t.Helper()
	var got []string
	for _, f := range c.Faults {
		got = append(got, string(f.Severity)+" "+f.String())
	}
	if len(got) != len(patterns) {
		t.Fatalf("got %d faults, want %q:\n%s", len(got), patterns, strings.Join(got, "\n"))
	}
	for i, pattern := range patterns {
		for part := range strings.SplitSeq(pattern, "…") {
			if !strings.Contains(got[i], part) {
				t.Errorf("fault lacks %q:\n%s", part, got[i])
			}
		}
	}
}

// using stands for Services that hold these addresses.
func using(addrs ...string) func(netipx.IPRange) bool {
	return func(r netipx.IPRange) bool {
		for _, a := range addrs {
			if r.Contains(netip.MustParseAddr(a)) {
				return true
			}
		}
		return false
	}
}

// describe gives an address's pool and advertisements, such as "lan retired: l2 bgp".
func describe(c *Config, addr string) string {
	o, ok := c.Locate(netip.MustParseAddr(addr))
	if !ok {
		return "nowhere"
	}
	text := o.Pool
	if o.Retired {
		text += " retired"
	}
	text += ":"
	l2, bgp := c.Advertisements(netip.MustParseAddr(addr))
	for _, a := range l2 {
		text += " " + a.Name
	}
	for _, a := range bgp {
		text += " " + a.Name
	}
	return text
}
