package scan

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/jaypipes/ghw"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

// Live is the running Linux machine.
type Live struct {
	// Host is the folder that holds sys, proc, dev and run; "/" if empty.
	Host string
	// Root is the mount point of the running OS; "/" if empty.
	Root string
}

func (l Live) path(elements ...string) string {
	return filepath.Join(append([]string{cmp.Or(l.Host, "/")}, elements...)...)
}

// attribute returns a sysfs file's text, or "" where the kernel has none.
func attribute(elements ...string) string {
	data, _ := os.ReadFile(filepath.Join(elements...))
	return strings.Trim(string(data), " \t\n\x00")
}

func number(elements ...string) int64 {
	n, _ := strconv.ParseInt(attribute(elements...), 10, 64)
	return n
}

// List lists the disks, with the partitions that the kernel has. It works without udev.
func (l Live) List(context.Context) (disks.Machine, error) {
	// ghw takes a missing sysfs for a machine without disks.
	entries, err := os.ReadDir(l.path("sys/block"))
	if err != nil || runtime.GOOS != "linux" {
		return disks.Machine{}, fault.Failf("cannot list this machine's disks: that needs Linux with /sys mounted").
			Hintf("plan another machine with --from FILE, or disk images with --images DIR")
	}
	block, err := ghw.Block(ghw.WithChroot(l.path()), ghw.WithDisableTools(), ghw.WithDisableWarnings())
	if err != nil {
		return disks.Machine{}, fmt.Errorf("list the disks: %w", err)
	}
	uses, err := l.uses()
	if err != nil {
		return disks.Machine{}, err
	}
	m := disks.Machine{Firmware: disks.BIOS, NICMbps: l.fastestLink(), Azure: l.isAzure()}
	if _, err := os.Stat(l.path("sys/firmware/efi")); err == nil {
		m.Firmware = disks.UEFI
	}
	for _, entry := range entries {
		name := entry.Name()
		d, reason := newDisk(name), skipReason(name)
		if i := slices.IndexFunc(block.Disks, func(b *ghw.Disk) bool { return b.Name == name }); reason == "" && i >= 0 {
			d, reason = l.describe(block.Disks[i])
		} else if reason == "" {
			reason = "it went away during the scan"
		}
		if reason == "" {
			uses.fill(&d)
		}
		if reason == "" && m.Azure {
			d.LUN, reason = l.azureRole(d)
		}
		if reason != "" {
			m.Skipped = append(m.Skipped, disks.Skipped{Name: name, Reason: reason})
			continue
		}
		m.Disks = append(m.Disks, d)
	}
	return m.Merged(), nil
}

// describe takes a disk's identity from udev through ghw, as lsblk does, and else from sysfs.
func (l Live) describe(b *ghw.Disk) (d disks.Disk, reason string) {
	dir := l.path("sys/block", b.Name)
	known := func(s string) string {
		if s == "unknown" {
			return ""
		}
		return strings.TrimSpace(s)
	}
	d = newDisk(b.Name)
	d.Transport, reason = transport(dir)
	d.Type = diskType(b.StorageController == ghw.StorageControllerNVMe, attribute(dir, "queue/rotational") == "1")
	d.SizeBytes, d.SectorSize, d.ReadOnly = int64(b.SizeBytes), int64(b.LogicalBlockSizeBytes), attribute(dir, "ro") == "1"
	d.WWN = cleanWWN(cmp.Or(known(b.WWN), sysfsWWN(dir)))
	d.Serial = cmp.Or(known(b.SerialNumber), attribute(dir, "serial"), attribute(dir, "device/serial"), vpdSerial(dir))
	d.Model = cmp.Or(ataModel(dir), attribute(dir, "device/model"), known(b.Model))
	d.Virtual = isVirtual(d)
	switch {
	case reason != "":
	case attribute(dir, "hidden") == "1":
		reason = "hidden path"
	case d.SizeBytes == 0:
		reason = "it has no medium, or reports a size of 0"
	case attribute(dir, "queue/zoned") == hostManaged:
		reason = zonedDisk
	case d.SectorSize != 512 && d.SectorSize != 4096:
		reason = fmt.Sprintf("it has sectors of %d bytes", d.SectorSize)
	}
	return d, reason
}

func transport(dir string) (t disks.Transport, reason string) {
	path, _ := filepath.EvalSymlinks(dir)
	_, path, _ = strings.Cut(path, "/devices/")
	name := filepath.Base(dir)
	switch {
	case strings.Contains(path, "/usb"):
		return "", "USB disk"
	case strings.Contains(path, "/session"), strings.Contains(path, "/rport-"):
		return "", "network disk (iSCSI or Fibre Channel)"
	case strings.HasPrefix(name, "nvme"):
		// With multipath, the namespace hangs below a subsystem, and its controllers beside it.
		files, _ := filepath.Glob(filepath.Join(dir, "device/nvme*/transport"))
		if over := attribute(append(files, filepath.Join(dir, "device/transport"))[0]); over != "" && over != "pcie" {
			return "", "network disk (NVMe over " + over + ")"
		}
		return disks.TransportNVMe, ""
	case strings.HasPrefix(name, "vd"):
		return disks.TransportVirtio, ""
	case !strings.HasPrefix(name, "sd"):
		return "", "neither SATA, SAS, NVMe nor virtio"
	case strings.Contains(path, "/end_device-"):
		return disks.TransportSAS, ""
	case strings.Contains(path, "/ata"):
		return disks.TransportSATA, ""
	}
	return disks.TransportSCSI, ""
}

// sysfsWWN spells a WWN as udev would: NVMe's as the kernel has it, and a SCSI one with 0x.
func sysfsWWN(dir string) string {
	if hex, ok := strings.CutPrefix(attribute(dir, "device/wwid"), "naa."); ok {
		return "0x" + hex
	}
	return attribute(dir, "wwid")
}

func vpdSerial(dir string) string {
	page, _ := os.ReadFile(filepath.Join(dir, "device/vpd_pg80"))
	return strings.Trim(string(page[min(len(page), 4):]), " \n\x00")
}

// ataModel reads the whole model from the IDENTIFY data that the kernel keeps; sysfs's own is cut to 16 letters.
func ataModel(dir string) string {
	const at, size = 60 + 27*2, 40
	page, _ := os.ReadFile(filepath.Join(dir, "device/vpd_pg89"))
	if len(page) < at+size {
		return ""
	}
	for pair := range slices.Chunk(page[at:at+size], 2) {
		slices.Reverse(pair)
	}
	return strings.Trim(string(page[at:at+size]), " \x00")
}

// fastestLink never adds links up, and skips bonds and bridges, which do.
func (l Live) fastestLink() int {
	network, err := ghw.Network(ghw.WithChroot(l.path()), ghw.WithDisableTools(), ghw.WithDisableWarnings())
	if err != nil {
		return 0
	}
	var fastest int64
	for _, nic := range network.NICs {
		if speed := number(l.path("sys/class/net", nic.Name, "speed")); !nic.IsVirtual && speed < 1<<31 {
			fastest = max(fastest, speed)
		}
	}
	return int(fastest)
}
