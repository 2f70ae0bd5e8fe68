// Package signature recognises what a part of a disk holds, by its labels and superblocks.
//
// Start with [Probe]. It reads a few hundred KiB at most, trusts no length that it reads, and runs no
// program, so it works in a rescue system that has no ZFS or Ceph tools.
package signature

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/google/uuid"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// headSize covers every superblock at a volume's start; the furthest is Btrfs's at 64 KiB.
const headSize = 68 * disks.KiB

// volume is an extent of a disk. A failed read is kept in err, and reads as nothing.
type volume struct {
	disks.Extent
	disk io.ReaderAt
	err  error
}

// read returns nil where the range does not lie within the volume.
func (v *volume) read(offset, size int64) []byte {
	if v.err != nil || offset < 0 || size <= 0 || offset > v.SizeBytes-size {
		return nil
	}
	var data []byte
	data, v.err = device.Read(v.disk, v.StartBytes+offset, size)
	return data
}

func (v *volume) found(kind disks.SignatureKind, offset int64) disks.Signature {
	return disks.Signature{Kind: kind, OffsetBytes: v.StartBytes + offset, StartBytes: v.StartBytes}
}

// Probe returns the signatures that a partition at e would show, containers before their contents.
func Probe(disk io.ReaderAt, e disks.Extent) ([]disks.Signature, error) {
	v := &volume{Extent: e, disk: disk}
	head := v.read(0, min(headSize, e.SizeBytes))
	head = append(head, make([]byte, headSize-int64(len(head)))...)

	found := v.md(head)
	found = append(found, v.zfs(head)...)
	found = append(found, v.blueStore(head)...)
	found = append(found, v.superblocks(head)...)
	return found, v.err
}

// Places returns every range of e in which [Probe] looks, and in which md, LVM, LUKS, ZFS and BlueStore
// keep their metadata. Zeroing them leaves nothing to be recognised.
func Places(e disks.Extent) []disks.Extent {
	places := []disks.Extent{
		disks.Between(e.StartBytes, min(e.StartBytes+4*disks.MiB+64*disks.KiB, e.End())), // LUKS2's last header is at 4 MiB
		disks.Between(max(e.End()-disks.MiB, e.StartBytes), e.End()),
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
