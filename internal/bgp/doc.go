// Package bgp tells routers which prefixes this node serves. It only dials out and
// only originates routes: what a router sends is skipped unread, so there is no
// routing table. The package knows nothing of Kubernetes.
//
// A Speaker has a session and a table (its Adj-RIB-Out) for each peer. A session dials, one conn
// at a time, and runs BFD beside it. A conn's sender keeps the router in step with the table.
// Value types that the configuration needs go in package route, which opens no socket.
package bgp
