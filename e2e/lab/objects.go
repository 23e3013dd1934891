package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
)

// Kind names a type of object as a manifest does.
type Kind struct{ APIVersion, Kind string }

// Herald's kinds.
var (
	IPAddressPool      = Kind{"metallb.io/v1beta1", "IPAddressPool"}
	L2Advertisement    = Kind{"metallb.io/v1beta1", "L2Advertisement"}
	BGPAdvertisement   = Kind{"metallb.io/v1beta1", "BGPAdvertisement"}
	BGPPeer            = Kind{"metallb.io/v1beta2", "BGPPeer"}
	BFDProfile         = Kind{"metallb.io/v1beta1", "BFDProfile"}
	Community          = Kind{"metallb.io/v1beta1", "Community"}
	ServiceL2Status    = Kind{"metallb.io/v1beta1", "ServiceL2Status"}
	ServiceBGPStatus   = Kind{"metallb.io/v1beta1", "ServiceBGPStatus"}
	ConfigurationState = Kind{"metallb.io/v1beta1", "ConfigurationState"}
	SpeakerReport      = Kind{"herald.lb/v1", "Speaker"}
	Lease              = Kind{"coordination.k8s.io/v1", "Lease"}
)

type apiResource struct {
	Name, Kind string
	Namespaced bool
}

// Resource returns a client for the objects of a kind in a namespace.
func (l *Lab) Resource(k Kind, namespace string) (dynamic.ResourceInterface, error) {
	gv, err := schema.ParseGroupVersion(k.APIVersion)
	if err != nil {
		return nil, err
	}
	for _, fresh := range []bool{false, true} {
		resources, err := l.discover(gv, fresh)
		if err != nil {
			return nil, err
		}
		for _, r := range resources {
			if r.Kind != k.Kind || strings.Contains(r.Name, "/") {
				continue
			}
			if !r.Namespaced {
				namespace = ""
			}
			return l.Dynamic.Resource(gv.WithResource(r.Name)).Namespace(namespace), nil
		}
	}
	return nil, fmt.Errorf("the API server has no kind %s in %s", k.Kind, k.APIVersion)
}

func (l *Lab) discover(gv schema.GroupVersion, fresh bool) ([]apiResource, error) {
	l.mu.Lock()
	known := l.resources[gv.String()]
	l.mu.Unlock()
	if !fresh {
		return known, nil
	}
	prefix := "/apis"
	if gv.Group == "" {
		prefix = "/api"
	}
	body, err := l.Core.RESTClient().Get().AbsPath(prefix, gv.String()).SetHeader("Accept", "application/json").DoRaw(l.ctx)
	if err != nil {
		return nil, fmt.Errorf("discovering %s: %w", gv, err)
	}
	var list struct{ Resources []apiResource }
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resources[gv.String()] = list.Resources
	return list.Resources, nil
}

// Decode reads the objects in a YAML stream.
func Decode(manifest string) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for d := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096); ; {
		var raw json.RawMessage
		if err := d.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(raw) == 0 || string(raw) == "null" {
			continue
		}
		o := &unstructured.Unstructured{}
		if err := o.UnmarshalJSON(raw); err != nil {
			return nil, err
		}
		objects = append(objects, o)
	}
}

// resourceOf takes an object with no namespace to be in Namespace if it is configuration,
// and else in "default".
func (l *Lab) resourceOf(o *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	namespace := o.GetNamespace()
	switch {
	case namespace != "":
	case o.GroupVersionKind().Group == "metallb.io":
		namespace = Namespace
	default:
		namespace = metav1.NamespaceDefault
	}
	return l.Resource(Kind{o.GetAPIVersion(), o.GetKind()}, namespace)
}

func (l *Lab) each(manifest string, do func(*unstructured.Unstructured) error) error {
	objects, err := Decode(manifest)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if err := do(o); err != nil {
			return fmt.Errorf("%s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

// Apply applies YAML on the server's side, so a field left out of a later Apply is
// removed. An object of metallb.io that names no namespace goes into Namespace.
func (l *Lab) Apply(manifest string) error { return l.each(manifest, l.apply) }

func (l *Lab) apply(o *unstructured.Unstructured) error {
	r, err := l.resourceOf(o)
	if err != nil {
		return err
	}
	body, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = r.Patch(l.ctx, o.GetName(), types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: "lab", Force: new(true), FieldValidation: metav1.FieldValidationStrict})
	return err
}

// Delete deletes those of the objects in the YAML that exist.
func (l *Lab) Delete(manifest string) error {
	return l.each(manifest, func(o *unstructured.Unstructured) error {
		r, err := l.resourceOf(o)
		if err != nil {
			return err
		}
		if err := r.Delete(l.ctx, o.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

// ReadFiles joins the files of the checkout that match a pattern, such as
// "manifests/examples/layer2.yaml", into one YAML stream.
func ReadFiles(pattern string) (string, error) {
	if !filepath.IsAbs(pattern) {
		top, err := Root()
		if err != nil {
			return "", err
		}
		pattern = filepath.Join(top, pattern)
	}
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		return "", errors.Join(fmt.Errorf("no file matches %s", pattern), err)
	}
	var documents []string
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "\n---\n"), nil
}

// Get reads an object in Namespace into a value of its Go type.
func (l *Lab) Get(k Kind, name string, into any) error {
	r, err := l.Resource(k, Namespace)
	if err != nil {
		return err
	}
	o, err := r.Get(l.ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	return convert(o, into)
}

// List reads all objects of a kind in Namespace into a value of its list type.
func (l *Lab) List(k Kind, into any) error {
	r, err := l.Resource(k, Namespace)
	if err != nil {
		return err
	}
	list, err := r.List(l.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return convert(list, into)
}

// Patch sends a JSON merge patch to an object in Namespace, or to one that has no namespace.
func (l *Lab) Patch(k Kind, name, patch string) error {
	r, err := l.Resource(k, Namespace)
	if err == nil {
		_, err = r.Patch(l.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	}
	return err
}

func convert(from json.Marshaler, into any) error {
	body, err := from.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
