package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// The tests here follow the manual's table of what is found on a disk, row by row.

const osd = "0a0a0a0a-0000-4000-8000-000000000001"

func pool(guid, written uint64) image.Pool {
	return image.Pool{Name: disks.PoolName, GUID: guid, Devices: []uint64{1, 2}, Written: written}
}

func TestBlankSpaceIsCarvedAsApproved(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		must(t, f.Rescue())
		saved := f.run("plan show --os-on fastest -o yaml "+sizes).Want(t, 0).Stdout
		f.leaves(nil, "plan execute --os-on fastest "+sizes, 3, "the OS is not running from these disks")
		f.reimage(80)
		f.stdin = saved
		f.refuses("--approved - --os-size 81", "is not the approved one")

		theOS := disks.Between(disks.MiB/2, f.layout.OSEnd(80))
		before := f.fingerprint(0, theOS) + f.fingerprint(0, disks.Extent{SizeBytes: 446})
		f.wantActions(f.plan("plan execute --approved - "+sizes), "NV1 create5 NV1 create6 NV2 create5 NV2 create6 HD1 create6 HD2 create6")
		if f.fingerprint(0, theOS)+f.fingerprint(0, disks.Extent{SizeBytes: 446}) != before {
			t.Error("the OS or its boot code changed")
		}
		f.run("verify").Want(t, 0)
	})
}

func TestOurPartitionsAreKeptWhateverTheFlags(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		f.run("verify").Want(t, 3, "not-carved", "storagectl has not partitioned this machine")
		f.carve()
		if second := f.leaves(nil, "plan execute "+sizes, 0, "nothing was written"); strings.Contains(second.Stderr, "warning") {
			t.Errorf("a second run warns: %s", second.Stderr)
		}
		f.leaves(nil, "plan execute --os-size 100 --zfs-pool-size 50", 0, "keep partition 5", "--zfs-pool-size says 50", "--os-size 100 would start it at 102 GiB")
	})
}

func TestRecordedEntriesAreRestored(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		carved := f.carve()
		f.reimage(30)
		f.run("verify").Want(t, 3, "partition-missing")
		f.stdin = `{"apiVersion": "storagectl/v1", "kind": "Approvals", "hosts": []}`
		restored := f.plan("plan execute --os-size 30 --zfs-pool-size all --approved -")
		f.wantActions(restored, "NV1 restore5 NV1 restore6 NV2 restore5 NV2 restore6 HD1 keep6 HD2 keep6")
		f.run("verify").Want(t, 0, carved.Digest)

		got := f.sfdisk(0).Table.Partitions
		for i, want := range carved.Disks[0].Partitions {
			if p := got[len(got)-2+i]; p.Start*512 != want.StartBytes || p.Size*512 != want.SizeBytes || !strings.HasSuffix(p.Node, fmt.Sprint(want.Number)) ||
				f.layout != image.MBR && !strings.EqualFold(p.UUID, want.GUID) || strings.Contains(p.Name, "ceph") {
				t.Errorf("sfdisk reads %+v, want %+v", p, want)
			}
		}
	})
}

func TestALargerOSIsRefusedWithAnAccount(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		ceph := f.carve().Disks[0].Partitions[1].Extent
		zfs := disks.Extent{StartBytes: 82 * disks.GiB, SizeBytes: 220 * disks.GiB}
		f.edit(0, func(d image.Target) error {
			return errors.Join(d.PutBlueStore(ceph, osd), d.PutZFS(zfs, pool(7, 1), 0))
		})
		before := f.fingerprint(0, ceph)
		must(t, f.Rescue())
		f.run("plan show --os-size 100").Want(t, 3, "would overwrite the first 19.5 GiB of ZFS partition 5", "keep --os-size at 80 or below")
		f.run("plan show --os-disk HD1 "+sizes).Want(t, 3, "--os-disk HD1 disagrees")

		f.reimage(100)
		f.refuses("--os-size 100", "has overwritten the first 19.5 GiB of ZFS partition 5", "intact: Ceph partition 6", "--discard-damaged")
		f.run("plan execute --os-size 100 --discard-damaged").Want(t, 0, "restored Ceph partition 6", "there is no pool")
		if again := f.leaves(nil, "plan execute --os-size 100", 0, "keep partition 6"); strings.Contains(again.Stderr, "GUID 7") {
			t.Errorf("the pool that was given up is still seen: %s", again.Stderr)
		}
		if f.fingerprint(0, ceph) != before {
			t.Error("the intact Ceph data changed")
		}
	})
}

func TestKubeaidsLayoutIsAdoptedWhereItLies(t *testing.T) {
	for _, poolGiB := range []int64{220, 0} {
		t.Run(fmt.Sprint("pool of ", poolGiB), func(t *testing.T) {
			eachLayout(t, func(t *testing.T, f *folder) {
				f.remove(3)
				f.remove(2)
				var zfs, ceph disks.Extent
				for i := range 2 {
					f.edit(i, func(d image.Target) (err error) {
						if zfs, ceph, err = image.Legacy(d, f.layout, 80, poolGiB); poolGiB > 0 {
							err = errors.Join(err, d.PutZFS(zfs, pool(7, 1), i))
						}
						return errors.Join(err, d.PutBlueStore(ceph, osd))
					})
				}
				data := disks.Between(zfs.StartBytes+disks.MiB*(1-min(poolGiB, 1)), ceph.End())
				kept := decode[planner.Plan](t, f.leaves(nil, "plan execute -o json "+sizes, 0).Stdout)
				before := f.fingerprint(0, ceph) + f.fingerprint(0, disks.Between(data.StartBytes, zfs.End()))

				f.reimage(33)
				if restored := f.plan("plan execute --os-size 50 --zfs-pool-size 100"); restored.Digest != kept.Digest || !restored.Has(planner.Restore) {
					t.Errorf("kept %+v\nrestored %+v", kept.Disks, restored.Disks)
				}
				f.leaves(nil, "plan execute --os-size 50 --zfs-pool-size 100", 0, "keep partition 6")
				f.run("verify").Want(t, 0)
				if f.fingerprint(0, ceph)+f.fingerprint(0, disks.Between(data.StartBytes, zfs.End())) != before {
					t.Error("data changed")
				}
				f.reimage(90)
				f.refuses("--os-size 90", "has overwritten the first 10 GiB")
			})
		})
	}
}

func TestAnAdoptedPoolIsSeenByItsLastLabelsAlone(t *testing.T) {
	eachLayout(t, func(t *testing.T, f *folder) {
		f.remove(3)
		f.remove(2)
		var zfs disks.Extent
		for i := range 2 {
			f.edit(i, func(d image.Target) (err error) {
				zfs, _, err = image.Legacy(d, f.layout, 80, 220)
				return errors.Join(err, d.PutZFS(zfs, pool(7, 1), i))
			})
		}
		f.reimage(90)
		for i := range 2 {
			f.edit(i, func(d image.Target) error { return d.Put(zfs.StartBytes, make([]byte, disks.MiB)) })
		}
		f.refuses("--os-size 90", "has overwritten the first 10 GiB of ZFS partition 5")

		const flags = "--os-size 90 --zfs-pool-size 100"
		anew := f.plan("plan execute --discard-damaged " + flags)
		f.wantActions(anew, "NV1 create5 NV1 restore6 NV2 create5 NV2 restore6")
		f.leaves(nil, "plan execute "+flags, 0, "nothing was written")

		// The old pool's last labels are still there, and must not win over the new pool.
		for i := range 2 {
			f.edit(i, func(d image.Target) error { return d.PutZFS(anew.Disks[i].Partitions[0].Extent, pool(8, 2), i) })
		}
		f.reimage(90)
		got := f.plan("plan execute " + flags)
		f.wantActions(got, "NV1 restore5 NV1 restore6 NV2 restore5 NV2 restore6")
		if zfs := got.Disks[0].Partitions[0]; zfs.Extent != anew.Disks[0].Partitions[0].Extent || got.Pool.GUID != "8" {
			t.Errorf("after another re-image: pool %s in %+v", got.Pool.GUID, zfs)
		}
	})
}

// That tool leaves an old pool's labels behind whenever the OS size changes.
func TestOfTwoOldPoolsTheOneLastWrittenIsAdopted(t *testing.T) {
	f := newFolder(t, image.UEFI)
	for i := range 2 {
		f.edit(i, func(d image.Target) error {
			at := func(osGiB int64) disks.Extent {
				return disks.Extent{StartBytes: image.UEFI.OSEnd(osGiB) + disks.MiB, SizeBytes: 220 * disks.GiB}
			}
			return errors.Join(d.PutZFS(at(50), pool(5, 100), i), d.PutZFS(at(120), pool(7, 300), i), d.PutZFS(at(150), pool(6, 200), i))
		})
	}
	if got := f.plan("plan execute " + sizes).Pool; got.Action != planner.Import || got.GUID != "7" {
		t.Errorf("got %+v", got)
	}
}

func TestAnythingElseIsRefused(t *testing.T) {
	foreign := disks.Partition{Number: 7, Extent: disks.Extent{StartBytes: 400 * disks.GiB, SizeBytes: disks.GiB}}
	for want, c := range map[string]struct {
		disk   int
		change func(image.Target) error
	}{
		"(sda): it holds a file system (ext4)":        {2, func(d image.Target) error { return d.PutExt4(0) }},
		"(sda): partition 7 (1 GiB at 400 GiB)":       {2, func(d image.Target) error { return d.Add(disks.GPT, foreign) }},
		"(nvme1n1): partition 7 (1 GiB at 400 GiB)":   {1, func(d image.Target) error { return d.Add(disks.GPT, foreign) }},
		"free space holds a file system (ext4) at 82": {0, func(d image.Target) error { return d.PutExt4(82 * disks.GiB) }},
		"(sdb): it holds a ZFS pool":                  {3, func(d image.Target) error { return d.PutZFS(disks.Extent{SizeBytes: d.Bytes}, pool(1, 1), 0) }},
		"free space holds Ceph BlueStore data":        {2, func(d image.Target) error { return d.Put(100*disks.GiB+disks.MiB, []byte("bluestore block device\n")) }},
		"both copies of its GPT are damaged":          {2, func(d image.Target) error { return d.Put(512, []byte("EFI PART")) }},
	} {
		f := newFolder(t, image.UEFI)
		f.edit(c.disk, c.change)
		f.refuses(sizes, want)
		if c.disk >= 2 {
			f.leaves([]int{c.disk}, "plan execute "+sizes+"--exclude "+strings.ToUpper(f.Disks[c.disk].WWN[2:]), 0, "excluded")
		}
	}
}

func TestAnotherClustersDisksAreRefused(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.carve()
	f.reimage(80)
	f.refuses("--cluster other", `belongs to the cluster "acme", not to "other"`)
}

func TestUnreadableAndAmbiguousDisksAreRefused(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.Disks[3].WWN = f.Disks[2].WWN
	must(t, f.Save())
	f.refuses(sizes, "shares its identity with a different disk")
	f.Disks[2].WWN, f.Disks[3].WWN = "0x0000000000000000", "0x0000000000000000"
	must(t, f.Save())
	f.run("plan show "+sizes).Want(t, 0, "sda  HD1", "sdb  HD2")
	must(t, errors.Join(os.Remove(f.Path(2)), os.Mkdir(f.Path(2), 0o755)))
	f.refuses(sizes, "disk HD1 (sda): it cannot be read")
}

func TestOneBadDiskDoesNotKeepThePoolAway(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.without(func() { f.plan("plan execute " + sizes) }, 3)
	f.reimage(80)
	f.edit(3, func(d image.Target) error { return d.PutExt4(0) })
	must(t, errors.Join(os.Remove(f.Path(2)), os.Mkdir(f.Path(2), 0o755)))
	f.leaves([]int{3}, "plan execute "+sizes, 0, "restored ZFS partition 5", "(sda) is left alone: it cannot be read", "(sdb) is left alone: it holds a file system")
	f.run("verify").Want(t, 3, "disk-missing")
	f.run("verify --allow-degraded").Want(t, 0)
}

func TestANewDiskIsCarvedOnlyAsApproved(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.without(func() { f.stdin = f.run("plan execute -o json "+sizes).Want(t, 0).Stdout }, 3)
	f.reimage(80)
	f.leaves([]int{3}, "plan execute --approved - "+sizes, 0, "restored ZFS partition 5", "nothing new is created")
	f.wantActions(f.plan("plan execute "+sizes), "NV1 keep5 NV1 keep6 NV2 keep5 NV2 keep6 HD1 keep6 HD2 create6")
}

func TestOneDamagedCopyIsRepaired(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.carve()
	want, area := f.fingerprints(), disks.RecordArea(image.Size512GB)
	for _, offset := range []int64{area.StartBytes + 70, area.StartBytes + disks.MiB, 540, 1100, image.Size512GB - 500, image.Size512GB - 33*512} {
		f.edit(0, func(d image.Target) error { return d.Put(offset, []byte("junk")) })
		f.run("verify").Want(t, 3, "needs-mending")
		f.run("plan execute "+sizes).Want(t, 0, "repairs it")
		if !slices.Equal(f.fingerprints(), want) {
			t.Fatalf("damage at %d was not repaired exactly", offset)
		}
	}
}

func TestANewerRecordIsNeverOverwritten(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.carve()
	f.edit(2, func(d image.Target) error {
		frame := []byte("storagectl-disks\x02\x00\x00\x00" + strings.Repeat("\x00", 12))
		sum := sha256.Sum256(frame)
		return d.Put(disks.RecordArea(d.Bytes).StartBytes, append(frame, sum[:]...))
	})
	f.refuses(sizes, "written by a newer storagectl")
	f.leaves(nil, "wipe --disk HD1 --yes", 3, "written by a newer storagectl")
}

func TestOfTwoOldOSDsTheNewerIsAdopted(t *testing.T) {
	for _, osGiB := range []int64{80, 50} {
		f := newFolder(t, image.UEFI)
		f.reimage(osGiB)
		behind := func(osGiB int64) disks.Extent {
			return disks.Between(image.UEFI.OSEnd(osGiB)+2*disks.MiB, image.Size512GB-33*512)
		}
		for i := range 2 {
			f.edit(i, func(d image.Target) error {
				return errors.Join(d.PutBlueStoreMade(behind(50), strings.Repeat("d", 36), 100), d.PutBlueStoreMade(behind(80), osd, 200))
			})
		}
		if got := f.plan("plan execute --zfs-pool-size 0").Disks[0].Partitions; len(got) != 1 || got[0].Extent != behind(80) {
			t.Errorf("behind an OS of %d GiB: %+v", osGiB, got)
		}
	}
}

func TestAReimageThatWouldLoseTrackOfDataIsRefused(t *testing.T) {
	f := newFolder(t, image.UEFI)
	zfs := disks.Extent{StartBytes: 82*disks.GiB + 300*disks.MiB, SizeBytes: 220 * disks.GiB}
	for i := range 2 {
		f.edit(i, func(d image.Target) error {
			return errors.Join(d.PutZFS(zfs, pool(7, 1), i),
				d.Add(disks.GPT, disks.Partition{Number: 5, Extent: zfs}, disks.Partition{Number: 6, Extent: disks.Between(zfs.End(), d.Bytes-33*512)}))
		})
	}
	f.run("plan show "+sizes).Want(t, 0, "a re-image would lose it")
	f.run("plan show --reimage "+sizes).Want(t, 3, "a re-image would lose it", "storagectl recover")
}

func TestOurDataIsSeenWithoutAnyRecord(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.reimage(50)
	f.edit(0, func(d image.Target) error {
		return d.PutZFS(disks.Extent{StartBytes: 82 * disks.GiB, SizeBytes: 220 * disks.GiB}, pool(7, 1), 0)
	})
	f.refuses("--os-size 50", `its free space holds a ZFS pool "primary" (GUID 7) at 82 GiB`, "storagectl recover")
}

func TestAKernelThatNamesDisksDifferentlyStillRestores(t *testing.T) {
	f := newFolder(t, image.UEFI)
	f.carve()
	f.Disks[0].WWN, f.Disks[1].WWN = "nvme.144d-4e5631-4578616d706c65-00000001", ""
	f.reimage(80)
	f.run("plan execute "+sizes).Want(t, 0, "(nvme0n1): restored ZFS partition 5", "(nvme1n1): restored ZFS partition 5")
	f.run("verify").Want(t, 0)
}
