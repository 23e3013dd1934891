// Package v1beta2 holds version v1beta2 of the metallb.io API group, in which BGPPeer is stored.
//
// +kubebuilder:object:generate=true
// +groupName=metallb.io
package v1beta2

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BGPPeer is a router that speakers open BGP sessions with.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.peerAddress`
// +kubebuilder:printcolumn:name="ASN",type=string,JSONPath=`.spec.peerASN`
// +kubebuilder:printcolumn:name="BFD Profile",type=string,JSONPath=`.spec.bfdProfile`
// +kubebuilder:printcolumn:name="Multi Hops",type=string,JSONPath=`.spec.ebgpMultiHop`
// +kubebuilder:storageversion
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the router and the session.
	// +optional
	Spec BGPPeerSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status BGPPeerStatus `json:"status,omitzero"`
}

// BGPPeerSpec describes the router and the session.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.holdTime) || !has(self.keepaliveTime) || duration(self.keepaliveTime) <= duration(self.holdTime)`,message="keepaliveTime may not exceed holdTime; a third of it is usual"
// +kubebuilder:validation:XValidation:rule=`(has(self.peerASN) && self.peerASN != 0) != (has(self.dynamicASN) && size(self.dynamicASN) > 0)`,message="set exactly one of peerASN and dynamicASN"
// +kubebuilder:validation:XValidation:rule=`(has(self.peerAddress) && size(self.peerAddress) > 0) != (has(self.interface) && size(self.interface) > 0) || (has(self.peerAddress) && self.peerAddress.trim().lowerAscii().startsWith('fe80:'))`,message="set exactly one of peerAddress and interface; only a link-local peerAddress takes both"
// +kubebuilder:validation:XValidation:rule=`!has(self.ebgpMultiHop) || !self.ebgpMultiHop || !has(self.peerASN) || has(self.localASN) || self.myASN != self.peerASN`,message="ebgpMultiHop is for eBGP, but myASN equals peerASN; remove ebgpMultiHop"
type BGPPeerSpec struct {
	// MyASN is the speakers' AS number.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	MyASN int64 `json:"myASN"`
	// PeerASN is the router's AS number. Set either this or dynamicASN.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	PeerASN int64 `json:"peerASN,omitempty"`
	// DynamicASN accepts a router in the speakers' own AS (internal) or in any other (external).
	DynamicASN DynamicASN `json:"dynamicASN,omitempty"`
	// LocalASN is shown to this router in place of myASN.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967295
	LocalASN int64 `json:"localASN,omitempty"`
	// PeerAddress is the router's IP address. A link-local one needs its link, as in fe80::1%eth1 or in interface.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || isIP(self.trim()) || self.trim().matches('^[fF][eE]80:[0-9a-fA-F:]+%.+$') || self.lowerAscii().contains('::ffff:') || (isCIDR(self.trim()) && self.trim().endsWith(self.contains(':') ? '/128' : '/32'))`,message="write an IP address, such as 192.0.2.1"
	PeerAddress string `json:"peerAddress,omitempty"`
	// Interface names the link of a link-local peerAddress. Without peerAddress, the router is found on that link.
	// +kubebuilder:validation:MaxLength=1024
	Interface string `json:"interface,omitempty"`
	// PeerPort is the router's TCP port.
	// +kubebuilder:default=179
	// +kubebuilder:validation:Minimum=1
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
	NodeSelectors []metav1.LabelSelector `json:"nodeSelectors,omitempty"`
	// Password is the TCP MD5 key, of at most 80 bytes.
	// +kubebuilder:validation:MaxLength=1024
	Password string `json:"password,omitempty"`
	// BFDProfile names the BFDProfile of a BFD session with the router. Unset, there is none.
	// +kubebuilder:validation:MaxLength=1024
	BFDProfile string `json:"bfdProfile,omitempty"`
	// EBGPMultiHop says that an eBGP router is more than one hop away, which makes BFD multihop.
	EBGPMultiHop bool `json:"ebgpMultiHop,omitempty"`
	// ConnectTime is the gap between attempts to connect, in whole seconds, such as 10s.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[+]?(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$') && duration(self) >= duration('1s') && duration(self) <= duration('65535s') && duration(self).getMilliseconds() % 1000 == 0`,message="write whole seconds from 1s to 65535s"
	ConnectTime string `json:"connectTime,omitempty"`
	// PasswordSecret names a Secret of type kubernetes.io/basic-auth, in Herald's namespace,
	// whose key "password" holds the TCP MD5 key. It excludes password.
	// +optional
	PasswordSecret corev1.SecretReference `json:"passwordSecret,omitzero"`
	// EnableGracefulRestart asks the router to keep the routes while a speaker restarts. It cannot be changed.
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="enableGracefulRestart cannot be changed; delete the BGPPeer and create it again"
	EnableGracefulRestart bool `json:"enableGracefulRestart,omitempty"`
	// VRF names the VRF device of the node that carries the session.
	// +kubebuilder:validation:MaxLength=1024
	VRF string `json:"vrf,omitempty"`
	// DualStackAddressFamily sends routes of both families on this one session.
	// +kubebuilder:default=false
	DualStackAddressFamily bool `json:"dualStackAddressFamily,omitempty"`
	// DisableMP has no effect. It is accepted for the sake of older files.
	// +kubebuilder:default=false
	DisableMP bool `json:"disableMP,omitempty"`
}

// DynamicASN says which AS numbers a router may have.
//
// +kubebuilder:validation:Enum=internal;external
type DynamicASN string

// The values of DynamicASN.
const (
	InternalASN DynamicASN = "internal"
	ExternalASN DynamicASN = "external"
)

// BGPPeerStatus is empty: the state of each session is in its node's Speaker report.
type BGPPeerStatus struct{}

// BGPPeerList is a list of BGPPeer objects.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BGPPeer `json:"items"`
}
