package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

func executing(o Options) func(context.Context, *Node) error {
	return func(ctx context.Context, n *Node) error {
		_, err := n.Execute(ctx, o)
		return err
	}
}

// crashCase prepares a machine that has an OS of 4 GiB, and returns the run to interrupt.
type crashCase func(t *testing.T, r *rig, layout image.Layout) func(context.Context, *Node) error

func crashCases() map[string]crashCase {
	carved := func(t *testing.T, r *rig) { must(t, executing(sized(4, 8))(t.Context(), r.node(nil))) }
	return map[string]crashCase{
		"carve":      func(*testing.T, *rig, image.Layout) func(context.Context, *Node) error { return executing(sized(4, 8)) },
		"carve Ceph": func(*testing.T, *rig, image.Layout) func(context.Context, *Node) error { return executing(sized(4, 0)) },
		"restore": func(t *testing.T, r *rig, layout image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			r.install(t, layout, 3)
			return executing(sized(3, 5))
		},
		"discard": func(t *testing.T, r *rig, layout image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			zfs := disks.Extent{StartBytes: 6 * disks.GiB, SizeBytes: 8 * disks.GiB}
			labelPool(t, r.disks[:2], []disks.Extent{zfs, zfs})
			r.install(t, layout, 6)
			o := sized(6, 6)
			o.Policy.DiscardDamaged = true
			return executing(o)
		},
		"adopt": func(t *testing.T, r *rig, layout image.Layout) func(context.Context, *Node) error {
			r.carveAsLegacy(t, layout, 4, 8)
			r.install(t, layout, 3)
			return executing(sized(3, 8))
		},
		"repair": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			junk := []byte("junk")
			a, b, c := r.disks[0].target(), r.disks[1].target(), r.disks[2].target()
			must(t, errors.Join(a.Put(disks.RecordArea(a.Bytes).StartBytes+100, junk), b.Put(disks.RecordArea(b.Bytes).StartBytes+disks.MiB+100, junk),
				a.Put(a.Bytes-512, junk), c.Put(2*c.SectorSize+700, junk)))
			return executing(sized(4, 8))
		},
		"add": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			r.add(disks.HDD, 30*disks.GiB, 512)
			return func(ctx context.Context, n *Node) error { return n.Add(ctx, []string{"S3"}, agreeing()) }
		},
		"add a mirror": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			zfs := disks.Extent{StartBytes: 6 * disks.GiB, SizeBytes: 8 * disks.GiB}
			labelPool(t, r.disks[:2], []disks.Extent{zfs, zfs})
			r.add(disks.NVMe, 70*disks.GiB, 512)
			r.add(disks.NVMe, 30*disks.GiB, 512)
			return func(ctx context.Context, n *Node) error {
				return n.Grow(ctx, []string{"S3", "S4"}, planner.Size(10*disks.GiB), agreeing())
			}
		},
		"extend": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			o := sized(4, 8)
			o.Policy.CephMinSize = planner.Size(29 * disks.GiB)
			must(t, executing(o)(t.Context(), r.node(nil)))
			zfs := disks.Extent{StartBytes: 6 * disks.GiB, SizeBytes: 8 * disks.GiB}
			labelPool(t, r.disks[:2], []disks.Extent{zfs, zfs})
			return func(ctx context.Context, n *Node) error { return n.Grow(ctx, nil, planner.All, agreeing()) }
		},
		"retire": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			return func(ctx context.Context, n *Node) error { return n.Retire(ctx, "S2", agreeing()) }
		},
		"replace": func(t *testing.T, r *rig, _ image.Layout) func(context.Context, *Node) error {
			carved(t, r)
			r.add(disks.NVMe, 39*disks.GiB, 512)
			r.disks = slices.Delete(r.disks, 1, 2)
			return func(ctx context.Context, n *Node) error {
				_, err := n.Replace(ctx, ReplaceOptions{Old: "S1", New: "S3", Confirm: func(planner.Replacement) error { return nil }})
				return err
			}
		},
	}
}

func TestARunCutAtAnyWriteEndsAsACleanOne(t *testing.T) {
	for _, layout := range image.Layouts() {
		for name, prepare := range crashCases() {
			t.Run(fmt.Sprint(layout, " ", name), func(t *testing.T) {
				t.Parallel()
				start := &rig{}
				start.add(disks.NVMe, 40*disks.GiB+12288, 512)
				start.add(disks.NVMe, 40*disks.GiB+12288, 512)
				start.add(disks.HDD, 30*disks.GiB, 4096)
				start.install(t, layout, 4)
				run := prepare(t, start, layout)
				clean := start.clone()
				must(t, run(t.Context(), clean.node(nil)))
				if clean.equal(start) {
					t.Fatal("the run wrote nothing")
				}
				for _, d := range clean.disks {
					for n := range d.writes {
						for _, how := range tears() {
							checkCut(t, start, clean, run, cut{d.Serial, n, how})
						}
					}
				}
			})
		}
	}
}

func checkCut(t *testing.T, start, clean *rig, run func(context.Context, *Node) error, c cut) {
	t.Helper()
	r := start.clone()
	if err := run(t.Context(), r.node(&c)); !errors.Is(err, errPowerCut) {
		t.Fatalf("%+v: the run ended with %v", c, err)
	}
	for i, d := range r.disks {
		before, now := start.disks[i].table(t), d.table(t)
		for _, p := range before.Partitions {
			if !p.IsExtended() && !slices.ContainsFunc(now.Partitions, func(q disks.Partition) bool {
				return q.Number == p.Number && q.StartBytes == p.StartBytes && q.SizeBytes >= p.SizeBytes
			}) {
				t.Fatalf("%+v: %s lost partition %d: %s", c, d.Serial, p.Number, now.Damage)
			}
		}
		// Linux boots from the primary GPT only. Disks write a sector whole or not at all.
		if d.Root && c.tear != withinSector && strings.Contains(now.Damage, "primary") {
			t.Fatalf("%+v: %s would not boot: %s", c, d.Serial, now.Damage)
		}
	}
	if err := run(t.Context(), r.node(nil)); err != nil {
		t.Fatalf("%+v: the next run failed: %v", c, err)
	}
	// A record's frame says whether it was the disk's first, which a second attempt changes.
	if !r.equal(clean) && !sameState(t, r, clean) {
		t.Fatalf("%+v: the disks differ from those of a clean run", c)
	}
}

// sameState compares the records by content, and everything else byte for byte.
func sameState(t *testing.T, a, b *rig) bool {
	t.Helper()
	var machines []disks.Machine
	a, b = a.clone(), b.clone()
	for _, r := range []*rig{a, b} {
		m, err := r.node(nil).Inventory(t.Context())
		must(t, err)
		machines = append(machines, m)
		for _, d := range r.disks {
			must(t, d.target().Put(disks.RecordArea(d.SizeBytes).StartBytes, make([]byte, 2*disks.MiB)))
		}
	}
	return a.equal(b) && slices.EqualFunc(machines[0].Disks, machines[1].Disks, func(x, y disks.Disk) bool {
		return x.RecordState == y.RecordState && (x.Record == nil) == (y.Record == nil) && (x.Record == nil || x.Record.Equal(*y.Record))
	})
}

func TestAWipeCutAtAnyWriteFinishes(t *testing.T) {
	start := &rig{}
	start.add(disks.NVMe, 40*disks.GiB, 512)
	start.add(disks.NVMe, 40*disks.GiB, 512)
	start.install(t, image.MBR, 4)
	must(t, executing(sized(4, 8))(t.Context(), start.node(nil)))
	zfs := disks.Extent{StartBytes: 6 * disks.GiB, SizeBytes: 8 * disks.GiB}
	labelPool(t, start.disks, []disks.Extent{zfs, zfs})
	must(t, start.disks[0].target().PutBlueStore(disks.Between(zfs.End()+disks.MiB, 40*disks.GiB-4*disks.MiB), strings.Repeat("a", 36)))
	start.disks = start.disks[:1]
	start.disks[0].Root = false

	wipe := WipeOptions{ID: "S0", Policy: planner.DefaultPolicy(), Confirm: func(Wipe) error { return nil }}
	for n := 0; ; n++ {
		r := start.clone()
		_, cutErr := r.node(&cut{"S0", n, afterWrite}).Wipe(t.Context(), wipe)
		_, err := r.node(nil).Wipe(t.Context(), wipe)
		if must(t, err); !r.disks[0].Equal(image.NewMemory(40 * disks.GiB)) {
			t.Fatalf("cut at write %d: labels are left", n)
		}
		if cutErr == nil {
			return
		}
	}
}
