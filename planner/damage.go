package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

// firstLabels is the start of a volume, which holds two of ZFS's four labels, or BlueStore's first.
const firstLabels = 512 * disks.KiB

func (p Partition) name() string {
	if p.Number == 0 {
		return fmt.Sprintf("%s data without a partition entry (%s)", RoleName(p.Role), p.Describe())
	}
	return fmt.Sprintf("%s partition %d (%s)", RoleName(p.Role), p.Number, p.Describe())
}

// findOrphans returns the volumes that the OS of d reaches into, and that are known only from their labels.
// One that lies wholly within both the installed and the planned OS is dead.
func (d *disk) findOrphans() []Partition {
	if !d.os || d.recorded || len(d.ours) > 0 {
		return nil
	}
	var orphans []Partition
	for _, s := range d.Remnants {
		role, isData := map[disks.SignatureKind]disks.Role{disks.ZFS: disks.RoleZFS, disks.BlueStore: disks.RoleCeph}[s.Kind]
		e := s.Volume(d.SizeBytes)
		e = disks.Between(e.StartBytes, min(max(e.End(), s.OffsetBytes+firstLabels), d.SizeBytes))
		known := slices.ContainsFunc(orphans, func(p Partition) bool { return p.Role == role && p.Contains(s.OffsetBytes) })
		if isData && !known && e.StartBytes < d.osEnd && e.End() > min(d.installedEnd(), d.osEnd) {
			orphans = append(orphans, Partition{Carved: disks.Carved{Role: role, Extent: e}, Action: Restore})
		}
	}
	return orphans
}

// labelsOf returns the labels of the volume in p: those at its start, and the later ones.
func (d *disk) labelsOf(p Partition) (first, later []disks.Signature) {
	for _, s := range Contents(d.Disk, p.Extent) {
		switch {
		case !fitsRole(s, p.Role), s.Kind == disks.ZFS && s.StartBytes != p.StartBytes:
		case s.Kind == disks.BlueStore && !slices.Contains(disks.BlueStoreOffsets(), s.OffsetBytes-p.StartBytes): // an older OSD's
		case s.OffsetBytes < p.StartBytes+firstLabels:
			first = append(first, s)
		default:
			later = append(later, s)
		}
	}
	return first, later
}

// overwriteEvidence says how the labels of p show that a larger OS once covered it, or returns "". Such an OS either
// wrote over the first labels, or had md copy them from one OS disk to the other.
func (b *builder) overwriteEvidence(d *disk, p Partition) string {
	if p.Action != Restore {
		return ""
	}
	first, later := d.labelsOf(p)
	if len(first) == 0 {
		if len(later) == 0 {
			return ""
		}
		return "its first labels are gone"
	}
	for _, o := range b.disks {
		twin, ok := withRole(o.found, p.Role)
		if !ok || o == d || !o.os || twin.StartBytes != p.StartBytes {
			continue
		}
		if twinFirst, twinLater := o.labelsOf(twin); len(twinFirst) > 0 &&
			isCopy(first[0], twinFirst[0], slices.Concat(later, twinLater)) {
			return "one OS disk has a copy of the other's labels"
		}
	}
	return ""
}

func isCopy(a, b disks.Signature, later []disks.Signature) bool {
	if a.Kind == disks.ZFS {
		return a.Member == b.Member && len(a.Members) > 1 && slices.Contains(a.Members, a.Member)
	}
	return a.Kind == disks.BlueStore && a.UUID == b.UUID &&
		slices.ContainsFunc(later, func(s disks.Signature) bool { return s.UUID != a.UUID })
}

// damageTo says what an OS has done to p, or will do, or returns "". afterIntact is set if an intact
// partition is before p.
func (b *builder) damageTo(d *disk, p Partition, afterIntact bool) string {
	end, verb := d.installedEnd(), "has overwritten"
	if p.StartBytes >= end || p.Action == Keep {
		end, verb = d.osEnd, "would overwrite"
	}
	if p.StartBytes < end && (p.Action != Keep || !b.plan.OSInstalled) {
		part := "all"
		if end < p.End() {
			part = "the first " + size(end-p.StartBytes)
		}
		return fmt.Sprintf("an OS that ends at %s %s %s of %s", size(end), verb, part, p.name())
	}
	if evidence := b.overwriteEvidence(d, p); evidence != "" && !afterIntact {
		return fmt.Sprintf("an earlier, larger OS has overwritten the start of %s, since %s", p.name(), evidence)
	}
	return ""
}

// judgeDamage sets aside the volumes of ours that an OS has overwritten, or will.
func (b *builder) judgeDamage(d *disk) {
	if !d.os {
		return
	}
	var losses, intact []string
	volumes := slices.Concat(d.ours, d.orphans)
	d.ours = nil
	for _, p := range volumes {
		labelled := slices.ContainsFunc(d.ours, func(o Partition) bool { return len(Contents(d.Disk, o.Extent)) > 0 })
		if damage := b.damageTo(d, p, labelled); damage != "" {
			d.damaged, losses = append(d.damaged, p.Carved), append(losses, damage)
		} else {
			d.ours, intact = append(d.ours, p), append(intact, p.name())
		}
	}
	if len(losses) == 0 {
		b.checkRoomForEBR(d)
		return
	}
	report := fmt.Sprintf("damaged: %s; intact: %s", strings.Join(losses, ", and "), cmp.Or(strings.Join(intact, " and "), "nothing"))
	if b.policy.DiscardDamaged {
		b.warnf("%s: discarding what is %s", d, report)
		return
	}
	hint := "restore from a backup what is damaged; --discard-damaged discards it and continues with what is intact"
	if first := d.damaged[0]; first.StartBytes >= d.installedEnd() && first.StartBytes < d.osEnd {
		hint = fmt.Sprintf("keep --os-size at %d or below; --discard-damaged accepts the loss",
			b.largestOS(d, first.StartBytes)/disks.GiB)
	}
	b.refuseDisk(d, problem{OSOverlap, report, hint})
}

// largestOS returns the largest --os-size that leaves a partition at start as it is.
func (b *builder) largestOS(d *disk, start int64) int64 {
	if d.table == disks.MBR {
		start -= disks.MiB
	}
	return start - (d.osEnd - int64(b.policy.OSSize))
}

// checkRoomForEBR refuses an OS that ends where a logical partition begins, since the entry is before it.
func (b *builder) checkRoomForEBR(d *disk) {
	if d.table != disks.MBR || len(d.ours) == 0 || d.ours[0].StartBytes != d.osEnd || d.ours[0].Action == Keep && b.plan.OSInstalled {
		return
	}
	hint := "install the OS again, 1 MiB smaller; the data is intact"
	if !b.plan.OSInstalled {
		hint = fmt.Sprintf("keep --os-size at %s or below", Size(b.largestOS(d, d.osEnd)))
	}
	b.refuseDisk(d, problem{OSOverlap,
		fmt.Sprintf("the OS ends where %s begins, which on MBR leaves no sector for that partition's entry",
			d.ours[0].name()), hint})
}
