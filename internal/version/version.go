// Package version tells which build of Herald is running.
package version

// Version is set by the linker: -X github.com/herald-lb/herald/internal/version.Version=….
var Version = "dev"
