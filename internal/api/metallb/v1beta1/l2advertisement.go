package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// L2Advertisement has the addresses of some pools answered for by ARP and NDP.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Interfaces",type=string,JSONPath=`.spec.interfaces`
// +kubebuilder:printcolumn:name="Node Selectors",type=string,JSONPath=`.spec.nodeSelectors`,priority=10
type L2Advertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which addresses are answered for, and where.
	// +optional
	Spec L2AdvertisementSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status EmptyStatus `json:"status,omitzero"`
}

// L2AdvertisementSpec says which addresses are answered for, and where.
type L2AdvertisementSpec struct {
	// IPAddressPools names the pools to announce. With no names and no pool selectors, every pool is announced.
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=1024
	IPAddressPools []string `json:"ipAddressPools,omitempty"`
	// IPAddressPoolSelectors add each pool whose labels one of them matches.
	// +kubebuilder:validation:MaxItems=1024
	IPAddressPoolSelectors []metav1.LabelSelector `json:"ipAddressPoolSelectors,omitempty"`
	// NodeSelectors, if there are any, let only the nodes that one of them matches announce.
	// +kubebuilder:validation:MaxItems=1024
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// ServiceSelectors, if there are any, cover only the Services that one of them matches.
	// +kubebuilder:validation:MaxItems=1024
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
	// Interfaces are the exact names of the interfaces to answer on. With none, each node chooses.
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=1024
	Interfaces []string `json:"interfaces,omitempty"`
	// PreferredNodeSelectors rank the nodes that may announce: the highest sum of weights wins.
	// +kubebuilder:validation:MaxItems=1024
	PreferredNodeSelectors []PreferredNodeSelector `json:"preferredNodeSelectors,omitempty"`
}

// PreferredNodeSelector raises the rank of some nodes.
type PreferredNodeSelector struct {
	// Weight is added to the rank of each node that the preference matches.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Weight int32 `json:"weight"`
	// Preference selects nodes by their labels.
	Preference metav1.LabelSelector `json:"preference"`
}

// L2AdvertisementList is a list of L2Advertisement objects.
//
// +kubebuilder:object:root=true
type L2AdvertisementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []L2Advertisement `json:"items"`
}
