package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// leastGrowth is more than what rounding leaves unused.
const leastGrowth = 256 * disks.MiB

// Grow plans a larger pool: by a further mirror on blank disks, or with no ids by the room on the disks that it
// has. poolSize is what each ZFS partition should have, or [All].
func Grow(m disks.Machine, ids []string, poolSize Size) Change {
	c, ok := beginChange(m, "Growth", including(ids))
	switch pool := c.plan.Pool; {
	case !ok:
	case pool == nil:
		c.refusePlan(NoRoom, "this machine has no pool", `"storagectl plan execute" makes one where there is room`)
	case pool.Degraded && !c.awaitsOnly(ids):
		c.refusePlan(NoRoom, "the pool lacks a device", `repair it with "storagectl replace" first`)
	case len(ids) > 0:
		c.addMirrors(ids, poolSize)
	default:
		c.extendPool(poolSize)
	}
	return c.end()
}

// awaitsOnly reports whether all that the pool lacks is the named disks, and that it never had them. That is the state
// after an older release has rewritten the record of an unfinished growth.
func (c *changing) awaitsOnly(ids []string) bool {
	return len(absentDevices(c.poolLabels())) == 0 && c.absentPoolDevices() == 0 &&
		!slices.ContainsFunc(c.usable(), func(d *disk) bool {
			_, labelled := d.poolLabel()
			return d.hasRole(disks.RoleZFS) && !labelled && !slices.ContainsFunc(ids, d.Is)
		})
}

func (c *changing) addMirrors(ids []string, poolSize Size) {
	named, ok := c.newDisks(ids, disks.RoleZFS)
	if !ok {
		return
	}
	pool, had := c.plan.Pool, where(c.usable(), func(d *disk) bool { return d.hasRole(disks.RoleZFS) && !slices.Contains(named, d) })
	fresh := where(named, func(d *disk) bool { return len(d.ours) == 0 })
	waiting := where(named, func(d *disk) bool {
		label, _ := d.poolLabel()
		return label.WrittenUnix == 0
	})
	switch i := slices.IndexFunc(had, func(d *disk) bool { return d.joining }); {
	case i >= 0:
		c.refuseDisk(had[i], problem{InUse, "an earlier run did not finish adding it to the pool",
			"name it again, together with the other disk of its mirror"})
	case !pool.Striped && len(waiting) != 0 && len(waiting) != 2:
		c.refusePlan(NoRoom, "the pool is mirrored, so it grows by two new disks at a time", "name two with --disk")
	case !pool.Striped && len(waiting) == 2 && waiting[0].sameDrive(waiting[1]):
		c.refusePlan(NoRoom, describeOneDrive(waiting[0], waiting[1]), "name disks on two drives")
	}
	if len(c.plan.Refusals) > 0 {
		return
	}
	c.partitionMirror(fresh, waiting, poolSize)
	for _, d := range named {
		c.listEntries(d)
	}
	for _, d := range waiting {
		d.joining = pool.Action == Import
		if len(had) > 0 && speedRank(d.Type) < speedRank(had[0].Type) {
			c.addWarningf("%s is an %s beside the pool's %s, and slows down the whole pool", d, d.Type, had[0].Type)
		}
	}
	switch {
	case len(waiting) == 0 || pool.Action != Import:
	case pool.Striped:
		c.stepf("add them to the pool permanently; it has no redundancy, and is lost with any one of its disks")
	default:
		c.stepf("add them to the pool as a mirror, permanently; the pool is lost if both fail")
	}
}

// partitionMirror gives the fresh disks ZFS partitions of one size, and Ceph the rest.
func (c *changing) partitionMirror(fresh, waiting []*disk, poolSize Size) {
	for _, d := range fresh {
		e := c.poolRoom(d)
		if need := max(int64(poolSize), disks.GiB); e.SizeBytes < need {
			c.refuseDisk(d, problem{NoRoom, fmt.Sprintf("it has %s, and the pool's partition needs %s",
				size(d.SizeBytes), size(need)), "lower --zfs-pool-size"})
			continue
		}
		if poolSize != All {
			e.SizeBytes = int64(poolSize)
		}
		for _, other := range waiting {
			if !c.plan.Pool.Striped {
				e.SizeBytes = min(e.SizeBytes, c.poolRoom(other).SizeBytes)
			}
		}
		d.create(disks.RoleZFS, e)
		d.explainf("ZFS: added to the pool")
		if rest := disks.Between(e.End()+disks.MiB, d.dataEnd()); rest.SizeBytes >= int64(c.policy.CephMinSize) && !c.machine.Azure {
			d.create(disks.RoleCeph, rest)
			d.explainf("Ceph: the rest of the disk")
		}
	}
}

// mirrorOf returns the disks that hold the same part of the pool as d, with d.
func (b *builder) mirrorOf(d *disk) []*disk {
	own, labelled := d.poolLabel()
	return where(b.usable(), func(o *disk) bool {
		label, _ := o.poolLabel()
		if !labelled { // the pool has not been made yet
			return o == d || o.hasRole(disks.RoleZFS) && !b.plan.Pool.Striped
		}
		return o == d || slices.Contains(own.Members, label.Member)
	})
}

// maxPoolSize returns the largest size of the ZFS partition of d, and whether another partition limits it.
func (d *disk) maxPoolSize() (bytes int64, blocked bool) {
	zfs, _ := withRole(d.ours, disks.RoleZFS)
	end, starts := d.dataEnd(), []int64{}
	for _, p := range d.ours {
		starts = append(starts, p.StartBytes)
	}
	for _, p := range d.Partitions {
		starts = append(starts, p.StartBytes)
	}
	for _, start := range starts {
		if start > zfs.StartBytes {
			end, blocked = min(end, (start/disks.MiB-1)*disks.MiB), true
		}
	}
	return max(end-zfs.StartBytes, zfs.SizeBytes), blocked
}

const largerHint = `"storagectl replace --zfs-pool-size" gives the pool more of a new disk, and "storagectl grow --disk" adds a mirror`

func (c *changing) extendPool(poolSize Size) {
	c.change.Gained = map[string]disks.Extent{}
	obstacle := "its disks have no room left"
	for _, d := range where(c.usable(), func(d *disk) bool { return d.hasRole(disks.RoleZFS) && !d.joining }) {
		target := disks.MaxSize
		for _, half := range c.mirrorOf(d) {
			reach, blocked := half.maxPoolSize()
			target = min(target, reach)
			if blocked {
				obstacle = fmt.Sprintf("on %s another partition follows the pool's", half)
			}
		}
		if int64(poolSize) > target {
			c.refuseDisk(d,
				problem{NoRoom, fmt.Sprintf("its mirror can have %s at most, since %s", size(target), obstacle), largerHint})
			return
		} else if poolSize != All {
			target = int64(poolSize)
		}
		c.extend(d, target)
		if label, ok := d.poolLabel(); ok && label.SizeBytes > 0 && target-label.SizeBytes >= leastGrowth {
			c.change.Expands = true
		}
	}
	if c.change.Expands {
		c.stepf("expand the pool to fill its partitions, permanently")
	}
	if len(c.change.Steps) == 0 && poolSize == All {
		c.addWarningf("the pool cannot grow in place, since %s; %s", obstacle, largerHint)
	}
}

// extend makes the ZFS partition of d as large as target. Its entry is then one to be put back.
func (c *changing) extend(d *disk, target int64) {
	p := &d.ours[slices.IndexFunc(d.ours, func(p Partition) bool { return p.Role == disks.RoleZFS })]
	if target-p.SizeBytes >= leastGrowth {
		gained := disks.Between(p.End(), p.StartBytes+target)
		for _, s := range d.Remnants {
			if gained.Contains(s.OffsetBytes) &&
				!slices.ContainsFunc(d.discarded(), func(e disks.Extent) bool { return e.Contains(s.OffsetBytes) }) {
				c.refuseDisk(d, problem{Foreign, fmt.Sprintf("the space after the pool holds %s", s), d.recoverHint()})
			}
		}
		c.change.Gained[d.Name], p.SizeBytes, p.Action = gained, target, Restore
	}
	if p.Action != Keep {
		c.stepf("extend the ZFS partition of %s to %s", d, size(p.SizeBytes))
		c.shown = append(c.shown, d)
	}
}
