//go:build linux

// Package cluster_test runs controlctl against clouds whose servers boot as real nodes.
package cluster_test

import (
	"os"
	"testing"

	"github.com/storagectl/storagectl/test/clusterlab"
)

func TestMain(m *testing.M) { os.Exit(clusterlab.Main(m)) }
