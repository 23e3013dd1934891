// Package manifests gives programs the CRDs of the release that they were built from.
package manifests

import "embed"

// CRDs holds crds/*.yaml, one CustomResourceDefinition in each file.
//
//go:embed crds/*.yaml
var CRDs embed.FS
