// Package legacy converts the ConfigMap that configured MetalLB before 0.13 into
// the objects that replaced it.
package legacy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/herald-lb/herald/internal/plugin/yamlfile"
)

// MaxSize is the most input that Convert takes: a full ConfigMap, with room for its indentation.
const MaxSize = 2 << 20

// DataKey is the key of the ConfigMap under which the configuration stands.
const DataKey = "config"

// file is the old format. It is not decoded by way of JSON,
// so that a password such as 0123 stays the text that it was.
type file struct {
	Peers       []peer            `yaml:"peers"`
	Pools       []pool            `yaml:"address-pools"`
	Communities map[string]string `yaml:"bgp-communities"`
	BFDProfiles []bfdProfile      `yaml:"bfd-profiles"`
}

type peer struct {
	MyASN         uint32     `yaml:"my-asn"`
	PeerASN       uint32     `yaml:"peer-asn"`
	PeerAddress   string     `yaml:"peer-address"`
	SourceAddress string     `yaml:"source-address"`
	PeerPort      uint16     `yaml:"peer-port"`
	HoldTime      string     `yaml:"hold-time"`
	KeepaliveTime string     `yaml:"keepalive-time"`
	RouterID      string     `yaml:"router-id"`
	Password      string     `yaml:"password"`
	BFDProfile    string     `yaml:"bfd-profile"`
	EBGPMultiHop  bool       `yaml:"ebgp-multihop"`
	NodeSelectors []selector `yaml:"node-selectors"`
}

type selector struct {
	MatchLabels      map[string]string `yaml:"match-labels"`
	MatchExpressions []expression      `yaml:"match-expressions"`
}

type expression struct {
	Key      string   `yaml:"key"`
	Operator string   `yaml:"operator"`
	Values   []string `yaml:"values"`
}

type pool struct {
	Name           string          `yaml:"name"`
	Protocol       string          `yaml:"protocol"`
	Addresses      []string        `yaml:"addresses"`
	AutoAssign     *bool           `yaml:"auto-assign"`
	AvoidBuggyIPs  bool            `yaml:"avoid-buggy-ips"`
	Advertisements []advertisement `yaml:"bgp-advertisements"`
}

type advertisement struct {
	AggregationLength   *int32   `yaml:"aggregation-length"`
	AggregationLengthV6 *int32   `yaml:"aggregation-length-v6"`
	LocalPref           uint32   `yaml:"localpref"`
	Communities         []string `yaml:"communities"`
}

type bfdProfile struct {
	Name             string `yaml:"name"`
	ReceiveInterval  *int64 `yaml:"receive-interval"`
	TransmitInterval *int64 `yaml:"transmit-interval"`
	DetectMultiplier *int64 `yaml:"detect-multiplier"`
	EchoInterval     *int64 `yaml:"echo-interval"`
	EchoMode         *bool  `yaml:"echo-mode"`
	PassiveMode      *bool  `yaml:"passive-mode"`
	MinimumTTL       *int64 `yaml:"minimum-ttl"`
}

// parse finds the configuration: in the one ConfigMap, in the values of MetalLB's chart, or bare.
func parse(name string, in io.Reader) (file, error) {
	var reader yamlfile.Reader
	roots, err := documents(&reader, name, in, 0)
	if err != nil {
		return file{}, err
	}
	if held, err := unwrap(roots); err != nil {
		return file{}, err
	} else if held != nil && held.Kind == yaml.ScalarNode {
		if roots, err = documents(&reader, name, strings.NewReader(held.Value), held.Line); err != nil {
			return file{}, err
		}
	} else if held != nil {
		roots = []*yaml.Node{held}
	}

	var all file
	for _, root := range roots {
		var f file
		var d decoder
		d.decode(root, reflect.ValueOf(&f).Elem(), "")
		switch {
		case len(d.faults) > 0:
			return file{}, d.faults.join()
		case f.empty():
		case !all.empty():
			return file{}, errors.New("the configuration has several documents, of which MetalLB read only the first; join or remove the others")
		default:
			all = f
		}
	}
	if all.empty() {
		return file{}, errors.New(`found no address-pools and no peers; give MetalLB's ConfigMap, the text under its key "config", or Helm values with configInline`)
	}
	return all, nil
}

// documents parses a text that starts below the line offset of its file.
func documents(reader *yamlfile.Reader, name string, in io.Reader, offset int) (roots []*yaml.Node, err error) {
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the input is over %d MiB, more than a ConfigMap holds", MaxSize>>20)
	}
	text, err := reader.Read(name, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	text.Content = strings.Repeat("\n", offset) + text.Content
	for root, err := range text.Documents() {
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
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
