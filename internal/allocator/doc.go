// Package allocator decides which Service has which address. It does no I/O and
// reads no clock: Services, pools, nodes and namespaces go in, and the status that
// each Service should have comes out.
//
// Whatever bears on which address a Service gets belongs here, and so does every
// annotation of a Service: list it in Annotations, and read it in ParseRequest if it
// asks for addresses. Which node announces an address is for package placement.
//
// An Allocator stores the newest version of each Service, and who claims each address.
// For a Service that a change concerns it makes a plan, which ends in a Decision.
package allocator
