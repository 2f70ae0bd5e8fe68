package agent

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// ReplaceOptions holds the options of [Node.Replace].
type ReplaceOptions struct {
	Old, New string
	// PoolSize is the ZFS partition on the new disk, or 0 for the size of the old one.
	PoolSize planner.Size
	Health   HealthOptions
	// Confirm is shown the steps. None is taken unless it returns nil.
	Confirm func(planner.Replacement) error
}

// Replace has a new disk take an old one's place in the OS mirror, the pool and the record. It returns
// while md and ZFS are still copying.
func (n *Node) Replace(ctx context.Context, o ReplaceOptions) (planner.Replacement, error) {
	s, err := n.begin(ctx)
	if err != nil {
		return planner.Replacement{}, err
	}
	defer s.end(ctx)
	r := &replacing{session: s}
	if err = r.decide(ctx, o); err == nil {
		err = o.Confirm(r.plan)
	}
	if err != nil {
		return r.plan, fault.Wrap(err).Hintf(unchangedHint)
	}
	if err := r.prepare(ctx); err != nil {
		return r.plan, err
	}
	if err := r.write(ctx); err != nil {
		return r.plan, fault.Wrap(err).Hintf(againHint)
	}
	return r.plan, nil
}

// replacing is one run of [Node.Replace].
type replacing struct {
	*session
	machine  disks.Machine
	plan     planner.Replacement
	recorder *recorder
	fresh    *target
	survivor disks.Disk
}

func (r *replacing) decide(ctx context.Context, o ReplaceOptions) (err error) {
	if r.machine, err = r.Inventory(ctx); err != nil {
		return err
	}
	r.machine, _ = r.markFailing(ctx, r.machine, o.Health)
	// The record that this run writes must not skip data that is known only from its labels.
	asItIs := planner.DefaultPolicy()
	asItIs.RestoreOnly = true
	if r.machine, _, err = r.Node.decide(ctx, r.machine, asItIs); err != nil {
		return err
	}
	if r.plan, err = planner.ReplaceLarger(r.machine, o.Old, o.New, o.PoolSize); err != nil {
		return err
	}
	r.machine, err = r.lookAt(ctx, r.machine, func(d disks.Disk) look {
		if d.Name == r.plan.New.Name && d.Record == nil {
			return searchOldLabels()
		}
		return nil
	})
	if err == nil {
		r.machine, err = r.probe(ctx, r.machine, func(d disks.Disk) (extents []disks.Extent) {
			for _, p := range r.entries(d) {
				extents = append(extents, p.Extent)
			}
			return extents
		})
	}
	if err != nil {
		return err
	}
	if r.plan, err = planner.ReplaceLarger(r.machine, o.Old, o.New, o.PoolSize); err != nil {
		return err
	}
	if r.plan.Source != "" {
		if r.survivor, err = r.machine.One(r.plan.Source); err != nil {
			return err
		}
	}
	if r.isLive() && r.plan.PoolDevice != "" && zfs.State(disks.PoolName) == "" {
		return fault.Refusef("the pool %q is not imported", disks.PoolName).
			Hintf(`run "storagectl plan execute" first; it brings the pool back degraded`)
	}
	return nil
}

// entries returns the entries that d lacks, if it is the new disk.
func (r *replacing) entries(d disks.Disk) []disks.Partition {
	if d.Name != r.plan.New.Name {
		return nil
	}
	entries := newEntries(r.plan.New)
	for _, p := range r.plan.OSPartitions {
		if !slices.ContainsFunc(d.Partitions, func(o disks.Partition) bool { return o.Number == p.Number && o.Extent == p.Extent }) {
			// A GUID that is not marked as ours, or the partition would be taken for data.
			guid := disks.PartitionGUID(d, disks.Extent{StartBytes: p.StartBytes})
			entries = append(entries, disks.Partition{Number: p.Number, Extent: p.Extent,
				Type: p.Type, Label: p.Label, Bootable: p.Bootable, GUID: guid})
		}
	}
	return entries
}

func (r *replacing) prepare(ctx context.Context) error {
	r.recorder = newRecorder(r.machine, *r.plan.Record)
	r.recorder.setStage(r.recorder.lastStage())
	err := r.claim(ctx, slices.DeleteFunc(slices.Clone(r.machine.Disks), func(d disks.Disk) bool {
		return d.Name != r.plan.New.Name && (!slices.Contains(r.plan.Peers, d.Name) || !r.recorder.outdated(d))
	}))
	if err != nil {
		return err
	}
	r.fresh = r.targets[slices.IndexFunc(r.targets, func(t *target) bool { return t.Name == r.plan.New.Name })]
	if _, err := r.fresh.tableChange(r.plan.New.Table, r.entries(r.fresh.Disk)); err != nil {
		return fault.Refusef("%s: %w", r.fresh.Disk, err).Hintf(unchangedHint)
	}
	return nil
}

func (r *replacing) write(ctx context.Context) error {
	if err := r.recorder.write(ctx, r.session); err != nil {
		return err
	}
	if err := runWithTimeout(ctx, r.layOut); err != nil {
		return fmt.Errorf("%s: %w", r.fresh.Disk, err)
	}
	if err := r.register(ctx); err != nil {
		return err
	}
	if !r.isLive() {
		r.notef("skipped on images: add the new disk to the md arrays and the pool")
		return nil
	}
	for _, p := range r.plan.OSPartitions {
		if array := arrayOf(r.survivor.Name, p.Number); array != "" {
			if err := r.join(ctx, array, p.Number); err != nil {
				return err
			}
		}
	}
	if part, ok := r.plan.New.Partition(disks.RoleZFS); ok && r.plan.PoolDevice != "" {
		path, err := stablePath(ctx, r.fresh.Disk, part.Carved)
		if err == nil {
			err = r.zfs().Replace(ctx, r.plan.PoolDevice, path)
		}
		if err != nil {
			return err
		}
		r.notef(`the pool is copying to %s; "zpool status" shows the progress`, path)
	}
	return nil
}

// layOut writes the new disk's table, and copies to it what makes the surviving OS disk boot. GRUB finds
// its next stage by sector number, and the two disks' layouts are the same.
func (r *replacing) layOut(ctx context.Context) error {
	if err := r.fresh.addEntries(ctx, r.plan.New.Table, r.entries(r.fresh.Disk)); err != nil || len(r.plan.Copies) == 0 {
		return err
	}
	source, err := r.open(r.survivor, false)
	if err != nil {
		return err
	}
	defer source.Close()
	for _, e := range r.plan.Copies {
		if err := r.fresh.copy(ctx, source, e); err != nil {
			return err
		}
	}
	r.notef("%s has the partitions and the boot loader of %s", r.fresh.Disk, r.survivor)
	return nil
}

// copy makes an extent equal to the same one of source, and writes only what differs.
func (t *target) copy(ctx context.Context, source medium, e disks.Extent) error {
	for at := e.StartBytes; at < e.End(); at += disks.MiB {
		size := min(disks.MiB, e.End()-at)
		if isHole(source, at, size) && isHole(t, at, size) {
			continue
		}
		want, err := device.Read(source, at, size)
		if err != nil {
			return fmt.Errorf("the surviving disk: %w", err)
		}
		// The boot code ends within a sector, before the table.
		sectors, err := device.Read(t, at, (size+t.SectorSize-1)/t.SectorSize*t.SectorSize)
		if err == nil && !bytes.Equal(sectors[:size], want) {
			copy(sectors, want)
			err = t.apply(ctx, "the boot loader", disks.Change{{{Offset: at, Data: sectors}}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isHole(m medium, offset, size int64) bool {
	next, err := m.NextData(offset)
	return err != nil || next >= offset+size
}

// arrayOf returns the md array that has a partition of the surviving disk as a member, or "".
func arrayOf(disk string, number int) string {
	arrays, _ := filepath.Glob(filepath.Join("/sys/class/block", partitionName(disk, number), "holders/md*"))
	if len(arrays) == 0 {
		return ""
	}
	return filepath.Base(arrays[0])
}

// join adds the new disk's partition to an array. An old disk that still works stays until it is copied.
func (r *replacing) join(ctx context.Context, array string, number int) error {
	state := func(member string) string { return memberState(array, member) }
	mdadm := func(args ...string) error {
		_, err := r.runner().Run(ctx, "mdadm", append([]string{"--manage", devicePath(array)}, args...)...)
		return err
	}
	if err := mdadm("--fail", "detached", "--remove", "failed"); err != nil {
		return err
	}
	member := partitionName(r.fresh.Name, number)
	if state(member) == "" {
		if err := mdadm("--add", devicePath(member)); err != nil {
			return err
		}
	}
	for _, old := range r.machine.Find(r.plan.Old) {
		if leaving := partitionName(old.Name, number); leaving != member && state(leaving) == "in_sync" && state(member) == "spare" {
			if err := mdadm("--replace", devicePath(leaving), "--with", devicePath(member)); err != nil {
				return err
			}
		}
	}
	r.notef("%s is in %s; /proc/mdstat shows the progress of the copy", member, array)
	return nil
}
