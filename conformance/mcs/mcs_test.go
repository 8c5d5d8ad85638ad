// Package mcs runs the upstream Multi-Cluster Services conformance suite, unmodified.
// Start it with "cargo xtask mcs", which provides the clusters and the flags.
package mcs

import (
	"testing"

	"sigs.k8s.io/mcs-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.TestConformance(t)
}
