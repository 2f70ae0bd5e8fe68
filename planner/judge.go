package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

func size(bytes int64) string { return disks.FormatSize(bytes) }

// judge accepts, skips or refuses a disk according to what it holds.
func (b *builder) judge(d *disk) {
	switch p, found := b.problemOf(d); {
	case !found:
		b.checkFindable(d)
		b.judgeDamage(d)
		b.warnOfRepairs(d)
	case b.record == nil, p.code == NewerRecord, d.os && p.code != Unreadable && p.code != InUse:
		b.refuseDisk(d, p)
	default: // one bad disk must not prevent the pool's import
		b.skip(d, p.text)
	}
}

func (b *builder) problemOf(d *disk) (problem, bool) {
	if p, found := b.unusable(d); found {
		return p, true
	}
	return b.occupied(d)
}

func (d *disk) handle() string { return text.ShellQuote(cmp.Or(d.ID(), d.Name)) }

func (d *disk) excludeHint() string { return fmt.Sprintf("leave it out with --exclude %s", d.handle()) }

func (b *builder) wipeHint(d *disk) string {
	wipe := "storagectl wipe --disk " + d.handle()
	if len(d.Remnants) > 0 { // wipe looks where the same sizes would put a partition
		wipe += fmt.Sprintf(" --os-size %s --zfs-pool-size %s", b.policy.OSSize, b.policy.PoolSize)
	}
	if d.Root {
		return fmt.Sprintf(`move that data away and remove it; or, if nothing on the disk is needed, run "%s" from rescue`, wipe)
	}
	return fmt.Sprintf(`%s; or, if its data is not needed, run "%s"`, d.excludeHint(), wipe)
}

// unusable finds what rules a disk out whatever it holds.
func (b *builder) unusable(d *disk) (problem, bool) {
	twins := where(b.byID[disks.FoldID(d.ID())], func(o *disk) bool { return o != d })
	ownRecord := d.recorded && d.Record != nil && d.Record.Layout == b.record.Layout
	switch {
	case d.Unreadable != "":
		return problem{Unreadable, "it cannot be read: " + d.Unreadable,
			`check it with "storagectl preflight", or ` + d.excludeHint()}, true
	case d.ID() == "":
		return problem{Identity, "it has neither a WWN nor a serial, so it could not be found again",
			"give it a serial, or " + d.excludeHint()}, true
	case len(twins) > 0 && (!ownRecord || twins[0].recorded):
		return problem{Identity, fmt.Sprintf("it shares its identity with a different disk, %s", twins[0].Name),
			"leave one of them out with --exclude and its serial"}, true
	case d.RecordState == disks.RecordNewer:
		return problem{NewerRecord, "its layout record was written by a newer storagectl", "run that release, or a later one"}, true
	case d.Record != nil && b.otherCluster(d.Record):
		return problem{OtherCluster, fmt.Sprintf("it belongs to the cluster %q, not to %q", d.Record.Cluster, b.policy.Cluster),
			"check --cluster; otherwise " + b.wipeHint(d)}, true
	case d.Record != nil && !ownRecord && b.retired(d.Disk):
		return problem{Foreign, "it was replaced, and still holds its old data", b.wipeHint(d)}, true
	case d.Record != nil && !ownRecord:
		return problem{OtherCluster, "it carries the layout record of another machine or disk", b.wipeHint(d)}, true
	case d.RecordState == disks.RecordDamaged && !d.recorded && len(d.ours) == 0:
		return problem{Unreadable, "both copies of its layout record are damaged",
			d.recoverHint() + "; otherwise " + b.wipeHint(d)}, true
	case d.Table == disks.BrokenTable && (!ownRecord || d.os && b.plan.OSInstalled):
		return problem{Unreadable, d.TableDamage, d.recoverHint() + "; otherwise " + b.wipeHint(d)}, true
	case d.ReadOnly:
		return problem{InUse, "it is read-only", `check it with "storagectl preflight", or ` + d.excludeHint()}, true
	case slices.ContainsFunc(d.ours, func(p Partition) bool { return p.End() > d.SizeBytes }):
		return problem{NoRoom, "it is too small for the partitions that it should hold", d.excludeHint()}, true
	}
	return problem{}, false
}

func (d *disk) recoverHint() string {
	return fmt.Sprintf(`"storagectl recover --disk %s" restores the partition entries of ZFS and Ceph data`, d.handle())
}

// occupied finds what a disk holds that is neither ours nor the OS's.
func (b *builder) occupied(d *disk) (problem, bool) {
	foreign := d.others
	isOS := d.os && (b.plan.OSInstalled || d.looksLikeOS())
	if isOS {
		own := d.osPartitions(d.Root)
		foreign = where(foreign, func(p disks.Partition) bool { return !hasNumber(own, p.Number) })
	}
	for _, p := range foreign {
		inTheWay := slices.ContainsFunc(d.ours, func(o Partition) bool { return o.Overlap(p.Extent) > 0 })
		if !d.recorded || inTheWay || len(d.ours) == 0 || d.os && !b.plan.OSInstalled {
			return problem{Foreign, b.describeForeign(d, p), b.wipeHint(d)}, true
		}
		b.warnf("%s: %s; it is left alone", d, b.describeForeign(d, p))
	}
	if !d.Root || !d.UsedWhole() {
		if s, found := b.foreignSignature(d); found {
			return b.signatureProblem(d, s), true
		}
		if d.InUse() {
			return problem{InUse, "it is in use: " + d.Describe(), "stop what uses it, or " + d.excludeHint()}, true
		}
	}
	for _, p := range d.Stale {
		known := slices.ContainsFunc(d.ours,
			func(o Partition) bool { return o.Extent == p.Extent && o.Number == p.Number || o.Extends(p) })
		if !known && (b.plan.OSInstalled || !d.os) {
			return problem{InUse, fmt.Sprintf("the kernel still has a partition %d that is not in its table", p.Number),
				"reboot, or have the table read again with partprobe"}, true
		}
	}
	return problem{}, false
}

func (b *builder) describeForeign(d *disk, p disks.Partition) string {
	what := fmt.Sprintf("partition %d (%s) belongs to neither storagectl nor the OS", p.Number, p.Extent.Describe())
	if !d.os && d.looksLikeOS() {
		what = "it holds an OS but is not an OS disk in this plan: " + what
	}
	if len(p.Signatures) > 0 {
		what += fmt.Sprintf(", and holds %s", p.Signatures[0])
	}
	if p.InUse() {
		what += "; it is in use: " + p.Use.Describe()
	}
	return what
}

// foreignSignature looks at the labels that belong to no entry. Within the OS they are dead, and within
// our partitions they are our users' own, unless nothing on the disk itself vouches for those partitions.
func (b *builder) foreignSignature(d *disk) (disks.Signature, bool) {
	vouched := d.Record != nil || !d.recorded
	for _, s := range slices.Concat(d.Signatures, d.Remnants) {
		inOurs := slices.IndexFunc(d.ours, func(p Partition) bool { return p.Contains(s.OffsetBytes) })
		switch {
		case s.OffsetBytes < disks.MiB:
			return s, true
		case inOurs >= 0 && !vouched && d.ours[inOurs].Action == Restore && !fitsRole(s, d.ours[inOurs].Role):
			return s, true
		case slices.ContainsFunc(d.orphans, func(p Partition) bool { return p.Contains(s.OffsetBytes) }): // judgeDamage reports it
		case len(d.ours) == 0 && !d.recorded && (!d.os || s.OffsetBytes >= d.osEnd):
			return s, true
		}
	}
	return disks.Signature{}, false
}

func fitsRole(s disks.Signature, role disks.Role) bool {
	if role == disks.RoleZFS {
		return s.Kind == disks.ZFS
	}
	return s.Kind == disks.BlueStore || s.Kind == disks.LVM || s.Kind == disks.LUKS
}

func (b *builder) signatureProblem(d *disk, s disks.Signature) problem {
	p := problem{Foreign, fmt.Sprintf("it holds %s", s), b.wipeHint(d)}
	if s.StartBytes > 0 {
		p.text = fmt.Sprintf("its free space holds %s at %s", s, size(s.StartBytes))
		if s.Kind == disks.ZFS || s.Kind == disks.BlueStore {
			p.hint = d.recoverHint() + "; otherwise " + p.hint
		}
	}
	if d.InUse() {
		p.text += "; it is in use: " + d.Describe()
	}
	return p
}

// RoleName returns a role as people write it.
func RoleName(role disks.Role) string {
	if role == disks.RoleZFS {
		return "ZFS"
	}
	return "Ceph"
}

func (b *builder) warnOfRepairs(d *disk) {
	if len(d.ours) == 0 && !d.recorded {
		return
	}
	if d.TableDamage != "" {
		b.warnf("%s: %s; \"plan execute\" repairs it", d, d.TableDamage)
	}
	if d.RecordState == disks.RecordOneCopy || d.RecordState == disks.RecordDamaged {
		b.warnf("%s: a copy of its layout record is damaged or out of date; \"plan execute\" repairs it", d)
	}
	if d.RecordState == disks.RecordMisplaced {
		b.warnf("%s has grown; \"plan execute\" moves its layout record to the new end, and the added space stays free", d)
	}
	for _, p := range d.ours {
		if d.os && p.End() == d.SizeBytes && !b.plan.OSInstalled {
			b.warnf("%s: partition %d runs to the disk's last sector, and installimage zeroes the last 33", d, p.Number)
		}
	}
}

// warnOfUnknownData reports a disk that is about to be written to, and is blank only as far as we can tell.
func (b *builder) warnOfUnknownData(d *disk) {
	written := d.os && !b.plan.OSInstalled || slices.ContainsFunc(d.ours, func(p Partition) bool { return p.Action == Create })
	if warning := d.unknownDataWarning(); written && warning != "" {
		b.warnf("%s; if they are needed, %s", warning, d.excludeHint())
	}
}

func (d *disk) unknownDataWarning() string {
	if len(d.UnknownData) == 0 {
		return ""
	}
	place := "start and its end"
	if len(d.UnknownData) == 1 {
		place = "end"
		if d.UnknownData[0].StartBytes == 0 {
			place = "start"
		}
	}
	return fmt.Sprintf("%s counts as blank, but has unknown non-zero bytes at its %s, "+
		"which may be encrypted data or a format that storagectl does not know",
		d, place)
}
