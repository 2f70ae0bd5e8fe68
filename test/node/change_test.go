package node

import (
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// inService returns a carved machine whose pool has labels, with its plan.
func inService(t *testing.T, layout image.Layout) *folder {
	f := newFolder(t, layout)
	f.labelMirror(f.carve(), []uint64{1, 2}, 0, 1)
	return f
}

func (f *folder) zfsOn(plan planner.Plan, i int) disks.Extent {
	d := plan.Disks[slices.IndexFunc(plan.Disks, func(d planner.Disk) bool { return d.Serial == f.Disks[i].Serial })]
	p, _ := d.Partition(disks.RoleZFS)
	return p.Extent
}

func (f *folder) labelMirror(plan planner.Plan, devices []uint64, indexes ...int) {
	for n, i := range indexes {
		f.edit(i, func(t image.Target) error {
			return t.PutZFS(f.zfsOn(plan, i), image.Pool{Name: disks.PoolName, GUID: 77, Devices: devices, Written: 1}, n)
		})
	}
}

func (f *folder) insert(more ...image.Disk) {
	f.Disks = append(f.Disks, more...)
	must(f.t, f.Save())
}

// refusesChange checks that no disk is written to.
func (f *folder) refusesChange(line string, code int, phrases ...string) {
	f.t.Helper()
	var all []int
	for i := range f.Disks {
		all = append(all, i)
	}
	f.leaves(all, line, code, phrases...)
}

// wantFirstFormat checks the version in the record's frame, which is all that an older agent goes by.
func (f *folder) wantFirstFormat() {
	file, err := os.Open(f.Path(0))
	must(f.t, err)
	defer file.Close()
	frame := make([]byte, 20)
	_, err = file.ReadAt(frame, disks.RecordArea(f.Disks[0].Bytes).StartBytes)
	if must(f.t, err); binary.LittleEndian.Uint32(frame[16:]) != 1 {
		f.t.Errorf("the record begins with %q", frame)
	}
}

func TestAddTakesOnlyTheNamedBlankDisk(t *testing.T) {
	t.Parallel()
	f := inService(t, image.UEFI)
	f.insert(image.HDD(2), image.HDD(3), image.HDD(4))
	f.edit(6, func(t image.Target) error { return t.PutExt4(0) })
	f.refusesChange("add --disk HD3", 3, "give disk 0x5000c500a0000003 (sdc) a Ceph partition of 3726 GiB", "not confirmed")
	f.refusesChange("add --disk HD3 --dry-run", 0, "Steps")
	f.refusesChange("add --disk HD3 --disk HD5 --yes", 3, "it holds", "ext")
	f.refusesChange("add --disk NV1 --yes", 3, "part of this machine's layout already")
	f.refusesChange("add --disk nothing --yes", 2, "no disk of this machine has the ID")
	f.leaves([]int{5, 6}, "add --disk HD3 --yes", 0)
	f.refusesChange("add --disk HD3", 0, "need no further change")
	f.run("verify").Want(t, 0)
	f.wantFirstFormat()

	f.Disks = slices.Delete(f.Disks, 2, 3)
	f.insert()
	f.refusesChange("add --disk HD4 --yes", 3, "is missing, and this one may be its replacement")
}

func TestRetire(t *testing.T) {
	t.Parallel()
	f := inService(t, image.UEFI)
	f.refusesChange("retire --disk NV2 --yes", 3, "half of the OS mirror")
	f.refusesChange("retire --disk nothing --yes", 2, "not in this machine's layout")
	dead := f.Disks[3]
	f.Disks = f.Disks[:3]
	f.insert()
	f.run("preflight").Want(t, 3, dead.Serial)
	f.refusesChange("retire --disk HD2", 3, "its OSD must be purged", "not confirmed")
	f.run("retire --disk HD2 --yes").Want(t, 0)
	f.refusesChange("retire --disk HD2", 0, "need no further change")
	f.run("preflight").Want(t, 0)
	f.run("verify").Want(t, 0)
	f.wantFirstFormat()

	// It stays out when it comes back, and so does one that never left.
	f.insert(dead)
	f.leaves([]int{2, 3}, "retire --disk HD1 --yes", 0)
	f.reimage(80)
	f.leaves([]int{2, 3}, "plan execute "+sizes, 0)
	if got := actions(f.plan("plan show " + sizes)); strings.Contains(got, "HD") {
		t.Errorf("the plan has %s", got)
	}
	f.refusesChange("add --disk HD2 --yes", 3, "still holds its old data", "storagectl wipe")
	f.run("wipe --disk HD2 --yes").Want(t, 0)
	f.run("add --disk HD2 --yes").Want(t, 0, "a Ceph partition")
	f.run("verify").Want(t, 0)
}

func TestGrowByASecondMirror(t *testing.T) {
	t.Parallel()
	f := inService(t, image.UEFI)
	f.insert(image.NVMe(2), image.NVMe(3))
	const grow = "grow --disk NV3 --disk NV4 --zfs-pool-size 100"
	f.refusesChange("grow --disk NV3 --yes", 3, "two new disks at a time")
	f.refusesChange("grow --disk NV3 --disk HD1 --yes", 3, "part of this machine's layout already")
	f.refusesChange("grow --disk NV3 --disk NV4 --zfs-pool-size 900 --yes", 3, "the pool's partition needs 900 GiB")
	f.refusesChange(grow, 3, "a ZFS partition of 100 GiB", "a Ceph partition", "as a mirror, permanently", "not confirmed")
	f.run(grow+" --yes").Want(t, 0, "skipped on images")
	f.wantFirstFormat()

	// As after a kill ahead of "zpool add": the node may start, and the pool is not degraded.
	f.run("verify").Want(t, 3, "not been added to the pool yet")
	f.run("verify --allow-degraded").Want(t, 0)
	plan := f.plan("plan show " + sizes)
	if plan.Pool.Degraded {
		t.Errorf("the pool counts as degraded: %q", plan.Warnings)
	}
	f.labelMirror(plan, []uint64{3, 4}, 4, 5)
	f.run(grow).Want(t, 0, "need no further change")
	f.run("verify").Want(t, 0)
	f.refusesChange("retire --disk NV3 --yes", 3, "part of the pool, which would be left with no other copy")

	f.run("replace --old NV3 --dry-run").Want(t, 0, "lose nothing")
	f.Disks = f.Disks[:5]
	f.insert(image.NVMe(4))
	f.refusesChange("replace --old NV3 --dry-run", 3, "no other disk has a copy of its part of the pool")
	f.run("replace --old NV1 --dry-run").Want(t, 0)
	if r := decode[planner.Replacement](t, f.run("replace --old NV4 --new NV5 --dry-run -o json").Want(t, 0).Stdout); r.PoolDevice != "4" {
		t.Errorf("the new disk would replace the device %q", r.PoolDevice)
	}

	f.Disks = f.Disks[:4]
	f.insert()
	f.refuses(sizes, "no disk holds one of the mirrors of the pool")
	if plan := f.plan("plan execute --discard-damaged " + sizes); plan.Pool.Action != planner.Create {
		t.Errorf("the pool that was given up is to be: %s", plan.Pool.Action)
	}
}

func TestGrowOntoLargerDisks(t *testing.T) {
	t.Parallel()
	for _, layout := range []image.Layout{image.UEFI, image.MBR} {
		f := inService(t, layout)
		f.refusesChange("grow", 0, "another partition follows the pool's", "replace --zfs-pool-size")
		f.refusesChange("grow --zfs-pool-size 300 --yes", 3, "220 GiB at most")
		for i, old := range []string{"NV1", "NV2"} {
			larger := image.NVMe(2 + i)
			larger.Bytes *= 2
			f.Disks[i] = larger
			f.insert()
			replace := "replace --old " + old + " --new " + larger.Serial
			f.refusesChange(replace+" --dry-run", 0, "pass --zfs-pool-size now")
			f.refusesChange(replace+" --zfs-pool-size 100 --yes", 2, "a pool cannot shrink")
			f.run(replace+" --zfs-pool-size 500 --yes").Want(t, 0)
			// The resilver leaves labels of the old size.
			f.edit(i, func(t image.Target) error {
				e := disks.Extent{StartBytes: 82 * disks.GiB, SizeBytes: 220 * disks.GiB}
				return t.PutZFS(e, image.Pool{Name: disks.PoolName, GUID: 77, Devices: []uint64{1, 2}, Written: 1}, i)
			})
			f.Disks[i].Root = true
			f.insert()
			f.run("grow --dry-run").Want(t, 0, []string{"need no further change", "expand the pool to fill its partitions"}[i])
		}
		f.reimage(80)
		if plan := f.plan("plan execute " + sizes); f.zfsOn(plan, 0).SizeBytes != 500*disks.GiB || plan.Has(planner.Create) {
			t.Errorf("after a re-image: %+v", plan.Disks)
		}
	}
}
