package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IPAddressPool is a set of addresses that LoadBalancer Services may be given.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Auto Assign",type=boolean,JSONPath=`.spec.autoAssign`
// +kubebuilder:printcolumn:name="Avoid Buggy IPs",type=boolean,JSONPath=`.spec.avoidBuggyIPs`
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
type IPAddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which addresses the pool holds and who may have them.
	// +required
	Spec IPAddressPoolSpec `json:"spec"`
	// Status counts the pool's addresses.
	// +optional
	Status IPAddressPoolStatus `json:"status,omitzero"`
}

// IPAddressPoolSpec says which addresses a pool holds and who may have them.
type IPAddressPoolSpec struct {
	// Addresses are networks (192.0.2.0/24), inclusive ranges (192.0.2.5-192.0.2.9) or
	// single addresses, of either family. They are handed out in this order.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:XValidation:rule=`self.contains(',') || self.lowerAscii().contains('::ffff:') || (self.contains('-') ? isIP(self.substring(0, self.indexOf('-')).trim()) && isIP(self.substring(self.indexOf('-') + 1).trim()) && self.substring(0, self.indexOf('-')).contains(':') == self.substring(self.indexOf('-')).contains(':') : isCIDR(self.trim()) || isIP(self.trim()))`,messageExpression=`self.contains('\u2013') || self.contains('\u2014') ? 'use a plain dash: write ' + self.replace('\u2013', '-').replace('\u2014', '-') : self.matches('^ *([0-9]+[.]){3}[0-9]+ *- *[0-9]{1,3} *$') ? 'give both ends in full: write ' + self.substring(0, self.indexOf('-')).trim() + '-' + self.substring(0, self.lastIndexOf('.') + 1).trim() + self.substring(self.indexOf('-') + 1).trim() : self.matches('^[^-]*[.:][^-]*-[^-]*[.:][^-]*$') && self.contains('/') ? 'a range takes no prefix length: write ' + self.find('[0-9a-fA-F.:]+') + '-' + self.substring(self.indexOf('-')).find('[0-9a-fA-F.:]+') : self + ' cannot be read: write a network (192.0.2.0/24), a range within one family (192.0.2.5-192.0.2.9) or one address; kubectl herald check -f FILE names the mistake'`
	Addresses []string `json:"addresses"`
	// AutoAssign, if false, keeps the pool for Services that name it or pin one of its addresses.
	// +kubebuilder:default=true
	AutoAssign *bool `json:"autoAssign,omitempty"`
	// AvoidBuggyIPs leaves out IPv4 addresses that end in .0 or .255.
	// +kubebuilder:default=false
	AvoidBuggyIPs bool `json:"avoidBuggyIPs,omitempty"`
	// ServiceAllocation limits the pool to some Services, and ranks it above pools that have no such section.
	ServiceAllocation *ServiceAllocation `json:"serviceAllocation,omitempty"`
}

// ServiceAllocation limits and ranks a pool.
type ServiceAllocation struct {
	// Priority orders the pools that fit a Service: the smallest positive number first, and 0 last.
	Priority int `json:"priority,omitempty"`
	// Namespaces may use the pool, as may those that namespaceSelectors match.
	// +kubebuilder:validation:MaxItems=10000
	// +kubebuilder:validation:items:MaxLength=1024
	Namespaces []string `json:"namespaces,omitempty"`
	// NamespaceSelectors admit each namespace that one of them matches.
	// +kubebuilder:validation:MaxItems=1024
	NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors,omitempty"`
	// ServiceSelectors, if there are any, admit only Services that one of them matches.
	// +kubebuilder:validation:MaxItems=1024
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors,omitempty"`
}

// IPAddressPoolStatus counts a pool's addresses.
type IPAddressPoolStatus struct {
	// AssignedIPv4 counts the IPv4 addresses in use. A shared address counts once.
	AssignedIPv4 int64 `json:"assignedIPv4"`
	// AssignedIPv6 counts the IPv6 addresses in use. A shared address counts once.
	AssignedIPv6 int64 `json:"assignedIPv6"`
	// AvailableIPv4 counts the free IPv4 addresses.
	AvailableIPv4 int64 `json:"availableIPv4"`
	// AvailableIPv6 counts the free IPv6 addresses, up to the largest number that fits.
	AvailableIPv6 int64 `json:"availableIPv6"`
}

// IPAddressPoolList is a list of IPAddressPool objects.
//
// +kubebuilder:object:root=true
type IPAddressPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []IPAddressPool `json:"items"`
}
