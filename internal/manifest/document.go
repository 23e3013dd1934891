package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/config"
)

// Document is one object in a file.
type Document struct {
	Kind, Name string
	// Object is a configuration object, a Secret or a Service of type LoadBalancer.
	// A BGPPeer is of version v1beta2, whichever it was written in.
	Object metav1.Object

	file  *File
	lines map[string]int // by field path; "" is the object itself
}

// Finding places a message at a field, or at the nearest enclosing one that the file has.
func (d *Document) Finding(severity config.Severity, field, message string) Finding {
	path := field
	for d.lines[path] == 0 && path != "" {
		path = path[:max(strings.LastIndexAny(path, ".["), 0)]
	}
	return Finding{File: d.file.Name, Line: d.lines[path], Severity: severity, Kind: d.Kind, Name: d.Name, Field: field, Message: message}
}

func (d *Document) report(severity config.Severity, field, format string, args ...any) {
	d.file.Findings = append(d.file.Findings, d.Finding(severity, field, fmt.Sprintf(format, args...)))
}

// kinds are the types of the kinds that Read keeps.
var kinds = map[string]reflect.Type{
	string(config.KindPool):             reflect.TypeFor[v1beta1.IPAddressPool](),
	string(config.KindL2Advertisement):  reflect.TypeFor[v1beta1.L2Advertisement](),
	string(config.KindBGPAdvertisement): reflect.TypeFor[v1beta1.BGPAdvertisement](),
	string(config.KindPeer):             reflect.TypeFor[v1beta2.BGPPeer](),
	string(config.KindBFDProfile):       reflect.TypeFor[v1beta1.BFDProfile](),
	string(config.KindCommunity):        reflect.TypeFor[v1beta1.Community](),
}

var (
	coreKinds   = map[string]reflect.Type{"Secret": reflect.TypeFor[corev1.Secret](), "Service": reflect.TypeFor[corev1.Service]()}
	statusKinds = []string{"ServiceL2Status", "ServiceBGPStatus", "ConfigurationState"}
)

// object reads one top-level node, or one item of a list, whose kind and version it may leave out.
func (f *File) object(n *yaml.Node, apiVersion, kind string) {
	n = resolve(n)
	if n.ShortTag() == "!!null" || !f.spend(n) {
		return
	}
	if n.Kind != yaml.MappingNode {
		f.errorf(n.Line, "this is not a Kubernetes object, which starts with apiVersion and kind")
		return
	}
	apiVersion, kind = cmp.Or(child(n, "apiVersion").Value, apiVersion), cmp.Or(child(n, "kind").Value, kind)
	for i := 0; i < len(n.Content); i += 2 {
		if key := n.Content[i]; key.Value == "kind" && resolve(n.Content[i+1]) != child(n, "kind") {
			f.errorf(key.Line, "a second object starts here; put a line of --- between objects")
			return
		}
	}
	if itemKind, isList := strings.CutSuffix(kind, "List"); isList && child(n, "items").Kind == yaml.SequenceNode {
		items := child(n, "items")
		content := items.Content
		items.Content = nil // an alias could make a list its own item
		for _, item := range content {
			f.object(item, apiVersion, itemKind)
		}
		return
	}

	d := &Document{Kind: kind, Name: child(child(n, "metadata"), "name").Value, file: f}
	d.lines = map[string]int{"": n.Line, "kind": child(n, "kind").Line, "apiVersion": child(n, "apiVersion").Line}
	schema := d.schema(n, apiVersion)
	if schema == nil {
		return
	}
	w := walker{Document: d, root: schema}
	value := w.value(n, schema, "")
	if f.budget < 0 {
		return
	}
	d.Object, _ = reflect.New(cmp.Or(kinds[kind], schema)).Interface().(metav1.Object)
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, d.Object)
	}
	switch {
	case err != nil:
		d.report(config.Error, "", "cannot be read: %v", err)
	case d.Name == "":
		d.report(config.Error, "metadata.name", "is missing")
	default:
		if len(validation.IsDNS1123Subdomain(d.Name)) > 0 {
			d.report(config.Error, "metadata.name", "may hold only lower-case letters, digits, dashes and dots, with a letter or digit at each end")
		}
		f.Documents = append(f.Documents, d)
	}
}

// schema returns the type whose fields the object may have, or nil if it is not to be read.
func (d *Document) schema(n *yaml.Node, apiVersion string) reflect.Type {
	ours := strings.Contains(strings.ToLower(apiVersion), "metallb.") && !strings.HasPrefix(apiVersion, "frrk8s.")
	wanted := config.Kind(d.Kind).APIVersion()
	switch {
	case apiVersion == "" || d.Kind == "":
		d.report(config.Error, "", "needs both apiVersion and kind, spelt just so and not indented")
	case d.Kind == string(config.KindPeer) && apiVersion == v1beta1.GroupVersion.String():
		d.report(config.Warning, "apiVersion", "is deprecated, and a write through it drops the fields that only v1beta2 has; write %s", wanted)
		return reflect.TypeFor[v1beta1.BGPPeer]()
	case kinds[d.Kind] != nil && (ours || !strings.Contains(apiVersion, "/") || strings.HasPrefix(apiVersion, "herald.")):
		if apiVersion != wanted {
			d.report(config.Error, "apiVersion", "%q is not served; write %s", apiVersion, wanted)
		}
		return kinds[d.Kind]
	case ours && d.Kind == "AddressPool":
		d.report(config.Error, "kind", "is no longer read; write an IPAddressPool, and an L2Advertisement or BGPAdvertisement for its protocol")
	case ours && !slices.Contains(statusKinds, d.Kind):
		d.report(config.Error, "kind", "is not a kind that Herald reads%s", config.DidYouMean(d.Kind, slices.Sorted(maps.Keys(kinds))))
	case d.Kind == "ConfigMap" && strings.Contains(child(child(n, "data"), "config").Value, "address-pools:"):
		d.report(config.Error, "", "is the old form of MetalLB's configuration, which is not read; kubectl herald migrate converts it")
	case apiVersion == "v1" && (d.Kind == "Secret" || d.Kind == "Service" && child(child(n, "spec"), "type").Value == string(corev1.ServiceTypeLoadBalancer)):
		return coreKinds[d.Kind]
	default:
		d.file.Others++
	}
	return nil
}

// child returns the value of a key of a mapping, or an empty node.
func child(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return resolve(n.Content[i+1])
		}
	}
	return &yaml.Node{}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// spend counts a visit to a node, and reports whether there may be more.
func (f *File) spend(n *yaml.Node) bool {
	if f.budget--; f.budget == -1 {
		f.errorf(n.Line, "aliases repeat too much of the file; write the values out")
	}
	return f.budget >= 0
}
