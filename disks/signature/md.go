package signature

import (
	"encoding/binary"
	"io"

	"github.com/storagectl/storagectl/disks"
)

const (
	mdMagic    = "\xfc\x4e\x2b\xa9"
	mdMagicBig = "\xa9\x2b\x4e\xfc" // 0.90 is in its host's byte order
	mdSize     = 256
)

// md looks for the superblocks of metadata 1.1, 1.2, 1.0 and 0.90.
func (v *volume) md(head []byte) []disks.Signature {
	for _, offset := range []int64{0, 4096, (v.SizeBytes - 8192) &^ 4095, v.SizeBytes&^65535 - 65536} {
		sb := head[min(max(offset, 0), 4096):]
		if offset > 4096 {
			sb = v.read(offset, mdSize)
		}
		if has(sb, 0, mdMagic) || has(sb, 0, mdMagicBig) {
			s := v.found(disks.MD, max(offset, 0))
			if le32(sb[4:]) == 1 {
				s.UUID, s.Name = uuidAt(sb, 16), cString(sb[32:64])
			}
			return []disks.Signature{s}
		}
	}
	return nil
}

// ArrayPlaces returns where the contents of an md array begin, given its member e with the superblock s.
// They show again as soon as a new array is made there. mdadm chooses their offset by the size, so an
// earlier array's contents may begin at any MiB up to 129.
func ArrayPlaces(disk io.ReaderAt, e disks.Extent, s disks.Signature) ([]disks.Extent, error) {
	var places []disks.Extent
	for offset := disks.MiB; offset <= 129*disks.MiB && offset+disks.MiB <= e.SizeBytes; offset += disks.MiB {
		places = append(places, disks.Extent{StartBytes: e.StartBytes + offset, SizeBytes: headSize})
	}
	v := &volume{Extent: e, disk: disk}
	if sb := v.read(s.OffsetBytes-e.StartBytes, mdSize); has(sb, 0, mdMagic) && le32(sb[4:]) == 1 {
		if sectors := size64(binary.LittleEndian.Uint64(sb[128:])); sectors < e.SizeBytes/512 {
			places = append(places, Places(disks.Between(e.StartBytes+sectors*512, e.End()))...)
		}
	}
	return places, v.err
}
