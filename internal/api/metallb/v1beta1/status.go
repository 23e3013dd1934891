package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The labels of the status kinds.
const (
	LabelNode             = "metallb.io/node"
	LabelServiceName      = "metallb.io/service-name"
	LabelServiceNamespace = "metallb.io/service-namespace"
	LabelComponentType    = "metallb.io/component-type"
	LabelNodeName         = "metallb.io/node-name"
)

// EmptySpec is the spec of a kind that only reports.
type EmptySpec struct{}

// ServiceL2Status says which node answers ARP and NDP for a Service. The controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Allocated Node",type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name="Service Name",type=string,JSONPath=`.status.serviceName`
// +kubebuilder:printcolumn:name="Service Namespace",type=string,JSONPath=`.status.serviceNamespace`
type ServiceL2Status struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is always empty.
	// +optional
	Spec EmptySpec `json:"spec,omitzero"`
	// Status names the Service and its node.
	// +optional
	Status L2Status `json:"status,omitzero"`
}

// L2Status names a Service and the node that answers for it.
type L2Status struct {
	// Node is the node that answers. It changes at a failover.
	Node string `json:"node,omitempty"`
	// ServiceName is the Service's name.
	ServiceName string `json:"serviceName,omitempty"`
	// ServiceNamespace is the Service's namespace.
	ServiceNamespace string `json:"serviceNamespace,omitempty"`
	// Interfaces are those that the node answers on.
	Interfaces []InterfaceInfo `json:"interfaces,omitempty"`
}

// InterfaceInfo is one network interface.
type InterfaceInfo struct {
	// Name is the interface's name.
	Name string `json:"name,omitempty"`
}

// ServiceL2StatusList is a list of ServiceL2Status objects.
//
// +kubebuilder:object:root=true
type ServiceL2StatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServiceL2Status `json:"items"`
}

// ServiceBGPStatus says to which peers one node offers a Service's routes. The controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.status.node`
// +kubebuilder:printcolumn:name="Service Name",type=string,JSONPath=`.status.serviceName`
// +kubebuilder:printcolumn:name="Service Namespace",type=string,JSONPath=`.status.serviceNamespace`
type ServiceBGPStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is always empty.
	// +optional
	Spec EmptySpec `json:"spec,omitzero"`
	// Status names the Service, the node and the peers.
	// +optional
	Status BGPStatus `json:"status,omitzero"`
}

// BGPStatus names a Service, a node, and the peers that the node offers the Service's routes.
type BGPStatus struct {
	// Node is the node that offers the routes.
	Node string `json:"node,omitempty"`
	// ServiceName is the Service's name.
	ServiceName string `json:"serviceName,omitempty"`
	// ServiceNamespace is the Service's namespace.
	ServiceNamespace string `json:"serviceNamespace,omitempty"`
	// Peers names the BGPPeer objects meant to have the routes, whether or not their sessions are up.
	Peers []string `json:"peers,omitempty"`
}

// ServiceBGPStatusList is a list of ServiceBGPStatus objects.
//
// +kubebuilder:object:root=true
type ServiceBGPStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ServiceBGPStatus `json:"items"`
}

// ConfigurationState says whether the controller, or one speaker, can use all of the configuration.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.result`
// +kubebuilder:printcolumn:name="ErrorSummary",type=string,JSONPath=`.status.errorSummary`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ConfigurationState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is the verdict.
	// +optional
	Status ConfigurationStateStatus `json:"status,omitzero"`
}

// ConfigurationResult is a verdict on the configuration.
//
// +kubebuilder:validation:Enum=Valid;Invalid;Unknown
type ConfigurationResult string

// The values of ConfigurationResult.
const (
	ConfigurationValid   ConfigurationResult = "Valid"
	ConfigurationInvalid ConfigurationResult = "Invalid"
	ConfigurationUnknown ConfigurationResult = "Unknown"
)

// ConfigurationStateStatus is a verdict on the configuration, with its grounds.
type ConfigurationStateStatus struct {
	// Result is Invalid while any object is set aside.
	Result ConfigurationResult `json:"result,omitempty"`
	// ErrorSummary names the objects that are set aside, and why.
	ErrorSummary string `json:"errorSummary,omitempty"`
	// Conditions give the verdict in the usual form.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ConfigurationStateList is a list of ConfigurationState objects.
//
// +kubebuilder:object:root=true
type ConfigurationStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ConfigurationState `json:"items"`
}
