package planner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

// findLayout works out what is ours already: by the record, else by the entries, else by the labels.
func (b *builder) findLayout() {
	record, ambiguous := b.ownRecord()
	b.record = record
	if ambiguous {
		b.refusePlan(OtherCluster, "the disks carry the layout records of several machines, "+
			"and nothing shows which of them this one is",
			"name this machine's own OS disks with --os-disk, or leave the other machine's disks out with --exclude")
	}
	b.applyExclusions()
	for _, d := range b.all {
		if member, ok := b.record.MemberFor(d.Disk); ok && !b.isTwin(d, member) {
			d.member, d.recorded = member, true
			d.ours = recordedPartitions(d)
		} else if d.Record == nil {
			var ambiguity *problem
			d.ours, ambiguity = b.adopt(d)
			if ambiguity != nil && !d.excluded {
				b.refuseDisk(d, *ambiguity)
			}
		}
		d.found = d.ours
		d.others = where(d.Partitions, func(p disks.Partition) bool {
			return !p.IsExtended() && !isFiller(p) &&
				!slices.ContainsFunc(d.ours,
					func(o Partition) bool { return o.Action == Keep && o.Extent == p.Extent || o.Extends(p) })
		})
	}
	b.findMissing()
	b.checkNamed("--exclude", b.policy.Exclude)
	b.checkNamed("--include", b.policy.Include)
}

func (b *builder) findMissing() {
	if b.record == nil {
		return
	}
	excluded := disks.Record{Excluded: b.exclusions()}
	for _, m := range b.record.Members {
		present := slices.ContainsFunc(b.all, func(d *disk) bool { return d.is(m) && (d.excluded || slices.Contains(b.disks, d)) })
		if !present && !excluded.Excludes(identityOf(m)) {
			b.missing = append(b.missing, m)
			b.warnf("the recorded disk %s is missing; after a swap, run \"storagectl replace --old %s --new ID\"",
				m.ID(), text.ShellQuote(m.ID()))
		}
	}
}

// is reports whether d was found to be that member of the record.
func (d *disk) is(m disks.Member) bool { return d.recorded && d.member.ID() == m.ID() }

// unknownDisk refuses, since a mistyped exclusion protects nothing. Once there is data to bring back, a
// disk that has since died must not stand in the way.
func (b *builder) unknownDisk(flag, id string) {
	named := func(m disks.Member) bool { return m.Is(id) }
	if b.record != nil && slices.ContainsFunc(slices.Concat(b.record.Members, b.record.Excluded), named) {
		return
	}
	if b.hasLayout() {
		b.warnf("%s %s names no disk of this machine", flag, id)
		return
	}
	b.refusePlan(UnknownDisk, fmt.Sprintf("%s %s names no disk of this machine", flag, id),
		`give a WWN or a serial as "storagectl inventory" shows it; kernel names change between boots`)
}

func (b *builder) hasLayout() bool {
	return b.record != nil || slices.ContainsFunc(b.disks, func(d *disk) bool {
		return slices.ContainsFunc(d.ours, func(p Partition) bool { return p.Action != Create })
	})
}

// hasGap reports whether the layout lacks a disk.
func (b *builder) hasGap() bool {
	return b.plan.Pool != nil && b.plan.Pool.Degraded || len(b.missing) > 0
}

// isTwin reports whether d only shares its WWN with the member, which is another disk that is present.
func (b *builder) isTwin(d *disk, m disks.Member) bool {
	return !disks.SameID(d.Serial, m.Serial) && slices.ContainsFunc(b.machine.Disks, func(o disks.Disk) bool {
		return m.Matches(o) && disks.SameID(o.Serial, m.Serial)
	})
}

// retired reports whether d was replaced.
func (b *builder) retired(d disks.Disk) bool {
	_, member := b.record.MemberFor(d)
	return b.record != nil && !member && slices.ContainsFunc(b.record.Retired, d.Is)
}

func (b *builder) otherCluster(r *disks.Record) bool {
	return r.Cluster != "" && b.policy.Cluster != "" && !strings.EqualFold(r.Cluster, b.policy.Cluster)
}

func recordedPartitions(d *disk) []Partition {
	var ours []Partition
	for _, c := range d.member.Partitions {
		p := Partition{Carved: c, Action: Restore}
		if entry, ok := entryAt(d.Disk, c.Extent); ok {
			p.Action, p.Number = Keep, entry.Number
		}
		ours = append(ours, p)
	}
	return ours
}

func entryAt(d disks.Disk, e disks.Extent) (disks.Partition, bool) {
	return find(d.Partitions, func(p disks.Partition) bool { return p.Extent == e && !p.IsExtended() })
}

// Contents returns the signatures in an extent of d, whether or not it has an entry.
func Contents(d disks.Disk, e disks.Extent) []disks.Signature {
	if entry, ok := entryAt(d, e); ok {
		return entry.Signatures
	}
	for _, entry := range d.Partitions {
		if _, inPool := poolLabel(entry.Signatures); inPool && entry.StartBytes == e.StartBytes && entry.SizeBytes < e.SizeBytes {
			return entry.Signatures // which is about to be extended
		}
	}
	return where(d.Remnants, func(s disks.Signature) bool { return e.Contains(s.OffsetBytes) })
}

func compareIDs(a, b string) int { return strings.Compare(disks.FoldID(a), disks.FoldID(b)) }

// nextRecord returns the record with the plan applied. The caller advances its generation and stage.
func (b *builder) nextRecord(digest string) *disks.Record {
	r := disks.Record{Layout: fmt.Sprintf("%.8x", sha256.Sum256([]byte(digest+b.policy.Cluster)))}
	if b.record != nil {
		r = *b.record
	}
	r.Cluster = cmp.Or(r.Cluster, b.policy.Cluster)
	r.Members, r.Retired = slices.Clone(r.Members), slices.Clone(r.Retired)
	r.Excluded = b.exclusions()
	if b.poolDiscarded { // an absent disk stays a member, for its Ceph partition and for "replace"
		r.PoolGUID = ""
	}
	if b.plan.Pool != nil {
		r.Striped = b.plan.Pool.Striped
		if b.record == nil {
			r.PoolGUID = b.poolGUID
		}
	}
	carved := false
	for _, d := range b.usable() {
		// While a disk is missing, one that the OS was installed on in its place waits for "replace".
		if !d.recorded && len(d.ours) == 0 && (!d.os || b.hasGap()) {
			continue
		}
		carved = carved || len(d.ours) > 0
		r.Members = append(slices.DeleteFunc(r.Members, d.is), d.nextMember())
	}
	if b.record == nil && !carved {
		return nil
	}
	slices.SortFunc(r.Members, func(a, b disks.Member) int { return compareIDs(a.ID(), b.ID()) })
	return &r
}

func (d *disk) nextMember() disks.Member {
	m := d.member
	if !d.recorded {
		m = disks.Member{WWN: d.WWN, Serial: d.Serial, LUN: d.LUN}
	}
	m.WWN = cmp.Or(d.WWN, m.WWN)
	m.SizeBytes, m.OS, m.Partitions, m.Discarded = d.SizeBytes, d.os, nil, d.discarded()
	m.Joining = d.joining
	for _, p := range d.ours {
		m.Partitions = append(m.Partitions, p.Carved)
	}
	return m
}

func (d *disk) discarded() []disks.Extent {
	extents := slices.Clone(d.member.Discarded)
	for _, c := range d.damaged {
		if !slices.Contains(extents, c.Extent) {
			extents = append(extents, c.Extent)
		}
	}
	return extents
}
