package signature

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/storagectl/storagectl/disks"
)

const (
	zfsLabelSize  = 256 * disks.KiB
	zfsConfigAt   = 16 * disks.KiB
	zfsConfigSize = 112 * disks.KiB
	zfsRingAt     = 128 * disks.KiB
	// zfsOverhead is what a device has beyond its asize: four labels and the boot area.
	zfsOverhead = 4*disks.MiB + 2*zfsLabelSize

	uberblockMagic = 0x00bab10c
	xdrMagic       = "\x01\x01\x00\x00\x00\x00\x00\x00"
	xdrMagicBig    = "\x01\x00\x00\x00\x00\x00\x00\x00" // written by a big-endian host
)

func zfsLabelOffsets(size int64) []int64 {
	size &^= zfsLabelSize - 1
	return []int64{0, zfsLabelSize, size - 2*zfsLabelSize, size - zfsLabelSize}
}

// zfs returns the first of the four labels that can be read.
func (v *volume) zfs(head []byte) []disks.Signature {
	var bare []disks.Signature
	for _, offset := range zfsLabelOffsets(v.SizeBytes) {
		config := head[zfsConfigAt:]
		if offset != 0 {
			config = v.read(offset+zfsConfigAt, 8*disks.KiB)
		}
		if s, ok := v.zfsLabel(offset, config); ok {
			return []disks.Signature{s}
		}
		if bare == nil && uberblockOrder(v.read(offset+zfsRingAt, 4*disks.KiB)) != nil {
			bare = []disks.Signature{v.found(disks.ZFS, offset)}
			bare[0].WrittenUnix = v.lastCommit(offset)
		}
	}
	return bare
}

// uberblocks finds a device whose labels have lost their configuration, and the first slot of their rings.
func (v *volume) uberblocks() []disks.Signature {
	if v.err != nil || v.SizeBytes < 4*zfsLabelSize {
		return nil
	}
	ring := make([]byte, zfsLabelSize-zfsRingAt) // one buffer for all, since most volumes that get here are blank
	for _, offset := range zfsLabelOffsets(v.SizeBytes) {
		at := v.StartBytes + offset + zfsRingAt
		if n, err := v.disk.ReadAt(ring, at); n < len(ring) {
			v.err = fmt.Errorf("read at byte %d: %w", at, err)
			return nil
		}
		for block := range slices.Chunk(ring, 1024) {
			if uberblockOrder(block) != nil {
				s := v.found(disks.ZFS, offset)
				s.WrittenUnix = v.lastCommit(offset)
				return []disks.Signature{s}
			}
		}
	}
	return nil
}

// ZFSAt returns the ZFS label at offset, if there is one. Any of a device's four labels gives the
// device's start. Where there is none, this costs one sector.
func ZFSAt(disk io.ReaderAt, diskBytes, offset int64) ([]disks.Signature, error) {
	v := &volume{Extent: disks.Between(offset, diskBytes), disk: disk}
	if !isXDR(v.read(zfsConfigAt, 512)) {
		return nil, v.err
	}
	config := v.read(zfsConfigAt, zfsConfigSize)
	s, ok := v.zfsLabel(0, config)
	if !ok {
		return nil, v.err
	}
	for _, own := range zfsLabelOffsets(s.SizeBytes) {
		if own >= 0 && own <= offset && sealedAt(config, own+zfsConfigAt) {
			s.StartBytes -= own
			break
		}
	}
	return []disks.Signature{s}, v.err
}

// sealedAt reports whether a config was written at that offset of its device: the checksum covers it.
func sealedAt(config []byte, offset int64) bool {
	body, seal := config[:len(config)-sha256.Size], config[len(config)-sha256.Size:]
	verifier := make([]byte, sha256.Size)
	binary.LittleEndian.PutUint64(verifier, uint64(offset))
	sum := sha256.Sum256(slices.Concat(body, verifier))
	for word := range slices.Chunk(sum[:], 8) {
		slices.Reverse(word)
	}
	return bytes.Equal(sum[:], seal)
}

func isXDR(config []byte) bool { return has(config, 0, xdrMagic) || has(config, 0, xdrMagicBig) }

func (v *volume) zfsLabel(offset int64, config []byte) (disks.Signature, bool) {
	if !isXDR(config) {
		return disks.Signature{}, false
	}
	list := parseNVList(config[4:])
	if list.numbers["pool_guid"] == 0 && list.numbers["guid"] == 0 && list.strings["name"] == "" {
		return disks.Signature{}, false
	}
	decimal := func(n uint64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatUint(n, 10)
	}
	s := v.found(disks.ZFS, offset)
	s.Name, s.UUID, s.Member = list.strings["name"], decimal(list.numbers["pool_guid"]), decimal(list.numbers["guid"])
	s.WrittenUnix = v.lastCommit(offset)
	for _, tree := range list.lists["vdev_tree"] {
		if asize := size64(tree.numbers["asize"]); asize > 0 && tree.strings["type"] != "raidz" {
			shift := min(tree.numbers["metaslab_shift"], 62)
			s.SizeBytes, s.MinBytes = asize+zfsOverhead, asize>>shift<<shift+zfsOverhead
		}
		for _, child := range tree.lists["children"] {
			// While a device is replaced, the old and the new one lie a level deeper; the new one counts.
			if inner := child.lists["children"]; len(inner) > 0 {
				child = inner[len(inner)-1]
			}
			s.Members = append(s.Members, decimal(child.numbers["guid"]))
		}
	}
	return s, true
}

func uberblockOrder(block []byte) binary.ByteOrder {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(block) >= 40 && order.Uint64(block) == uberblockMagic {
			return order
		}
	}
	return nil
}

// lastCommit returns the time of the newest uberblock that belongs to a transaction.
func (v *volume) lastCommit(label int64) int64 {
	var newest int64
	for block := range slices.Chunk(v.read(label+zfsRingAt, zfsLabelSize-zfsRingAt), 1024) {
		if order := uberblockOrder(block); order != nil && order.Uint64(block[16:]) > 0 {
			newest = max(newest, size64(order.Uint64(block[32:])), 1)
		}
	}
	return newest
}
