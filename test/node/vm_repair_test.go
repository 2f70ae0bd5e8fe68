package node

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/lab"
)

// cutPowerAt starts a script, and switches the machine off as soon as the image has a mark at offset.
func (g guest) cutPowerAt(script, imagePath string, offset int64, mark string) {
	f, err := os.Open(imagePath)
	must(g.tb, err)
	defer f.Close()
	g.Start(script)
	seen := make([]byte, len(mark))
	for deadline := time.Now().Add(5 * time.Minute); string(seen) != mark; time.Sleep(time.Millisecond) {
		if _, err := f.ReadAt(seen, offset); err != nil || time.Now().After(deadline) {
			g.tb.Fatalf("%s never wrote %q at %d: %v", script, mark, offset, err)
		}
	}
	g.PowerOff()
}

// TestVMPowerCutsAndDiskSwap uses a small OS, since md copies all of it.
func TestVMPowerCutsAndDiskSwap(t *testing.T) {
	t.Parallel()
	const small = "--os-size 1 --zfs-pool-size 220"
	l := lab.New(t)
	a, b := nvmePair()
	g := boot(t, l, a, b)
	g.Must(`install_os nvme0n1 nvme1n1 1 mbr
		grub-install --target=i386-pc --boot-directory=/mnt/boot --install-modules='normal serial echo halt' --fonts= --locales= --themes= /dev/nvme0n1 2>&1
		printf 'serial\nterminal_output serial\necho booted-from-$root\nhalt\n' >/mnt/boot/grub/grub.cfg; stop_os; start_os`)
	g.cutPowerAt(execute+small, l.Image("a"), disks.RecordArea(image.Size512GB).StartBytes, "storagectl")

	g = boot(t, l, a, b)
	g.cutPowerAt("start_os; "+execute+small, l.Image("a"), 3*disks.GiB+16*disks.KiB, "\x01\x01") // the pool's first label

	g = boot(t, l, b, a)
	g.checkTables(g.plan("start_os; " + execute + small))
	g.checkPool()
	data := g.Must("head -c 4M /dev/urandom | tee /mnt/var/lib/containerd/data | cksum; stop_os")
	g.PowerOff()

	fresh := lab.Disk{Kind: lab.NVMe, Serial: "c", Bytes: 500107862016}
	g = boot(t, l, fresh, a)
	g.wants("start_os; "+execute+small, 0, "comes back degraded", `is kept for "storagectl replace"`, "is DEGRADED and mounted")
	g.wants(verify, 3, "disk-missing", "pool-degraded")
	g.Must(verify + "--allow-degraded")
	replace := "storagectl replace --root /mnt --old " + b.WWN() + " --new c "
	g.unchanged(g.ends, replace, 3, "add the new partitions to the md arrays", "not confirmed")
	g.wants(replace+"--yes", 0, fmt.Sprintf("rootDeviceHints:\n  raid:\n    wwn:\n      - %q\n      - %q\n", fresh.WWN(), a.WWN()))
	g.wants(`echo 2000000 | tee /proc/sys/dev/raid/speed_limit_{min,max}; zpool wait -t replace primary
		while grep -qE 'recovery|DELAYED|_\]|\[_' /proc/mdstat; do sleep 1; done; grep -c '\[UU\]' /proc/mdstat | sed 's/^/healthy arrays: /'
		zpool status primary`, 0, "healthy arrays: 2", "state: ONLINE", fresh.WWN()+"-part5")
	g.unchanged(g.ends, replace+"--yes", 0)
	g.checkTables(g.plan(execute + small))
	g.checkPool()
	if got := g.Must("cmp /dev/nvme0n1p1 /dev/nvme1n1p1 -n 8M; cksum </mnt/var/lib/containerd/data; stop_os"); got != data {
		t.Errorf("the pool has %s, want %s", got, data)
	}
	g.PowerOff()

	qemu := binary.Command{Path: "qemu-system-x86_64"}
	qemu.Run(t, "-accel", "tcg", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio", "-boot", "reboot-timeout=0",
		"-drive", "format=raw,file="+l.Image("c")).Want(t, 0, "booted-from-mduuid")
}

// legacyCarve is what kubeaid-storagectl leaves behind an 80 GiB OS, and on a disk without one.
const legacyCarve = `for d in nvme0n1 nvme1n1; do
  printf '170921984,2\n170924032,461373440\n632297472,\n' | flock /dev/$d sfdisk -q -a --no-reread --no-tell-kernel /dev/$d 2>/dev/null; partx -a -n 4:6 /dev/$d
done
printf 'label: gpt\n2048,2\n4096,2\n6144,2\n8192,2\n10240,2\n12288,\n' | flock /dev/sda sfdisk -q /dev/sda; settle
zpool create -R /mnt primary mirror /dev/nvme0n1p5 /dev/nvme1n1p5
zfs create -o mountpoint=/var/lib/containerd primary/containerd
zfs create -o mountpoint=/var/log/pods primary/pod-logs
zfs create -o mountpoint=/var/lib/kubelet/pods primary/pod-ephemeral-volumes
head -c 4M /dev/urandom >/mnt/var/lib/containerd/data
make_osd /dev/sda6; mv /osd /osd-sda; make_osd /dev/nvme0n1p6`

func TestVMAdoptRecoverAndWipe(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, b := nvmePair()
	g := boot(t, l, a, b, lab.Disk{Kind: lab.HDD, Serial: "h", Bytes: 120 * disks.GiB})
	g.Must("install_os nvme0n1 nvme1n1 80\n" + legacyCarve)
	const state = `cksum /mnt/var/lib/containerd/data; zpool get -Ho value guid primary; lsblk -bnro NAME,START,SIZE | grep -E '^(nvme0n1p5|nvme0n1p6|sda6)' | sort`
	want := g.Must(state)
	g.unchanged(g.ends, execute+sizes+"; "+verify, 0, "adopted in place", "nothing was written")

	g.Must("stop_os; install_os nvme0n1 nvme1n1 60; wipefs -qaf /dev/sda; settle")
	g.unchanged(g.ends, execute+"--os-size 60", 3, "its free space holds Ceph BlueStore data of cluster 11111111-", "storagectl recover --disk")
	g.wants("echo y | storagectl recover --root /mnt --disk h --quick", 0, "Ceph BlueStore data", "entries are restored")
	plan := g.plan(execute + "--os-size 60")
	if got := g.Must(state); got != want || plan.Has(planner.Create) {
		t.Fatalf("got\n%s\nwant\n%s\nfrom %+v", got, want, plan)
	}
	g.checkTables(plan)
	g.wants(verify+"; check_osd /dev/nvme0n1p6; rm -r /osd; mv /osd-sda /osd; check_osd /dev/sda6", 0, "fsck success")

	// A pool that does not import is never made anew.
	labels := func() string { return g.Must("dd if=/dev/nvme0n1p5 bs=1M count=8 iflag=direct status=none | cksum") }
	g.Must(`zpool export primary; printf '#!/bin/sh\necho "$1" >>/run/zpool.log; echo I/O error >&2; exit 1\n' >/run/lab-bin/zpool; chmod +x /run/lab-bin/zpool`)
	g.unchanged(labels, execute+"--os-size 60", 1, "cannot import the pool", "no new pool was made")
	if calls := g.Must("rm /run/lab-bin/zpool; cat /run/zpool.log"); calls != "import" {
		t.Errorf("zpool was asked to: %s", calls)
	}
	g.wipeAndCarveAgain(l)
}

// wipeAndCarveAgain wipes from rescue, with the old arrays, volumes and pool active.
func (g guest) wipeAndCarveAgain(l *lab.Lab) {
	g.Must("umount -R /mnt; mkdir /old; mount /dev/vg0/root /old; zpool import -N primary")
	g.wants("storagectl wipe --disk a --yes", 0, `a ZFS pool "primary"`, "cluster 11111111-2222", "a member of an md array", "/old, dm-0, md0, md1")
	g.Must("storagectl wipe --disk b --yes; storagectl wipe --disk h --yes")
	g.Must(`printf 'label: gpt\n2MiB,512M\n514MiB,1G\n1538MiB,60G\n170921984,2\n170924032,461373440\n632297472,\n' | flock /dev/nvme0n1 sfdisk -q -w never -W never /dev/nvme0n1
		printf 'label: gpt\n12288,\n' | flock /dev/sda sfdisk -q -w never -W never /dev/sda; settle`)
	const old = `for p in /dev/nvme0n1p? /dev/sda1; do blkid -p -o value -s TYPE $p || true; done; zpool import -d /dev 2>&1 || true; ceph-volume raw list /dev/nvme0n1p6`
	if got := strings.Fields(g.Must(old)); strings.Join(got, " ") != "no pools available to import {}" {
		g.tb.Errorf("after the wipe, the tools find: %q", got)
	}
	f, err := os.Open(l.Image("a"))
	must(g.tb, err)
	defer f.Close()
	start := make([]byte, 80*disks.MiB) // reaches behind md's data offset, where LVM's label lay
	if _, err := f.ReadAt(start, 1538*disks.MiB); err != nil || bytes.Contains(start, []byte("LABELONE")) {
		g.tb.Errorf("LVM's label outlived the wipe (%v)", err)
	}
}

// azureRules stand for Azure's, which go by a VMBus that QEMU lacks.
const azureRules = `cat >/etc/udev/rules.d/80-azure.rules <<'RULES'
KERNEL=="sd*[a-z]", ENV{ID_SCSI_SERIAL}=="temp", SYMLINK+="disk/azure/resource"
KERNEL=="sd*[a-z]", ENV{ID_SCSI_SERIAL}=="data?", PROGRAM="/bin/sh -c 'readlink /sys/block/%k/device | cut -d: -f4'", SYMLINK+="disk/azure/data/by-lun/$result"
KERNEL=="sd*[0-9]", ENV{ID_SCSI_SERIAL}=="data?", PROGRAM="/bin/sh -c 'readlink /sys/class/block/%k/../device | cut -d: -f4'", SYMLINK+="disk/azure/data/by-lun/$result-part%n"
RULES
udevadm control -R; udevadm trigger -s block; settle`

func TestVMAzureDataDisks(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	attach := func(serial, address string) lab.Disk {
		return lab.Disk{Kind: lab.SAS, Serial: serial, Bytes: 64 * disks.GiB, Device: address}
	}
	g := boot(t, l, attach("os", "scsi-id=0,lun=0"), attach("temp", "scsi-id=0,lun=1"),
		attach("data0", "scsi-id=1,lun=0"), attach("data1", "scsi-id=1,lun=1"), attach("data2", "scsi-id=1,lun=5"))
	g.Must(azureRules + "\nmkfs.ext4 -qF -E nodiscard,lazy_journal_init /dev/$(disk os) 1G; mount /dev/$(disk os) /mnt")
	g.wants(execute+"--pool-layout stripe --zfs-pool-size all", 0, "lun0", "lun1", "lun5", "Azure ephemeral disk", "Azure OS disk")
	status := g.wants("zpool status -P primary; "+verify+"; "+execute+"--pool-layout stripe --zfs-pool-size all", 0, "state: ONLINE", "nothing was written",
		"/dev/disk/azure/data/by-lun/0-part5", "/dev/disk/azure/data/by-lun/1-part5", "/dev/disk/azure/data/by-lun/5-part5")
	if strings.Contains(status, "mirror-0") {
		t.Errorf("want a stripe, got %s", status)
	}
	if writes := g.Must("awk '{print $5 + $12}' /sys/block/$(disk temp)/stat"); writes != "0" {
		t.Errorf("the ephemeral disk got %s writes", writes)
	}
}

// TestVMPlannedSwapAtTheRealRoot enters the installed OS, so that it is "/" as on a node, and replaces a
// disk that still works.
func TestVMPlannedSwapAtTheRealRoot(t *testing.T) {
	t.Parallel()
	const inside = "chroot /mnt storagectl "
	l := lab.New(t)
	a, b := nvmePair()
	fresh := lab.Disk{Kind: lab.NVMe, Serial: "c"}
	g := boot(t, l, a, b, fresh)
	g.Must(`install_os nvme0n1 nvme1n1 1
		for dir in usr dev proc sys run; do mkdir /mnt/$dir; mount --rbind /$dir /mnt/$dir; done; cp -a /bin /sbin /lib /lib64 /mnt`)
	g.wants(inside+"plan execute --os-size 1 --exclude c; "+inside+"verify --exclude c; zpool get -Ho property,value altroot,cachefile primary; "+
		"chroot /mnt findmnt -rno SOURCE,TARGET -t zfs", 0, "altroot\t-", "cachefile\t-", "primary/containerd /var/lib/containerd", "primary/pod-logs /var/log/pods")

	replace := inside + "replace --old b --new c --yes"
	g.wants(replace, 0, "is still present and readable")
	g.wants(`echo 2000000 | tee /proc/sys/dev/raid/speed_limit_{min,max}; zpool wait -t replace primary
		until [ "$(grep -c 'nvme1n1p.\[.\](F)' /proc/mdstat)" = 2 ] && ! grep -qE 'recovery|DELAYED' /proc/mdstat; do sleep 1; done
		`+replace+"; "+inside+`verify; grep -c '\[UU\]' /proc/mdstat | sed 's/^/healthy arrays: /'`, 0, "healthy arrays: 2")
	if left := g.Must("cat /proc/mdstat; zpool status primary"); strings.Contains(left, "nvme1n1") || strings.Contains(left, b.WWN()) || !strings.Contains(left, fresh.WWN()) {
		t.Errorf("the old disk is still in use:\n%s", left)
	}
	g.unchanged(g.ends, inside+"plan execute --os-size 1", 0, "it was replaced, and still holds its old data")
}
