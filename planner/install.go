package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
)

// Loss is something that installing the planned OS destroys.
type Loss struct {
	// Disk is the disk's ID, and Name the kernel's name for it.
	Disk string   `json:"disk"`
	Name string   `json:"name"`
	Kind LossKind `json:"kind"`
	What string   `json:"what"`
	// Extent is where it is on the disk.
	disks.Extent
}

// LossKind is how an install destroys something.
type LossKind string

// The kinds of loss.
const (
	// LostOS is the OS that the new one replaces. Every other kind is also a refusal, unless it was discarded.
	LostOS LossKind = "os"
	// LostData is on an OS disk, and is overwritten or loses its partition entry.
	LostData LossKind = "data"
	// LostLVM is a physical volume on any disk, which installimage removes with its volume group.
	LostLVM LossKind = "lvm"
)

// installDestroys lists everything that an install destroys. It uses the disks as they were
// found, so neither an exclusion nor a disk that the plan leaves alone can hide anything from it.
func (b *builder) installDestroys() []Loss {
	var losses []Loss
	for _, d := range b.all {
		lose := func(kind LossKind, e disks.Extent, what string) {
			losses = append(losses, Loss{Disk: d.ID(), Name: d.Name, Kind: kind, What: what, Extent: e})
		}
		if d.os {
			d.overwrittenByInstall(lose)
		}
		if !b.policy.PreserveVGs || d.os || d.Root {
			d.removedByInstall(lose)
		}
	}
	return losses
}

// overwrittenByInstall goes through an OS disk. The install erases its table, and only our entries come back.
func (d *disk) overwrittenByInstall(lose func(LossKind, disks.Extent, string)) {
	whole, present := disks.Extent{SizeBytes: d.SizeBytes}, d.installedEnd()
	if d.Unreadable != "" && !d.recorded {
		lose(LostData, whole, "the disk's contents, which cannot be read")
	}
	if own := d.oldOS(); len(own) > 0 || d.Root {
		lose(LostOS, disks.Extent{SizeBytes: present},
			fmt.Sprintf("the installed OS (%s, %s)", text.Count(len(own), "partition"), size(present)))
	}
	if !d.Root && d.UsedWhole() {
		lose(LostData, whole, "the data on the unpartitioned disk")
	}
	for _, p := range d.others {
		if !hasNumber(d.oldOS(), p.Number) && !isPhysicalVolume(p.Signatures) {
			lose(LostData, p.Extent, fmt.Sprintf("partition %d (%s)", p.Number, p.Extent.Describe()))
		}
	}
	for _, p := range slices.Concat(d.ours, d.orphans) {
		if p.StartBytes < d.osEnd && (p.StartBytes >= present || p.Action == Keep) {
			lose(LostData, p.Extent, p.name())
		}
	}
}

// removedByInstall finds the volume groups, which installimage removes on every disk of the machine.
func (d *disk) removedByInstall(lose func(LossKind, disks.Extent, string)) {
	if isPhysicalVolume(d.Signatures) && (!d.os || !d.Root) {
		lose(LostLVM, disks.Extent{SizeBytes: d.SizeBytes}, "the LVM volumes on the whole disk")
	}
	for _, p := range d.Partitions {
		if !isPhysicalVolume(p.Signatures) || d.os && hasNumber(d.oldOS(), p.Number) {
			continue
		}
		name := fmt.Sprintf("partition %d (%s)", p.Number, p.Extent.Describe())
		if i := slices.IndexFunc(d.ours, func(o Partition) bool { return o.Extent == p.Extent }); i >= 0 {
			name = d.ours[i].name()
		}
		lose(LostLVM, p.Extent, "the LVM volumes in "+name)
	}
}

// oldOS returns the entries of the OS that an install on d replaces, if it has one.
func (d *disk) oldOS() []disks.Partition {
	if !d.looksLikeOS() {
		return nil
	}
	return d.osPartitions(d.Root)
}

func hasNumber(partitions []disks.Partition, number int) bool {
	return slices.ContainsFunc(partitions, func(p disks.Partition) bool { return p.Number == number })
}

// isPhysicalVolume is false for LVM on an md array, which installimage stops before it looks.
func isPhysicalVolume(signatures []disks.Signature) bool {
	_, lvm := disks.FirstOf(signatures, disks.LVM)
	_, md := disks.FirstOf(signatures, disks.MD)
	return lvm && !md
}

// guardInstall makes a refusal of every loss but the old OS, unless it was discarded or its disk is refused already.
func (b *builder) guardInstall() {
	for _, d := range b.all {
		var all, data []string
		for _, loss := range where(b.plan.Destroys, func(l Loss) bool { return l.Name == d.Name }) {
			all = append(all, loss.What)
			ours := slices.ContainsFunc(slices.Concat(d.ours, d.orphans), func(p Partition) bool { return p.Extent == loss.Extent }) ||
				slices.ContainsFunc(d.damaged, func(c disks.Carved) bool { return c.Extent == loss.Extent })
			switch {
			case loss.Kind == LostOS:
			case ours && b.policy.DiscardDamaged && !d.excluded:
				b.warnf("%s: --discard-damaged accepts that an install destroys %s", d, loss.What)
			case loss.Kind == LostLVM:
				b.refuseDisk(d, problem{
					RemovesLVM, "installimage removes every volume group of the machine, on any disk, and with it " + loss.What,
					"move that data away first; a Ceph OSD must be made again in raw mode, without encryption or a metadata device",
				})
			default:
				data = append(data, loss.What)
			}
		}
		d.destroys = all
		switch refused := slices.ContainsFunc(b.plan.Refusals, func(r Refusal) bool { return r.Disk == d.ID() }); {
		case d.os && d.excluded:
			b.refuseDisk(d, problem{
				InstallDestroys, "it is excluded, but it is an OS disk, and an install would destroy " + cmp.Or(strings.Join(all,
					" and "), "its partition table"),
				"the OS cannot move off this disk; stop excluding it (--include lifts a recorded exclusion), or have it swapped",
			})
		case len(data) > 0 && !refused:
			b.refuseDisk(d, problem{
				InstallDestroys, "an install would destroy " + strings.Join(data, " and "),
				`see what it holds with "storagectl inventory"; keep --os-size as it was, or choose other disks with --os-disk`,
			})
		}
	}
}
