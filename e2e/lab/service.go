package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The values of Service.Families.
var (
	IPv4      = []corev1.IPFamily{corev1.IPv4Protocol}
	IPv6      = []corev1.IPFamily{corev1.IPv6Protocol}
	DualStack = []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol}
)

// Service describes a LoadBalancer Service that is served by the nodes' Pods.
type Service struct {
	// Name is "name" in the namespace "default", or "namespace/name", here and in every method.
	Name string
	// Families is IPv4 if empty. Two mean RequireDualStack.
	Families []corev1.IPFamily
	// Local sets externalTrafficPolicy.
	Local               bool
	Annotations, Labels map[string]string
	// Endpoints are a ready one on each node if nil.
	Endpoints []Endpoint
	// Edit, if set, has the last word on the object.
	Edit func(*corev1.Service)
}

// Endpoint is a node's Pod as an endpoint of a Service.
type Endpoint struct {
	Node *Node
	// NotReady fails its probe. Terminating is not ready either, but serves unless NotReady is set too.
	NotReady, Terminating bool
}

// On returns a ready endpoint on each of the nodes. Unlike nil, On() means none.
func On(nodes ...*Node) []Endpoint {
	endpoints := make([]Endpoint, len(nodes))
	for i, n := range nodes {
		endpoints[i].Node = n
	}
	return endpoints
}

// Object returns the Service as the API takes it.
func (s Service) Object() *corev1.Service {
	namespace, name := splitName(s.Name)
	o := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: s.Annotations, Labels: s.Labels},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, IPFamilies: s.Families,
			AllocateLoadBalancerNodePorts: new(false), // There are too few for the benchmarks.
			Ports: []corev1.ServicePort{
				{Name: "http", Port: HTTPPort, TargetPort: intstr.FromInt32(HTTPPort), Protocol: corev1.ProtocolTCP},
				{Name: "echo", Port: EchoPort, TargetPort: intstr.FromInt32(EchoPort), Protocol: corev1.ProtocolTCP},
				{Name: "echo-udp", Port: EchoPort, TargetPort: intstr.FromInt32(EchoPort), Protocol: corev1.ProtocolUDP},
			},
		},
	}
	if len(s.Families) == 2 {
		o.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
	}
	if s.Local {
		o.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if s.Edit != nil {
		s.Edit(o)
	}
	return o
}

// CreateService creates a Service and its EndpointSlices. It does not wait for an address.
func (l *Lab) CreateService(s Service) error {
	o := s.Object()
	o, err := l.Core.Services(o.Namespace).Create(l.ctx, o, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if s.Endpoints == nil {
		s.Endpoints = On(l.Nodes...)
	} else if len(s.Endpoints) == 0 {
		return nil
	}
	for _, slice := range EndpointSlices(o, s.Endpoints) {
		if _, err = l.Slices.EndpointSlices(o.Namespace).Create(l.ctx, slice, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			_, err = l.Slices.EndpointSlices(o.Namespace).Update(l.ctx, slice, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Expose creates a Service and waits for its addresses.
func (l *Lab) Expose(s Service) ([]netip.Addr, error) {
	if err := l.CreateService(s); err != nil {
		return nil, err
	}
	return l.WaitAddresses(s.Name)
}

// SetEndpoints replaces the endpoints of a Service, however that was made. It stands in
// for the EndpointSlice controller.
func (l *Lab) SetEndpoints(service string, endpoints ...Endpoint) error {
	o, err := l.Service(service)
	if err != nil {
		return err
	}
	client := l.Slices.EndpointSlices(o.Namespace)
	for _, slice := range EndpointSlices(o, endpoints) {
		if _, err = client.Update(l.ctx, slice, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			_, err = client.Create(l.ctx, slice, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// EndpointSlices returns a slice for each family of a Service. Ports whose target the Pods
// do not serve lead to HTTPPort.
func EndpointSlices(s *corev1.Service, endpoints []Endpoint) []*discoveryv1.EndpointSlice {
	var slices []*discoveryv1.EndpointSlice
	for _, family := range s.Spec.IPFamilies {
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: s.Namespace, Name: sliceName(s.Name, family),
				Labels: map[string]string{discoveryv1.LabelServiceName: s.Name},
			},
			AddressType: discoveryv1.AddressType(family),
		}
		for _, p := range s.Spec.Ports {
			target := int32(HTTPPort)
			if p.TargetPort.IntVal == EchoPort {
				target = EchoPort
			}
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &p.Name, Protocol: &p.Protocol, Port: &target})
		}
		for _, e := range endpoints {
			addr := e.Node.Pod.V4
			if family == corev1.IPv6Protocol {
				addr = e.Node.Pod.V6
			}
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{addr.String()}, NodeName: &e.Node.Name,
				Conditions: discoveryv1.EndpointConditions{
					Ready: new(!e.NotReady && !e.Terminating), Serving: new(!e.NotReady), Terminating: &e.Terminating,
				},
			})
		}
		slices = append(slices, slice)
	}
	return slices
}

func sliceName(service string, family corev1.IPFamily) string {
	return service + "-" + strings.ToLower(string(family))
}

// Service reads a Service.
func (l *Lab) Service(service string) (*corev1.Service, error) {
	namespace, name := splitName(service)
	return l.Core.Services(namespace).Get(l.ctx, name, metav1.GetOptions{})
}

// PatchService sends a JSON merge patch.
func (l *Lab) PatchService(service, patch string) error {
	namespace, name := splitName(service)
	_, err := l.Core.Services(namespace).Patch(l.ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// DeleteService deletes a Service and, as the garbage collector would, its EndpointSlices.
func (l *Lab) DeleteService(service string) error {
	namespace, name := splitName(service)
	errs := []error{l.Core.Services(namespace).Delete(l.ctx, name, metav1.DeleteOptions{})}
	for _, family := range DualStack {
		if err := l.Slices.EndpointSlices(namespace).Delete(l.ctx, sliceName(name, family), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Ingress returns the addresses in a Service's status.
func Ingress(s *corev1.Service) []netip.Addr {
	var addrs []netip.Addr
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// Addresses returns the addresses that a Service has now.
func (l *Lab) Addresses(service string) ([]netip.Addr, error) {
	s, err := l.Service(service)
	if err != nil {
		return nil, err
	}
	return Ingress(s), nil
}

// WaitAddresses waits until a Service has as many addresses as families.
func (l *Lab) WaitAddresses(service string) (addrs []netip.Addr, err error) {
	err = l.Eventually(func() error {
		s, err := l.Service(service)
		if err != nil {
			return err
		}
		if addrs = Ingress(s); len(addrs) < len(s.Spec.IPFamilies) {
			return fmt.Errorf("%s has the addresses %v and the conditions %v", service, addrs, s.Status.Conditions)
		}
		return nil
	})
	return addrs, err
}

// Condition returns a condition of a Service, and fails if it has none of that type.
func (l *Lab) Condition(service, conditionType string) (metav1.Condition, error) {
	s, err := l.Service(service)
	if err != nil {
		return metav1.Condition{}, err
	}
	if c := meta.FindStatusCondition(s.Status.Conditions, conditionType); c != nil {
		return *c, nil
	}
	return metav1.Condition{}, fmt.Errorf("%s has no condition %s", service, conditionType)
}

// Events returns the Events about the objects with a name.
func (l *Lab) Events(object string) ([]corev1.Event, error) {
	namespace, name := splitName(object)
	list, err := l.Core.Events(namespace).List(l.ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}
