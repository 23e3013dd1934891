// Package allocator decides which Service has which address. It does no I/O and
// reads no clock: Services, pools, nodes and namespaces go in, and the status that
// each Service should have comes out.
package allocator
