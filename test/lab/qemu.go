package lab

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
)

// Kind is a kind of emulated disk.
type Kind string

// The kinds. A machine has six SATA ports.
const (
	HDD    Kind = "hdd" // SATA
	SSD    Kind = "ssd" // SATA
	NVMe   Kind = "nvme"
	NVMe4K Kind = "nvme4k"
	SAS    Kind = "sas" // an SSD on virtio-scsi
	SASHDD Kind = "sashdd"
	Virtio Kind = "virtio" // has a serial and no WWN
)

// Disk is an emulated disk. Its image and WWN follow from its serial, so both stay with it when a
// later boot lists the disks in another order. The serial is also its QEMU device id.
type Disk struct {
	Kind   Kind
	Serial string
	Bytes  int64 // that of a 512 GB disk if zero
	// Device adds QEMU properties to the disk's device, such as "lun=1,vendor=Msft".
	Device string
}

// WWN returns the disk's WWN as lsblk spells it.
func (d Disk) WWN() string {
	sum := crc32.ChecksumIEEE([]byte(d.Serial))
	switch d.Kind {
	case NVMe, NVMe4K:
		return fmt.Sprintf("eui.002538b0%08x", sum)
	case Virtio:
		return ""
	default:
		return fmt.Sprintf("0x5000c500%08x", sum)
	}
}

// Config describes one boot.
type Config struct {
	Disks []Disk
	// ZFS loads the ZFS module at once.
	ZFS bool
	// NoUdev leaves udev out of a minimal boot.
	NoUdev bool
	// Systemd boots systemd, sshd and cloud-init, which reads user-data and meta-data from the
	// folder "seed" of the share. Boot returns early in that boot.
	Systemd bool
	// Network gives the guest the address 10.0.2.15 on a closed network, and adds these QEMU options
	// to it, such as "hostfwd=tcp:127.0.0.1:2222-:22" or a guestfwd to a loopback server.
	Network []string
	// CPUs is 1 if zero.
	CPUs int
	// Args are further arguments for QEMU.
	Args []string

	// These are for a [Server], which takes no jobs.
	uefi, rescue, fromDisks bool
}

func (l *Lab) qemuArgs(config Config) []string {
	// QEMU translates code again at each new address, so norandmaps makes every program start faster.
	cmdline := "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off cryptomgr.notests scsi_mod.scan=sync" +
		" norandmaps init_on_alloc=0 apparmor=0 audit=0 nowatchdog" +
		fmt.Sprintf(" nr_cpus=%d LAB_UDEV=%t", max(config.CPUs, 1), !config.NoUdev)
	switch {
	case config.rescue:
		cmdline += " INIT=/lab/rescue.sh"
	case config.Systemd:
		cmdline += " INIT=/lab/systemd.sh ds=nocloud;s=file:///lab/seed/"
	case config.ZFS:
		cmdline += " INIT=/sbin/lab-init LAB_MODULES=zfs"
	default:
		cmdline += " INIT=/sbin/lab-init"
	}
	nic := "none"
	if len(config.Network) > 0 {
		nic = "user,model=virtio-net-pci,restrict=on," + strings.Join(config.Network, ",")
	}
	// With room for one CPU only, QEMU 7.2 leaves out memory barriers, and NVMe requests get lost for 30 s.
	cpus := fmt.Sprintf("%d,maxcpus=%d", max(config.CPUs, 1), max(config.CPUs, 2))
	args := []string{
		"-M", "q35", "-accel", "tcg", "-cpu", "qemu64", "-smp", cpus, "-m", "2G",
		"-nodefaults", "-display", "none", "-no-reboot", "-nic", nic,
		"-serial", "file:" + l.dir + "/console",
		"-qmp", "unix:" + l.dir + "/qmp,server=on,wait=off",
		"-device", "virtio-rng-pci", "-device", "virtio-scsi-pci,id=scsi",
		"-virtfs", "local,path=" + Cache() + "/rootfs,mount_tag=root,security_model=none,readonly=on",
		"-virtfs", "local,path=" + l.Share + ",mount_tag=lab,security_model=none",
	}
	kernel := filepath.Join(Cache(), "vmlinux")
	if config.uefi {
		args = append(args, "-bios", "/usr/share/ovmf/OVMF.fd")
		found, _ := filepath.Glob(Cache() + "/rootfs/boot/vmlinuz-*") // the pattern is valid
		kernel = found[0]
	}
	if !config.fromDisks {
		args = append(args, "-kernel", kernel, "-initrd", filepath.Join(Cache(), "initrd"), "-append", cmdline)
	}
	if !config.fromDisks && !config.rescue {
		args = append(args, "-chardev", "socket,id=jobs,path="+l.dir+"/jobs",
			"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=jobs")
	}
	sataPort := 0
	for i, d := range config.Disks {
		if config.fromDisks {
			d.Device = fmt.Sprint("bootindex=", i)
		}
		args = append(args, "-drive", l.Drive(d))
		for _, device := range d.devices(sataPort) {
			args = append(args, "-device", device)
		}
		if d.Kind == HDD || d.Kind == SSD {
			sataPort++
		}
	}
	return append(args, config.Args...)
}

// Drive makes the disk's image unless it exists, and returns the value of QEMU's -drive for it, with
// the id "drive-SERIAL". Boot calls it for the disks that it is given.
func (l *Lab) Drive(d Disk) string {
	image := l.Image(d.Serial)
	if _, err := os.Stat(image); err != nil {
		check(l.tb, os.WriteFile(image, nil, 0o644))
		check(l.tb, os.Truncate(image, cmp.Or(d.Bytes, 512110190592)))
	}
	return fmt.Sprintf("if=none,id=drive-%s,file=%s,format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap", d.Serial, image)
}

func (d Disk) devices(sataPort int) []string {
	own := fmt.Sprintf("id=%s,serial=%[1]s", d.Serial)
	if d.Device != "" {
		own += "," + d.Device
	}
	drive := "drive=drive-" + d.Serial
	rotation := map[Kind]int{HDD: 7200, SASHDD: 7200, SSD: 1, SAS: 1}[d.Kind]
	switch d.Kind {
	case HDD, SSD:
		return []string{fmt.Sprintf("ide-hd,bus=ide.%d,%s,wwn=%s,rotation_rate=%d,%s", sataPort, drive, d.WWN(), rotation, own)}
	case SAS, SASHDD:
		return []string{fmt.Sprintf("scsi-hd,bus=scsi.0,%s,wwn=%s,rotation_rate=%d,%s", drive, d.WWN(), rotation, own)}
	case NVMe, NVMe4K:
		sector := map[Kind]int{NVMe: 512, NVMe4K: 4096}[d.Kind]
		return []string{"nvme," + own, fmt.Sprintf("nvme-ns,bus=%s,%s,eui64=0x%s,logical_block_size=%d,physical_block_size=%[4]d",
			d.Serial, drive, strings.TrimPrefix(d.WWN(), "eui."), sector)}
	default:
		return []string{"virtio-blk-pci," + drive + "," + own}
	}
}
