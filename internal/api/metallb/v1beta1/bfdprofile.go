package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BFDProfile holds the settings of the BFD sessions of the BGP peers that name it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Passive Mode",type=boolean,JSONPath=`.spec.passiveMode`
// +kubebuilder:printcolumn:name="Transmit Interval",type=integer,JSONPath=`.spec.transmitInterval`
// +kubebuilder:printcolumn:name="Receive Interval",type=integer,JSONPath=`.spec.receiveInterval`
// +kubebuilder:printcolumn:name="Multiplier",type=integer,JSONPath=`.spec.detectMultiplier`
type BFDProfile struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec holds the timers and modes.
	// +optional
	Spec BFDProfileSpec `json:"spec"`
	// Status is always empty.
	// +optional
	Status EmptyStatus `json:"status,omitzero"`
}

// BFDProfileSpec holds the timers and modes.
type BFDProfileSpec struct {
	// ReceiveInterval is the shortest gap between packets that the speaker accepts, in milliseconds. Unset means 300.
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=60000
	ReceiveInterval *int64 `json:"receiveInterval,omitempty"`
	// TransmitInterval is the shortest gap between packets that the speaker sends, in milliseconds. Unset means 300.
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=60000
	TransmitInterval *int64 `json:"transmitInterval,omitempty"`
	// DetectMultiplier is how many packets in a row may be lost before the session is down. Unset means 3.
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=255
	DetectMultiplier *int64 `json:"detectMultiplier,omitempty"`
	// EchoInterval is in milliseconds. It has no effect, as Herald sends no echo packets.
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=60000
	EchoInterval *int64 `json:"echoInterval,omitempty"`
	// EchoMode is accepted, but the session runs without echo and says so.
	EchoMode *bool `json:"echoMode,omitempty"`
	// PassiveMode makes the speaker wait for the router's first packet.
	PassiveMode *bool `json:"passiveMode,omitempty"`
	// MinimumTTL is the lowest TTL accepted on a multihop session. Unset accepts any.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=254
	MinimumTTL *int64 `json:"minimumTtl,omitempty"`
}

// BFDProfileList is a list of BFDProfile objects.
//
// +kubebuilder:object:root=true
type BFDProfileList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []BFDProfile `json:"items"`
}
