package cloudinit

import (
	_ "embed" // for the scripts
	"fmt"
	"net/netip"
	"strings"

	"github.com/storagectl/storagectl/internal/kubeversion"
	"github.com/storagectl/storagectl/internal/text"
)

// The files of these steps are the same on every machine, so a Secret can hold them and a release can fix them.
// All that tells one machine from another is in the commands. Those and the files' paths stand in templates, and
// never change.

const shebang = "#!/bin/bash\n"

//go:embed unpack.sh
var unpackScript string

// SharedStorageStep is [StorageStep] for approvals that may also be gzip in base64.
func SharedStorageStep() Step {
	return storageStep(shebang+unpackScript+"\n"+strings.TrimPrefix(storageScript, shebang), nil)
}

//go:embed versions.sh
var versionsScript string

// SharedInstallStep does what [NodeScript] does.
func SharedInstallStep(kubernetes, containerd string) Step {
	script := fmt.Sprintf("%sNEWEST_MINOR=%d\nUSUAL_CONTAINERD=%s\nRUNC=%s\n%s\n%s",
		shebang, kubeversion.NewestMinor, containerdVersion, runcVersion, versionsScript, nodeScript)
	command := fmt.Sprintf("KUBERNETES=%s CONTAINERD=%s %s || exit 1",
		text.ShellQuote(strings.TrimPrefix(kubernetes, "v")), text.ShellQuote(containerd), InstallPath)
	return Step{Files: []File{{InstallPath, "0755", script}}, Before: []string{command}}
}

// SharedFailoverStep is [FailoverStep] with the address as the instance of a unit.
func SharedFailoverStep(ip netip.Addr) Step {
	return failoverStep("failover-ip@.service", "%i", "failover-ip@"+ip.String()+".service")
}
