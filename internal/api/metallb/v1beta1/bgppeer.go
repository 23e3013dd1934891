package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPPeer is a router that speakers open BGP sessions with. This version is deprecated:
// a write through it drops the fields that only v1beta2 has.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.peerAddress`
// +kubebuilder:printcolumn:name="ASN",type=string,JSONPath=`.spec.peerASN`
// +kubebuilder:printcolumn:name="BFD Profile",type=string,JSONPath=`.spec.bfdProfile`
// +kubebuilder:printcolumn:name="Multi Hops",type=string,JSONPath=`.spec.ebgpMultiHop`
// +kubebuilder:deprecatedversion:warning="metallb.io/v1beta1 BGPPeer is deprecated, and a write through it drops the fields that only v1beta2 has, such as passwordSecret; change apiVersion to metallb.io/v1beta2"
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the router and the session.
	// +optional
	Spec BGPPeerSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status EmptyStatus `json:"status,omitzero"`
}

// BGPPeerSpec describes the router and the session.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime) <= duration(self.holdTime)`,message="keepaliveTime may not exceed holdTime; a third of it is usual"
// +kubebuilder:validation:XValidation:rule=`!has(self.ebgpMultiHop) || !self.ebgpMultiHop || self.myASN != self.peerASN`,message="ebgpMultiHop is for eBGP, but myASN equals peerASN; remove ebgpMultiHop"
type BGPPeerSpec struct {
	// MyASN is the speakers' AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	MyASN int64 `json:"myASN"`
	// PeerASN is the router's AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	PeerASN int64 `json:"peerASN"`
	// PeerAddress is the router's IP address.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains('::ffff:') || (isCIDR(self.trim()) && self.trim().endsWith(self.contains(':') ? '/128' : '/32'))`,message="write an IP address, such as 192.0.2.1"
	PeerAddress string `json:"peerAddress"`
	// PeerPort is the router's TCP port. Unset or 0 means 179.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=16384
	PeerPort int32 `json:"peerPort,omitempty"`
	// SourceAddress is the local end of the connection. Unset, the kernel chooses.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains('::ffff:') || (isCIDR(self.trim()) && self.trim().endsWith(self.contains(':') ? '/128' : '/32'))`,message="write an IP address, such as 192.0.2.1"
	SourceAddress string `json:"sourceAddress,omitempty"`
	// HoldTime is how long the session survives silence, such as 90s: 0s (for ever) or at least 3s.
	// Unset, it is three times keepaliveTime if that is set.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && (duration(self) < duration('1s') || duration(self) >= duration('3s'))`,message="write 0s, or at least 3s, with its unit: for example 90s"
	HoldTime string `json:"holdTime,omitempty"`
	// KeepaliveTime is the gap between keepalive messages, such as 30s. Unset, it is a third of the hold time.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$')`,message="write a time with its unit: for example 30s"
	KeepaliveTime string `json:"keepaliveTime,omitempty"`
	// RouterID is the BGP identifier, written as an IPv4 address. Unset, each node derives its own.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || isIP(self.trim()) || self.lowerAscii().contains('::ffff:') || (isCIDR(self.trim()) && self.trim().endsWith(self.contains(':') ? '/128' : '/32'))`,message="write an IP address, such as 192.0.2.1"
	RouterID string `json:"routerID,omitempty"`
	// NodeSelectors, if there are any, open the session only on the nodes that one of them matches.
	// +kubebuilder:validation:MaxItems=1024
	NodeSelectors []NodeSelector `json:"nodeSelectors,omitempty"`
	// Password is the TCP MD5 key, of at most 80 bytes.
	// +kubebuilder:validation:MaxLength=1024
	Password string `json:"password,omitempty"`
	// BFDProfile names the BFDProfile of a BFD session with the router. Unset, there is none.
	// +kubebuilder:validation:MaxLength=1024
	BFDProfile string `json:"bfdProfile,omitempty"`
	// EBGPMultiHop says that an eBGP router is more than one hop away, which makes BFD multihop.
	EBGPMultiHop bool `json:"ebgpMultiHop,omitempty"`
}

// NodeSelector selects nodes by their labels.
type NodeSelector struct {
	// MatchLabels are labels that a node must all have.
	MatchLabels map[string]string `json:"matchLabels,omitempty"`
	// MatchExpressions are tests that a node must all pass.
	MatchExpressions []MatchExpression `json:"matchExpressions,omitempty"`
}

// MatchExpression is a test of one label.
type MatchExpression struct {
	// Key is the label's key.
	Key string `json:"key"`
	// Operator is In or NotIn.
	Operator string `json:"operator"`
	// Values are what the label's value is compared with.
	// +kubebuilder:validation:MinItems=1
	Values []string `json:"values"`
}

// BGPPeerList is a list of BGPPeer objects.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BGPPeer `json:"items"`
}
