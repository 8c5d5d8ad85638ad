// Package conformance runs the upstream Gateway API conformance suite, unmodified.
// Start it with "cargo xtask conformance", which provides the cluster and the flags.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
