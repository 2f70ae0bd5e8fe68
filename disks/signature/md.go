package signature

import (
	"encoding/binary"
	"io"

	"github.com/storagectl/storagectl/disks"
)

const (
	mdMagic = "\xfc\x4e\x2b\xa9"
	mdSize  = 256
)

// md looks for the superblocks of metadata 1.1, 1.2, 1.0 and 0.90, and for those of firmware RAID.
func (v *volume) md(head []byte) []disks.Signature {
	for _, offset := range []int64{0, 4096, (v.SizeBytes - 8192) &^ 4095, v.SizeBytes&^65535 - 65536} {
		sb := head[min(max(offset, 0), 4096):]
		if offset > 4096 {
			sb = v.read(offset, mdSize)
		}
		if has(sb, 0, mdMagic) {
			s := v.found(disks.MD, max(offset, 0))
			if le32(sb[4:]) == 1 {
				s.UUID, s.Name = uuidAt(sb, 16), cString(sb[32:64])
			}
			return []disks.Signature{s}
		}
	}
	if tail := v.read(v.SizeBytes-1024, 1024); has(tail, 0, "Intel Raid ISM Cfg Sig. ") || has(tail, 512, "\xde\x11\xde\x11") {
		s := v.found(disks.MD, v.SizeBytes-1024)
		s.Name = "firmware RAID"
		return []disks.Signature{s}
	}
	return nil
}

// ArrayData returns where the data of the md array lies whose member e has the superblock s. What the
// array held is found there again as soon as a new array is made in the same place.
func ArrayData(disk io.ReaderAt, e disks.Extent, s disks.Signature) (disks.Extent, error) {
	v := &volume{Extent: e, disk: disk}
	sb := v.read(s.OffsetBytes-e.StartBytes, mdSize)
	if !has(sb, 0, mdMagic) || le32(sb[4:]) != 1 {
		return e, v.err
	}
	if sectors := size64(binary.LittleEndian.Uint64(sb[128:])); sectors < e.SizeBytes/512 {
		return disks.Between(e.StartBytes+sectors*512, e.End()), nil
	}
	return e, nil
}
