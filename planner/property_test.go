package planner_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

func TestMain(m *testing.M) {
	// Flags on the command line are parsed later, and so still win.
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "500") != nil {
		panic("rapid has lost its flags")
	}
	m.Run()
}

func anyMachine(t *rapid.T) disks.Machine {
	m := disks.Machine{
		Firmware: rapid.SampledFrom([]disks.Firmware{disks.UEFI, disks.BIOS}).Draw(t, "firmware"),
		NICMbps:  rapid.SampledFrom([]int{0, 1000, 10000}).Draw(t, "nic"),
	}
	sizes := rapid.OneOf(rapid.SampledFrom([]int64{480103981056, size512, 1920383410176, size4T, 22000969973760}), rapid.Int64Range(disks.MiB, 3*disks.TiB))
	for i := range rapid.IntRange(0, 10).Draw(t, "disks") {
		d := blank(i, rapid.SampledFrom([]disks.Type{disks.HDD, disks.SSD, disks.NVMe}).Draw(t, "type"), sizes.Draw(t, "size")&^4095)
		d.SectorSize = rapid.SampledFrom([]int64{512, 512, 4096}).Draw(t, "sector")
		if rapid.IntRange(0, 5).Draw(t, "no WWN") == 0 {
			d.WWN = ""
		}
		if m.Disks = append(m.Disks, d); rapid.IntRange(0, 5).Draw(t, "second path") == 0 {
			d.Name += "-again"
			m.Disks = append(m.Disks, d)
		}
	}
	return m
}

func anyPolicy(t *rapid.T) planner.Policy {
	size := func(name string, most int64) planner.Size {
		return planner.Size(rapid.Int64Range(128, most*1024).Draw(t, name) * disks.MiB)
	}
	p := planner.DefaultPolicy()
	p.OSSize, p.CephMinSize = size("os", 300), size("ceph", 100)
	p.PoolSize = rapid.SampledFrom([]planner.Size{0, planner.All, size("pool", 600), 220 * gib}).Draw(t, "pool size")
	p.OSOn = rapid.SampledFrom([]planner.Speed{planner.Slowest, planner.Fastest}).Draw(t, "os on")
	p.ZFSOn = rapid.SampledFrom([]planner.Speed{planner.Auto, planner.Slowest, planner.Fastest}).Draw(t, "zfs on")
	p.NoMirror = rapid.Bool().Draw(t, "no mirror")
	return p
}

func TestPartitionsAreAlignedAndApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := anyPolicy(t)
		plan := planner.Build(anyMachine(t), policy)
		for _, d := range plan.Disks {
			taken := []disks.Extent{{SizeBytes: max(d.OSBytes, disks.MiB)}, disks.Between(d.SizeBytes/disks.MiB*disks.MiB-4*disks.MiB, disks.MaxSize)}
			for _, p := range d.Partitions {
				if p.SizeBytes <= 0 || p.StartBytes%disks.MiB != 0 || p.SizeBytes%disks.MiB != 0 {
					t.Fatalf("%+v is not aligned", p)
				}
				if slices.ContainsFunc(taken, func(e disks.Extent) bool { return e.Overlap(p.Extent) > 0 }) {
					t.Fatalf("%+v overlaps one of %+v", p, taken)
				}
				if p.Role == disks.RoleCeph && p.SizeBytes < int64(policy.CephMinSize) {
					t.Fatalf("%+v is below the minimum", p)
				}
				taken = append(taken, p.Extent)
			}
		}
	})
}

func TestNoMirrorLiesOnOneDisk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := anyPolicy(t)
		policy.NoMirror = false
		plan := planner.Build(anyMachine(t), policy)
		if len(plan.Refusals) > 0 {
			return
		}
		pool := with(plan, disks.RoleZFS)
		if len(plan.OSDisks) != 2 || plan.OSDisks[0] == plan.OSDisks[1] || policy.PoolSize != 0 && (len(pool) != 2 || pool[0] == pool[1]) {
			t.Fatalf("OS on %v, pool on %v", plan.OSDisks, pool)
		}
	})
}

func TestOrderAndNamesDecideNothing(t *testing.T) {
	nameless := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".Name" }, cmp.Ignore())
	rapid.Check(t, func(t *rapid.T) {
		m, policy := anyMachine(t), anyPolicy(t)
		want := planner.Build(m, policy)
		m.Disks = rapid.Permutation(m.Disks).Draw(t, "order")
		for i := range m.Disks {
			m.Disks[i].Name = fmt.Sprint("other", i)
		}
		got := planner.Build(m, policy)
		if diff := cmp.Diff(want.Disks, got.Disks, nameless); diff != "" || got.Digest != want.Digest || len(got.Refusals) != len(want.Refusals) {
			t.Fatalf("the plans differ: %s", diff)
		}
	})
}

func TestInstallingTheOSKeepsTheDigest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, policy := anyMachine(t).Merged(), anyPolicy(t)
		before := planner.Build(m, policy)
		if len(before.Refusals) > 0 {
			return
		}
		for i, d := range before.Disks {
			if d.OSBytes > 0 {
				m.Disks[i] = installed(m.Disks[i], d.OSBytes)
				m.Disks[i].Table = d.Table
			}
		}
		if after := planner.Build(m, policy); after.Digest != before.Digest || len(after.Refusals) > 0 {
			t.Fatalf("before: %+v\nafter: %+v", before, after)
		}
	})
}

func BenchmarkPlan100Disks(b *testing.B) {
	var m disks.Machine
	for i := range 100 {
		m.Disks = append(m.Disks, blank(i, []disks.Type{disks.HDD, disks.SSD, disks.NVMe}[i%3], size4T))
	}
	for b.Loop() {
		if plan := planner.Build(m, planner.DefaultPolicy()); len(plan.Disks) != 100 || plan.Err() != nil {
			b.Fatal(plan)
		}
	}
}
