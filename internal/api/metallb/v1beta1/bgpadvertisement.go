package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPAdvertisement has the addresses of some pools sent to BGP peers as routes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="IPAddressPools",type=string,JSONPath=`.spec.ipAddressPools`
// +kubebuilder:printcolumn:name="IPAddressPool Selectors",type=string,JSONPath=`.spec.ipAddressPoolSelectors`
// +kubebuilder:printcolumn:name="Peers",type=string,JSONPath=`.spec.peers`
// +kubebuilder:printcolumn:name="Node Selectors",type=string,JSONPath=`.spec.nodeSelectors`,priority=10
type BGPAdvertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which routes are sent, to whom, and with what attributes.
	// +optional
	Spec BGPAdvertisementSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status EmptyStatus `json:"status,omitzero"`
}

// BGPAdvertisementSpec says which routes are sent, to whom, and with what attributes.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.serviceSelectors) || size(self.serviceSelectors) == 0 || ((!has(self.aggregationLength) || self.aggregationLength == 32) && (!has(self.aggregationLengthV6) || self.aggregationLengthV6 == 128))`,message="an aggregate would also carry Services that serviceSelectors leave out; remove either serviceSelectors or the aggregation lengths"
type BGPAdvertisementSpec struct {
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
	// AggregationLength is the prefix length of the IPv4 routes.
	// +kubebuilder:default=32
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32
	AggregationLength *int32 `json:"aggregationLength,omitempty"`
	// AggregationLengthV6 is the prefix length of the IPv6 routes.
	// +kubebuilder:default=128
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=128
	AggregationLengthV6 *int32 `json:"aggregationLengthV6,omitempty"`
	// LocalPref is the LOCAL_PREF attribute, which only iBGP peers are sent.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	LocalPref int64 `json:"localPref,omitempty"`
	// Communities are written as 64512:100, as large:64512:1:2, as an alias from a
	// Community object, or as a well-known name such as no-export.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=1024
	// +kubebuilder:validation:items:XValidation:rule=`!self.matches('^[0-9]{1,18}:[0-9]{1,18}$') || (int(self.substring(0, self.indexOf(':'))) <= 65535 && int(self.substring(self.indexOf(':') + 1)) <= 65535)`,message="each half of a community is at most 65535; for bigger numbers write large:A:B:C"
	Communities []string `json:"communities,omitempty"`
	// Peers names the BGPPeer objects that are sent the routes. With none, all are.
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=1024
	Peers []string `json:"peers,omitempty"`
}

// BGPAdvertisementList is a list of BGPAdvertisement objects.
//
// +kubebuilder:object:root=true
type BGPAdvertisementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BGPAdvertisement `json:"items"`
}
