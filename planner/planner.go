// Package planner divides a node's disks among the OS mirror, ZFS and Ceph.
//
// Start with [Build]. It does no I/O, and neither the order nor the kernel names of the disks decide
// anything, so a laptop, a rescue system and a node at first boot reach one [Plan].
package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

// Build plans m. Whatever stands in the way is among the plan's refusals.
func Build(m disks.Machine, policy Policy) Plan { return newBuilder(m, policy).build() }

func (b *builder) build() Plan {
	b.survey()
	b.repairMirror()
	b.allocate()
	return b.conclude()
}

// survey judges what is on the disks.
func (b *builder) survey() {
	b.findLayout()
	b.chooseOS()
	for _, d := range b.all {
		d.orphans = d.findOrphans()
	}
	if !b.plan.OSInstalled {
		b.plan.Destroys = b.installDestroys()
	}
	for _, d := range b.disks {
		b.judge(d)
	}
	if !b.plan.OSInstalled {
		b.guardInstall()
	}
	b.judgePool()
}

// conclude checks and numbers the new partitions.
func (b *builder) conclude() Plan {
	for _, d := range b.usable() {
		b.checkCreated(d)
		b.number(d)
		b.warnOfUnknownData(d)
	}
	b.noteDifferences()
	b.warnOfMonitorStore()
	return b.finish()
}

type builder struct {
	machine disks.Machine
	policy  Policy
	plan    Plan
	// all are the machine's disks in order of ID, and disks those of them that are not excluded.
	all, disks []*disk
	byID       map[string][]*disk
	// record is this machine's newest record, or nil.
	record *disks.Record
	// missing are its members that are absent or unusable.
	missing []disks.Member
	// poolGUID is the GUID of the existing pool; poolDiscarded means that the recorded one was discarded.
	poolGUID      string
	poolDiscarded bool
}

// disk is a disk and what has been decided about it so far.
type disk struct {
	disks.Disk
	member   disks.Member
	recorded bool // the record lists it
	os       bool
	skipped  bool
	excluded bool
	joining  bool // its ZFS partition is not in the pool yet

	// ours are the partitions to keep, restore or create; others are all other entries that hold anything.
	ours    []Partition
	others  []disks.Partition
	damaged []disks.Carved
	// found is ours as it was before anything was judged; orphans are what [disk.findOrphans] returns.
	found, orphans []Partition

	table    disks.TableKind
	osEnd    int64
	destroys []string
	reasons  []string
}

func newBuilder(m disks.Machine, policy Policy) *builder {
	m = m.Merged()
	b := &builder{machine: m, policy: policy, byID: map[string][]*disk{}, plan: Plan{
		APIVersion: APIVersion, Kind: "Plan", OSDisks: []string{}, Disks: []Disk{},
		Skipped: m.Skipped, Refusals: []Refusal{}, Warnings: append([]string{}, m.Notes...),
	}}
	b.plan.OSInstalled = m.Azure || !policy.Reimage && slices.ContainsFunc(m.Disks, func(d disks.Disk) bool { return d.Root })
	for _, found := range m.Disks {
		d := &disk{Disk: found}
		b.all = append(b.all, d)
		if slices.ContainsFunc(policy.Exclude, d.Is) {
			b.exclude(d, "excluded by --exclude")
		} else {
			b.add(d)
		}
	}
	return b
}

func (b *builder) add(d *disk) {
	id := disks.FoldID(d.ID())
	b.disks, b.byID[id] = append(b.disks, d), append(b.byID[id], d)
}

func (b *builder) usable() []*disk { return where(b.disks, func(d *disk) bool { return !d.skipped }) }

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

func find[T any](all []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i], true
	}
	return item, false
}

func (b *builder) warnf(format string, args ...any) {
	b.plan.Warnings = append(b.plan.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) refuse(r Refusal) { b.plan.Refusals = append(b.plan.Refusals, r) }

func (b *builder) refusePlan(code RefusalCode, message, hint string) {
	b.refuse(Refusal{Code: code, Message: message, Hint: hint})
}

// skip takes a disk out of the plan, with a warning.
func (b *builder) skip(d *disk, reason string) {
	d.skipped, d.ours = true, nil
	b.plan.Skipped = append(b.plan.Skipped, disks.Skipped{Name: d.Name, Reason: reason})
	b.warnf("%s is left alone: %s", d, reason)
	if d.recorded {
		b.missing = append(b.missing, d.member)
	}
}

// problem is what is wrong with one disk.
type problem struct {
	code       RefusalCode
	text, hint string
}

func (p problem) err(d *disk) error { return fault.Refusef("%s: %s", d, p.text).Hintf("%s", p.hint) }

func (b *builder) refuseDisk(d *disk, p problem) {
	b.refuse(Refusal{Code: p.code, Disk: d.ID(), Message: fmt.Sprintf("%s: %s", d, p.text), Hint: p.hint})
}

func (d *disk) explainf(format string, args ...any) {
	d.reasons = append(d.reasons, fmt.Sprintf(format, args...))
}

func (d *disk) planned() Disk {
	slices.SortFunc(d.ours, func(a, b Partition) int { return a.Number - b.Number })
	return Disk{
		ID: d.ID(), Name: d.Name, WWN: d.WWN, Serial: d.Serial, Model: d.Model, Type: d.Type, SizeBytes: d.SizeBytes,
		Table: d.table, OSBytes: d.osEnd, Partitions: append([]Partition{}, d.ours...),
		Damaged: d.damaged, Destroys: d.destroys, Reasons: d.reasons,
	}
}

func (b *builder) finish() Plan {
	p := b.plan
	slices.SortFunc(p.OSDisks, compareIDs)
	for _, d := range b.usable() {
		p.Disks = append(p.Disks, d.planned())
	}
	for _, m := range b.missing {
		p.Missing = append(p.Missing, m.ID())
	}
	slices.SortFunc(p.Missing, compareIDs)
	p.Digest = p.digest()
	p.Record = b.nextRecord(p.Digest)
	if p.Record != nil {
		p.Cluster = p.Record.Cluster
		p.Warnings = append(p.Warnings, b.unrecordedExclusions(p.Record)...)
	}
	return p
}
