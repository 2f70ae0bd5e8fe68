package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// growPool gives the imported pool what the tables now hold for it, and the volumes their share of that.
func (c *execution) growPool(ctx context.Context, expand bool) error {
	if err := c.joinPool(ctx); err != nil {
		return err
	}
	if expand {
		paths, err := stablePaths(ctx, slices.DeleteFunc(poolDevices(c.machine, *c.plan), c.isJoining))
		if err == nil {
			err = c.zfs().Expand(ctx, paths)
		}
		if err != nil {
			return err
		}
	}
	return c.zfs().FitVolumes(ctx, false)
}

func (c *execution) isJoining(d poolDevice) bool {
	member, _ := c.recorder.next.MemberFor(d.disk)
	return member.Joining
}

// joinPool adds the partitions that the record marks as joining, once all of them are here. ZFS itself is asked
// whether it has them, since a run may have been killed at any point of "zpool add".
func (c *execution) joinPool(ctx context.Context) error {
	joining := slices.DeleteFunc(poolDevices(c.machine, *c.plan), func(d poolDevice) bool { return !c.isJoining(d) })
	if len(joining) == 0 || len(joining)%2 != 0 && !c.plan.Pool.Striped {
		return nil
	}
	status, err := c.zfs().Status(ctx)
	if err != nil {
		return err
	}
	absent := slices.DeleteFunc(joining, func(d poolDevice) bool {
		return status.Devices[devicePath(partitionName(d.disk.Name, d.Number))] != ""
	})
	for _, d := range absent {
		for _, s := range planner.Contents(d.disk, d.Extent) {
			if s.Kind != disks.ZFS || s.UUID != c.plan.Pool.GUID {
				return fault.Refusef("%s: partition %d is meant for the pool, but holds %s", d.disk, d.Number, s).
					Hintf("move that data away, and clear the partition with wipefs")
			}
		}
	}
	if len(absent) > 0 {
		paths, err := stablePaths(ctx, absent)
		if err == nil {
			err = c.zfs().Add(ctx, paths, c.plan.Pool.Striped)
		}
		if err != nil {
			return fmt.Errorf("cannot grow the pool: %w", err)
		}
		c.notef("the pool %q has %d more devices", disks.PoolName, len(paths))
	}
	c.recorder.next.Members = slices.Clone(c.recorder.next.Members)
	for i := range c.recorder.next.Members {
		c.recorder.next.Members[i].Joining = false
	}
	c.recorder.setStage(c.recorder.next.Stage)
	return c.recorder.write(ctx, c.session)
}

func stablePaths(ctx context.Context, devices []poolDevice) ([]string, error) {
	var paths []string
	for _, d := range devices {
		path, err := stablePath(ctx, d.disk, d.Carved)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.disk, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}
