// Package bgp tells routers which prefixes this node serves. It only dials out and
// only originates routes: what a router sends is skipped unread, so there is no
// routing table. The package knows nothing of Kubernetes.
package bgp
