package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// What kubeaid-storagectl does: fillers bring its ZFS partition to number 5, and Ceph, number 6, takes
// the rest of the disk where that is at least 50 GiB.
const (
	zfsNumber        = 5
	cephNumber       = 6
	legacyCephMin    = 50 * disks.GiB
	gptBackupBytes   = 16 * disks.KiB // and one sector
	legacyFirstStart = installimageHead
)

// isFiller reports whether p exists only to take up a number.
func isFiller(p disks.Partition) bool {
	return p.Type.Purpose() == disks.OtherPurpose && len(p.Signatures) == 0 && !p.InUse() &&
		(p.SizeBytes <= 4*disks.KiB || p.SizeBytes <= disks.MiB && p.Number >= zfsNumber && p.GUID == "")
}

// poolLabel returns the label of a pool that has our name, or whose name cannot be read.
func poolLabel(signatures []disks.Signature) (disks.Signature, bool) {
	s, ok := disks.FirstOf(signatures, disks.ZFS)
	return s, ok && (s.Name == disks.PoolName || s.Name == "")
}

// adopt finds storagectl's partitions on a disk that no record lists. ambiguity is set if the labels allow two answers.
func (b *builder) adopt(d *disk) (ours []Partition, ambiguity *problem) {
	if ours := adoptEntries(d.Disk); len(ours) > 0 {
		return ours, nil
	}
	return b.adoptLabels(d)
}

// adoptEntries recognises, without a record, the entries that kubeaid-storagectl or we have made.
func adoptEntries(d disks.Disk) []Partition {
	entry := func(number int) (disks.Partition, bool) {
		return find(d.Partitions, func(p disks.Partition) bool { return p.Number == number && !p.System })
	}
	fourth, hasFourth := entry(zfsNumber - 1)
	zfs, hasZFS := entry(zfsNumber)
	ceph, hasCeph := entry(cephNumber)

	oursEnd := d.SizeBytes/disks.MiB*disks.MiB - tailBytes
	toTheEnd := hasCeph && (d.SizeBytes-ceph.End() <= 2*disks.MiB || ceph.End() == oursEnd) &&
		ceph.Type.Purpose() == disks.OtherPurpose
	cephLike := holds(ceph, disks.BlueStore) || toTheEnd && (holds(ceph, disks.LVM) || len(ceph.Signatures) == 0)

	_, labelled := poolLabel(zfs.Signatures)
	unused := len(zfs.Signatures) == 0 && !zfs.InUse() && zfs.Type.Purpose() == disks.OtherPurpose
	hasFiller := hasFourth && isFiller(fourth)
	shaped := hasZFS && (labelled || unused && (isFiller(zfs) && cephLike || hasFiller || cephLike && fourth.IsExtended()))

	var ours []Partition
	for _, p := range d.Partitions {
		role := disks.RoleCeph
		if _, inPool := poolLabel(p.Signatures); inPool || p.Label == PartitionName(disks.RoleZFS) || shaped && p.Number == zfsNumber {
			role = disks.RoleZFS
		}
		marked := p.Label == PartitionName(role) || p.GUID == disks.PartitionGUID(d, p.Extent)
		_, twice := withRole(ours, role)
		if !twice && !isFiller(p) && (marked || shaped && (p.Number == zfsNumber || p.Number == cephNumber && cephLike)) {
			ours = append(ours,
				Partition{Carved: disks.Carved{Role: role, Number: p.Number, Extent: p.Extent, GUID: p.GUID}, Action: Keep})
		}
	}
	return ours
}

// PartitionName returns the GPT name for a role. ceph-volume rejects a name that has "ceph" in it.
func PartitionName(role disks.Role) string {
	if role == disks.RoleZFS {
		return "storagectl-zfs"
	}
	return "storagectl-osd"
}

// isLegacyStart reports whether kubeaid-storagectl could have begun a partition at offset, after an OS
// of a whole number of GiB.
func isLegacyStart(offset int64) bool {
	return offset > legacyFirstStart && offset%disks.MiB == 0 && (offset-legacyFirstStart)%disks.GiB <= 2*disks.MiB
}

// checkFindable refuses or warns if an OS disk's partitions would be lost with its table: no record has them,
// and they lie where the search for labels does not look.
func (b *builder) checkFindable(d *disk) {
	if !d.os || d.recorded || len(d.ours) == 0 || d.ours[0].Action != Keep {
		return
	}
	first, room := d.ours[0], d.HasRoomForRecord(nil)
	if isLegacyStart(first.StartBytes) && first.StartBytes < legacyFirstStart+disks.TiB+disks.GiB || room && b.plan.OSInstalled {
		return
	}
	if b.machine.RecordsUnknown && room && first.StartBytes%disks.GiB == 0 { // storagectl created it, and so wrote a record
		return
	}
	p := problem{Unfindable,
		fmt.Sprintf("partition %d begins at an unusual place and is in no layout record, so a re-image would lose it",
			first.Number),
		`run "storagectl plan execute" in the installed OS first, which writes the record`}
	if !room {
		p.hint = fmt.Sprintf(`re-image it by hand only, and run "storagectl recover --disk %s" before "plan execute"`, d.handle())
	}
	if b.plan.OSInstalled {
		b.warnf("%s: %s; %s", d, p.text, p.hint)
	} else {
		b.refuseDisk(d, p)
	}
}

// adoptLabels finds kubeaid-storagectl's partitions on an OS disk whose table a re-image has erased.
// That tool partitions the disk again when the OS size changes, so there can be several layouts; the newest is live.
func (b *builder) adoptLabels(d *disk) (ours []Partition, ambiguity *problem) {
	labels := where(d.Remnants, func(s disks.Signature) bool { return isLegacyStart(s.StartBytes) })
	slices.SortFunc(labels, func(a, b disks.Signature) int {
		return cmp.Or(cmp.Compare(b.WrittenUnix, a.WrittenUnix), cmp.Compare(a.OffsetBytes, b.OffsetBytes))
	})
	pools := where(labels, func(s disks.Signature) bool { return s.Kind == disks.ZFS && s.Name == disks.PoolName })
	osds := where(labels, func(s disks.Signature) bool { return s.Kind == disks.BlueStore })

	restore := func(role disks.Role, number int, e disks.Extent) {
		ours = append(ours, Partition{Carved: disks.Carved{Role: role, Number: number,
			Extent: e, GUID: disks.PartitionGUID(d.Disk, e)}, Action: Restore})
	}
	var zfs disks.Extent
	if len(pools) > 0 {
		zfs = disks.Extent{StartBytes: pools[0].StartBytes, SizeBytes: b.legacyPoolSize(pools[0], osds)}
	}
	if len(osds) > 0 && len(pools) > 0 && osds[0].StartBytes < zfs.End() && osds[0].WrittenUnix > pools[0].WrittenUnix {
		zfs = disks.Extent{} // an OSD was made over it
	}
	if zfs.SizeBytes > 0 {
		restore(disks.RoleZFS, zfsNumber, zfs)
	}
	osds = where(osds, func(s disks.Signature) bool { return s.StartBytes >= zfs.End() })
	if ceph := legacyCeph(d, zfs, osds); ceph.SizeBytes > 0 {
		restore(disks.RoleCeph, cephNumber, ceph)
	}
	return ours, checkAmbiguousOSDs(zfs, osds)
}

// checkAmbiguousOSDs refuses if nothing shows which of the osds, sorted newest first, is the live one.
func checkAmbiguousOSDs(zfs disks.Extent, osds []disks.Signature) *problem {
	i := slices.IndexFunc(osds, func(s disks.Signature) bool { return s.UUID != osds[0].UUID && s.WrittenUnix == osds[0].WrittenUnix })
	if i < 0 || zfs.SizeBytes > 0 && osds[0].StartBytes-zfs.End() <= disks.MiB {
		return nil
	}
	return &problem{
		Foreign, fmt.Sprintf("it has labels of two OSDs, at %s and %s, and both were created at the same time",
			size(osds[0].StartBytes), size(osds[i].StartBytes)),
		"restore the live OSD's entry with sfdisk, as partition 6 after a placeholder partition 5",
	}
}

// legacyCeph returns the extent of the newest of osds, or of the unused partition after the pool.
func legacyCeph(d *disk, zfs disks.Extent, osds []disks.Signature) disks.Extent {
	afterPool := disks.Between(zfs.End(), d.SizeBytes-gptBackupBytes-d.SectorSize)
	if d.Table == disks.MBR {
		afterPool = disks.Between(zfs.End()+disks.MiB, d.SizeBytes)
	}
	if len(osds) == 0 {
		if zfs.SizeBytes == 0 || afterPool.SizeBytes < legacyCephMin {
			return disks.Extent{}
		}
		return afterPool
	}
	// fdisk ends a last partition at a MiB boundary or at the last sector, depending on its version.
	// BlueStore rounds its size down to 4 KiB.
	e, end := osds[0].Volume(d.SizeBytes), afterPool.End()
	if aligned := e.End() == end/disks.MiB*disks.MiB &&
		end-e.End() >= 4*disks.KiB; !aligned && e.End() < end || e.End() > d.SizeBytes {
		e = disks.Between(e.StartBytes, end)
	}
	if e.Overlap(zfs) > 0 {
		return afterPool
	}
	return e
}

// legacyPoolSize is the size by the label, which only a damaged label lacks.
func (b *builder) legacyPoolSize(pool disks.Signature, osds []disks.Signature) int64 {
	if pool.SizeBytes > 0 {
		return (pool.SizeBytes + disks.MiB - 1) / disks.MiB * disks.MiB
	}
	for _, osd := range osds {
		if size := (osd.StartBytes - pool.StartBytes) / disks.GiB * disks.GiB; size > 0 {
			return size
		}
	}
	return max(int64(b.policy.PoolSize), disks.GiB)
}
