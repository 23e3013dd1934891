// Package legacy converts the ConfigMap that configured MetalLB before 0.13 into
// the objects that replaced it.
package legacy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/plugin/yamlfile"
)

// maxSize is the most input that is taken: a full ConfigMap, with room for its indentation.
const maxSize = 2 << 20

// DataKey is the key of the ConfigMap under which the configuration stands.
const DataKey = "config"

// file is the old format.
type file struct {
	Peers       []peer            `json:"peers"`
	Pools       []pool            `json:"address-pools"`
	Communities map[string]string `json:"bgp-communities"`
	BFDProfiles []bfdProfile      `json:"bfd-profiles"`
}

type peer struct {
	MyASN         uint32     `json:"my-asn"`
	PeerASN       uint32     `json:"peer-asn"`
	PeerAddress   string     `json:"peer-address"`
	SourceAddress string     `json:"source-address"`
	PeerPort      uint16     `json:"peer-port"`
	HoldTime      string     `json:"hold-time"`
	KeepaliveTime string     `json:"keepalive-time"`
	RouterID      string     `json:"router-id"`
	Password      string     `json:"password"`
	BFDProfile    string     `json:"bfd-profile"`
	EBGPMultiHop  bool       `json:"ebgp-multihop"`
	NodeSelectors []selector `json:"node-selectors"`
}

type selector struct {
	MatchLabels      map[string]string                 `json:"match-labels"`
	MatchExpressions []metav1.LabelSelectorRequirement `json:"match-expressions"`
}

type pool struct {
	Name           string          `json:"name"`
	Protocol       string          `json:"protocol"`
	Addresses      []string        `json:"addresses"`
	AutoAssign     *bool           `json:"auto-assign"`
	AvoidBuggyIPs  bool            `json:"avoid-buggy-ips"`
	Advertisements []advertisement `json:"bgp-advertisements"`
}

type advertisement struct {
	AggregationLength   *int32   `json:"aggregation-length"`
	AggregationLengthV6 *int32   `json:"aggregation-length-v6"`
	LocalPref           uint32   `json:"localpref"`
	Communities         []string `json:"communities"`
}

type bfdProfile struct {
	Name             string `json:"name"`
	ReceiveInterval  *int64 `json:"receive-interval"`
	TransmitInterval *int64 `json:"transmit-interval"`
	DetectMultiplier *int64 `json:"detect-multiplier"`
	EchoInterval     *int64 `json:"echo-interval"`
	EchoMode         *bool  `json:"echo-mode"`
	PassiveMode      *bool  `json:"passive-mode"`
	MinimumTTL       *int64 `json:"minimum-ttl"`
}

// parse finds the configuration: in the one ConfigMap, in the values of MetalLB's chart, or bare.
func parse(in *yamlfile.Input, f *yamlfile.File) (file, error) {
	roots, err := documents(f)
	if err != nil {
		return file{}, err
	}
	switch held, err := unwrap(roots); {
	case err != nil:
		return file{}, err
	case held != nil && held.Kind == yaml.ScalarNode:
		// Blank lines keep the numbers of the file's.
		if f, err = in.Read(f.Name, strings.NewReader(strings.Repeat("\n", held.Line)+held.Value)); err == nil {
			roots, err = documents(f)
		}
		if err != nil {
			return file{}, err
		}
	case held != nil:
		roots = []*yaml.Node{held}
	}

	var found []file
	for _, root := range roots {
		if decoded := yamlfile.Decode[file](f, root); !decoded.empty() {
			found = append(found, decoded)
		}
	}
	switch {
	case f.Err() != nil:
		return file{}, f.Err()
	case len(found) > 1:
		return file{}, errors.New("the configuration has several documents, of which MetalLB read only the first; join or remove the others")
	case len(found) == 0:
		return file{}, errors.New(`found no address-pools and no peers; give MetalLB's ConfigMap, the text under its key "config", or Helm values with configInline`)
	}
	return found[0], nil
}

func documents(f *yamlfile.File) (roots []*yaml.Node, err error) {
	err = f.Parse(func(root *yaml.Node) { roots = append(roots, root) })
	return roots, cmp.Or(err, f.Err())
}

// unwrap returns the value that holds the configuration, or nil if the documents are neither objects nor Helm values.
func unwrap(roots []*yaml.Node) (*yaml.Node, error) {
	var found []*yaml.Node
	var objects int
	for _, root := range roots {
		for _, n := range append([]*yaml.Node{root}, yamlfile.Child(root, "items").Content...) {
			kind := yamlfile.Child(n, "kind").Value
			if kind != "" {
				objects++
			}
			if text := yamlfile.Child(n, "data", DataKey); kind == "ConfigMap" && text.Kind != 0 {
				found = append(found, text)
			}
		}
		found = append(found, inlineConfigs(root)...)
	}
	if len(found) > 1 { // other programs use the key too
		ours := slices.DeleteFunc(slices.Clone(found), func(n *yaml.Node) bool {
			return n.Kind == yaml.ScalarNode && !strings.Contains(n.Value, "address-pools")
		})
		if len(ours) == 1 {
			found = ours
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found)+objects == 0:
		return nil, nil
	}
	return nil, fmt.Errorf("found %d ConfigMaps with the key %q or values with configInline; give exactly one. IPAddressPools and the like need no conversion", len(found), DataKey)
}

// inlineConfigs looks at any depth, since the values may be those of a parent chart or of a HelmRelease.
func inlineConfigs(n *yaml.Node) (found []*yaml.Node) {
	for _, p := range yamlfile.Pairs(n) {
		if p.Key.Value == "configInline" {
			return append(found, p.Value)
		}
		found = append(found, inlineConfigs(p.Value)...)
	}
	return found
}

func (f file) empty() bool {
	return len(f.Peers)+len(f.Pools)+len(f.Communities)+len(f.BFDProfiles) == 0
}
