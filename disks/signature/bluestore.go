package signature

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/storagectl/storagectl/disks"
)

const (
	blueStoreMagic     = "bluestore block device"
	blueStoreLabelSize = 4096
)

// blueStore returns every copy, since any one of them makes Ceph take the volume for an old OSD.
func (v *volume) blueStore(head []byte) []disks.Signature {
	var found []disks.Signature
	for _, offset := range disks.BlueStoreOffsets() {
		label := head
		if offset > 0 {
			label = v.read(offset, blueStoreLabelSize)
		}
		if has(label, 0, blueStoreMagic) {
			found = append(found, parseBlueStore(v.found(disks.BlueStore, offset), label[:blueStoreLabelSize]))
		}
	}
	return found
}

// BlueStoreAt returns the BlueStore label at offset, if there is one. A copy looks like the first label,
// so StartBytes is only a guess. Where there is none, this costs one sector.
func BlueStoreAt(disk io.ReaderAt, diskBytes, offset int64) ([]disks.Signature, error) {
	v := &volume{Extent: disks.Between(offset, diskBytes), disk: disk}
	if !has(v.read(0, 512), 0, blueStoreMagic) {
		return nil, v.err
	}
	label := v.read(0, blueStoreLabelSize)
	if label == nil {
		return nil, v.err
	}
	return []disks.Signature{parseBlueStore(v.found(disks.BlueStore, 0), label)}, nil
}

func parseBlueStore(s disks.Signature, label []byte) disks.Signature {
	const (
		osdAt, uuidSize = 23, 36
		sizeAt          = 82 // after the text, the encoding's header and the OSD's UUID in binary
		bornAt          = 90
		clusterKey      = "\x09\x00\x00\x00ceph_fsid\x24\x00\x00\x00"
	)
	s.UUID = cString(label[osdAt : osdAt+uuidSize])
	s.SizeBytes = size64(binary.LittleEndian.Uint64(label[sizeAt:]))
	s.WrittenUnix = le32(label[bornAt:])
	if _, value, ok := bytes.Cut(label, []byte(clusterKey)); ok && len(value) >= uuidSize {
		s.CephCluster = cString(value[:uuidSize])
	}
	return s
}
