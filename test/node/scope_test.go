package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
)

// The tests here are about which disks are ours.

func TestAnExclusionHoldsUntilItIsLifted(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.plan("plan execute --exclude hd2 " + sizes)
	if version := f.read(0, disks.Extent{StartBytes: disks.RecordArea(image.Size512GB).StartBytes + 16, SizeBytes: 4}); string(version) != "\x01\x00\x00\x00" {
		t.Errorf("the record has the version %v, which an older agent refuses", version)
	}
	f.leaves(nil, "plan execute "+sizes, 0, "sdb: excluded by an earlier run")
	f.without(func() { f.leaves(nil, "plan execute "+sizes, 0) }, 3)
	f.Disks[3].WWN = "" // as another kernel may see it
	f.reimage(80)
	f.leaves([]int{3}, "plan execute "+sizes, 0, "restored ZFS partition 5")
	f.run("verify").Want(t, 0)
	f.leaves(nil, "plan execute --include HD2 --exclude hd2 "+sizes, 2, "--include and --exclude both name")
	f.run("plan execute --include HD2 "+sizes).Want(t, 0, "(sdb): created Ceph partition 6")
	f.wantActions(f.plan("plan show "+sizes), "NV1 keep5 NV1 keep6 NV2 keep5 NV2 keep6 HD1 keep6 HD2 keep6")
}

func TestReplaceTakesAnExcludedSpare(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.plan("plan execute --exclude HD2 " + sizes)
	f.remove(2)
	f.run("replace --old HD1 --new HD2 --yes").Want(t, 0)
	f.wantActions(f.plan("plan execute "+sizes), "NV1 keep5 NV1 keep6 NV2 keep5 NV2 keep6 HD2 keep6")
}

func TestFlagsStillProtectBesideAnApprovedReport(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.stdin = f.run("report "+sizes).Want(t, 0).Stdout
	f.refuses("--approved - --exclude HD2", "is not the approved one")
	if got := f.plan("plan execute --approved - --cluster acme").Cluster; got != "acme" {
		t.Errorf("the cluster %q was recorded", got)
	}
	f.reimage(80)
	f.refuses("--approved - --cluster other", `belongs to the cluster "acme"`)
	f.stdin = f.run("report --cluster acme "+sizes).Want(t, 0).Stdout
	f.leaves(nil, "plan execute --approved - --cluster other", 3, `the approval is for the cluster "acme"`)
}

func TestAnotherClustersApprovalsRestoreNothing(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.carve()
	f.reimage(80)
	approvalsOf := func(cluster string) string {
		policy := planner.DefaultPolicy()
		policy.Cluster = cluster
		return encode(t, report.NewApprovals(report.Approval{Name: "7", DiskIDs: []string{"elsewhere"}, Policy: &policy, Digest: "sha256:0"}))
	}
	f.stdin = approvalsOf("other")
	f.refuses("--approved -", `belongs to the cluster "acme", not to "other"`)
	f.stdin = approvalsOf("acme")
	f.run("plan execute --approved -").Want(t, 0, "restored ZFS partition 5")
}

// moveIn adds to f the disks with these indexes of another carved machine, whose OS is on 0 and 1.
func (f *folder) moveIn(indexes ...int) {
	other := &folder{t: f.t, Machine: &image.Machine{Dir: f.Dir, Disks: []image.Disk{image.NVMe(5), image.NVMe(6), image.HDD(5), image.HDD(6), image.HDD(7)}}}
	must(f.t, other.Install(image.UEFI, 50, 0, 1))
	other.fill(other.plan("plan execute --cluster acme"))
	must(f.t, other.Rescue())
	for _, i := range indexes {
		f.Disks = append(f.Disks, other.Disks[i])
	}
	must(f.t, f.Rescue())
}

func TestDisksThatWereMovedInDoNotOutvoteTheMachinesOwn(t *testing.T) {
	t.Parallel()
	const own = "NV1 keep5 NV1 keep6 NV2 keep5 NV2 keep6"
	carved := func() *folder {
		f := newFolder(t, image.UEFI)
		f.remove(3)
		f.remove(2)
		f.fill(f.carve())
		return f
	}
	f := carved()
	f.moveIn(2, 3, 4)
	f.wantActions(f.plan("plan show "+sizes), own)

	f = carved()
	f.moveIn(0, 1, 2)
	f.run("plan show "+sizes).Want(t, 3, "layout records of several machines", "--os-disk")
	f.wantActions(f.plan("plan show --os-disk NV1 "+sizes), own)
	f.Disks[0].Root, f.Disks[1].Root = true, true
	must(t, f.Save())
	f.wantActions(f.plan("plan execute --exclude NV6 --exclude NV7 --exclude HD6 "+sizes), own)
	must(t, f.Rescue())
	f.wantActions(f.plan("plan show "+sizes), own)
}

func TestADiskThatHasGrownKeepsItsRecord(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		carved := f.carve()
		for i := range f.Disks {
			f.Disks[i].Bytes += 64*disks.GiB + 4096
			must(t, os.Truncate(f.Path(i), f.Disks[i].Bytes))
		}
		f.refuses("--cluster other "+sizes, `belongs to the cluster "acme"`)
		f.run("verify").Want(t, 3, "has grown")
		f.run("plan execute "+sizes).Want(t, 0, "moves its layout record to the new end")
		f.reimage(80)
		f.run("plan execute "+sizes).Want(t, 0, "restored ZFS partition 5")
		f.run("verify").Want(t, 0, carved.Digest)
		f.sfdisk(2)
	})
}

func azureVM(t *testing.T, gib ...int64) *folder {
	f := &folder{t: t, Machine: &image.Machine{Dir: t.TempDir(), Azure: true}}
	for _, size := range gib {
		f.attach(size)
	}
	return f
}

func (f *folder) attach(gib int64) {
	lun := len(f.Disks)
	d := image.HDD(lun)
	d.LUN, d.Bytes = &lun, gib*disks.GiB
	f.Disks = append(f.Disks, d)
	must(f.t, f.Save())
}

func TestOnAzureOnlyOurLUNsAreCarved(t *testing.T) {
	t.Parallel()
	const all = "plan execute --zfs-pool-size all "
	f := azureVM(t, 64, 64, 64)
	f.leaves([]int{2}, all+"--include lun0 --include lun1", 0, "sdc: attached by someone else")
	f.attach(64)
	f.leaves(nil, all, 0, "sdc, sdd: attached by someone else")
	f.run(all+"--include lun3").Want(t, 0, "(sdd): created Ceph partition 6")

	f.Disks[3].WWN, f.Disks[3].File = "0x60022480ffff", "another.img"
	must(t, f.Save())
	f.leaves(nil, all, 0, "the recorded disk lun3 is missing")
	f.run("replace --old lun3 --new lun3 --yes").Want(t, 0)
	f.run("verify").Want(t, 0)
}

func TestOnAzureThePoolMustFitEveryDisk(t *testing.T) {
	t.Parallel()
	azureVM(t, 128, 64).refuses("--pool-layout stripe --zfs-pool-size 100", "the pool takes 100 GiB of every data disk", "(sdb) is too small")
}

func planOfSample(t *testing.T, name string, args ...string) binary.Result {
	document, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return from(t, string(document), append([]string{"plan"}, args...)...)
}

func TestNoMirrorLiesWithinOneDrive(t *testing.T) {
	t.Parallel()
	const sample = "one-drive-two-namespaces.json"
	planOfSample(t, sample).Want(t, 3, "the OS needs two disks", "the pool needs two disks", "are parts of one drive")
	planOfSample(t, sample, "--zfs-pool-size=0", "--os-disk=eui.36344730528000110001", "--os-disk=eui.36344730528000110002").Want(t, 3, "mirrored within one drive")
	planOfSample(t, sample, "--no-mirror").Want(t, 0, "the OS is on a single disk")

	f := &folder{t: t, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.NVMe(2)}}}
	f.Disks[1].Serial = f.Disks[0].Serial
	must(t, f.Save())
	plan := f.plan("plan show")
	if f.wantActions(plan, "NV1 create5 NV1 create6 NV1 create6 NV3 create5 NV3 create6"); plan.OSDisks[1] != f.Disks[2].WWN {
		t.Errorf("the OS is on %q", plan.OSDisks)
	}
}

func TestZonedDisksArePassedOver(t *testing.T) {
	t.Parallel()
	planOfSample(t, "zoned.json").Want(t, 0, "sda, sdb: zoned disk", "OS       eui.00253855aa000000, eui.00253855aa000001")
}

func TestUnknownBytesAtADisksEndsDrawAWarning(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.edit(2, func(d image.Target) error { return d.Put(700*disks.KiB, []byte("secret")) })
	f.edit(3, func(d image.Target) error { return d.Put(d.Bytes-9, []byte("secret")) })
	const warning = " counts as blank, but has unknown non-zero bytes at its "
	f.run("plan show "+sizes).Want(t, 0, "(sda)"+warning+"start,", "(sdb)"+warning+"end,")
	from(t, f.run("report "+sizes).Stdout, "plan").Want(t, 0, "(sda)"+warning)
	if result := f.run("plan show --exclude HD1 --exclude HD2 " + sizes); strings.Contains(result.Stderr, warning) {
		t.Errorf("an excluded disk draws a warning: %s", result.Stderr)
	}
}
