package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

func size(bytes int64) string { return disks.FormatSize(bytes) }

// word makes an ID safe to paste into a shell.
func word(id string) string { return text.ShellQuote(id) }

// judge applies the table of what is found on a disk.
func (b *builder) judge(d *disk) {
	switch p, found := b.problemOf(d); {
	case !found:
		b.checkFindable(d)
		b.judgeOverlap(d)
		b.warnOfRepairs(d)
	case b.record == nil, p.code == NewerRecord, d.os && p.code != Unreadable && p.code != InUse:
		b.refuseDisk(d, p)
	default: // one bad disk must not keep the pool away
		b.skip(d, p.text)
	}
}

func (b *builder) problemOf(d *disk) (problem, bool) {
	if p, found := b.unusable(d); found {
		return p, true
	}
	return b.occupied(d)
}

func (d *disk) handle() string { return word(cmp.Or(d.ID(), d.Name)) }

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
		return problem{Unreadable, "it cannot be read: " + d.Unreadable, `check it with "storagectl preflight", or ` + d.excludeHint()}, true
	case d.ID() == "":
		return problem{Identity, "it has neither a WWN nor a serial, so it could not be found again", "give it a serial, or " + d.excludeHint()}, true
	case len(twins) > 0 && (!ownRecord || twins[0].recorded):
		return problem{Identity, fmt.Sprintf("it shares its identity with a different disk, %s", twins[0].Name), "leave one of them out with --exclude and its serial"}, true
	case d.RecordState == disks.RecordNewer:
		return problem{NewerRecord, "its layout record was written by a newer storagectl", "run that release, or a later one"}, true
	case d.Record != nil && b.otherCluster(d.Record):
		return problem{OtherCluster, fmt.Sprintf("it belongs to the cluster %q, not to %q", d.Record.Cluster, b.policy.Cluster), "check --cluster; else " + b.wipeHint(d)}, true
	case d.Record != nil && !ownRecord && b.retired(d.Disk):
		return problem{Foreign, "it was replaced, and still holds its old data", b.wipeHint(d)}, true
	case d.Record != nil && !ownRecord:
		return problem{OtherCluster, "it carries the layout record of another machine or disk", b.wipeHint(d)}, true
	case d.RecordState == disks.RecordDamaged && !d.recorded && len(d.ours) == 0:
		return problem{Unreadable, "both copies of its layout record are damaged", d.recoverHint() + "; else " + b.wipeHint(d)}, true
	case d.Table == disks.BrokenTable && (!ownRecord || d.os && b.plan.OSInstalled):
		return problem{Unreadable, d.TableDamage, d.recoverHint() + "; else " + b.wipeHint(d)}, true
	case d.ReadOnly:
		return problem{InUse, "it is read-only", `check it with "storagectl preflight", or ` + d.excludeHint()}, true
	case slices.ContainsFunc(d.ours, func(p Partition) bool { return p.End() > d.SizeBytes }):
		return problem{NoRoom, "it is too small for the partitions that it should hold", d.excludeHint()}, true
	}
	return problem{}, false
}

func (d *disk) recoverHint() string {
	return fmt.Sprintf(`"storagectl recover --disk %s" puts back the entries of ZFS and Ceph data`, d.handle())
}

// occupied finds what a disk holds that is neither ours nor the OS's.
func (b *builder) occupied(d *disk) (problem, bool) {
	foreign := d.others
	isOS := d.os && (b.plan.OSInstalled || d.looksLikeOS())
	if isOS {
		own := d.osPartitions(d.Root)
		foreign = where(foreign, func(p disks.Partition) bool {
			return !slices.ContainsFunc(own, func(o disks.Partition) bool { return o.Number == p.Number })
		})
		if !b.plan.OSInstalled && (len(own) > 0 || d.Root) {
			d.destroys = append(d.destroys, fmt.Sprintf("the installed OS (%s, %s)", text.Count(len(own), "partition"), size(d.installedEnd())))
		}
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
		known := slices.ContainsFunc(d.ours, func(o Partition) bool { return o.Extent == p.Extent && o.Number == p.Number })
		if !known && (b.plan.OSInstalled || !d.os) {
			return problem{InUse, fmt.Sprintf("the kernel still has a partition %d that is not in its table", p.Number), "reboot, or have the table read again with partprobe"}, true
		}
	}
	return problem{}, false
}

func (b *builder) describeForeign(d *disk, p disks.Partition) string {
	what := fmt.Sprintf("partition %d (%s) is neither ours nor the OS's", p.Number, p.Extent.Describe())
	if !d.os && d.looksLikeOS() {
		what = "it holds an OS but is no OS disk in this plan: " + what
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
			p.hint = d.recoverHint() + "; else " + p.hint
		}
	}
	if d.InUse() {
		p.text += "; it is in use: " + d.Describe()
	}
	return p
}

// judgeOverlap sets aside the partitions of ours that the OS has overwritten, or will.
func (b *builder) judgeOverlap(d *disk) {
	if !d.os {
		return
	}
	var account, intact []string
	present := d.installedEnd()
	d.ours = where(d.ours, func(p Partition) bool {
		name := fmt.Sprintf("%s partition %d (%s)", RoleName(p.Role), p.Number, p.Describe())
		end, verb := present, "has overwritten"
		if p.StartBytes >= present || p.Action == Keep {
			end, verb = d.osEnd, "would overwrite"
		}
		if p.StartBytes >= end || p.Action == Keep && b.plan.OSInstalled {
			intact = append(intact, name)
			return true
		}
		part := "all"
		if end < p.End() {
			part = "the first " + size(end-p.StartBytes)
		}
		d.damaged = append(d.damaged, p.Carved)
		if verb == "would overwrite" {
			d.destroys = append(d.destroys, name)
		}
		account = append(account, fmt.Sprintf("an OS that ends at %s %s %s of %s", size(end), verb, part, name))
		return false
	})
	if len(account) == 0 {
		return
	}
	report := fmt.Sprintf("damaged: %s; intact: %s", strings.Join(account, ", and "), cmp.Or(strings.Join(intact, " and "), "nothing"))
	if b.policy.DiscardDamaged {
		b.warnf("%s: discarding what is %s", d, report)
		return
	}
	hint := "restore from a backup what is damaged; --discard-damaged gives it up and goes on with what is intact"
	if d.damaged[0].StartBytes >= present {
		hint = fmt.Sprintf("keep --os-size at %d or below; --discard-damaged accepts the loss", (d.damaged[0].StartBytes-(d.osEnd-int64(b.policy.OSSize)))/disks.GiB)
	}
	b.refuseDisk(d, problem{OSOverlap, report, hint})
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
		b.warnf("%s: %s; \"plan execute\" mends it", d, d.TableDamage)
	}
	if d.RecordState == disks.RecordOneCopy || d.RecordState == disks.RecordDamaged {
		b.warnf("%s: a copy of its layout record is damaged or behind; \"plan execute\" mends it", d)
	}
	for _, p := range d.ours {
		if d.os && p.End() == d.SizeBytes && !b.plan.OSInstalled {
			b.warnf("%s: partition %d runs to the disk's last sector, and installimage zeroes the last 33", d, p.Number)
		}
	}
}
