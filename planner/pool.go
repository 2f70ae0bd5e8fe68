package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// judgePool decides about the pool that exists, or should. It is never made again unless the operator
// gives it up.
func (b *builder) judgePool() {
	var (
		damaged       int
		labels        []disks.Signature
		halves, blank []*disk
		joining       []*disk
	)
	for _, d := range b.disks {
		damaged += len(where(d.damaged, func(c disks.Carved) bool { return c.Role == disks.RoleZFS }))
		switch label, labelled := d.poolLabel(); {
		case !d.hasRole(disks.RoleZFS):
		case d.member.Joining && label.WrittenUnix == 0: // ZFS labels a device before it commits to it
			joining = append(joining, d)
		case labelled:
			halves, labels = append(halves, d), append(labels, label)
		default:
			halves, blank = append(halves, d), append(blank, d)
		}
	}
	recorded := b.record != nil && b.record.PoolGUID != ""
	if recorded {
		b.poolGUID = b.record.PoolGUID
		labels = where(labels, func(s disks.Signature) bool { return s.UUID == b.poolGUID })
	} else if len(labels) > 0 {
		b.poolGUID = labels[0].UUID
	}
	if slices.ContainsFunc(labels, func(s disks.Signature) bool { return s.UUID != b.poolGUID && s.UUID != "" && b.poolGUID != "" }) {
		b.refusePlan(Foreign, fmt.Sprintf("the disks hold two different pools named %q", disks.PoolName),
			`see "storagectl inventory", and leave the other pool's disks out with --exclude`)
	}
	if recorded && len(labels) == 0 || len(labels) > 0 && b.lacksMirror(labels, len(blank)) {
		if !b.losePool(damaged > 0, len(labels) > 0) {
			return
		}
		labels = nil
		for _, d := range halves {
			if _, labelled := d.poolLabel(); labelled {
				p, _ := withRole(d.ours, disks.RoleZFS)
				d.damaged = append(d.damaged, p.Carved) // which has its labels cleared
			}
		}
	}
	if len(labels) == 0 {
		halves, joining = append(halves, joining...), nil
	}
	for _, d := range joining {
		d.joining = true
		b.warnf(`%s has not been added to the pool yet; "storagectl plan execute" does that once both halves of its mirror are here`,
			d)
	}
	if len(halves) == 0 {
		return
	}
	if b.record == nil || !b.record.Striped {
		b.checkOneDrive("the pool", halves)
	}
	pool := &Pool{Name: disks.PoolName, Action: Create, Striped: b.record != nil && b.record.Striped}
	b.plan.Pool = pool
	if len(labels) > 0 {
		pool.Action, pool.GUID = Import, b.poolGUID
		b.judgeRedundancy(labels, blank)
	} else {
		pool.Degraded = b.absentPoolDevices() > 0
	}
}

// poolLabel returns the label in the disk's ZFS partition.
func (d *disk) poolLabel() (disks.Signature, bool) {
	if p, ok := withRole(d.ours, disks.RoleZFS); ok {
		return poolLabel(Contents(d.Disk, p.Extent))
	}
	return disks.Signature{}, false
}

// lacksMirror reports whether both halves of one of the pool's mirrors are gone, and so the pool. A partition
// that is here without a label proves nothing, since the pool may never have had it.
func (b *builder) lacksMirror(labels []disks.Signature, blank int) bool {
	mirrors := map[string]bool{}
	for _, label := range labels {
		if len(label.Members) == 0 {
			return false
		}
		mirrors[fmt.Sprint(label.Members)] = true
	}
	return b.record != nil && !b.record.Striped && b.recordedPoolDevices()-blank-2*len(mirrors) >= 2
}

// warnOfMonitorStore tells what a re-image does to Ceph although it keeps every OSD.
func (b *builder) warnOfMonitorStore() {
	const risk = "Ceph stops if most of its monitors lose theirs at once"
	hasCeph := slices.ContainsFunc(b.usable(), func(d *disk) bool { return d.hasRole(disks.RoleCeph) })
	switch {
	case len(b.plan.Refusals) > 0:
	case b.plan.Pool == nil && (hasCeph || b.machine.MonitorStoreOnOS):
		b.warnf("there is no pool, so a re-image erases the store of a Ceph monitor on this node (%s); "+
			"%s, so re-image one node at a time", disks.MonitorStorePath, risk)
	case b.machine.MonitorStoreOnOS && !b.plan.OSInstalled:
		b.warnf("%s is still on the OS, so a re-image erases the store of a Ceph monitor on this node; %s; "+
			`"storagectl plan execute" moves it to the pool`, disks.MonitorStorePath, risk)
	}
}

// absentPoolDevices counts the recorded pool partitions on disks that are missing, unusable or excluded.
func (b *builder) absentPoolDevices() int {
	if b.record == nil {
		return 0
	}
	return len(where(b.record.Members, func(m disks.Member) bool {
		_, inPool := m.Partition(disks.RoleZFS)
		return inPool && !slices.ContainsFunc(b.usable(), func(d *disk) bool { return d.is(m) })
	}))
}

// repairMirror finds a new place for a mirror half that was discarded, since nothing else would.
func (b *builder) repairMirror() {
	pool := b.plan.Pool
	halves := where(b.usable(), func(d *disk) bool { return d.hasRole(disks.RoleZFS) })
	if pool != nil && pool.Action == Import && len(halves)%2 == 1 {
		halves = where(halves, func(d *disk) bool { return len(b.mirrorOf(d)) == 1 })
	} else if len(halves)%2 == 1 { // a new pool pairs its devices anew
		halves = halves[:1]
	}
	if pool == nil || pool.Striped || len(halves) != 1 || b.absentPoolDevices() > 0 ||
		pool.Action == Import && !pool.Degraded || !b.hasDiscarded() {
		return
	}
	half, _ := withRole(halves[0].ours, disks.RoleZFS)
	need := half.SizeBytes
	if pool.Action == Create && b.policy.PoolSize > 0 {
		need = min(need, int64(b.policy.PoolSize))
	}
	fitting := ranked(where(b.usable(), func(d *disk) bool {
		spare := d.recorded || len(d.damaged) > 0 || len(b.missing) == 0 // else it is kept for "replace"
		return spare && !d.hasRole(disks.RoleZFS) && !b.policy.RestoreOnly &&
			d.Failing == "" && d.holdsNothingElse() && b.poolRoom(d).SizeBytes >= need
	}), Fastest)
	if two := partner(halves[0], fitting); len(two) == 2 {
		b.addHalf(two[1], need)
		return
	}
	lack := fmt.Sprintf("half of the pool's mirror was discarded, and no other disk has %s free for it", size(need))
	switch {
	case pool.Action == Import:
		b.warnf(`%s; install the OS again at the size that it had, or add a blank disk, and run "storagectl plan execute"`, lack)
	case b.policy.RestoreOnly:
		pool.Degraded = true
	case b.policy.NoMirror:
		pool.Striped = true
		b.warnf("the pool is on a single disk, and is lost if that disk fails")
	default:
		b.refusePlan(NoRoom, lack, "lower --zfs-pool-size, or pass --no-mirror to accept a single disk")
	}
}

func (d *disk) hasRole(role disks.Role) bool {
	_, ok := withRole(d.ours, role)
	return ok
}

// hasDiscarded reports whether this run or an earlier one has given anything up, and nothing else is damaged.
func (b *builder) hasDiscarded() bool {
	if slices.ContainsFunc(b.disks, func(d *disk) bool { return len(d.damaged) > 0 }) {
		return b.policy.DiscardDamaged
	}
	return b.record != nil && slices.ContainsFunc(b.record.Members, func(m disks.Member) bool { return len(m.Discarded) > 0 })
}

func (b *builder) addHalf(d *disk, bytes int64) {
	d.create(disks.RoleZFS, disks.Extent{StartBytes: b.poolRoom(d).StartBytes, SizeBytes: bytes})
	d.explainf("ZFS: in place of the mirror half that was discarded")
	b.allocateCeph(d)
	if b.plan.Pool.Action == Import {
		b.warnf("%s gets an empty half of the pool; then run \"storagectl replace --old %s --new %[2]s\" to fill it", d, d.handle())
	}
}

func (b *builder) recordedPoolDevices() int {
	return len(where(b.record.Members, func(m disks.Member) bool {
		_, ok := m.Partition(disks.RoleZFS)
		return ok && (!m.Joining || slices.ContainsFunc(b.usable(), func(d *disk) bool {
			label, _ := d.poolLabel()
			return d.is(m) && label.WrittenUnix > 0
		}))
	}))
}

// losePool handles a recorded pool of which no label is left, or only a part, and reports whether it was discarded.
func (b *builder) losePool(explained, partly bool) bool {
	what := "the recorded pool"
	if partly {
		what = "one of the mirrors of the pool"
	}
	switch {
	case b.policy.DiscardDamaged:
		b.warnf("the pool %q (GUID %s) is discarded", disks.PoolName, b.poolGUID)
		b.poolGUID, b.poolDiscarded = "", true
		if b.absentPoolDevices() > 0 {
			b.warnf(`the pool's absent disks stay in the layout: if they come back, so does their data; ` +
				`once "storagectl replace" has swapped them, "storagectl plan execute" makes a new pool`)
		}
	case !explained:
		b.refusePlan(PoolLost, fmt.Sprintf("no disk holds %s %q (GUID %s) any more", what, disks.PoolName, b.poolGUID),
			"check that its disks are attached and not excluded; --discard-damaged discards the pool and continues with the rest")
	}
	return b.poolDiscarded
}

func (b *builder) judgeRedundancy(labels []disks.Signature, blank []*disk) {
	pool := b.plan.Pool
	pool.Degraded = len(absentDevices(labels)) > 0 || b.record != nil && len(labels) < b.recordedPoolDevices()
	if !pool.Degraded {
		return
	}
	b.warnf("the pool %q lacks a device, and comes back degraded", disks.PoolName)
	for _, d := range blank {
		b.warnf("%s no longer holds its part of the pool; run \"storagectl replace --old %s --new %[2]s\"", d, d.handle())
	}
}

// absentDevices returns the GUIDs of the mirror halves that the labels name but that carry none of them.
func absentDevices(labels []disks.Signature) []string {
	var absent []string
	for _, label := range labels {
		for _, guid := range label.Members {
			present := slices.ContainsFunc(labels, func(s disks.Signature) bool { return s.Member == guid })
			if !present && !slices.Contains(absent, guid) {
				absent = append(absent, guid)
			}
		}
	}
	return absent
}
