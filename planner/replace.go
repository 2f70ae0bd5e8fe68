package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	// rookMinBytes is the smallest partition that Rook makes an OSD of.
	rookMinBytes  = 5 * disks.GiB
	bootCodeBytes = 440
)

// Replacement is how a new disk takes the place of an old one.
type Replacement struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Old is the ID of the disk that goes.
	Old string `json:"old"`
	New Disk   `json:"new"`
	// Source is the ID of the surviving OS disk, whose OSPartitions the new disk gets too.
	Source       string            `json:"source,omitempty"`
	OSPartitions []disks.Partition `json:"osPartitions,omitempty"`
	// Copies are the parts of the source that hold the boot loader and that no md array mirrors.
	Copies []disks.Extent `json:"copies,omitempty"`
	// PoolDevice is the GUID of the pool's device that the new ZFS partition replaces, if one is to be.
	PoolDevice string `json:"poolDevice,omitempty"`
	// OSDisks are the IDs for the host's rootDeviceHints from now on.
	OSDisks  []string `json:"osDisks"`
	Warnings []string `json:"warnings"`

	// Record is what the disks should carry afterwards.
	Record *disks.Record `json:"-"`
	// Peers are the kernel's names for the machine's other disks that may be written to.
	Peers []string `json:"-"`
}

// Steps say what is done with the new disk.
func (r Replacement) Steps() (steps []string) {
	if len(r.Copies) > 0 {
		steps = append(steps, "copy the OS's partition entries, the ESP and the boot loader from "+r.Source)
	}
	if r.Source != "" {
		steps = append(steps, "add the new partitions to the md arrays")
	}
	if _, ok := r.New.Partition(disks.RoleZFS); ok {
		steps = append(steps, "rebuild the ZFS mirror on it")
	}
	if _, ok := r.New.Partition(disks.RoleCeph); ok {
		steps = append(steps, "give it a Ceph partition")
	}
	return append(steps, "update the layout record on every disk")
}

// Replace plans the swap of the disk oldID, which may be absent, for newID. Planning it again after all
// or part of it was done gives what is left. The two IDs are the same for a disk that was wiped.
func Replace(m disks.Machine, oldID, newID string) (Replacement, error) {
	return ReplaceLarger(m, oldID, newID, 0)
}

// ReplaceLarger is [Replace] with a ZFS partition of poolSize on the new disk, for [Grow] to use once the other
// half has as much. 0 stands for the old size.
func ReplaceLarger(m disks.Machine, oldID, newID string, poolSize Size) (Replacement, error) {
	target, err := m.Merged().One(newID)
	if err != nil {
		return Replacement{}, err
	}
	policy := DefaultPolicy()
	policy.RestoreOnly = true
	b := newBuilder(m, policy)
	own, _ := b.ownRecord()
	_, begun := own.MemberFor(target)
	if own != nil { // naming a disk here lifts its exclusion
		b.policy.Include = []string{newID, oldID}
	}
	b.disks, b.byID = nil, map[string][]*disk{}
	for _, d := range b.all {
		if d.Name != target.Name && !d.Is(oldID) || d.Name == target.Name && begun {
			b.add(d)
		}
	}
	plan := b.build()
	switch {
	case plan.Err() != nil:
		return Replacement{}, plan.Err()
	case plan.Record == nil:
		return Replacement{}, fault.Refusef("storagectl has not partitioned this machine's other disks").
			Hintf(`run "storagectl plan execute"`)
	case !plan.OSInstalled:
		return Replacement{}, fault.Refusef("the OS is not running from these disks").
			Hintf("replace a disk from the installed OS, or name its mount with --root")
	}
	r := Replacement{APIVersion: APIVersion, Kind: "Replacement", Old: oldID, Record: plan.Record, Warnings: []string{}}
	var d *disk
	if begun {
		d, err = b.resumed(target, oldID)
	} else {
		d, err = b.successor(&r, target, poolSize)
	}
	if err == nil {
		err = b.mirrorOS(&r, d)
	}
	if err != nil {
		return Replacement{}, err
	}
	r.New = d.planned()
	for _, peer := range plan.Disks {
		r.Peers = append(r.Peers, peer.Name)
	}
	for _, member := range r.Record.Members {
		if member.OS {
			r.OSDisks = append(r.OSDisks, member.ID())
		}
	}
	if zfs, ok := withRole(d.ours, disks.RoleZFS); ok && !d.joining {
		r.PoolDevice = b.deviceToReplace(d, zfs, m.Find(oldID))
	}
	return r, nil
}

func (b *builder) resumed(target disks.Disk, oldID string) (*disk, error) {
	if !target.Is(oldID) && !slices.ContainsFunc(b.record.Retired, func(id string) bool { return disks.SameID(id, oldID) }) {
		return nil, fault.Refusef("%s is part of this machine's layout already, and cannot replace another disk", target).
			Hintf(`give the new, blank disk as --new; "storagectl inventory" lists them`)
	}
	d := b.disks[slices.IndexFunc(b.disks, func(d *disk) bool { return d.Name == target.Name })]
	if d.skipped {
		p, _ := b.problemOf(d)
		return nil, p.err(d)
	}
	return d, nil
}

// successor lays the old disk's partitions out on a blank one, and puts it in the record.
func (b *builder) successor(r *Replacement, target disks.Disk, poolSize Size) (*disk, error) {
	old, err := b.predecessor(r.Record, r.Old)
	if err != nil {
		return nil, err
	}
	if err := b.checkOld(r, old); err != nil {
		return nil, err
	}
	d := &disk{Disk: target,
		others: where(target.Partitions, func(p disks.Partition) bool { return !p.IsExtended() }), table: disks.GPT}
	if d.Root { // the OS was installed again after the swap
		d.os, d.table, d.osEnd = true, d.Table, d.installedEnd()
	}
	b.add(d)
	if p, found := b.problemOf(d); found {
		return nil, p.err(d)
	}
	if d.Failing != "" {
		return nil, problem{Unhealthy, "it is not healthy: " + d.Failing, "have it swapped again, or pass --ignore-health"}.err(d)
	}
	for _, o := range b.usable() {
		if _, inPool := old.Partition(disks.RoleZFS); o != d && o.sameDrive(d) &&
			(old.OS && o.os || inPool && o.hasRole(disks.RoleZFS)) {
			return nil, problem{NoRoom, "it cannot be the other half of a mirror: " + describeOneDrive(d, o),
				"give a disk on another drive as --new"}.err(d)
		}
	}
	if warning := d.unknownDataWarning(); warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	if source := b.survivor(d); old.OS && source != nil && !d.Root {
		d.table = source.table
	}
	d.os, d.joining = d.os || old.OS, old.Joining
	if err := b.inherit(r, d, old, poolSize); err != nil {
		return nil, err
	}
	if _, ok := old.Partition(disks.RoleCeph); ok {
		r.Warnings = append(r.Warnings, "the new Ceph partition is empty: purge the old disk's OSD, and Rook will make a new one")
	}
	others := slices.DeleteFunc(r.Record.Members, func(m disks.Member) bool { return m.ID() == old.ID() })
	r.Record.Members = append(others, d.nextMember())
	slices.SortFunc(r.Record.Members, func(a, b disks.Member) int { return compareIDs(a.ID(), b.ID()) })
	r.Record.Retired = append(slices.DeleteFunc(r.Record.Retired, d.Is), old.ID())
	if !disks.SameID(r.Old, old.ID()) { // so that the same command line can finish an interrupted run
		r.Record.Retired = append(r.Record.Retired, r.Old)
	}
	r.Old = old.ID()
	return d, nil
}

// inherit gives d the old disk's partitions where they lay. Ceph gets any extra space.
func (b *builder) inherit(r *Replacement, d *disk, old disks.Member, poolSize Size) error {
	if _, inPool := old.Partition(disks.RoleZFS); !inPool && poolSize != 0 {
		return fault.Inputf("--zfs-pool-size: disk %s is not part of the pool", old.ID()).Hintf("leave the flag out")
	}
	var nextStart int64
	for _, c := range old.Partitions {
		e := disks.Between(max(c.StartBytes, nextStart), d.dataEnd())
		if e.StartBytes < d.osEnd {
			return problem{OSOverlap, fmt.Sprintf("its OS ends at %s, and the old disk's data began at %s",
				size(d.osEnd), size(e.StartBytes)), "install the OS at the size that it had"}.err(d)
		}
		if c.Role == disks.RoleZFS {
			need := b.smallestPoolDevice(c, old)
			switch {
			case e.SizeBytes < max(need, int64(poolSize)):
				return tooSmall(d, "the pool's partition", c.StartBytes+max(need, int64(poolSize))+tailBytes)
			case poolSize > 0 && int64(poolSize) < need:
				return fault.Inputf("--zfs-pool-size %s is less than the %s that the pool uses of each half",
					poolSize, size(need)).Hintf("a pool cannot shrink")
			case poolSize != All:
				e.SizeBytes = min(e.SizeBytes, cmp.Or(int64(poolSize), c.SizeBytes))
			}
			if e.SizeBytes > c.SizeBytes {
				nextStart = e.End() + disks.MiB
			} else if len(old.Partitions) > 1 && d.SizeBytes > old.SizeBytes/10*11 {
				r.Warnings = append(r.Warnings,
					"the new disk is larger, and Ceph gets all the extra space; to grow the pool later, pass --zfs-pool-size now")
			}
		} else if e.SizeBytes < min(rookMinBytes, c.SizeBytes) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s has no room left for a Ceph partition", d))
			continue
		}
		d.create(c.Role, e)
		d.ours[len(d.ours)-1].Number = c.Number
	}
	return nil
}

// checkOld guards against naming a working disk by mistake, since a replaced disk's data is not used again.
func (b *builder) checkOld(r *Replacement, old disks.Member) error {
	present := where(b.machine.Disks, func(d disks.Disk) bool { return old.Matches(d) && d.Unreadable == "" })
	if len(present) == 0 {
		return nil
	}
	if missing := where(b.missing, func(m disks.Member) bool { return m.ID() != old.ID() }); len(missing) > 0 {
		return fault.Refusef("%s is present and readable, while the recorded disk %s is missing", present[0], missing[0].ID()).
			Hintf("replace the missing one first: --old %s", text.ShellQuote(missing[0].ID()))
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf("%s is still present and readable; its data will not be used again", present[0]))
	return nil
}

func tooSmall(d *disk, what string, need int64) error {
	return problem{NoRoom, fmt.Sprintf("it is too small for %s: it has %s and needs %s", what,
		size(d.SizeBytes), size(need)), "ask for a disk at least as large as the old one"}.err(d)
}

// predecessor returns what the old disk held. A node adopted from kubeaid-storagectl has no record of
// that, but its mirrors show what they lack.
func (b *builder) predecessor(r *disks.Record, id string) (disks.Member, error) {
	if member, found := memberNamed(r, id); found {
		if _, inPool := member.Partition(disks.RoleZFS); inPool && r.Striped && r.PoolGUID != "" {
			return disks.Member{}, fault.Refusef("disk %s is part of a pool without redundancy, which nothing can rebuild", id).
				Hintf(`"storagectl plan execute --discard-damaged" discards a pool that has lost all its disks`)
		}
		return member, nil
	}
	halfOS := len(where(r.Members, func(m disks.Member) bool { return m.OS })) == 1
	halfPool := b.plan.Pool != nil && b.plan.Pool.Degraded
	for _, twin := range r.Members {
		_, inPool := twin.Partition(disks.RoleZFS)
		if b.record == nil && (halfOS && twin.OS || !halfOS && halfPool && inPool) {
			twin.WWN, twin.Serial = id, ""
			return twin, nil
		}
	}
	var ids []string
	for _, m := range r.Members {
		ids = append(ids, m.ID())
	}
	return disks.Member{}, fault.Inputf("--old %s is not in this machine's layout, which has %q", id, ids).
		Hintf(`"storagectl verify" names the disk that is missing`)
}

func (b *builder) poolLabels() []disks.Signature {
	var labels []disks.Signature
	for _, d := range b.usable() {
		if label, ok := d.poolLabel(); ok && label.UUID == b.poolGUID && !d.joining {
			labels = append(labels, label)
		}
	}
	return labels
}

// smallestPoolDevice is less than the old partition, because ZFS uses whole metaslabs only.
func (b *builder) smallestPoolDevice(old disks.Carved, of disks.Member) int64 {
	labels := b.poolLabels()
	if len(labels) == 0 || of.Joining {
		return old.SizeBytes / 10 * 9 // its mirror has not been made yet
	}
	if lone := b.loneHalf(of); len(lone) > 0 {
		labels = lone
	}
	if labels[0].MinBytes == 0 {
		return old.SizeBytes
	}
	return min(labels[0].MinBytes, old.SizeBytes)
}

// loneHalf returns the labels of the halves whose other half is absent, those of the size of m's partition first.
// The record does not say which mirror a vanished disk was in.
func (b *builder) loneHalf(m disks.Member) []disks.Signature {
	labels := b.poolLabels()
	absent := absentDevices(labels)
	own, _ := m.Partition(disks.RoleZFS)
	lone := where(labels, func(s disks.Signature) bool {
		return slices.ContainsFunc(s.Members, func(guid string) bool { return slices.Contains(absent, guid) })
	})
	distance := func(s disks.Signature) int64 { return max(s.SizeBytes-own.SizeBytes, own.SizeBytes-s.SizeBytes) }
	slices.SortStableFunc(lone, func(x, y disks.Signature) int { return cmp.Compare(distance(x), distance(y)) })
	return lone
}

func (b *builder) deviceToReplace(d *disk, zfs Partition, old []disks.Disk) string {
	labels := b.poolLabels()
	if own, ok := poolLabel(Contents(d.Disk, zfs.Extent)); ok && own.UUID == b.poolGUID {
		return ""
	}
	absent := absentDevices(labels)
	for _, o := range old { // of several, the one that the old disk says it is
		for _, p := range o.Partitions {
			if label, ok := poolLabel(p.Signatures); ok && slices.Contains(absent, label.Member) {
				return label.Member
			}
		}
	}
	for _, label := range b.loneHalf(d.nextMember()) {
		return label.Members[slices.IndexFunc(label.Members, func(guid string) bool { return slices.Contains(absent, guid) })]
	}
	return ""
}

func (b *builder) survivor(d *disk) *disk {
	other, _ := find(b.disks, func(o *disk) bool { return o != d && o.Root && o.os && !o.skipped })
	return other
}

// mirrorOS gives d the OS partitions of the surviving half, where d is an OS disk. A disk that the
// OS already runs from has its own boot loader, and only joins the arrays that still lack it.
func (b *builder) mirrorOS(r *Replacement, d *disk) error {
	if !d.os || d.Root && b.survivor(d) == nil {
		return nil
	}
	source := b.survivor(d)
	switch {
	case source == nil:
		return fault.Refusef("no other disk holds the running OS, so there is no mirror to rebuild it from").
			Hintf("check --old, or install the OS again")
	case source.SectorSize != d.SectorSize:
		return problem{NoRoom, fmt.Sprintf("it has %d-byte sectors, and the OS mirror has %d-byte ones",
			d.SectorSize, source.SectorSize), "ask for a disk with the same sector size"}.err(d)
	case source.osEnd > d.dataEnd():
		return tooSmall(d, "the OS", source.osEnd+tailBytes)
	}
	r.Source, d.osEnd = source.ID(), source.osEnd
	d.explainf("OS: mirrored from %s", source)
	for _, p := range source.osPartitions(true) {
		if slices.ContainsFunc(d.ours, func(o Partition) bool { return o.Overlap(p.Extent) > 0 }) {
			return problem{OSOverlap, fmt.Sprintf("the OS's partition %d would overlap its recorded partitions", p.Number),
				`run "storagectl plan execute" first`}.err(d)
		}
		r.OSPartitions = append(r.OSPartitions, p)
		switch purpose := p.Type.Purpose(); {
		case holds(p, disks.MD):
		case holds(p, "vfat"), purpose == disks.ESP, purpose == disks.BIOSBoot:
			r.Copies = append(r.Copies, p.Extent)
		case len(p.Signatures) > 0:
			r.Warnings = append(r.Warnings,
				fmt.Sprintf("partition %d of %s holds %s that no md array mirrors; the new one stays empty",
					p.Number, source, p.Signatures[0]))
		}
	}
	if d.table == disks.MBR && len(r.OSPartitions) > 0 { // GRUB's second stage is before the first partition
		r.Copies = append(r.Copies, disks.Between(d.SectorSize, min(r.OSPartitions[0].StartBytes, disks.MiB)))
	}
	r.Copies = append(r.Copies, disks.Extent{SizeBytes: bootCodeBytes})
	if d.Root || slices.ContainsFunc(d.Partitions, func(p disks.Partition) bool { return p.InUse() }) {
		r.Copies = nil
	}
	return nil
}
