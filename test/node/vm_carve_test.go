package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/lab"
)

// osState prints the OS's entries, boot code and files.
const osState = `for d in nvme0n1 nvme1n1; do
  sfdisk -d /dev/$d | grep -E "label-id|p[123] :|21686148"
  dd if=/dev/$d bs=512 count=1 iflag=direct status=none | head -c 440 | cksum
done; cksum /mnt/marker /mnt/boot/kernel; grep -c UU /proc/mdstat`

// busyOS keeps the OS writing for as long as /run/busy exists.
const busyOS = `head -c 1M /dev/urandom >/mnt/boot/kernel; touch /run/busy; mkfifo /run/never
(while [ -e /run/busy ]; do echo line; read -rt 0.5 <>/run/never || true; done | dd of=/mnt/log bs=5 oflag=dsync) >/dev/null 2>&1 &`

func nvmePair() (a, b lab.Disk) {
	return lab.Disk{Kind: lab.NVMe, Serial: "a"}, lab.Disk{Kind: lab.NVMe, Serial: "b"}
}

// TestVMLifeOfANode carves two NVMe disks under a busy OS, and takes the data through re-images.
func TestVMLifeOfANode(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"uefi", "mbr"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			a, b := nvmePair()
			rescue := bootWith(t, l, lab.Config{NoUdev: true, Disks: []lab.Disk{a, b}})
			approved := rescue.plan("show() { storagectl plan show \"$@\" | tee /lab/plan.json; }; show " + sizes)
			if layout == "uefi" {
				rescue.unchanged(rescue.ends, "storagectl plan execute "+sizes, 3, "the OS is not running from these disks")
			}
			rescue.PowerOff()

			g := boot(t, l, b, a)
			g.Must("install_os nvme0n1 nvme1n1 80 " + layout + "\n" + busyOS)
			plan := g.carveUnderLoad(approved)
			g.checkTables(plan)
			g.checkPool()
			g.checkCephCanUse(planner.Plan{Disks: plan.Disks[:1]})
			g.checkSecondRun()

			g.Must("head -c 4M /dev/urandom >/mnt/var/lib/containerd/data; make_osd /dev/nvme0n1p6")
			g.checkInventory()
			g.surviveReimages(layout, plan)
			g.outgrowThePool(layout)
		})
	}
}

func (g guest) carveUnderLoad(approved planner.Plan) planner.Plan {
	before := g.Must(osState)
	out := g.Run("traced sched_process_exec "+execute+sizes+"--approved /lab/plan.json -o json").
		Want(g.tb, 0, "older than 2.2")
	plan := decode[planner.Plan](g.tb, out.Stdout)
	if plan.Digest != approved.Digest || plan.Disks[0].Name == approved.Disks[0].Name || plan.Disks[0].WWN != approved.Disks[0].WWN {
		g.tb.Errorf("want one digest under swapped names; before the install %+v\nafter it %+v", approved, plan)
	}
	if after := g.Must("rm /run/busy; " + osState); after != before {
		g.tb.Errorf("the OS changed from\n%s\nto\n%s", before, after)
	}
	g.wants(`cat /sys/module/zfs/parameters/zfs_arc_max /mnt/etc/modprobe.d/storagectl-zfs.conf; awk '$1 == "c_max" {print "cap", $3}' /proc/spl/kstat/zfs/arcstats
		cat /mnt/etc/systemd/system/timers.target.wants/storagectl-trim.timer; test -s /mnt/etc/zfs/zpool.cache
		$(sed -n 's/^ExecStart=//p' /mnt/etc/systemd/system/storagectl-trim.service); zpool trim -c primary || true`,
		0, "zfs_arc_max=268435456", "cap 268435456", "OnCalendar=weekly")
	if programs := g.Must("grep -o 'filename=[^ ]*' /run/trace"); strings.Count(programs, "\n") > 8 || !strings.Contains(programs, "zpool") || strings.Contains(programs, "/sh") {
		g.tb.Errorf("a first run may start 8 programs and no shell, but started:\n%s", programs)
	}
	return plan
}

func (g guest) checkSecondRun() {
	g.unchanged(func() string { return g.ends() + g.Must(`find /mnt/etc -printf '%p %T@\n'`) }, "traced block_bio_queue "+execute+sizes, 0, "nothing was written")
	if kinds := g.Must(`sed 's/.*block_bio_queue: [^ ]* \([A-Z]*\).*/\1/' /run/trace | sort -u`); !strings.Contains(kinds, "R") || strings.ContainsAny(kinds, "WD") {
		g.tb.Errorf("a second run may only read, but its requests were of the kinds %q", kinds)
	}
	g.wants("zfs unmount primary/pod-logs; "+verify, 3, "not-mounted: primary/pod-logs")
	g.wants("touch /mnt/var/log/pods/early; "+execute+sizes, 3, "/mnt/var/log/pods has files in it")
	g.Must("rm /mnt/var/log/pods/early; " + execute + sizes + "; " + verify)
}

func (g guest) surviveReimages(layout string, carved planner.Plan) {
	const data = "cksum /mnt/var/lib/containerd/data; zpool get -Ho value guid primary"
	want := g.Must(data)
	for _, reimage := range []struct {
		osGiB int
		flags string
	}{{80, sizes}, {40, "--os-size 40"}, {80, "--os-size 120 --zfs-pool-size 100"}} {
		g.Must(fmt.Sprintf("stop_os; install_os nvme0n1 nvme1n1 %d %s; test ! -e /dev/nvme0n1p5", reimage.osGiB, layout))
		plan := g.plan(execute + reimage.flags)
		if plan.Digest != carved.Digest || plan.Has(planner.Create) || plan.Disks[0].Partitions[1].GUID != carved.Disks[0].Partitions[1].GUID {
			g.tb.Fatalf("after a re-image with %+v: %+v", reimage, plan)
		}
		if got := g.Must(data); got != want {
			g.tb.Fatalf("after a re-image with %+v the pool has %s, want %s", reimage, got, want)
		}
		g.wants(verify+"; check_osd /dev/nvme0n1p6", 0, "fsck success")
	}
	g.checkTables(carved)
}

func (g guest) outgrowThePool(layout string) {
	g.Must("stop_os")
	// Rescue has no ZFS tools that work, so storagectl must be the only program.
	g.wants("traced sched_process_exec storagectl plan show --os-size 100 || echo exit $? after $(wc -l </run/trace) program", 0,
		"exit 3 after 1 program",
		"would overwrite the first 19.5 GiB of ZFS partition 5", "keep partition 6")
	g.Must("install_os nvme0n1 nvme1n1 100 " + layout)
	g.unchanged(g.ends, execute+"--os-size 100", 3,
		"has overwritten the first 19.5 GiB of ZFS partition 5 (220 GiB at 82 GiB); intact: Ceph partition 6 (174.9 GiB at 302 GiB)", "--discard-damaged")
	plan := g.plan(execute + "--os-size 100 --zfs-pool-size 150 --discard-damaged")
	g.checkTables(plan)
	g.checkPool()
	g.wants("check_osd /dev/nvme0n1p6", 0, "fsck success")
}

// TestVMMixedDisks has the OS on NVMe with a BIOS boot partition, beside disks of every other kind.
func TestVMMixedDisks(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, b := nvmePair()
	const tb4 = 4000787030016
	g := boot(t, l, a, b, lab.Disk{Kind: lab.HDD, Serial: "h1", Bytes: tb4}, lab.Disk{Kind: lab.HDD, Serial: "h2", Bytes: tb4},
		lab.Disk{Kind: lab.NVMe4K, Serial: "fourk", Bytes: 960197124096}, lab.Disk{Kind: lab.SAS, Serial: "sas"}, lab.Disk{Kind: lab.Virtio, Serial: "virt"})
	g.Must("install_os nvme0n1 nvme1n1 80 bios-gpt\n" + busyOS)
	g.refuseForeignData()
	g.refuseWithoutZFS()

	before := g.Must(osState)
	plan := g.plan(execute + sizes + "--cluster lab")
	if after := g.Must("rm /run/busy; " + osState); after != before || len(plan.Disks) != 7 {
		t.Errorf("the OS changed from\n%s\nto\n%s\nor a disk is missing from %+v", before, after, plan)
	}
	g.checkTables(plan)
	g.checkPool()
	var asked planner.Plan
	for _, d := range plan.Disks {
		if d.Serial == "h1" || d.Serial == "fourk" {
			asked.Disks = append(asked.Disks, d)
		}
	}
	g.checkCephCanUse(asked)

	withUdev := g.checkInventory()
	without := decode[report.Inventory](t, g.Must(`unshare -m sh -c 'mount -t tmpfs none /run/udev; storagectl inventory --root /mnt -o json'`)).Machine
	settled := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".WrittenUnix" }, cmp.Ignore())
	if diff := cmp.Diff(withUdev, without, settled); diff != "" {
		t.Errorf("without udev:\n%s", diff)
	}
	for _, want := range []disks.Skipped{{Name: "md0", Reason: "md array"}, {Name: "dm-0", Reason: "device-mapper device"}} {
		if !strings.Contains(fmt.Sprint(withUdev.Skipped), fmt.Sprint(want)) {
			t.Errorf("skipped %v, want %v among them", withUdev.Skipped, want)
		}
	}
}

func (g guest) refuseForeignData() {
	g.Must(`mkfs.ext4 -qF -E nodiscard,lazy_journal_init /dev/$(disk sas) 1G
		echo '100GiB,1G' | flock /dev/nvme1n1 sfdisk -q -a --no-reread --no-tell-kernel /dev/nvme1n1 2>/dev/null; partx -a -n 5 /dev/nvme1n1
		v=/dev/$(disk virt); printf 'label: gpt\n,400M\n,200M\n,32M\n,32M\n,32M\n' | flock $v sfdisk -q $v; settle
		mkfs.xfs -qK ${v}1; mkfs.btrfs -qK ${v}2; mkswap -q ${v}3; pvcreate -qq ${v}4
		echo secret | cryptsetup -q luksFormat --pbkdf pbkdf2 --pbkdf-force-iterations 1000 ${v}5
		udevadm trigger ${v}?`) // udev misses a write that ends while it is probing
	g.checkInventory()
	g.unchanged(g.ends, execute+sizes, 3, "it holds a file system (ext4)", "(nvme1n1): partition 5 (1 GiB at 100 GiB) belongs to neither storagectl nor the OS",
		"holds a file system (xfs)", "no disk was changed")
	g.unchanged(g.ends, "storagectl wipe --root /mnt --disk a --yes", 3, "is a disk of the running OS")
	g.Must(`flock /dev/nvme1n1 sfdisk -q --no-reread --no-tell-kernel --delete /dev/nvme1n1 5; partx -d -n 5 /dev/nvme1n1
		storagectl wipe --root /mnt --disk sas --yes; echo VIRT | storagectl wipe --root /mnt --disk virt --discard`)
}

// refuseWithoutZFS hides the tools. The lab has no network, so a script stands in for apt-get.
func (g guest) refuseWithoutZFS() {
	g.Must("mv /usr/sbin/zpool /run/zpool")
	g.unchanged(g.ends, execute+sizes+"--no-install", 3, "the ZFS tools are missing")
	const apt = `printf '#!/bin/sh\necho "$@" >>/run/apt.log; echo no network >&2; exit 100\n' >/run/lab-bin/apt-get; chmod +x /run/lab-bin/apt-get; `
	g.unchanged(g.ends, apt+execute+sizes, 1, "cannot install ZFS", "no network", "no disk was changed")
	g.wants("cat /run/apt.log", 0, "update", "install -y --no-install-recommends zfsutils-linux zfs-dkms linux-headers-")
	g.Must(`printf '#!/bin/sh\ncp /run/zpool /usr/sbin/\n' >/run/lab-bin/apt-get`) // the next run's install succeeds
}
