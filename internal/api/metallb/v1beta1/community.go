package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Community gives names to BGP communities, for use in any BGPAdvertisement.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Community struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the names.
	// +optional
	Spec CommunitySpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status EmptyStatus `json:"status,omitzero"`
}

// CommunitySpec lists the names.
type CommunitySpec struct {
	// Communities are the aliases. A name may be defined once in the whole namespace.
	// +kubebuilder:validation:MaxItems=1024
	Communities []CommunityAlias `json:"communities,omitempty"`
}

// CommunityAlias is a name for one community.
type CommunityAlias struct {
	// Name is what advertisements write.
	// +kubebuilder:validation:MaxLength=1024
	Name string `json:"name,omitempty"`
	// Value is written as 64512:100, as large:64512:1:2, or as a well-known name such as no-export.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self.matches('^ *([0-9]+:[0-9]+|(?i:large)(:[0-9]+){3}|[A-Za-z][A-Za-z_-]*) *$')`,message="write a community as 64512:100, large:64512:1:2 or a well-known name such as no-export"
	// +kubebuilder:validation:XValidation:rule=`!self.matches('^[0-9]{1,18}:[0-9]{1,18}$') || (int(self.substring(0, self.indexOf(':'))) <= 65535 && int(self.substring(self.indexOf(':') + 1)) <= 65535)`,message="each half of a community is at most 65535; for bigger numbers write large:A:B:C"
	Value string `json:"value,omitempty"`
}

// CommunityList is a list of Community objects.
//
// +kubebuilder:object:root=true
type CommunityList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Community `json:"items"`
}
