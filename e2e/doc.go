// Package e2e holds the scenarios that run Herald's programs in the lab. They need root;
// `make test-lab` sets up and runs them.
package e2e
