// Package cloudinit writes what a node runs at first boot.
//
// Start with [UserData] for a cloud server, and with [InstallScript] where Cluster API writes the
// user data. Nothing here does I/O, and no result holds a secret.
package cloudinit

import (
	"cmp"
	_ "embed" // for the scripts
	"fmt"
	"strings"

	"github.com/storagectl/storagectl/internal/kubeversion"
	"github.com/storagectl/storagectl/internal/text"
)

// The container runtime of every node. Cluster API's templates hold the install script, so a change
// to it or to these re-images their machines.
const (
	containerdVersion = "2.2.1"
	runcVersion       = "1.3.4"
)

// InstallPath is where a node keeps [InstallScript].
const InstallPath = "/usr/local/sbin/install-kubernetes"

//go:embed install.sh
var installScript string

// InstallScript returns a bash script that installs kubelet, kubeadm and kubectl of a version such as
// v1.34.3, and containerd of one such as 2.2.1 or, for "", ours. It exits non-zero at the first failure.
// It is the script in the first Cluster API templates, and never changes; other nodes get [NodeScript].
func InstallScript(kubernetes, containerd string) string {
	return fmt.Sprintf("#!/bin/bash\nKUBERNETES=%s\nCONTAINERD=%s\nRUNC=%s\n\n%s",
		text.ShellQuote(strings.TrimPrefix(kubernetes, "v")), text.ShellQuote(cmp.Or(containerd, containerdVersion)),
		runcVersion, installScript)
}

//go:embed node.sh
var nodeScript string

// NodeScript is [InstallScript] for a node that may have the programs already, and then downloads
// nothing. With "" for containerd, any that is installed will do.
func NodeScript(kubernetes, containerd string) string {
	minor := 0
	_, _ = fmt.Sscanf(kubernetes, "v1.%d", &minor) // any other form gets the newest that we know
	return fmt.Sprintf("#!/bin/bash\nKUBERNETES=%s\nKEY_MINOR=1.%d\nCONTAINERD=%s\nANY_CONTAINERD=%t\nRUNC=%s\n\n%s",
		text.ShellQuote(strings.TrimPrefix(kubernetes, "v")), max(minor, kubeversion.NewestMinor),
		text.ShellQuote(cmp.Or(containerd, containerdVersion)), containerd == "", runcVersion, nodeScript)
}
