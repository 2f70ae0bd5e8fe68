package cloudinit

import (
	_ "embed" // for the script
	"fmt"
	"net/netip"
	"strings"

	"github.com/storagectl/storagectl/internal/text"
)

// Step is a part of a first boot under Cluster API, which runs the commands of all steps and kubeadm
// as one shell script that goes on after a failure. So a command that must stop the join ends the script.
//
// Cluster API also passes every file through Jinja, so none may hold "{{", "{%" or "{#".
type Step struct {
	Files []File
	// Before and After run before and after kubeadm. After runs even if kubeadm failed.
	Before, After []string
}

// File is a file that a step needs.
type File struct{ Path, Mode, Content string }

// The files that [StorageStep] reads and does not bring: they vary, and a step must not.
const (
	AgentPath     = "/etc/storagectl/agent.env"      // from [Agent.File]
	ApprovalsPath = "/etc/storagectl/approvals.json" // for "plan execute --approved"
)

// Agent says which storagectl a node downloads.
type Agent struct {
	URL     string
	Version string // a release, or "latest"
	// A node whose sum is empty checks against the checksums.txt beside the binary.
	SHA256AMD64, SHA256ARM64 string
}

// File returns the contents of [AgentPath].
func (a Agent) File() string {
	folder := a.URL + "/download/" + a.Version
	if a.Version == "latest" {
		folder = a.URL + "/latest/download"
	}
	// Braces mean something to Jinja and to curl.
	folder = strings.NewReplacer("{", "%7B", "}", "%7D").Replace(folder)
	return fmt.Sprintf("FOLDER=%s\nSHA256_X86_64=%s\nSHA256_ARM64=%s\n",
		text.ShellQuote(folder), text.ShellQuote(a.SHA256AMD64), text.ShellQuote(a.SHA256ARM64))
}

//go:embed storage.sh
var storageScript string

// StorageStep sets up the disks, and keeps containerd and kubelet from starting, at this boot or any
// later one, without their datasets.
func StorageStep() Step { return storageStep(storageScript, nil) }

// DataDisksStep is [StorageStep] for a cloud VM, which has no approval: flags say what to make of its disks.
func DataDisksStep(agent Agent, flags []string) Step {
	step := storageStep(storageScript, flags)
	step.Files = append(step.Files, File{AgentPath, "0644", agent.File()})
	return step
}

func storageStep(content string, flags []string) Step {
	const (
		script = "/usr/local/sbin/storagectl-first-boot"
		gate   = "[Unit]\nAfter=zfs-mount.service zfs.target\n\n" +
			"[Service]\nExecStartPre=/usr/local/bin/storagectl verify --allow-degraded\n"
	)
	command := script
	for _, flag := range flags {
		command += " " + text.ShellQuote(flag)
	}
	return Step{
		Files: []File{
			{script, "0755", content},
			{"/etc/systemd/system/containerd.service.d/storagectl.conf", "0644", gate},
			{"/etc/systemd/system/kubelet.service.d/storagectl.conf", "0644", gate},
		},
		Before: []string{command + " || exit 1"},
	}
}

// InstallStep runs [InstallScript].
func InstallStep(kubernetes, containerd string) Step {
	return Step{
		Files:  []File{{InstallPath, "0755", InstallScript(kubernetes, containerd)}},
		Before: []string{InstallPath + " || exit 1"},
	}
}

// FailoverStep makes a master answer on ip. The first master needs that for "kubeadm init"; any other
// must join first, or it would ask itself to be let in.
func FailoverStep(ip netip.Addr) Step {
	return failoverStep("failover-ip.service", ip.String(), "failover-ip.service")
}

func failoverStep(file, address, service string) Step {
	bind := "systemctl enable --now " + service + " || exit 1"
	unit := fmt.Sprintf(`[Unit]
Description=Answer on the cluster's failover IP
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip address replace %[1]s/32 dev lo
ExecStop=ip address delete %[1]s/32 dev lo

[Install]
WantedBy=multi-user.target
`, address)
	return Step{
		Files: []File{{"/etc/systemd/system/" + file, "0644", unit}},
		// Only the node that runs "kubeadm init" is given this file.
		Before: []string{"if [ -e /run/kubeadm/kubeadm.yaml ]; then " + bind + "; fi"},
		After:  []string{"test -e /run/cluster-api/bootstrap-success.complete && " + bind},
	}
}
