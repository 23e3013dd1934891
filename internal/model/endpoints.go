package model

import (
	"cmp"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// NodeEndpoints counts the usable endpoints that one node hosts.
type NodeEndpoints struct {
	Node        string // empty for endpoints that name no node
	Ready       int32
	Terminating int32 // still serving, but no longer ready
}

// Endpoints says where a Service's usable endpoints are. It is sorted by node.
type Endpoints []NodeEndpoints

// Slice is an EndpointSlice.
type Slice struct {
	Service   Key
	Family    Family // zero for a slice of host names
	Endpoints Endpoints
}

// NewSlice is the transform for EndpointSlices.
func NewSlice(s *discoveryv1.EndpointSlice) *Slice {
	out := &Slice{Service: Key{intern(s.Namespace), s.Labels[discoveryv1.LabelServiceName]}}
	switch s.AddressType {
	case discoveryv1.AddressTypeIPv4:
		out.Family = IPv4
	case discoveryv1.AddressTypeIPv6:
		out.Family = IPv6
	case discoveryv1.AddressTypeFQDN:
	}
	for _, e := range s.Endpoints {
		one := NodeEndpoints{Node: intern(ptr.Deref(e.NodeName, ""))}
		switch {
		case ptr.Deref(e.Conditions.Ready, true):
			one.Ready = 1
		case ptr.Deref(e.Conditions.Serving, false):
			one.Terminating = 1
		default:
			continue
		}
		out.Endpoints = out.Endpoints.merge(one, sum)
	}
	return out
}

// Merge adds up a Service's slices. A dual-stack pod is listed once per family,
// so each node gets the larger of its two counts.
func Merge(all []*Slice) Endpoints {
	if len(all) == 1 {
		return all[0].Endpoints
	}
	var out Endpoints
	for _, family := range []Family{0, IPv4, IPv6} {
		var total Endpoints
		for _, s := range all {
			if s.Family != family {
				continue
			}
			for _, e := range s.Endpoints {
				total = total.merge(e, sum)
			}
		}
		for _, e := range total {
			out = out.merge(e, larger)
		}
	}
	return out
}

// Usable counts the endpoints on a node that should get traffic: the ready ones
// or, only when no node has a ready one, the terminating ones.
func (e Endpoints) Usable(node string) int {
	i, ok := e.find(node)
	switch {
	case !ok:
		return 0
	case e[i].Ready > 0 || slices.ContainsFunc(e, func(n NodeEndpoints) bool { return n.Ready > 0 }):
		return int(e[i].Ready)
	default:
		return int(e[i].Terminating)
	}
}

func (e Endpoints) find(node string) (int, bool) {
	return slices.BinarySearchFunc(e, node, func(n NodeEndpoints, node string) int { return cmp.Compare(n.Node, node) })
}

func (e Endpoints) merge(n NodeEndpoints, combine func(a, b int32) int32) Endpoints {
	i, ok := e.find(n.Node)
	if !ok {
		return slices.Insert(e, i, n)
	}
	e[i].Ready = combine(e[i].Ready, n.Ready)
	e[i].Terminating = combine(e[i].Terminating, n.Terminating)
	return e
}

func sum(a, b int32) int32    { return a + b }
func larger(a, b int32) int32 { return max(a, b) }
