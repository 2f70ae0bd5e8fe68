package agent

import (
	"context"
	"time"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// ChangeOptions is what [Node.Add], [Node.Grow] and [Node.Retire] have in common.
type ChangeOptions struct {
	Health HealthOptions
	// Confirm is shown the steps, of which there may be none. Nothing is written unless it returns nil.
	Confirm func(planner.Change) error
}

// Add gives blank disks to Ceph.
func (n *Node) Add(ctx context.Context, ids []string, o ChangeOptions) error {
	return n.change(ctx, o, changeKind{plan: func(m disks.Machine) planner.Change { return planner.Add(m, ids) }})
}

// Grow enlarges the pool, as [planner.Grow] says.
func (n *Node) Grow(ctx context.Context, ids []string, poolSize planner.Size, o ChangeOptions) error {
	return n.change(ctx, o, changeKind{
		plan:   func(m disks.Machine) planner.Change { return planner.Grow(m, ids, poolSize) },
		check:  func(c planner.Change) error { return n.checkImported(ctx, c.Plan) },
		finish: func(run *execution, c planner.Change) error { return run.growPool(ctx, c.Expands) },
	})
}

// Retire takes a disk out of the layout permanently.
func (n *Node) Retire(ctx context.Context, id string, o ChangeOptions) error {
	var (
		found   []disks.Disk
		confirm = o.Confirm
	)
	// An OSD that still runs stops the change and not its preview, which comes before the OSD's removal.
	o.Confirm = func(c planner.Change) error {
		if err := confirm(c); err != nil || len(c.Steps) == 0 || !n.isLive() {
			return err
		}
		return checkIdle(found)
	}
	return n.change(ctx, o, changeKind{plan: func(m disks.Machine) planner.Change {
		found = m.Find(id)
		return planner.Retire(m, id)
	}})
}

// changeKind holds the steps that differ between changes. check and finish run on the live machine only, and may be nil.
type changeKind struct {
	plan   func(disks.Machine) planner.Change
	check  func(planner.Change) error
	finish func(*execution, planner.Change) error
}

func (n *Node) change(ctx context.Context, o ChangeOptions, kind changeKind) error {
	s, err := n.begin(ctx)
	if err != nil {
		return err
	}
	defer s.end(ctx)
	m, change, err := n.decideChange(ctx, o, kind)
	if err == nil && n.isLive() && kind.check != nil {
		err = kind.check(change)
	}
	if err == nil {
		err = o.Confirm(change)
	}
	if err != nil {
		return fault.Wrap(err).Hintf(unchangedHint)
	}
	run := &execution{session: s, machine: m, plan: &change.Plan, recorder: newRecorder(m, *change.Plan.Record), began: time.Now()}
	// The record never says that partitioning is unfinished, which would keep containerd from starting after a reboot.
	if err := run.prepare(ctx, run.recorder.lastStage()); err != nil {
		return err
	}
	err = run.writeTables(ctx)
	switch {
	case err != nil, kind.finish == nil:
	case n.isLive():
		err = kind.finish(run, change)
	default:
		n.notef("skipped on images: grow the pool %q", disks.PoolName)
	}
	if err != nil {
		return fault.Wrap(err).Hintf(againHint)
	}
	return nil
}

func (n *Node) decideChange(ctx context.Context, o ChangeOptions, kind changeKind) (disks.Machine, planner.Change, error) {
	m, err := n.Inventory(ctx)
	if err != nil {
		return m, planner.Change{}, err
	}
	m, _ = n.markFailing(ctx, m, o.Health)
	if m, _, err = n.decideBy(ctx, m, func(m disks.Machine) planner.Plan { return kind.plan(m).Plan }); err != nil {
		return m, planner.Change{}, err
	}
	gained := kind.plan(m).Gained
	m, err = n.probe(ctx, m, func(d disks.Disk) []disks.Extent {
		if e, ok := gained[d.Name]; ok { // a Ceph partition would have begun 1 MiB after the pool
			return []disks.Extent{e, disks.Between(e.StartBytes+disks.MiB, e.End())}
		}
		return nil
	})
	if err != nil {
		return m, planner.Change{}, err
	}
	change := kind.plan(m)
	return m, change, change.Plan.Err()
}

// checkImported refuses unless the plan's pool is imported and healthy.
func (n *Node) checkImported(ctx context.Context, plan planner.Plan) error {
	state := zfs.State(disks.PoolName)
	if state == "" {
		return fault.Refusef("the pool %q is not imported", disks.PoolName).Hintf(`run "storagectl plan execute" first`)
	}
	guid, err := n.zfs().GUID(ctx, disks.PoolName)
	switch {
	case err != nil:
		return err
	case guid != plan.Pool.GUID:
		return fault.Refusef("the imported pool %q (GUID %s) is not the one on these disks", disks.PoolName, guid).
			Hintf(`export it, and run "storagectl plan execute"`)
	case state != "ONLINE":
		return fault.Refusef("the pool %q is %s", disks.PoolName, state).
			Hintf(`see "zpool status", and wait until the pool is healthy`)
	}
	return nil
}

// checkIdle refuses a disk whose partition is held, as that of a running OSD is.
func checkIdle(found []disks.Disk) error {
	for _, d := range found {
		for _, p := range d.Partitions {
			if !p.IsExtended() && (p.InUse() || device.Claimed(devicePath(partitionName(d.Name, p.Number)))) {
				return fault.Refusef("%s: partition %d is in use", d, p.Number).
					Hintf(`take its OSD out of Ceph first, as "controlctl host retire-disk" does`)
			}
		}
	}
	return nil
}
