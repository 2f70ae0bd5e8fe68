package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

const (
	// installimageHead is what installimage puts before the volume group on GPT; on MBR it is 1 MiB less.
	installimageHead = 1538 * disks.MiB
	// installimageGPTFrom is the size of the smallest OS disk from which a BIOS machine gets GPT.
	installimageGPTFrom = 2096128 * disks.MiB
	// osHead is the room that a plan leaves for that, so that it holds for each of its layouts.
	osHead = 2 * disks.GiB
)

// chooseOS marks the OS disks, and settles each disk's table and the end of its OS.
func (b *builder) chooseOS() {
	ids, reason := b.givenOSDisks()
	if len(ids) == 1 && !b.plan.OSInstalled && (b.record == nil && !b.policy.NoMirror ||
		slices.ContainsFunc(b.missing, func(m disks.Member) bool { return m.OS })) {
		ids = b.withSubstitute(ids[0])
	}
	if len(ids) > 0 {
		b.checkPins(ids)
	} else if !b.machine.Azure {
		ids, reason = b.pickOSDisks()
	}
	b.plan.OSDisks = append(b.plan.OSDisks, ids...)

	for _, d := range b.all {
		d.os = slices.Contains(ids, d.ID()) && (d.ID() != "" || d.Root) &&
			(!d.excluded || !b.plan.OSInstalled && (d.Root || d.member.OS))
	}
	b.checkOneDrive("the OS", where(b.disks, func(d *disk) bool { return d.os }))
	osTable := b.osTable()
	for _, d := range b.all {
		d.table = disks.GPT
		if d.Table == disks.MBR {
			d.table = disks.MBR
		}
		if d.os {
			d.explainf("OS: %s", reason)
			b.placeOS(d, osTable)
		}
	}
}

// osTable returns the kind of table that the OS has, or that installimage will give it.
func (b *builder) osTable() disks.TableKind {
	for _, d := range b.all {
		running := b.plan.OSInstalled && d.Root && d.Table == disks.MBR
		if running || !b.plan.OSInstalled && d.os && b.machine.Firmware == disks.BIOS && d.SizeBytes < installimageGPTFrom {
			return disks.MBR
		}
	}
	return disks.GPT
}

func (b *builder) placeOS(d *disk, table disks.TableKind) {
	if d.SectorSize != 512 {
		b.warnf("%s has %d-byte sectors, which installimage does not support for an OS disk", d, d.SectorSize)
	}
	if b.plan.OSInstalled {
		d.osEnd = d.installedEnd()
		if d.Table == disks.NoTable { // a mirror half that is being replaced
			d.table = table
		}
		return
	}
	if d.WWN == "" {
		b.warnf("%s has no WWN, so no rootDeviceHints can name it", d)
	}
	d.table, d.osEnd = table, installimageHead+int64(b.policy.OSSize)
	if table == disks.MBR {
		d.osEnd -= disks.MiB
	}
}

// givenOSDisks returns the OS disks that the machine itself shows.
func (b *builder) givenOSDisks() (ids []string, reason string) {
	var running, recorded, adopted []string
	for _, d := range b.machine.Disks {
		if d.Root && b.plan.OSInstalled && !b.retired(d) {
			running = append(running, d.ID())
		}
		if m, ok := b.record.MemberFor(d); ok && m.OS {
			recorded = append(recorded, d.ID())
		}
	}
	for _, d := range b.disks {
		erased := slices.ContainsFunc(d.ours, func(p Partition) bool { return p.Action == Restore })
		if b.record == nil && b.hasLayout() && (erased || d.looksLikeOS()) {
			adopted = append(adopted, d.ID())
		}
	}
	switch {
	case len(running) > 0 && !slices.ContainsFunc(running, func(id string) bool { return !slices.Contains(recorded, id) }):
		return recorded, "holds the running root" // a half that has dropped out of the mirror still belongs to it
	case len(running) > 0:
		if len(running) == 1 && !b.policy.NoMirror && !b.hasLayout() {
			b.refuse(Refusal{
				Code: NoRoom, Disk: running[0], Message: fmt.Sprintf("the running OS is on one disk only, %s",
					cmp.Or(running[0], "which has no ID")),
				Hint: "repair or install the OS mirror, or pass --no-mirror to accept a single disk",
			})
		}
		return running, "holds the running root"
	case len(recorded) > 0:
		return recorded, "the layout record says so"
	}
	return adopted, "the existing layout shows it"
}

// withSubstitute gives an OS mirror that has lost a half the pinned or the best matching disk without data of ours.
func (b *builder) withSubstitute(id string) []string {
	survivors := where(b.disks, func(d *disk) bool { return d.ID() == id })
	free := ranked(where(b.disks, func(d *disk) bool {
		return !d.recorded && len(d.ours) == 0 && d.ID() != id &&
			d.SizeBytes >= b.osNeeds() && !slices.ContainsFunc(survivors, d.sameDrive)
	}), b.policy.OSOn)
	if pinned := where(free, func(d *disk) bool { return slices.ContainsFunc(b.policy.OSDisks, d.Is) }); len(pinned) > 0 {
		free = pinned
	}
	if len(survivors) == 0 || len(free) == 0 {
		b.warnf("only one disk of the OS mirror is left, %s", id)
		return []string{id}
	}
	substitute := partner(survivors[0], free)[1]
	b.warnf(`%s takes the place of a missing OS disk; `+
		`once the OS is installed, run "storagectl replace" to give it that disk's partitions`,
		substitute)
	return []string{id, substitute.ID()}
}

// osNeeds is the size of the smallest disk that the OS fits on.
func (b *builder) osNeeds() int64 { return osHead + int64(b.policy.OSSize) + tailBytes }

func (b *builder) checkPins(ids []string) {
	for _, pin := range b.policy.OSDisks {
		found := b.machine.Find(pin)
		if len(found) == 0 {
			b.unknownDisk("--os-disk", pin)
		} else if !slices.Contains(ids, found[0].ID()) {
			b.refuse(Refusal{
				Code: OSDisksChanged, Disk: found[0].ID(),
				Message: fmt.Sprintf("--os-disk %s disagrees with the disks, where the OS is on %s", pin, strings.Join(ids, " and ")),
				Hint:    "drop --os-disk, or pin those disks; moving the OS would overwrite data",
			})
		}
	}
}

func (b *builder) pickOSDisks() (ids []string, reason string) {
	need := b.osNeeds()
	var pinned []*disk
	for _, pin := range b.policy.OSDisks {
		switch found := where(b.disks, func(d *disk) bool { return d.Is(pin) }); {
		case len(found) == 0 && len(b.machine.Find(pin)) == 0:
			b.unknownDisk("--os-disk", pin)
		case len(found) != 1:
			b.refusePlan(UnknownDisk, fmt.Sprintf("--os-disk %s names an excluded disk, or several disks", pin),
				"pin one disk that is in the plan, by its serial")
		case !slices.Contains(pinned, found[0]):
			pinned = append(pinned, found[0])
		}
	}
	for _, d := range pinned {
		if d.SizeBytes < need {
			b.refuseDisk(d, problem{NoRoom, fmt.Sprintf("it is too small for the OS: it has %s and needs %s",
				size(d.SizeBytes), size(need)), "pin a larger disk, or lower --os-size"})
		}
	}
	chosen, reason := pinned, "pinned by --os-disk"
	if len(pinned) == 0 || len(pinned) == 1 && !b.policy.NoMirror {
		// Beyond the layout's own disks, a disk with data of ours on it is never a candidate.
		fitting := ranked(where(b.disks, func(d *disk) bool { return d.SizeBytes >= need && len(d.ours) == 0 }), b.policy.OSOn)
		chosen, reason = pair(fitting), fmt.Sprintf("%s type with two disks that fit", cmp.Or(b.policy.OSOn, Slowest))
		if len(pinned) == 1 {
			chosen, reason = partner(pinned[0], fitting), "pinned by --os-disk, or the best match for that disk"
		}
		reason = b.checkMirror("the OS", chosen, reason, Refusal{
			Message: fmt.Sprintf("the OS needs two disks of at least %s, and %s", size(need),
				b.describeRoom(func(d *disk) int64 { return d.SizeBytes }, need)),
			Hint: "lower --os-size, or pass --no-mirror to accept a single disk",
		})
	}
	for _, d := range chosen {
		ids = append(ids, d.ID())
	}
	return ids, reason
}

// osPartitions returns the entries that belong to the OS that is on d now.
func (d *disk) osPartitions(running bool) []disks.Partition {
	entries := slices.SortedFunc(slices.Values(d.others),
		func(a, b disks.Partition) int { return cmp.Compare(a.StartBytes, b.StartBytes) })
	// The OS ends with its last mounted partition, or with the last RAID or LVM one in an unbroken row.
	var end, rowEnd, plainEnd int64
	plain := 0
	for _, p := range entries {
		if p.System {
			end = p.End()
		}
		if holdsData(p) || rowEnd > 0 && p.StartBytes > max(rowEnd, end)+2*disks.MiB {
			continue
		}
		rowEnd = p.End()
		if isRAID(p) || p.Type.Purpose() == disks.LVMVolume {
			end = max(end, p.End())
		}
		if p.Type.Purpose() != disks.BIOSBoot {
			plain++
		}
		if plain <= 3 || !running {
			plainEnd = p.End()
		}
	}
	end = cmp.Or(end, plainEnd)
	return where(entries, func(p disks.Partition) bool {
		return p.System || bootsOS(p) || p.End() <= end && !holdsData(p)
	})
}

func holds(p disks.Partition, kind disks.SignatureKind) bool {
	_, found := disks.FirstOf(p.Signatures, kind)
	return found
}

func bootsOS(p disks.Partition) bool {
	purpose := p.Type.Purpose()
	return holds(p, disks.Swap) || purpose == disks.ESP || purpose == disks.BIOSBoot || purpose == disks.SwapSpace
}

func isRAID(p disks.Partition) bool {
	return holds(p, disks.MD) || p.Type.Purpose() == disks.RAIDMember
}

func holdsData(p disks.Partition) bool {
	return (holds(p, disks.ZFS) || holds(p, disks.BlueStore)) && !isRAID(p)
}

// looksLikeOS distinguishes an installed system from a data disk with a partition or two.
func (d *disk) looksLikeOS() bool {
	return d.Root || len(where(d.others, isRAID)) >= 2 || slices.ContainsFunc(d.others, bootsOS)
}

// installedEnd returns where the OS that is on d now ends.
func (d *disk) installedEnd() int64 {
	if d.Root && d.UsedWhole() {
		return d.SizeBytes
	}
	var end int64
	for _, p := range d.osPartitions(d.Root) {
		end = max(end, p.End())
	}
	return end
}
