package node

import (
	"errors"
	"fmt"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/record"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

// The tests here are about damage, which must never read as health.

const dataStart = 82 * disks.GiB

func (f *folder) read(i int, e disks.Extent) (data []byte) {
	f.edit(i, func(d image.Target) (err error) {
		data, err = device.Read(d.Medium, e.StartBytes, e.SizeBytes)
		return err
	})
	return data
}

// recordPool does what a run on a real machine does once the pool exists.
func (f *folder) recordPool() {
	for i := range f.Disks {
		f.edit(i, func(d image.Target) error {
			stored, err := record.Read(d.Medium, d.Bytes)
			must(f.t, err)
			r := *stored.Record
			r.Generation, r.Stage, r.PoolGUID = r.Generation+1, disks.StageComplete, "7"
			change, err := stored.Update(r)
			for _, step := range change {
				err = errors.Join(err, d.Put(step[0].Offset, step[0].Data))
			}
			return err
		})
	}
}

func TestWhatALargerOSOverwroteStaysDamagedUnderASmallerOne(t *testing.T) {
	start := disks.Extent{StartBytes: dataStart, SizeBytes: disks.MiB}
	for name, c := range map[string]struct {
		overwrite func(*folder)
		evidence  string
	}{
		"written over": {func(f *folder) {
			for i := range 2 {
				f.edit(i, func(d image.Target) error { return d.Put(dataStart, make([]byte, disks.MiB)) })
			}
		}, "its first labels are gone"},
		"copied by md": {func(f *folder) {
			f.edit(1, func(d image.Target) error { return d.Put(dataStart, f.read(0, start)) })
		}, "one OS disk has a copy of the other's labels"},
	} {
		for flags, want := range map[string][2]string{
			sizes:                             {"ZFS partition 5", "NV1 create5 NV1 restore6 NV2 create5 NV2 restore6 HD1 keep6 HD2 keep6"},
			"--os-size 80 --zfs-pool-size 0 ": {"Ceph partition 6", "NV1 create6 NV2 create6 HD1 keep6 HD2 keep6"},
		} {
			t.Run(fmt.Sprint(name, " ", want[0]), func(t *testing.T) {
				t.Parallel()
				f := newFolder(t, image.UEFI)
				f.fill(f.plan("plan execute " + flags))
				f.reimage(120)
				c.overwrite(f)
				f.reimage(80)
				f.refuses(flags, "an earlier, larger OS has overwritten the start of "+want[0], c.evidence)
				f.run("verify --allow-degraded").Want(t, 3, "disk-differs", c.evidence)
				anew := f.plan("plan execute --discard-damaged " + flags)
				if f.wantActions(anew, want[1]); anew.Pool != nil && anew.Pool.Action != planner.Create {
					t.Errorf("the pool is %+v", anew.Pool)
				}
				f.reimage(80)
				f.run("plan execute "+flags).Want(t, 0, "restored")
			})
		}
	}
}

func TestGivingUpAnAbsentPoolKeepsItsDisksInTheLayout(t *testing.T) {
	t.Parallel()
	f, _ := osOnHardDrives(t)
	f.recordPool()
	f.without(func() {
		f.refuses(sizes, "no disk holds the recorded pool")
		f.run("plan execute --discard-damaged "+sizes).Want(t, 0, "if they come back, so does their data")
		f.leaves(nil, "plan execute "+sizes, 0, "nothing was written")
		f.run("verify --allow-degraded").Want(t, 0, "disk-missing")
	}, 0, 1)
	back := f.plan("plan show " + sizes)
	if f.wantActions(back, "NV1 keep5 NV1 keep6 NV2 keep5 NV2 keep6 HD1 keep6 HD2 keep6"); back.Pool.Action != planner.Import {
		t.Errorf("with its disks back, the pool is %+v", back.Pool)
	}
}

func TestGivingUpAPoolLeavesBlankDisksForReplace(t *testing.T) {
	for _, osDisks := range [][]int{{2, 3}, {0, 1}} {
		t.Run(fmt.Sprint("OS on ", osDisks), func(t *testing.T) {
			t.Parallel()
			f := &folder{t: t, Machine: &image.Machine{Dir: t.TempDir(), Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0), image.HDD(1)}}}
			must(t, f.Install(image.UEFI, 80, osDisks...))
			f.fill(f.carve())
			f.recordPool()
			f.Disks[0], f.Disks[1] = image.NVMe(7), image.NVMe(8)
			must(t, f.Install(image.UEFI, 80, osDisks...))
			f.leaves([]int{0, 1}, "plan execute --discard-damaged "+sizes, 0, "is discarded")
			f.run("replace --old NV1 --new NV8 --yes").Want(t, 0)
			f.run("replace --old NV2 --new NV9 --yes").Want(t, 0)
			plan := f.plan("plan execute " + sizes)
			if f.wantActions(plan, "NV8 keep5 NV8 keep6 NV9 keep5 NV9 keep6 HD1 keep6 HD2 keep6"); *plan.Pool != (planner.Pool{Name: "primary", Action: planner.Create}) {
				t.Errorf("the pool is %+v", plan.Pool)
			}
			f.run("verify").Want(t, 0)
		})
	}
}

func TestAMirrorThatLostAHalfToTheOSGetsItBack(t *testing.T) {
	for _, way := range []string{"a smaller OS", "a blank disk"} {
		t.Run(way, func(t *testing.T) {
			eachLayout(t, func(t *testing.T, f *folder) {
				f.fill(f.carve())
				f.recordPool()
				must(t, f.Install(f.layout, 120, 0))
				f.run("plan execute --discard-damaged "+sizes).Want(t, 0, "half of the pool's mirror was discarded, and no other disk has 220 GiB free")
				f.run("verify").Want(t, 3, "pool-degraded")
				taker := f.Disks[0]
				if way == "a blank disk" {
					taker = image.NVMe(8)
					f.Disks = append(f.Disks, taker)
					must(t, f.Save())
				} else {
					f.reimage(80)
				}
				f.run("plan execute "+sizes).Want(t, 0, "("+taker.Name+"): created ZFS partition 5", "replace --old "+taker.WWN)
				f.run("verify").Want(t, 3, "pool-degraded")
				f.run(fmt.Sprintf("replace --old %s --new %[1]s --yes -o json", taker.WWN)).Want(t, 0, `"poolDevice": "1"`)
			})
		})
	}
}

func TestRecoverSaysThatItReplacesADamagedTable(t *testing.T) {
	t.Parallel()
	f := newFolder(t, image.UEFI)
	f.edit(2, func(d image.Target) error {
		return errors.Join(d.Put(512, []byte("EFI PART")), d.PutBlueStore(disks.Extent{StartBytes: disks.MiB, SizeBytes: 100 * disks.GiB}, osd))
	})
	f.leaves(nil, "recover --quick --disk HD1", 3, "its damaged partition table is replaced", "any other partition in it is lost", "not confirmed")
	f.leaves(nil, "recover --quick --disk HD1 --dry-run -o json", 0, `"tables": [`)
}
