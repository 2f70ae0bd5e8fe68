package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func TestReplace(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		f.carve()
		fresh := image.NVMe(8)
		fresh.Bytes = 500107862016
		f.Disks[1] = fresh
		must(t, f.Save())
		f.leaves(nil, "plan execute "+sizes, 0, "the recorded disk eui.0025388b11000002 is missing", `kept for "storagectl replace"`)
		f.leaves(nil, "replace --old NV7 --new NV9 --yes", 2, "--old NV7 is not in this machine's layout")
		f.leaves(nil, "replace --old NV2 --new HD1 --yes", 3, "part of this machine's layout already")
		f.leaves(nil, "replace --old NV2 --new NV9 --dry-run", 0, "create partition 5 at 82 GiB", "163.8 GiB")
		f.leaves(nil, "replace --old NV2 --new NV9", 3, "not confirmed")

		f.stdin = "yes\n"
		f.run("replace --old nv2 --new nv9").Want(t, 0, "rootDeviceHints:\n  raid:\n    wwn:\n      - \"eui.0025388b11000001\"\n      - \"eui.0025388b11000009\"\n")
		boot := []disks.Extent{{SizeBytes: 440}, disks.Between(f.layout.OSEnd(0)-1536*disks.MiB, f.layout.OSEnd(0)-1024*disks.MiB)}
		if f.layout == image.MBR {
			boot = append(boot, disks.Between(512, disks.MiB))
		}
		for _, e := range boot {
			if f.fingerprint(0, e) != f.fingerprint(1, e) {
				t.Errorf("%+v was not copied", e)
			}
		}
		f.leaves(nil, "replace --old nv2 --new nv9", 0)
		f.run("verify").Want(t, 0)
		f.reimage(80)
		f.wantActions(f.plan("plan execute "+sizes), "NV1 restore5 NV1 restore6 NV9 restore5 NV9 restore6 HD1 keep6 HD2 keep6")
	})
}

func TestReplaceRefusesAnUnfitDisk(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.carve()
	f.Disks[1] = image.NVMe(7)
	f.Disks[1].Bytes = 256060514304
	must(t, f.Save())
	f.leaves(nil, "replace --old NV2 --new NV8 --yes", 3, "too small for the pool's partition")
	f.Disks[1] = image.NVMe(8)
	must(t, f.Save())
	f.edit(1, func(d image.Target) error { return d.PutExt4(82 * disks.GiB) })
	f.leaves(nil, "replace --old NV2 --new NV9 --yes", 3, "holds a file system (ext4)")
}

func TestReplaceOnAnAdoptedNode(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.remove(3)
	f.remove(2)
	f.edit(0, func(d image.Target) error {
		zfs, ceph, err := image.Legacy(d, image.UEFI, 80, 220)
		return errors.Join(err, d.PutZFS(zfs, pool(7, 1), 0), d.PutBlueStore(ceph, osd))
	})
	f.Disks[1] = image.NVMe(8)
	must(t, f.Save())
	f.leaves(nil, "plan execute "+sizes, 0, "comes back degraded", `kept for "storagectl replace"`)
	f.leaves([]int{0}, "replace --old NV2 --new NV9 --yes -o json", 0, `"poolDevice": "2"`)
	f.wantActions(f.plan("plan execute "+sizes), "NV1 keep5 NV1 keep6 NV9 keep5 NV9 keep6")
}

func TestWipe(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		parts := f.carve().Disks[0].Partitions
		f.edit(0, func(d image.Target) error {
			return errors.Join(d.PutZFS(parts[0].Extent, pool(7, 1), 0), d.PutBlueStore(parts[1].Extent, osd))
		})
		f.reimage(80) // only the record still knows those partitions
		f.leaves(nil, "wipe --disk NV1 --yes", 3, "a disk of the running OS")
		must(t, f.Rescue())
		f.leaves(nil, "wipe --disk nvme0n1 --yes", 2, "no disk of this machine has the ID")
		for _, f.stdin = range []string{"", "yes\n", "NV2\n"} {
			f.leaves(nil, "wipe --disk NV1", 3, "not confirmed", `a ZFS pool "primary" (GUID 7)`, image.CephCluster, "md array", `cluster "acme"`)
		}
		f.stdin = "nv1\n"
		f.leaves([]int{1, 2, 3}, "wipe --disk NV1", 0, "reads back blank")
		if got, blank := f.fingerprints()[0], f.fingerprint(0, disks.Extent{}); got != blank {
			t.Error("something is left on the disk")
		}
	})
}

func TestRecover(t *testing.T) {
	f := newFolder(t, image.UEFI)
	zfs := disks.Extent{StartBytes: 77 * disks.MiB, SizeBytes: 100 * disks.GiB}
	ceph := disks.Between(zfs.End()+9*disks.MiB, image.Size4TB&^4095-disks.MiB)
	for i := range 2 {
		f.edit(2+i, func(d image.Target) error {
			return errors.Join(d.PutZFS(zfs, pool(7, 1), i), d.PutBlueStore(ceph, osd))
		})
	}
	before := f.fingerprint(2, disks.Between(zfs.StartBytes, ceph.End()))
	f.leaves(nil, "recover --quick", 0, "No ZFS or Ceph data was found")
	f.leaves(nil, "recover", 3, "searching every MiB", `a ZFS pool "primary"`, "Ceph BlueStore data", "not confirmed")
	f.leaves([]int{0, 1}, "recover --yes", 0, "entries are restored")
	plan := f.plan("plan execute " + sizes)
	f.wantActions(plan, "NV1 create6 NV2 create6 HD1 keep5 HD1 keep6 HD2 keep5 HD2 keep6")
	if got := plan.Disks[2].Partitions; got[0].Extent != zfs || got[1].Extent != ceph || f.fingerprint(2, disks.Between(zfs.StartBytes, ceph.End())) != before {
		t.Errorf("recovered %+v, or changed the data", got)
	}
}

func TestTwoRunsCannotInterleave(t *testing.T) {
	f := newFolder(t, image.UEFI)
	for _, path := range []string{filepath.Join(f.Dir, "machine.yaml"), f.Path(2)} {
		held, err := os.Open(path)
		must(t, err)
		must(t, device.Lock(t.Context(), held))
		f.leaves(nil, "plan execute --lock-timeout 50ms "+sizes, 3, "still holds its lock")
		must(t, held.Close())
	}
	results := make([]binary.Result, 4)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() { results[i] = f.run(fmt.Sprint("plan execute --os-size 80 --zfs-pool-size ", 100+i)) })
	}
	group.Wait()
	creators := 0
	for _, result := range results {
		if strings.Contains(result.Want(t, 0).Stderr, "created") {
			creators++
		}
	}
	if f.run("verify").Want(t, 0); creators != 1 {
		t.Errorf("%d runs created partitions", creators)
	}
}

// TestTablesThatSfdiskMade has an OS with logical partitions, and one without a pool on MBR.
func TestTablesThatSfdiskMade(t *testing.T) {
	for _, c := range []struct{ script, flags, want string }{
		{"label: dos\n1MiB,1G,fd,*\n,1G,fd\n,1G,fd\n,,5\n,20G,fd\n", "", "NV1 create6 NV1 create7"},
		{"label: dos\n1MiB,1G,fd,*\n,1G,fd\n,1G,fd\n,21G,5\n,20G,fd\n", "", "NV1 create6 NV1 create7"},
		{"label: dos\n1MiB,1G,fd,*\n,20G,fd\n", "--zfs-pool-size 0", "NV1 create6"},
		{"label: gpt\n,1G,U\n,1G,R\n,1G,R\n,1G,R\n,1G,R\n,20G,R\n", "", "NV1 create7 NV1 create8"},
	} {
		f := &folder{t: t, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0)}}}
		f.Disks[0].Root = true
		must(t, f.Save())
		sfdisk := binary.Command{Path: tier.Program(t, tier.Tools, "sfdisk"), Stdin: c.script}
		sfdisk.Run(t, "-q", "--no-reread", "--no-tell-kernel", f.Path(0)).Want(t, 0)
		before := f.sfdisk(0).Table
		plan := f.plan("plan execute --no-mirror " + c.flags)
		f.wantActions(plan, c.want)
		after := f.sfdisk(0).Table
		for i, p := range before.Partitions {
			if p.Type != "5" && after.Partitions[i] != p || after.ID != before.ID {
				t.Errorf("%+v became %+v", p, after.Partitions[i])
			}
		}
		if last, want := after.Partitions[len(after.Partitions)-1], plan.Disks[0].Partitions; last.Start*512 != want[len(want)-1].StartBytes {
			t.Errorf("sfdisk reads %+v, want %+v", last, want)
		}
		sfdisk.Run(t, "-V", f.Path(0)).Want(t, 0, "No errors detected")
		f.leaves(nil, "plan execute --no-mirror "+c.flags, 0, "nothing was written")
	}
}

func TestReplaceAfterTheOSWasInstalledAgain(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		f.carve()
		f.Disks[1] = image.NVMe(8)
		must(t, f.Rescue())
		if got := f.plan("plan show " + sizes).OSDisks; len(got) != 2 || got[1] != f.Disks[1].WWN {
			t.Errorf("in rescue the OS goes on %q", got)
		}
		f.reimage(80)
		f.edit(1, func(d image.Target) error { return d.Put(100*disks.MiB, []byte("its own ESP")) })
		theOS := disks.Between(disks.MiB, f.layout.OSEnd(80))
		before := f.fingerprint(1, theOS)
		f.leaves([]int{1}, "plan execute "+sizes, 0, "restored ZFS partition 5")
		f.leaves(nil, "replace --old HD1 --new NV9 --yes", 3, "is present and readable, while the recorded disk eui.0025388b11000002 is missing")
		f.run("replace --old NV2 --new NV9 --yes").Want(t, 0, "create partition 5 at 82 GiB")
		f.leaves(nil, "replace --old NV9 --new NV9 --yes", 0)
		if f.run("verify").Want(t, 0); f.fingerprint(1, theOS) != before {
			t.Error("the running OS's partitions changed")
		}
	})
}
