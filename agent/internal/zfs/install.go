package zfs

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/storagectl/storagectl/agent/internal/program"
	"github.com/storagectl/storagectl/internal/fault"
)

// Installed reports whether the ZFS tools are there.
func Installed() bool { return program.Find("zpool") != "" && program.Find("zfs") != "" }

// Install installs the tools with apt. Ubuntu's kernel comes with the module; Debian builds it.
func (h Host) Install(ctx context.Context) error {
	if program.Find("apt-get") == "" {
		return fault.Refusef("the ZFS tools are missing, and there is no apt to install them").
			Hintf("install zpool, zfs and the kernel module")
	}
	release, _ := os.ReadFile("/etc/os-release")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	packages := []string{"zfsutils-linux"}
	if !strings.Contains(string(release), "ubuntu") {
		packages = append(packages, "zfs-dkms", "linux-headers-"+strings.TrimSpace(string(kernel)))
	}
	apt := h.Runner
	apt.Timeout = 45 * time.Minute
	// At first boot the package lists are old, and unattended upgrades may hold the lock.
	options := []string{"-q", "-o", "DPkg::Lock::Timeout=600", "-o", "Acquire::Retries=3"}
	_, updateErr := apt.Run(ctx, "apt-get", append(options, "update")...)
	if _, err := apt.Run(ctx, "apt-get",
		append(append(options, "install", "-y", "--no-install-recommends"), packages...)...); err != nil {
		failure := fault.Failf("cannot install ZFS: %w", err).
			Hintf(`check the network; on Debian, add "contrib" to the package sources`)
		if updateErr != nil {
			failure = failure.Hintf("before that, %v", updateErr)
		}
		return failure
	}
	return nil
}

const versionFile = "/sys/module/zfs/version"

// Load loads the kernel module unless it is there.
func (h Host) Load(ctx context.Context) error {
	if _, err := os.Stat(versionFile); err != nil {
		if _, err := h.Runner.Run(ctx, "modprobe", "zfs"); err != nil {
			return fault.Failf("cannot load the ZFS module: %w", err).
				Hintf("install it for the running kernel: zfs-dkms on Debian, linux-modules on Ubuntu")
		}
	}
	return nil
}

// VersionWarning returns a warning about the loaded module's version, or "".
func VersionWarning() string {
	data, _ := os.ReadFile(versionFile) // absent until the module is loaded
	version := strings.TrimSpace(string(data))
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major > 2 || major == 2 && minor >= 2 {
		return ""
	}
	return fmt.Sprintf("ZFS %s is older than 2.2, so containerd's overlayfs snapshotter cannot run on it; "+
		"use a newer OS, or containerd's zfs snapshotter",
		version)
}
