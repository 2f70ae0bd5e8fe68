package signature

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Each check here gets the sector with a short magic, and asks for fields that every real one has. Without them, the
// old files in a disk's free space would now and then pass for a volume, and have the disk refused.

func le16(b []byte) int { return int(binary.LittleEndian.Uint16(b)) }

func be32(b []byte) int64 { return int64(binary.BigEndian.Uint32(b)) }

func isPowerOfTwo(n int) bool { return bits.OnesCount(uint(n)) == 1 }

// isExt checks the logarithm of the block size.
func isExt(sb []byte) bool { return le32(sb[24:]) <= 6 }

// isMinix checks the magic of any version in either byte order, that a zone is one block, and that the bitmaps
// have room for the inodes.
func isMinix(sb []byte) bool {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		field := func(offset int) int64 { return int64(order.Uint16(sb[offset:])) }
		sound := func(inodes int64, mapsAt int) bool {
			return inodes > 0 && inodes < field(mapsAt)*8192 && field(mapsAt+2) > 0 && field(mapsAt+6) == 0
		}
		if slices.Contains([]int64{0x137f, 0x138f, 0x2468, 0x2478}, field(16)) && field(18) <= 3 && sound(field(0), 4) ||
			field(24) == 0x4d5a && sound(int64(order.Uint32(sb)), 6) {
			return true
		}
	}
	return false
}

// isHFS checks the size of an allocation block.
func isHFS(sb []byte) bool { return be32(sb[20:]) != 0 && be32(sb[20:])%sector == 0 }

func isHFSPlus(sb []byte) bool { return be32(sb[40:]) >= sector && isPowerOfTwo(int(be32(sb[40:]))) }

// isNILFS checks the revision and the superblock's own size.
func isNILFS(sb []byte) bool { return le32(sb) <= 2 && le16(sb[8:]) >= 20 && le16(sb[8:]) <= 1024 }

func isFAT(boot []byte) bool {
	sectorSize, cluster, reserved, tables, media := le16(boot[11:]), int(boot[13]), le16(boot[14:]), boot[16], boot[21]
	return sectorSize >= 512 && sectorSize <= 4096 && isPowerOfTwo(sectorSize) && isPowerOfTwo(cluster) &&
		reserved > 0 && tables > 0 && (media == 0xf0 || media >= 0xf8)
}

// isSiliconImage checks the disk's number and the checksum.
func isSiliconImage(sb []byte) bool {
	sum := 0
	for word := range slices.Chunk(sb[:320], 2) {
		sum += le16(word)
	}
	return sb[278] < 8 && sum&0xffff == 0
}

// isVIA checks the version and the checksum.
func isVIA(sb []byte) bool {
	var sum byte
	for _, b := range sb[:50] {
		sum += b
	}
	return sb[2] <= 2 && sum == sb[50]
}

// isSun checks the checksum.
func isSun(label []byte) bool {
	sum := 0
	for word := range slices.Chunk(label, 2) {
		sum ^= le16(word)
	}
	return sum == 0
}

// isAtari has no magic to go by: it looks for an active entry that has a name, and is within the disk.
func isAtari(root []byte) bool {
	sectors := be32(root[450:])
	if badStart, badCount := be32(root[502:]), be32(root[506:]); sectors >= 1<<31 || badStart+badCount > sectors {
		return false
	}
	unnamed := func(b byte) bool { return (b < '0' || b > '9') && (b|0x20 < 'a' || b|0x20 > 'z') }
	for entry := range slices.Chunk(root[454:502], 12) {
		start, size := be32(entry[4:]), be32(entry[8:])
		if entry[0]&0x7f == 1 && !slices.ContainsFunc(entry[1:4], unnamed) && start > 0 && size > 0 && start+size <= sectors {
			return true
		}
	}
	return false
}
