package planner

import (
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// This file decides which disks a plan is about, and which of their layout records is this machine's.

// ownRecord returns the newest record of this machine's layout, or nil. Disks may have been moved in
// from another machine, so a majority decides nothing; ambiguous is set if nothing else decides.
func (b *builder) ownRecord() (own *disks.Record, ambiguous bool) {
	var records []*disks.Record
	for _, d := range b.disks {
		if _, listed := d.Record.MemberFor(d.Disk); !listed || b.otherCluster(d.Record) {
			continue
		}
		i := slices.IndexFunc(records, func(r *disks.Record) bool { return r.Layout == d.Record.Layout })
		if i < 0 {
			records = append(records, d.Record)
		} else if d.Record.Generation > records[i].Generation {
			records[i] = d.Record
		}
	}
	all := records
	for _, tells := range []func(*disk, disks.Member) bool{
		func(d *disk, m disks.Member) bool { return m.OS && d.Root },
		func(d *disk, m disks.Member) bool { return m.OS && slices.ContainsFunc(b.policy.OSDisks, d.Is) },
		func(d *disk, _ disks.Member) bool {
			return !slices.ContainsFunc(all, func(r *disks.Record) bool { return r.Excludes(d.Disk) })
		},
		isOSMember,
	} {
		if kept := where(records, func(r *disks.Record) bool { return b.hasMember(r, tells) }); len(kept) > 0 {
			records = kept
		}
	}
	if len(records) != 1 || b.isMovedIn(records[0]) {
		return nil, len(records) > 1
	}
	return records[0], false
}

func isOSMember(_ *disk, m disks.Member) bool { return m.OS }

// hasMember reports whether any disk of r that is here passes the test.
func (b *builder) hasMember(r *disks.Record, test func(*disk, disks.Member) bool) bool {
	return slices.ContainsFunc(b.all, func(d *disk) bool {
		m, listed := r.MemberFor(d.Disk)
		return listed && (d.Record == nil || d.Record.Layout == r.Layout) && test(d, m)
	})
}

// isMovedIn reports whether r came without its OS disks into a machine whose own have an adopted layout.
func (b *builder) isMovedIn(r *disks.Record) bool {
	return !b.hasMember(r, isOSMember) && slices.ContainsFunc(b.disks, func(d *disk) bool {
		if _, listed := r.MemberFor(d.Disk); listed || d.Record != nil {
			return false
		}
		ours, _ := b.adopt(d)
		return len(ours) > 0 && (&disk{Disk: d.Disk, others: d.Partitions}).looksLikeOS()
	})
}

// applyExclusions takes out of the plan what an earlier run excluded, and on Azure what others attached.
func (b *builder) applyExclusions() {
	open := b.disks
	b.disks, b.byID = nil, map[string][]*disk{}
	for _, d := range open {
		_, member := b.record.MemberFor(d.Disk)
		switch {
		case slices.ContainsFunc(b.policy.Include, d.Is):
			b.add(d)
		case b.record.Excludes(d.Disk):
			b.exclude(d, "excluded by an earlier run, until --include names it")
		case b.machine.Azure && !member && (b.record != nil || len(b.policy.Include) > 0):
			b.exclude(d, "attached by someone else, and left alone unless --include names it")
		default:
			b.add(d)
		}
	}
}

func (b *builder) checkNamed(flag string, ids []string) {
	for _, id := range ids {
		if len(b.machine.Find(id)) == 0 {
			b.unknownDisk(flag, id)
		}
	}
}

func (b *builder) exclude(d *disk, reason string) {
	d.excluded = true
	b.plan.Skipped = append(b.plan.Skipped, disks.Skipped{Name: d.Name, Reason: reason})
}

// exclusions returns the disks that stay excluded after this run, whether or not they are here.
func (b *builder) exclusions() []disks.Member {
	var earlier, named []disks.Member
	for _, d := range b.all {
		if d.ID() != "" && slices.ContainsFunc(b.policy.Exclude, d.Is) {
			named = append(named, memberOf(d.Disk))
		}
	}
	if b.record != nil {
		earlier = b.record.Excluded
		for _, m := range b.record.Members {
			if slices.ContainsFunc(b.policy.Exclude, m.Is) && !slices.ContainsFunc(b.machine.Disks, m.Matches) {
				named = append(named, memberOf(identityOf(m)))
			}
		}
	}
	var next disks.Record
	for _, m := range slices.Concat(earlier, named) {
		one := disks.Record{Excluded: []disks.Member{m}}
		lifted := slices.ContainsFunc(b.policy.Include, func(id string) bool {
			return m.Is(id) || slices.ContainsFunc(b.machine.Find(id), one.Excludes)
		})
		if (!lifted || slices.ContainsFunc(b.policy.Exclude, m.Is)) && !next.Excludes(identityOf(m)) {
			next.Excluded = append(next.Excluded, m)
		}
	}
	return next.Excluded
}

func memberOf(d disks.Disk) disks.Member {
	return disks.Member{WWN: d.WWN, Serial: d.Serial, LUN: d.LUN, SizeBytes: d.SizeBytes}
}

func identityOf(m disks.Member) disks.Disk {
	return disks.Disk{WWN: m.WWN, Serial: m.Serial, LUN: m.LUN, SizeBytes: m.SizeBytes}
}

// unrecordedExclusions warns if no disk has room for the record, as on an adopted node.
func (b *builder) unrecordedExclusions(r *disks.Record) []string {
	if len(r.Excluded) == 0 || slices.ContainsFunc(b.usable(), func(d *disk) bool {
		m, listed := r.MemberFor(d.Disk)
		return listed && d.HasRoomForRecord(m.Partitions)
	}) {
		return nil
	}
	return []string{"no disk has room for a layout record, so --exclude applies to this run only; pass it every time"}
}
