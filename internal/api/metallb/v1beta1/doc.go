// Package v1beta1 holds version v1beta1 of the metallb.io API group.
//
// Numbers are wider than their ranges and durations are strings, so that any stored
// object decodes: one that did not would stop the watch of its whole kind. Package
// config checks the values again.
//
// +kubebuilder:object:generate=true
// +groupName=metallb.io
package v1beta1

// EmptyStatus is the status of a kind that reports nothing.
type EmptyStatus struct{}
