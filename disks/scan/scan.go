// Package scan finds out what disks a machine has and what they hold.
//
// It takes two steps. Listing ([Live], [Images], [Parse]) gives identities and what the kernel does with
// each disk, and wakes none. [Contents] then reads one disk's table, signatures and record. Nothing
// here writes, or runs a program.
package scan

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/record"
	"github.com/storagectl/storagectl/disks/signature"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/internal/device"
)

// Contents returns d, as it was listed, with what r shows of it. kernel says that the listing's
// partitions are a running kernel's, which are then compared with the table.
func Contents(d disks.Disk, r io.ReaderAt, kernel bool) (disks.Disk, error) {
	return CachedContents(d, r, kernel, new(record.Cache))
}

// CachedContents is [Contents] for one of several disks that share a cache of their layout records.
func CachedContents(d disks.Disk, r io.ReaderAt, kernel bool, records *record.Cache) (disks.Disk, error) {
	t, err := table.Read(r, d.SizeBytes, d.SectorSize)
	if err != nil {
		return d, err
	}
	registered := d.Partitions
	d.Table, d.TableDamage, d.Partitions = t.Kind, t.Damage, append([]disks.Partition{}, t.Partitions...)
	for i := range d.Partitions {
		p := &d.Partitions[i]
		at := slices.IndexFunc(registered, func(k disks.Partition) bool {
			// The kernel shows only the first sectors of an extended partition.
			return k.Number == p.Number && k.StartBytes == p.StartBytes && (k.SizeBytes == p.SizeBytes || p.IsExtended())
		})
		p.Unregistered = kernel && at < 0
		if at >= 0 {
			p.Use, p.System = registered[at].Use, registered[at].System
			registered = slices.Delete(slices.Clone(registered), at, at+1)
		}
		if !p.IsExtended() {
			if p.Signatures, err = signature.Probe(r, p.Extent); err != nil {
				return d, err
			}
		}
	}
	if len(registered) > 0 {
		d.Stale = registered
	}
	whole, err := signature.Probe(r, disks.Extent{SizeBytes: d.SizeBytes})
	if err != nil {
		return d, err
	}
	d.Signatures = []disks.Signature{}
	for _, s := range whole {
		// A label deep in a partition is not the disk's, but it would be found again were that partition to shrink.
		if slices.ContainsFunc(d.Partitions, func(p disks.Partition) bool { return p.Contains(s.OffsetBytes) }) {
			if s.Kind == disks.BlueStore {
				d.Remnants = append(d.Remnants, s)
			}
			continue
		}
		d.Signatures = append(d.Signatures, s)
	}
	if d.Record, d.RecordState, err = readRecord(d, r, t, records); err != nil {
		return d, err
	}
	if d.Table == disks.NoTable && len(d.Signatures) == 0 && d.RecordState == "" {
		d.UnknownData, err = unknownData(r, d.SizeBytes)
	}
	return d, err
}

// readRecord looks at the disk's end, and then where the table shows that it ended before it grew: at
// the backup GPT, or 4 MiB after the last partition.
func readRecord(d disks.Disk, r io.ReaderAt, t *table.Table, records *record.Cache) (*disks.Record, disks.RecordState, error) {
	stored, err := records.Read(r, d.SizeBytes)
	if err != nil {
		return nil, "", err
	}
	if stored.State != "" {
		return stored.Record, stored.State, nil
	}
	var end int64
	for _, p := range d.Partitions {
		end = max(end, p.End())
	}
	for _, former := range []int64{t.MadeFor(), end + 4*disks.MiB} {
		if end == 0 || former >= d.SizeBytes || disks.RecordArea(former).StartBytes < end {
			continue
		}
		old, err := records.Read(r, former)
		if err != nil {
			return nil, "", err
		}
		if member, listed := old.Record.MemberFor(d); listed && member.SizeBytes/disks.MiB == former/disks.MiB {
			return old.Record, disks.RecordMisplaced, nil
		} else if old.State == disks.RecordNewer {
			return nil, old.State, nil
		}
	}
	return nil, "", nil
}

// unknownData returns those of a disk's first and last MiB that are not all zero.
func unknownData(r io.ReaderAt, diskBytes int64) ([]disks.Extent, error) {
	var found []disks.Extent
	size := min(disks.MiB, diskBytes/2)
	for _, e := range []disks.Extent{{SizeBytes: size}, {StartBytes: diskBytes - size, SizeBytes: size}} {
		if sparse, ok := r.(Sparse); ok {
			if next, err := sparse.NextData(e.StartBytes); errors.Is(err, io.EOF) || next >= e.End() {
				continue
			}
		}
		data, err := device.Read(r, e.StartBytes, e.SizeBytes)
		if err != nil {
			return nil, err
		}
		if size > 0 && (data[0] != 0 || !bytes.Equal(data[1:], data[:size-1])) {
			found = append(found, e)
		}
	}
	return found, nil
}

// cleanWWN returns "" for a WWN that identifies nothing.
func cleanWWN(wwn string) string {
	wwn = strings.TrimSpace(wwn)
	if strings.Trim(strings.TrimPrefix(disks.FoldID(wwn), "uuid."), "0-") == "" {
		return ""
	}
	return wwn
}

func newDisk(name string) disks.Disk {
	return disks.Disk{Name: name, SectorSize: 512, Table: disks.NoTable,
		Partitions: []disks.Partition{}, Signatures: []disks.Signature{}}
}

// A host-managed disk takes only sequential writes within each zone. A host-aware one takes any.
const (
	hostManaged = "host-managed"
	zonedDisk   = "zoned disk, which cannot hold a partition table"
)

// skipReason returns why a device with that kernel name is not a local disk, or "".
func skipReason(name string) string {
	for _, kind := range [][2]string{
		{"loop", "loop device"}, {"md", "md array"}, {"dm-", "device-mapper device"}, {"zd", "ZFS volume"},
		{"rbd", "Ceph RBD image"}, {"nbd", "network block device"}, {"drbd", "DRBD device"}, {"bcache", "bcache device"},
		{"zram", "RAM disk"}, {"ram", "RAM disk"}, {"pmem", "persistent memory"}, {"sr", "optical drive"},
		{"fd", "floppy drive"}, {"mmcblk", "memory card"},
	} {
		if rest, ok := strings.CutPrefix(name, kind[0]); ok && rest != "" && (rest[0] == '_' || rest[0] >= '0' && rest[0] <= '9') {
			return kind[1]
		}
	}
	if hiddenPath.MatchString(name) {
		return "hidden NVMe path"
	}
	return ""
}

func diskType(nvme, rotational bool) disks.Type {
	switch {
	case nvme:
		return disks.NVMe
	case rotational:
		return disks.HDD
	}
	return disks.SSD
}

func isVirtual(d disks.Disk) bool {
	return d.Transport == disks.TransportVirtio || virtualModel.MatchString(d.Model)
}

// isSystemMount reports whether an OS, as opposed to its user, mounts a partition at path.
func isSystemMount(path string) bool {
	return slices.Contains([]string{"/", "/boot", "/boot/efi", "/efi", "/usr",
		"/var", "/var/log", "/home", "/tmp", "/opt", "/srv", disks.SwapMount}, path)
}

var (
	hiddenPath   = regexp.MustCompile(`^nvme\d+c\d+n\d+$`)
	virtualModel = regexp.MustCompile(`(?i)^(QEMU|VBOX|VMware|Virtual[ _]|MSFT NVMe|PersistentDisk|Amazon Elastic|Volume$)`)
)
