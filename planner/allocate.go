package planner

import (
	"fmt"
	"math"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

const (
	// tailBytes is left at a disk's end for the record, the backup GPT and installimage's zap.
	tailBytes = 4 * disks.MiB
	// gapAfterOS leaves room for the EBRs and a placeholder.
	gapAfterOS   = 4 * disks.MiB
	minPoolBytes = 64 * disks.MiB // the least that ZFS takes
)

// dataStart returns where the data area of d starts under the policy.
func (b *builder) dataStart(d *disk) int64 {
	if !d.os {
		return disks.MiB
	}
	start := max(osHead+int64(b.policy.OSSize), d.osEnd+gapAfterOS)
	return (start + disks.GiB - 1) / disks.GiB * disks.GiB
}

func (d *disk) dataEnd() int64 {
	end := d.SizeBytes/disks.MiB*disks.MiB - tailBytes
	if d.table == disks.MBR {
		end = min(end, math.MaxUint32*d.SectorSize/disks.MiB*disks.MiB)
	}
	return end
}

// poolRoom returns the space that a new ZFS partition could take on d: all, or what is before Ceph.
func (b *builder) poolRoom(d *disk) disks.Extent {
	room := disks.Between(b.dataStart(d), d.dataEnd())
	if ceph, ok := withRole(d.ours, disks.RoleCeph); ok {
		if !d.HasRoomForRecord([]disks.Carved{ceph.Carved}) && d.os {
			room.StartBytes += legacyFirstStart % disks.GiB // where the search finds it after a re-image
		}
		room = disks.Between(room.StartBytes, (ceph.StartBytes/disks.MiB-1)*disks.MiB)
		if d.table == disks.MBR && ceph.Action == Keep { // its extended partition starts too late
			room.SizeBytes = 0
		}
	}
	return room
}

// allocate assigns the free space.
func (b *builder) allocate() {
	open := b.usable()
	if b.hasLayout() {
		open = where(open, b.mayExtend)
	}
	if b.plan.Pool == nil && b.policy.PoolSize != 0 && !b.policy.RestoreOnly && !b.poolExisted() {
		b.allocatePool(open)
	}
	for _, d := range open {
		b.allocateCeph(d)
	}
}

// poolExisted reports whether there is a pool that this plan cannot reach, or has not discarded.
func (b *builder) poolExisted() bool {
	damaged := slices.ContainsFunc(b.disks, func(d *disk) bool { return len(d.damaged) > 0 })
	return damaged && !b.policy.DiscardDamaged || b.absentPoolDevices() > 0
}

// mayExtend reports whether a machine that was partitioned before may get new partitions on d.
func (b *builder) mayExtend(d *disk) bool {
	gap := b.hasGap()
	untouched := !d.recorded && !d.os && len(d.ours) == 0
	switch {
	case len(d.damaged) > 0 && !b.policy.DiscardDamaged:
	case gap && untouched:
		b.skip(d, `it is blank while a recorded disk is missing, and so is kept for "storagectl replace"`)
	case d.Failing != "" && untouched:
		b.skip(d, "it is not healthy: "+d.Failing)
	case gap && len(d.damaged) == 0, d.Failing != "":
	default:
		return d.holdsNothingElse()
	}
	return false
}

// holdsNothingElse reports whether every partition of d is ours or the OS's.
func (d *disk) holdsNothingElse() bool {
	return len(d.others) == 0 || d.os && len(d.others) == len(d.osPartitions(d.Root))
}

// noRoomHint says how to make room for the pool. --os-size does not shrink an OS that is installed.
func (b *builder) noRoomHint() string {
	for _, d := range b.usable() {
		if d.os && b.plan.OSInstalled && d.osEnd > osHead+int64(b.policy.OSSize) &&
			b.poolRoom(d).SizeBytes < max(int64(b.policy.PoolSize), disks.GiB) {
			return fmt.Sprintf(`the running OS takes %s of %s; install it again with a volume group of --os-size (%s), `+
				`and see the result first with "storagectl plan show --reimage"`,
				size(d.osEnd), d, size(int64(b.policy.OSSize)))
		}
	}
	if b.machine.Azure {
		return "lower --zfs-pool-size, or pass --zfs-pool-size all; --no-mirror accepts a single disk"
	}
	return "lower --zfs-pool-size or --os-size, pass --zfs-pool-size 0 for no pool, or --no-mirror to accept a single disk"
}

func (b *builder) allocatePool(open []*disk) {
	need := int64(b.policy.PoolSize)
	if b.policy.PoolSize == All {
		need = disks.GiB
	}
	room := func(d *disk) int64 { return b.poolRoom(d).SizeBytes }
	prefer := b.policy.Settled(b.machine).ZFSOn
	fitting := ranked(where(open, func(d *disk) bool { return room(d) >= need }), prefer)
	chosen, reason := b.choosePoolDisks(fitting, prefer)

	if b.hasLayout() && (len(chosen) == 0 || len(chosen) == 1 && !b.policy.NoMirror) {
		advice := "a smaller --zfs-pool-size, or all, takes what is free"
		if slices.ContainsFunc(open, func(d *disk) bool { return d.table == disks.MBR }) {
			advice += ", but on MBR only in a run that restores the entries, as after the next re-image"
		}
		b.warnf("there is no pool, and no room for one of %s: %s; %s", size(need), b.describeRoom(room, need), advice)
		return
	}
	if b.machine.Azure && len(chosen) > 0 && len(fitting) < len(open) && !b.hasLayout() {
		b.refusePlan(NoRoom, fmt.Sprintf("the pool takes %s of every data disk, and %s",
			size(need), b.describeRoom(room, need)), b.noRoomHint())
	}
	if b.policy.PoolLayout == Stripe && len(chosen) > 0 {
		b.warnf("the pool is striped, and is lost with any one of its disks")
	} else {
		reason = b.checkMirror("the pool", chosen, reason, Refusal{
			Message: fmt.Sprintf("the pool needs two disks with %s free, and %s", size(need), b.describeRoom(room, need)),
			Hint:    b.noRoomHint(),
		})
	}
	for _, d := range chosen {
		e := b.poolRoom(d)
		if b.policy.PoolSize != All {
			e.SizeBytes = need
		}
		d.create(disks.RoleZFS, e)
		d.explainf("ZFS: %s", reason)
		b.plan.Pool = &Pool{Name: disks.PoolName, Action: Create, Striped: len(chosen) == 1 || b.policy.PoolLayout == Stripe}
	}
}

func (b *builder) choosePoolDisks(fitting []*disk, prefer Speed) (chosen []*disk, reason string) {
	chosen = pair(fitting)
	switch {
	case len(chosen) == 0:
		return nil, ""
	case b.machine.Azure && b.policy.PoolLayout == Stripe:
		return fitting, "a stripe over all data disks"
	case b.machine.Azure && len(fitting) > 1:
		return fitting[:len(fitting)/2*2], "mirrors over all data disks, two by two"
	case b.policy.PoolLayout == Stripe:
		sameType := where(fitting, func(d *disk) bool { return d.Type == chosen[0].Type })
		return sameType, fmt.Sprintf("a stripe over the %s type that fits", prefer)
	}
	reason = fmt.Sprintf("%s type with two disks that fit", prefer)
	if b.policy.ZFSOn != prefer && prefer == Slowest {
		reason += fmt.Sprintf(", since a %d Mbit/s link lets Ceph use the fast ones", b.machine.NICMbps)
	}
	return chosen, reason
}

func (b *builder) allocateCeph(d *disk) {
	start := b.dataStart(d)
	for _, p := range d.ours {
		if p.Role == disks.RoleCeph || p.Action != Create {
			return
		}
		start = p.End() + disks.MiB
	}
	rest := disks.Between(start, d.dataEnd())
	switch {
	case b.policy.RestoreOnly, rest.SizeBytes <= 0:
	case rest.SizeBytes < int64(b.policy.CephMinSize):
		d.explainf("free: %s is less than --ceph-min-size (%s)", size(rest.SizeBytes), size(int64(b.policy.CephMinSize)))
	default:
		d.create(disks.RoleCeph, rest)
		d.explainf("Ceph: the rest of the disk")
		if lost := d.SizeBytes - rest.End(); lost > disks.GiB {
			b.warnf("%s: an MBR cannot reach its last %s, which are left unused", d, size(lost))
		}
	}
}

func (d *disk) create(role disks.Role, e disks.Extent) {
	d.ours = append(d.ours,
		Partition{Carved: disks.Carved{Role: role, Extent: e, GUID: disks.PartitionGUID(d.Disk, e)}, Action: Create})
}

// checkCreated applies what holds only for a disk that gets new partitions.
func (b *builder) checkCreated(d *disk) {
	created := where(d.ours, func(p Partition) bool { return p.Action == Create })
	if len(created) == 0 ||
		slices.ContainsFunc(b.plan.Refusals, func(r Refusal) bool { return r.Disk == d.ID() && r.Code != NoRoom }) {
		return
	}
	for _, s := range slices.Concat(d.Signatures, d.Remnants) {
		inNew := slices.ContainsFunc(created, func(p Partition) bool { return p.Contains(s.OffsetBytes) })
		discarded := slices.ContainsFunc(d.discarded(), func(e disks.Extent) bool { return e.Contains(s.OffsetBytes) })
		if inNew && !discarded {
			b.refuseDisk(d, b.signatureProblem(d, s))
			return
		}
	}
	if d.Failing != "" {
		b.refuseDisk(d, problem{Unhealthy, "it is not healthy: " + d.Failing,
			fmt.Sprintf(`see "storagectl preflight"; have it swapped, %s, or pass --ignore-health`, d.excludeHint())})
	}
}

// number gives ZFS and Ceph the numbers 5 and 6, or those they had, or else the next free ones.
func (b *builder) number(d *disk) {
	existing := d.Partitions
	if d.os && !b.plan.OSInstalled {
		existing = nil
	}
	free := func(n int) int {
		taken := func(p disks.Partition) bool { return p.Number == n || d.table == disks.MBR && p.Number > n }
		for slices.ContainsFunc(existing, taken) {
			n++
		}
		return n
	}
	first := free(zfsNumber)
	slices.SortFunc(d.ours, func(a, b Partition) int { return int((a.StartBytes - b.StartBytes) / disks.KiB) })
	last := 0
	for i := range d.ours {
		p := &d.ours[i]
		if p.Action == Keep || slices.ContainsFunc(existing, p.Extends) {
			continue
		}
		if p.Number == 0 {
			p.Number = first
			if p.Role == disks.RoleCeph && (first != cephNumber || len(d.ours) > 1) {
				p.Number++
			}
		}
		p.Number = free(max(p.Number, last+1))
		last = p.Number
	}
	primaries := where(existing, func(p disks.Partition) bool { return p.Number < zfsNumber && !p.IsExtended() })
	if d.table == disks.MBR && last > 0 && len(primaries) == 4 {
		b.refuseDisk(d, problem{NoRoom, "its MBR has four primary partitions, and so no room for more",
			"install the OS with three partitions, or " + d.excludeHint()})
	}
}

// noteDifferences tells where the flags would create something other than what is there.
func (b *builder) noteDifferences() {
	var start, pool string
	for _, d := range b.usable() {
		for i, p := range d.ours {
			if p.Action == Create {
				continue
			}
			source := "as the layout record says"
			if !d.recorded {
				source = "adopted in place"
			}
			d.explainf("%s: %s", RoleName(p.Role), source)
			if i == 0 && d.os && d.recorded && len(d.discarded()) == 0 &&
				p.StartBytes%disks.GiB == 0 && p.StartBytes != b.dataStart(d) {
				start = fmt.Sprintf("the data area starts at %s, where --os-size %s would start it at %s",
					size(p.StartBytes), b.policy.OSSize, size(b.dataStart(d)))
			}
			asked := p.SizeBytes == int64(b.policy.PoolSize) || b.policy.PoolSize == All && len(d.ours) == 1
			if p.Role == disks.RoleZFS && !asked {
				pool = fmt.Sprintf("the pool's partitions have %s, where --zfs-pool-size says %s",
					size(p.SizeBytes), b.policy.PoolSize)
			}
		}
	}
	for _, difference := range []string{start, pool} {
		if difference != "" && !b.policy.RestoreOnly {
			b.warnf("%s; what is on the disks stays as it is", difference)
		}
	}
}

// Places returns every extent that a plan with this policy could give a partition on d, whatever its role.
func Places(d disks.Disk, policy Policy) []disks.Extent {
	b := builder{policy: policy}
	var places []disks.Extent
	for _, as := range []*disk{{Disk: d}, {Disk: d, os: true}} {
		room := b.poolRoom(as)
		places = append(places, room)
		if pool := int64(policy.PoolSize); pool > 0 && pool <= room.SizeBytes {
			places = append(places, disks.Extent{StartBytes: room.StartBytes, SizeBytes: pool},
				disks.Between(room.StartBytes+pool+disks.MiB, room.End()))
		}
	}
	return where(places, func(e disks.Extent) bool { return e.SizeBytes > 0 })
}
