// Package signature recognises what a part of a disk holds, by its labels and superblocks.
//
// Start with [Probe]. It knows every kind that wipefs names, reads about 1 MiB at most, trusts no length that
// it reads, and runs no program, so it works in a rescue system that has no ZFS or Ceph tools.
package signature

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/google/uuid"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

const (
	sector = 512
	// headSize covers the common superblocks at a volume's start; the furthest is Btrfs's at 64 KiB.
	headSize = 68 * disks.KiB
	tailSize = 8 * disks.KiB
)

// volume is an extent of a disk. A failed read is kept in err, and reads as nothing.
type volume struct {
	disks.Extent
	disk io.ReaderAt
	kept []window
	err  error
}

// window is a part of a volume that has been read.
type window struct {
	offset int64
	data   []byte
}

// preload reads, in one request, as much of a range as is within the volume.
func (v *volume) preload(offset, size int64) []byte {
	offset = max(offset, 0)
	return v.read(offset, min(size, v.SizeBytes-offset))
}

// read returns nil if the range does not lie within the volume. It asks the disk for no range twice.
func (v *volume) read(offset, size int64) []byte {
	if v.err != nil || offset < 0 || size <= 0 || offset > v.SizeBytes-size {
		return nil
	}
	for _, w := range v.kept {
		if offset >= w.offset && offset+size <= w.offset+int64(len(w.data)) {
			return w.data[offset-w.offset:][:size]
		}
	}
	var data []byte
	data, v.err = device.Read(v.disk, v.StartBytes+offset, size)
	v.kept = append(v.kept, window{offset, data})
	return data
}

func (v *volume) found(kind disks.SignatureKind, offset int64) disks.Signature {
	return disks.Signature{Kind: kind, OffsetBytes: v.StartBytes + offset, StartBytes: v.StartBytes}
}

// Probe returns the signatures that a partition at e would show, containers before their contents.
func Probe(disk io.ReaderAt, e disks.Extent) ([]disks.Signature, error) {
	v := &volume{Extent: e, disk: disk}
	head := v.preload(0, headSize)
	head = append(head, make([]byte, headSize-int64(len(head)))...)
	v.preload(e.SizeBytes-tailSize, tailSize)

	found := v.md(head)
	found = append(found, v.zfs(head)...)
	found = append(found, v.blueStore(head)...)
	found = append(found, v.superblocks(head, commonSuperblocks())...)
	// In a known volume, the rare kinds' places hold its users' data. Beside partitions, a rare kind is what the disk
	// held before they were made, and must not turn a disk that is in service into a foreign one.
	if len(found) == 0 && !hasPartitions(head) {
		found = v.rare(head)
	}
	if e.StartBytes == 0 {
		found = append(v.superblocks(head, firmwareRAID()), found...)
	}
	return found, v.err
}

// Places returns every range of e in which [Probe] looks, and in which md, LVM, LUKS, ZFS and BlueStore
// keep their metadata. Zeroing them leaves nothing to be recognised.
func Places(e disks.Extent) []disks.Extent {
	places := []disks.Extent{
		disks.Between(e.StartBytes, min(e.StartBytes+4*disks.MiB+64*disks.KiB, e.End())), // LUKS2's last header is at 4 MiB
		disks.Between(max(e.End()-disks.MiB, e.StartBytes), e.End()),
	}
	if promise := (e.End() + promiseFurthest) &^ 4095; promise >= e.StartBytes {
		places = append(places, disks.Extent{StartBytes: promise, SizeBytes: 4096})
	}
	for _, offset := range disks.BlueStoreOffsets()[1:] {
		if offset < e.SizeBytes {
			places = append(places, disks.Between(e.StartBytes+offset, min(e.StartBytes+offset+200*disks.KiB, e.End())))
		}
	}
	return places
}

func has(data []byte, offset int64, magic string) bool {
	return offset <= int64(len(data)) && bytes.HasPrefix(data[offset:], []byte(magic))
}

func cString(data []byte) string {
	data, _, _ = bytes.Cut(data, []byte{0})
	return string(bytes.TrimSpace(data))
}

func uuidAt(data []byte, offset int64) string {
	if id := uuid.UUID(data[offset : offset+16]); id != uuid.Nil {
		return id.String()
	}
	return ""
}

func le32(b []byte) int64 { return int64(binary.LittleEndian.Uint32(b)) }

// size64 reads a size or offset, and gives 0 for an absurd one.
func size64(n uint64) int64 {
	if n > uint64(disks.MaxSize) {
		return 0
	}
	return int64(n)
}
