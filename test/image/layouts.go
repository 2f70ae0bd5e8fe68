package image

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/storagectl/storagectl/disks"
)

// Layout is one of installimage's three.
type Layout string

// The layouts.
const (
	UEFI    Layout = "uefi"
	BIOSGPT Layout = "bios-gpt"
	MBR     Layout = "mbr"
)

// Layouts returns all three.
func Layouts() []Layout { return []Layout{UEFI, BIOSGPT, MBR} }

// Firmware returns the firmware that the layout is for.
func (l Layout) Firmware() disks.Firmware {
	if l == UEFI {
		return disks.UEFI
	}
	return disks.BIOS
}

// OSEnd returns where an OS of that many GiB ends.
func (l Layout) OSEnd(osGiB int64) int64 {
	if l == MBR {
		return 1537*disks.MiB + osGiB*disks.GiB
	}
	return 1538*disks.MiB + osGiB*disks.GiB
}

// Erase takes installimage's erase steps: both GPT copies, the MBR, and the first 10 MiB.
func Erase(t Target) error {
	const chunk = 64 * disks.KiB
	zeros, present := make([]byte, chunk), make([]byte, chunk)
	errs := []error{t.Put(t.Bytes-33*512, zeros[:33*512])}
	for at := int64(0); at < 10*disks.MiB; at += chunk {
		if memory, ok := t.Medium.(*Memory); ok && memory.isZero(at, chunk) {
			continue
		}
		if _, err := t.Medium.ReadAt(present, at); err != nil || !bytes.Equal(present, zeros) { // keeps the image sparse
			errs = append(errs, t.Put(at, zeros))
		}
	}
	return errors.Join(errs...)
}

// InstallOS erases the disk and makes an ESP, /boot and the volume group's partition, with boot code and
// superblocks but no files.
func InstallOS(t Target, layout Layout, osGiB int64) error {
	const mib = disks.MiB
	kind := disks.GPT
	esp, raid := disks.PartitionType("c12a7328-f81f-11d2-ba4b-00a0c93ec93b"), disks.PartitionType("a19d880f-05fc-4d3b-a006-743f0f84911e")
	if layout == MBR {
		kind, esp, raid = disks.MBR, "0xfd", "0xfd"
	}
	end := layout.OSEnd(0)
	entries := []disks.Partition{
		{Number: 1, Type: esp, Extent: disks.Between(end-1536*mib, end-1024*mib)},
		{Number: 2, Type: raid, Extent: disks.Between(end-1024*mib, end)},
		{Number: 3, Type: raid, Extent: disks.Between(end, layout.OSEnd(osGiB))},
	}
	if layout == BIOSGPT {
		entries = append(entries, disks.Partition{Number: 4, Type: "21686148-6449-6e6f-744e-656564454649", Extent: disks.Between(mib, 2*mib)})
	}
	md := binary.LittleEndian.AppendUint32([]byte("\xfc\x4e\x2b\xa9"), 1)
	return errors.Join(Erase(t), t.Put(0, bytes.Repeat([]byte("boot"), 110)), t.Add(kind, entries...),
		t.Put(mib-512, []byte("core")), t.Put(entries[0].StartBytes+82, []byte("FAT32   ")),
		t.Put(entries[1].StartBytes+4096, md), t.Put(entries[2].StartBytes+4096, md))
}

// Legacy carves behind an installed OS as kubeaid-storagectl does, with a pool of that many GiB (0 for a
// filler) and Ceph to the disk's end, and returns the two extents. It writes no labels.
func Legacy(t Target, layout Layout, osGiB, poolGiB int64) (zfs, ceph disks.Extent, err error) {
	osEnd, filler := layout.OSEnd(osGiB), max(disks.KiB, t.SectorSize)
	zfs = disks.Extent{StartBytes: osEnd + disks.MiB, SizeBytes: max(poolGiB*disks.GiB, filler)}
	next := (zfs.End() + disks.MiB - 1) / disks.MiB * disks.MiB
	var entries []disks.Partition
	switch ceph = disks.Between(next, t.Bytes-16*disks.KiB-t.SectorSize); layout {
	case MBR:
		ceph = disks.Between(zfs.End()/disks.MiB*disks.MiB+disks.MiB, t.Bytes)
	case UEFI:
		entries = []disks.Partition{{Number: 4, Extent: disks.Extent{StartBytes: osEnd, SizeBytes: filler}}}
	case BIOSGPT:
	}
	return zfs, ceph, t.Add(disks.GPT, append(entries, disks.Partition{Number: 5, Extent: zfs}, disks.Partition{Number: 6, Extent: ceph})...)
}
