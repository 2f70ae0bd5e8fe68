package scan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/disks/scan"
)

// host is a made-up sysfs, for the hardware that QEMU cannot emulate.
type host struct {
	t   *testing.T
	dir string
}

func newHost(t *testing.T) host {
	h := host{t, t.TempDir()}
	h.write("proc/self/mountinfo", "22 1 0:21 / /proc rw - proc proc rw")
	return h
}

func (h host) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h host) write(path, content string) {
	path = filepath.Join(h.dir, path)
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.WriteFile(path, []byte(content+"\n"), 0o644))
}

func (h host) link(path, target string) {
	path = filepath.Join(h.dir, path)
	h.check(os.MkdirAll(filepath.Dir(path), 0o755))
	h.check(os.Symlink(target, path))
}

// disk adds a block device below a parent device, with attributes as "file=text".
func (h host) disk(parent, name string, attributes ...string) {
	dir := filepath.Join("sys/devices", parent, "block", name)
	h.link(dir+"/device", "../..")
	h.link("sys/block/"+name, filepath.Join("../devices", parent, "block", name))
	for _, attribute := range append([]string{"size=1000215216", "queue/logical_block_size=512", "queue/rotational=0"}, attributes...) {
		file, text, _ := strings.Cut(attribute, "=")
		h.write(filepath.Join(dir, strings.Replace(file, "device/", "../../", 1)), text)
	}
}

func (h host) wants(want ...string) {
	h.t.Helper()
	m, err := scan.Live{Host: h.dir}.List(h.t.Context())
	h.check(err)
	got := []string{fmt.Sprint(m.Firmware, " ", m.NICMbps)}
	for _, d := range m.Disks {
		got = append(got, fmt.Sprint(d.Name, d.OtherNames, " ", d.ID(), " ", d.Type, " ", d.Transport))
	}
	for _, s := range m.Skipped {
		got = append(got, s.Name+": "+s.Reason)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		h.t.Error(diff)
	}
}

func TestWhatCountsAndWhatIsPassedOver(t *testing.T) {
	h := newHost(t)
	h.write("sys/firmware/efi/systab", "")
	for _, nic := range [][3]string{{"eth0", "pci/1", "1000"}, {"eth1", "pci/2", "1000"}, {"eth2", "pci/3", "-1"}, {"bond0", "virtual", "10000"}} {
		h.write("sys/devices/"+nic[1]+"/net/"+nic[0]+"/speed", nic[2])
		h.link("sys/class/net/"+nic[0], "../../devices/"+nic[1]+"/net/"+nic[0])
	}
	h.disk("pci/ata1/0:0:0:0", "sda", "device/wwid=naa.0000000000000000", "device/vpd_pg80=\x00\x80\x00\x04ZERO", "queue/rotational=1")
	h.disk("pci/end_device-1:0/1:0:0:0", "sdb", "device/wwid=naa.5000c500a0000002")
	h.disk("pci/end_device-2:0/2:0:0:0", "sdc", "device/wwid=naa.5000c500a0000002")
	h.disk("pci/usb1/3:0:0:0", "sdd")
	h.disk("platform/session1/4:0:0:0", "sde")
	h.disk("pci/ata2/5:0:0:0", "sdf", "size=0")
	h.disk("pci/ata3/6:0:0:0", "sdg", "queue/zoned=host-managed")
	h.disk("virtual/nvme-subsys0", "nvme0n1", "wwid=eui.0025388b11000001", "device/nvme3/transport=pcie")
	h.disk("pci/nvme3", "nvme0c3n1", "hidden=1")
	h.disk("virtual/nvme9", "nvme9n1", "device/transport=tcp")
	for _, name := range []string{"loop0", "md127", "dm-0", "zd16", "rbd0", "sr0"} {
		h.disk("virtual/"+name, name)
	}
	h.wants("uefi 1000", "nvme0n1[] eui.0025388b11000001 nvme nvme", "sdb[sdc] 0x5000c500a0000002 ssd sas", "sda[] ZERO hdd sata",
		"dm-0: device-mapper device", "loop0: loop device", "md127: md array", "nvme0c3n1: hidden NVMe path", "nvme9n1: network disk (NVMe over tcp)",
		"rbd0: Ceph RBD image", "sdd: USB disk", "sde: network disk (iSCSI or Fibre Channel)", "sdf: it has no medium, or reports a size of 0",
		"sdg: zoned disk, which cannot hold a partition table", "sr0: optical drive", "zd16: ZFS volume")
}

func TestAzureDisksGoByLUN(t *testing.T) {
	const ephemeral = "Azure ephemeral disk, whose contents are lost on a redeploy"
	h := newHost(t)
	h.write("sys/class/dmi/id/chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77")
	h.write("sys/devices/a/device_id", "{f8b3781a-1e82-4818-a1c3-63d806ec15bb}")
	h.write("sys/devices/b/device_id", "{f8b3781b-1e82-4818-a1c3-63d806ec15bb}")
	h.disk("b/1:0:0:7", "sda")
	h.disk("a/0:0:0:1", "sdb")
	h.disk("a/0:0:0:0", "sdc")
	h.disk("c/2:0:0:0", "sdd")
	h.disk("pci/nvme0", "nvme0n1", "device/model=MSFT NVMe Accelerator v1.0", "device/serial=SN: 00000", "nsid=1")
	h.disk("pci/nvme0", "nvme0n2", "nsid=5")
	h.disk("pci/nvme0", "nvme0n3", "nsid=2")
	h.disk("pci/nvme1", "nvme1n1", "device/model=Microsoft NVMe Direct Disk v2", "nsid=1")
	h.wants("bios 0", "nvme0n3[] lun0 nvme nvme", "nvme0n2[] lun3 nvme nvme", "sda[] lun7 ssd scsi",
		"nvme0n1: Azure OS disk", "nvme1n1: "+ephemeral, "sdb: "+ephemeral, "sdc: Azure OS disk", "sdd: not known to be an Azure data disk")
}

func TestMountsAndSwapMarkADiskAsInUse(t *testing.T) {
	h := newHost(t)
	h.disk("pci/ata1/0:0:0:0", "sda", "sda2/partition=2")
	h.link("sys/dev/block/8:2", "../../block/sda/sda2")
	h.write("dev/sda", "")
	// Odd lines of other mounts must not hide the one that matters.
	h.write("proc/self/mountinfo", `28 1 0:50 / /mnt/c rw - 9p drvfs rw,path=C:\Program Files,trans=fd
29 1 0:51 / /run/pod rw - overlay overlay rw,lowerdir=`+strings.Repeat("/var/lib/containerd/layer:", 4000)+`
30 1 8:2 / /mnt/my\040os rw shared:1 - ext4 /dev/root rw`)
	h.write("proc/swaps", "Filename Type Size Used Priority\n/dev/sda partition 1024 0 -2")
	m, err := scan.Live{Host: h.dir, Root: "/mnt/my os"}.List(t.Context())
	h.check(err)
	d := m.Disks[0]
	if got := fmt.Sprint(d.Root, d.Mounts, d.Partitions[0].Mounts); got != "true [[SWAP]] [/mnt/my os]" {
		t.Errorf("got %s", got)
	}
}

func TestAMissingSysfsIsNoMachineWithoutDisks(t *testing.T) {
	if _, err := (scan.Live{Host: t.TempDir()}).List(t.Context()); err == nil || !strings.Contains(err.Error(), "/sys") {
		t.Errorf("got %v", err)
	}
}
