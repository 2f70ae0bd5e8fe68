package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// The tests here are about what an install destroys.

// fill puts the labels of a pool and of one OSD each on the partitions of a plan.
func (f *folder) fill(plan planner.Plan) {
	half := 0
	for i, disk := range f.Disks {
		for _, d := range plan.Disks {
			if d.Name != disk.Name {
				continue
			}
			if p, ok := d.Partition(disks.RoleZFS); ok {
				f.edit(i, func(t image.Target) error { return t.PutZFS(p.Extent, pool(7, 1), half) })
				half++
			}
			if p, ok := d.Partition(disks.RoleCeph); ok {
				f.edit(i, func(t image.Target) error { return t.PutBlueStore(p.Extent, fmt.Sprintf("%036d", i)) })
			}
		}
	}
}

// osOnHardDrives is a carved machine with the OS on the hard drives, 2 and 3, and the pool on NVMe.
func osOnHardDrives(t *testing.T) (*folder, planner.Plan) {
	f := &folder{t: t, layout: image.UEFI, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0), image.HDD(1)}}}
	must(t, f.Install(image.UEFI, 80, 2, 3))
	plan := f.carve()
	f.fill(plan)
	return f, plan
}

func (f *folder) eraseRecords() {
	for i, d := range f.Disks {
		f.edit(i, func(t image.Target) error {
			return t.Put(disks.RecordArea(d.Bytes).StartBytes, make([]byte, 2*disks.MiB))
		})
	}
}

// losses lists what a report says that an install destroys.
func (f *folder) losses(flags string) string {
	var all []string
	for _, loss := range decode[report.Report](f.t, f.run("report --reimage "+flags).Want(f.t, 0).Stdout).Plan.Destroys {
		all = append(all, fmt.Sprint(loss.Name, " ", loss.Kind))
	}
	return strings.Join(all, ", ")
}

func TestAnExclusionHidesNothingFromAnInstall(t *testing.T) {
	t.Parallel()
	f, _ := osOnHardDrives(t)
	const both = "--exclude HD1 --exclude HD2 "
	f.run("plan show --reimage --os-size 120 "+both).Want(t, 3, "it is excluded, but it is an OS disk", "On sda, a re-image will destroy Ceph partition 6")
	if got, want := f.losses("--os-size 120 "+both), "sda os, sda data, sdb os, sdb data"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	f.run("plan execute "+both+sizes).Want(t, 0)
	must(t, f.Rescue())
	f.run("plan show "+sizes).Want(t, 3, "it is excluded, but it is an OS disk")
	f.run("plan show --include HD1 --include HD2 "+sizes).Want(t, 0, "keep partition 6")
}

func TestAnInstallRemovesLVMOnEveryDisk(t *testing.T) {
	t.Parallel()
	f, plan := osOnHardDrives(t)
	asLVM := func(disk, planned int) {
		p, _ := plan.Disks[planned].Partition(disks.RoleCeph)
		f.edit(disk, func(d image.Target) error { return d.PutLVM(p.StartBytes) })
	}
	asLVM(0, 0)
	f.run("plan show "+sizes).Want(t, 0)
	f.run("plan show --reimage "+sizes).Want(t, 3, "a re-image will destroy the LVM volumes in Ceph partition 6", "raw mode")
	f.run("plan show --reimage --exclude NV1 "+sizes).Want(t, 3, "On nvme0n1, a re-image will destroy the LVM volumes")
	f.run("plan show --reimage --discard-damaged "+sizes).Want(t, 0, "accepts that an install destroys the LVM volumes")
	f.run("plan show --reimage --preserve-vgs "+sizes).Want(t, 0)
	asLVM(2, 2)
	if got, want := f.losses("--preserve-vgs "+sizes), "sda os, sda lvm, sdb os"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	must(t, f.Rescue())
	f.run("verify").Want(t, 0)
}

func TestLiveLabelsStopALargerOSWithoutAnyRecord(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		f.remove(3)
		f.remove(2)
		f.fill(f.carve())
		f.eraseRecords()
		f.run("plan show --reimage --os-size 400").Want(t, 3, "would overwrite all of ZFS partition 5")
		f.reimage(80)
		f.run("plan show --reimage --os-size 400 --zfs-pool-size 50").Want(t, 3,
			"would overwrite all of ZFS data without a partition entry (220 GiB at 82 GiB)", "of Ceph data without a partition entry")
		f.run("plan show --reimage --os-size 460 --zfs-pool-size 0").Want(t, 3, "a re-image will destroy ZFS data")

		f.reimage(400)
		f.refuses("--os-size 400 --zfs-pool-size 50", "has overwritten the first 99.5 GiB of Ceph data")
		f.wantActions(f.plan("plan execute --discard-damaged --os-size 400 --zfs-pool-size 50"), "NV1 create5 NV2 create5")
		f.leaves(nil, "plan execute --os-size 400 --zfs-pool-size 50", 0, "nothing was written")
	})
}

func TestAnOSDiskThatThePlanSkipsIsStillGuarded(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.fill(f.carve())
	saved := decode[report.Report](t, f.run("report "+sizes).Stdout)
	for i := range 2 {
		saved.Inventory.Disks[i].ReadOnly = true
	}
	from(t, encode(t, saved), "plan", "--reimage", "--os-size=120").Want(t, 3, "an install would destroy ZFS partition 5")
}

func TestAnOSOnMBRLeavesRoomForTheFirstEntry(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.MBR)
	f.carve()
	f.run("plan show --reimage --os-size 82431M").Want(t, 3, "leaves no sector", "keep --os-size at 82430MiB or below")
	f.run("plan show --reimage --os-size 82430M").Want(t, 0)
}

func TestAnOSThatFillsTheDisksMustBeInstalledAgain(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.remove(3)
	f.remove(2)
	f.reimage(475)
	f.refuses(sizes, "the running OS takes 476.5 GiB", "install it again with a volume group of --os-size (80 GiB)")
	f.run("plan show --reimage "+sizes).Want(t, 0)
}
