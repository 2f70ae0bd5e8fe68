package signature

import (
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// This file has the rest of what libblkid names. All that matters of these kinds is that they are not blank.

const (
	// longHeadSize is how far into an XFS log its first record may lie.
	longHeadSize = 256 * disks.KiB
	// promiseFurthest is the only place at a volume's end that is outside its last MiB.
	promiseFurthest = -3087 * sector
)

// each returns a superblock for each magic at each place.
func each(kind disks.SignatureKind, plausible func([]byte) bool, places []int64, magics ...string) []superblock {
	var all []superblock
	for _, at := range places {
		for _, magic := range magics {
			all = append(all, superblock{kind: kind, at: at, magic: magic, plausible: plausible})
		}
	}
	return all
}

func at(places ...int64) []int64 { return places }

// eitherOrder returns numbers as both little-endian and big-endian hosts write them.
func eitherOrder(numbers ...string) []string {
	for _, number := range numbers {
		swapped := []byte(number)
		slices.Reverse(swapped)
		numbers = append(numbers, string(swapped))
	}
	return numbers
}

// firmwareRAID is at the end of whole disks.
func firmwareRAID() []superblock {
	promise := at(promiseFurthest)
	for _, back := range []int64{16, 63, 255, 256, 399, 591, 675, 735, 911, 951, 974, 991} {
		promise = append(promise, -back*sector)
	}
	return slices.Concat(
		each("ddf_raid_member", nil, at(-257*sector), ddfMagic),
		each("adaptec_raid_member", nil, at(-sector), "\x37\xfc\x4d\x1e"),
		each("hpt45x_raid_member", nil, at(-11*sector), "\xf3\x16\x78\x5a", "\xfd\x16\x78\x5a"),
		each("jmicron_raid_member", nil, at(-sector), "JM"),
		each("lsi_mega_raid_member", nil, at(-sector), "$XIDE$"),
		each("nvidia_raid_member", nil, at(-2*sector), "NVIDIA"),
		each("promise_fasttrack_raid_member", nil, promise, "Promise Technology, Inc."),
		each("silicon_medley_raid_member", isSiliconImage, at(-sector+96), "\x00\x00\x00\x2f"),
		each("via_raid_member", isVIA, at(-sector), "\x55\xaa"),
	)
}

func rareVolumes() []superblock {
	const kib, mib = disks.KiB, disks.MiB
	return slices.Concat(
		each("hpt37x_raid_member", nil, at(4640), "\xf0\x16\x78\x5a", "\xfd\x16\x78\x5a"),
		each(disks.LUKS, nil, at(32*kib, 64*kib, 128*kib, 256*kib, 512*kib, mib, 2*mib, 4*mib), luks2Magic),
		each(disks.Swap, nil, at(0), "\xed\xc3\x02\xe9\x98\x56\xe5\x0c"), // TuxOnIce's hibernation image
		each("cs_fvault2", nil, at(88), "CS\x01\x00\x00\x00"),
		each("DM_integrity", nil, at(0), "integrt\x00"),
		each("DM_snapshot_cow", nil, at(0), "SnAp"),
		each("DM_verity_hash", nil, at(0), "verity\x00\x00"),
		each("drbd", nil, at(-4*kib+60), "\x83\x74\x02\x6b", "\x83\x74\x02\x6c", "\x83\x74\x02\x6d"),
		each("drbdmanage_control_volume", nil, at(0), "$DRBDmgr=q"),
		each("drbdproxy_datalog", nil, at(0), "DRBDdlh*"),
		each("LVM1_member", nil, at(0), "HM\x01\x00", "HM\x02\x00"),
		each("mpool", nil, at(0), "mpoolDev"),
		each("oracleasm", nil, at(32), "ORCLDISK"),
		each("stratis", nil, at(516, 4612), "!Stra0tis"),
		each("ubi", nil, at(0), "UBI#"),
		each("vdo", nil, at(0), "dmvdo001"),
		each("VMFS_volume_member", nil, at(mib), "\x0d\xd0\x01\xc0"),
	)
}

func rareFileSystems() []superblock {
	const kib = disks.KiB
	ufsMagics := eitherOrder("\x00\x01\x19\x54", "\x19\x54\x01\x19", "\x00\x19\x56\x12", "\x00\x09\x50\x14",
		"\x00\x61\x21\x95", "\x05\x23\x19\x94")
	return slices.Concat(
		each("bcachefs", nil, at(2*disks.MiB+24, -disks.MiB+24), bcachefsMagic),
		each("befs", nil, at(32, 544), eitherOrder("BFS1")...),
		each("bfs", nil, at(0), "\xce\xfa\xad\x1b"),
		each("cramfs", nil, at(0), eitherOrder("\x28\xcd\x3d\x45")...),
		each("exfs", nil, at(0), "EXFS"),
		each("hfs", isHFS, at(kib), "BD"),
		each("hfsplus", isHFSPlus, at(kib), "H+", "HX"),
		each("hpfs", nil, at(8*kib), "\x49\xe8\x95\xf9"),
		each("iso9660", nil, at(32*kib+9), "CDROM"),
		each("minix", isMinix, at(kib), ""),
		each("nilfs2", isNILFS, at(kib+6, -4*kib+6), "44"),
		each("nss", nil, at(4*kib), "SPB5"),
		each("ocfs", nil, at(8*kib), "OracleCFS"),
		each("ocfs2", nil, at(kib, 2*kib, 4*kib), "OCFSV2"),
		each("ReFS", nil, at(3), "ReFS\x00"),
		each("reiser4", nil, at(64*kib), "ReIsEr4"),
		each("reiserfs", nil, at(8*kib+20, 8*kib+52), "ReIsErFs"),
		each("romfs", nil, at(0), "-rom1fs-"),
		each("scoutfs", nil, at(64*kib+4), "\x8b\x42\x3c\x10"),
		each("squashfs3", nil, at(0), "sqsh"),
		each("sysv", nil, at(1016, 9*kib+1016, 15*kib+1016, 18*kib+1016), eitherOrder("\xfd\x18\x7e\x20")...),
		each("ubifs", nil, at(0), "\x31\x18\x10\x06"),
		each("udf", nil, at(32*kib+1), "BOOT2", "CDW02", "NSR02", "NSR03", "TEA01"),
		each("ufs", nil, at(1372, 8*kib+1372, 64*kib+1372, 256*kib+1372), ufsMagics...),
		each("vfat", isFAT, at(0), ""), // the name in its boot sector is optional
		each("VMFS", nil, at(2*disks.MiB), "\x5e\xf1\xab\x2f"),
		each("vxfs", nil, at(kib, 8*kib), eitherOrder("\xa5\x01\xfc\xf5")...),
		each("xenix", nil, at(2*kib), eitherOrder("\x2b\x55\x44")...),
		each("zonefs", nil, at(0), "SFOZ"),
	)
}

// rareTables are the partition tables that package table does not read.
func rareTables() []superblock {
	return slices.Concat(
		each("aix", nil, at(0), "\xc9\xc2\xd4\xc1"),
		each("atari", isAtari, at(0), ""),
		each("bsd", nil, at(64, 128, 512), "\x57\x45\x56\x82"),
		each("dasd", nil, at(1024, 2048, 4096, 8192), "\xe5\xd6\xd3\xf1", "\xd3\xd5\xe7\xf1", "\xc3\xd4\xe2\xf1"),
		each("mac", nil, at(0), "ER\x02\x00", "ER\x04\x00", "ER\x08\x00", "ER\x10\x00"),
		each("sgi", nil, at(0), "\x0b\xe5\xa9\x41"),
		each("solaris", nil, at(524), "\xee\xde\x0d\x60"),
		each("sun", isSun, at(508), "\xda\xbe"),
		each("ultrix", nil, at(16312), "\x57\x29\x03\x00"),
		each("unixware", nil, at(14852, 29174), "\x0d\x60\xe5\xca"), // where it lies, and where libblkid looks
	)
}

func (v *volume) rare(head []byte) []disks.Signature {
	v.preload(headSize, longHeadSize-headSize)
	found := slices.Concat(v.superblocks(head, rareVolumes()), v.superblocks(head, rareFileSystems()),
		v.superblocks(head, rareTables()), v.xfsLog())
	if len(found) > 0 {
		return found
	}
	return v.uberblocks()
}

func (v *volume) xfsLog() []disks.Signature {
	for offset := int64(0); offset < longHeadSize; offset += sector {
		if has(v.read(offset, sector), 0, "\xfe\xed\xba\xbe") {
			return []disks.Signature{v.found("xfs_external_log", offset)}
		}
	}
	return nil
}

// hasPartitions reports whether head starts with an MBR or a GPT that has an entry.
func hasPartitions(head []byte) bool {
	const slotsAt, slotSize, protective, gptEntries = 446, 16, 0xee, 128 * 128
	used := func(b byte) bool { return b != 0 }
	if !has(head, 510, "\x55\xaa") {
		return false
	}
	for _, size := range []int64{512, 4096} {
		if has(head, size, "EFI PART") && slices.ContainsFunc(head[2*size:][:gptEntries], used) {
			return true
		}
	}
	entries := false
	for slot := range slices.Chunk(head[slotsAt:510], slotSize) {
		if slot[0]&0x7f != 0 { // boot code, not a table
			return false
		}
		entries = entries || slot[4] != protective && le32(slot[12:]) > 0
	}
	return entries
}
