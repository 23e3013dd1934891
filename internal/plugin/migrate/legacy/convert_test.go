package legacy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/config"
)

const everyKey = `peers:
- my-asn: 4200000000
  peer-asn: 64513
  peer-address: 192.0.2.1
  source-address: 192.0.2.2
  peer-port: 1179
  hold-time: 9.5s
  router-id: 192.0.2.3
  password: 0123
  bfd-profile: Fast_One
  ebgp-multihop: yes
  node-selectors:
  - match-labels: {rack: 1}
    match-expressions: [{key: zone, operator: notin, values: [a]}]
- {my-asn: 64512, peer-asn: 64512, peer-address: 192.0.2.4, keepalive-time: 10s}
bfd-profiles:
- {name: Fast_One, receive-interval: 50, transmit-interval: 60, detect-multiplier: 4, echo-interval: 70,
   echo-mode: false, passive-mode: true, minimum-ttl: 250}
bgp-communities: {local: 64512:59, also: "64512:1"}
address-pools:
- {name: lan, protocol: layer2, addresses: [192.0.2.100-192.0.2.110], auto-assign: false}
- {name: plain, protocol: bgp, addresses: [203.0.113.0/24], avoid-buggy-ips: true}
- name: rich
  protocol: bgp
  addresses: [198.51.100.0/24]
  bgp-advertisements:
  - {aggregation-length: 24, aggregation-length-v6: 64, localpref: 100, communities: [local, 64512:2]}
  - {}
`

// summary gives each object as its kind, name and spec.
func summary(t *testing.T, r Result) (out []string) {
	t.Helper()
	for _, o := range r.List() {
		var parts struct{ Spec json.RawMessage }
		text, err := json.Marshal(o)
		if err == nil {
			err = json.Unmarshal(text, &parts)
		}
		if err != nil {
			t.Fatal(err)
		}
		out = append(out, o.GetObjectKind().GroupVersionKind().Kind+" "+o.(metav1.Object).GetName()+" "+strings.ReplaceAll(string(parts.Spec), `"`, ""))
	}
	return out
}

func configMap(text string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config}\ndata:\n  config: |\n    " + strings.ReplaceAll(text, "\n", "\n    ") + "\n"
}

func TestConvert(t *testing.T) {
	want := []string{
		"IPAddressPool lan {addresses:[192.0.2.100-192.0.2.110],autoAssign:false}",
		"IPAddressPool plain {addresses:[203.0.113.0/24],avoidBuggyIPs:true}",
		"IPAddressPool rich {addresses:[198.51.100.0/24]}",
		"Community communities {communities:[{name:also,value:64512:1},{name:local,value:64512:59}]}",
		"BFDProfile fast-one {receiveInterval:50,transmitInterval:60,detectMultiplier:4,echoInterval:70,echoMode:false,passiveMode:true,minimumTtl:250}",
		"BGPPeer peer1 {myASN:4200000000,peerASN:64513,peerAddress:192.0.2.1,peerPort:1179,sourceAddress:192.0.2.2,holdTime:9s,routerID:192.0.2.3," +
			"nodeSelectors:[{matchLabels:{rack:1},matchExpressions:[{key:zone,operator:NotIn,values:[a]}]}],password:0123,bfdProfile:fast-one,ebgpMultiHop:true}",
		"BGPPeer peer2 {myASN:64512,peerASN:64512,peerAddress:192.0.2.4,holdTime:90s,keepaliveTime:10s}",
		"L2Advertisement l2advertisement1 {ipAddressPools:[lan]}",
		"BGPAdvertisement bgpadvertisement1 {ipAddressPools:[plain]}",
		"BGPAdvertisement bgpadvertisement2 {ipAddressPools:[rich],aggregationLength:24,aggregationLengthV6:64,localPref:100,communities:[local,64512:2]}",
		"BGPAdvertisement bgpadvertisement3 {ipAddressPools:[rich]}",
	}
	asJSON, _ := json.Marshal(everyKey)
	for name, input := range map[string]string{
		"the text alone":           everyKey,
		"a ConfigMap":              configMap(everyKey),
		"CRLF and a BOM":           "\ufeff" + strings.ReplaceAll(configMap(everyKey), "\n", "\r\n"),
		"several documents":        "---\nkind: Namespace\n---\n# nothing\n---\n" + configMap(everyKey) + "---\n",
		"Helm values":              "rbac: {create: true}\nconfigInline:\n  " + strings.ReplaceAll(everyKey, "\n", "\n  "),
		"a parent chart's values":  "metallb:\n  configInline: " + string(asJSON),
		"beside another program's": configMap("level: 1") + "---\n" + configMap(everyKey),
		"a List in JSON":           `{"kind": "List", "items": [{"kind": "ConfigMap", "data": {"config": ` + string(asJSON) + `}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Convert(input, "lb")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want, summary(t, got)); diff != "" {
				t.Error(diff)
			}
			if len(got.Notes) != 1 || !strings.Contains(got.Notes[0], `"Fast_One"`) {
				t.Errorf("notes = %q, want one on the profile's name", got.Notes)
			}
			if c := config.Build(got.Objects, config.Memory{}, nil); !c.Valid() {
				t.Errorf("the result has faults: %v", c.Faults)
			}
		})
	}
}

func TestConvertRefuses(t *testing.T) {
	for input, want := range map[string]string{
		"":                                      "found no address-pools",
		"kind: Secret":                          "found 0 ConfigMaps",
		configMap("") + "---\n" + configMap(""): "found 2 ConfigMaps",
		"peers: [{}]\n---\npeers: [{}]":         "several documents",
		"address-pools:\n- name: a\n  adresses: ":                                `config:3: address-pools[0].adresses: is not a field here; did you mean "addresses"?`,
		"address-pools: {name: a}":                                               "config:1: address-pools: must be a list",
		"peers: [{my-asn: 4294967296}]":                                          "config:1: peers[0].my-asn: must be a whole number",
		configMap("peers:\n- {myASN: 1}"):                                        `config:7: peers[0].myASN: is not a field here; did you mean "my-asn"?`,
		"peers: [{password: caf\xe9}]":                                           "peers[0].password: is not in UTF-8",
		"peers: []\npeers: []":                                                   `config:2: peers: appears twice`,
		"address-pools: [{name: a}]":                                             `address-pools[0].protocol "": pool "a" needs layer2 or bgp`,
		"address-pools: [{name: b}]":                                             "address-pools[0].addresses",
		"address-pools: [{name: _}]":                                             `address-pools[0].name "_"`,
		"address-pools: [{name: A}, {name: a}]":                                  `it and "A" would both be named "a"`,
		"address-pools: [{name: a, protocol: layer2, bgp-advertisements: [{}]}]": "address-pools[0].bgp-advertisements",
		strings.Repeat(" ", maxSize+1):                                           "larger than 2 MiB",
	} {
		if _, err := Convert(input, "lb"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Convert(%.80q) = %v, want %q", input, err, want)
		}
	}
}

func FuzzConvert(f *testing.F) {
	f.Add(everyKey)
	f.Add(configMap(everyKey))
	f.Add("address-pools: [&p {name: A.b, protocol: bgp, addresses: [x]}, {<<: *p, name: c}]")
	f.Fuzz(func(t *testing.T, input string) {
		result, err := Convert(input, "lb")
		if err != nil {
			return
		}
		seen := map[string]bool{}
		for _, o := range result.List() {
			name := o.(metav1.Object).GetName()
			key := o.GetObjectKind().GroupVersionKind().Kind + "/" + name
			if seen[key] || len(validation.IsDNS1123Subdomain(name)) > 0 {
				t.Errorf("%q is repeated, or no legal name", key)
			}
			seen[key] = true
		}
		if len(seen) == 0 {
			t.Error("succeeded with no object")
		}
		config.Build(result.Objects, config.Memory{}, nil)
	})
}
