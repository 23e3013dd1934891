// Package legacy converts the ConfigMap that configured MetalLB before 0.13 into
// the objects that replaced it.
package legacy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the most input that Convert takes: a full ConfigMap, with room for its indentation.
const MaxSize = 2 << 20

// DataKey is the key of the ConfigMap under which the configuration stands.
const DataKey = "config"

// file is the old format. It is decoded by a YAML library and not by way of JSON,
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

// manifest is as much of a Kubernetes object as it takes to find the ConfigMap.
type manifest struct {
	Kind  string            `yaml:"kind"`
	Data  map[string]string `yaml:"data"`
	Items []manifest        `yaml:"items"`
}

// unwrap returns the configuration from the one ConfigMap among the documents, or
// the input itself if that holds no Kubernetes object.
func unwrap(input []byte) ([]byte, error) {
	var objects int
	var found []string
	for decoder := yaml.NewDecoder(bytes.NewReader(input)); ; {
		var document manifest
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, readable(err)
		}
		for _, m := range append(document.Items, document) {
			if m.Kind != "" {
				objects++
			}
			if text, ok := m.Data[DataKey]; ok && m.Kind == "ConfigMap" {
				found = append(found, text)
			}
		}
	}
	switch {
	case objects == 0:
		return input, nil
	case len(found) != 1:
		return nil, fmt.Errorf("found %d ConfigMaps with the key %q; give exactly one", len(found), DataKey)
	}
	return []byte(found[0]), nil
}

func parse(input []byte) (file, error) {
	if len(input) > MaxSize {
		return file{}, fmt.Errorf("the input is over %d MiB, more than a ConfigMap holds", MaxSize>>20)
	}
	text, err := unwrap(input)
	if err != nil {
		return file{}, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var all file
	for {
		var f file
		switch err := decoder.Decode(&f); {
		case errors.Is(err, io.EOF) && all.empty():
			return file{}, errors.New("found no address-pools and no peers; give MetalLB's ConfigMap, or the text under its key \"config\"")
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return file{}, readable(err)
		case f.empty():
		case !all.empty():
			return file{}, errors.New("the configuration has several documents, of which MetalLB read only the first; join or remove the others")
		default:
			all = f
		}
	}
}

func (f file) empty() bool {
	return len(f.Peers)+len(f.Pools)+len(f.Communities)+len(f.BFDProfiles) == 0
}

var unknownField = regexp.MustCompile(`field (.*) not found in type legacy\.(\w+)`)

// readable rewords the YAML library's errors, which speak of Go types.
func readable(err error) error {
	var typeErr *yaml.TypeError
	if !errors.As(err, &typeErr) {
		return err
	}
	var faults []error
	for _, text := range typeErr.Errors {
		text = unknownField.ReplaceAllString(text, `a $2 has no key "$1"; check its spelling and indentation`)
		text = strings.NewReplacer("[]legacy.", "a list of ", "legacy.", "a ").Replace(text)
		faults = append(faults, errors.New(strings.Map(printable, text)))
	}
	return errors.Join(faults...)
}

func printable(r rune) rune {
	if !unicode.IsPrint(r) {
		return unicode.ReplacementChar
	}
	return r
}
