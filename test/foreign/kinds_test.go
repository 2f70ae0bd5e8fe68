package foreign

import (
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

const kib, mib = disks.KiB, disks.MiB

// marks is bytes by their offset on a disk, which counts back from the end where it is negative.
type marks map[int64]string

// sample is the least that wipefs takes for a kind.
type sample struct {
	kind  string
	marks marks
	// as is the kind that we call it, where we tell fewer apart.
	as string
}

func le(numbers ...uint32) string {
	var data []byte
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint32(data, n)
	}
	return string(data)
}

func be(numbers ...uint32) string {
	var data []byte
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	return string(data)
}

func padded(s string, size int) string { return s + strings.Repeat("\x00", size-len(s)) }

// rawCRC is CRC-32 without the inversions.
func rawCRC(seed uint32, data string) uint32 {
	return ^crc32.Update(^seed, crc32.IEEETable, []byte(data))
}

func raids() []sample {
	all := []sample{
		{kind: "linux_raid_member", marks: marks{4096: le(0xa92b4efc, 1), 4096 + 144: le(8)}},
		{kind: "linux_raid_member", marks: marks{-64 * kib: be(0xa92b4efc, 0, 90)}},
		{kind: "ddf_raid_member", marks: marks{-512: be(0xde11de11)}},
		{kind: "ddf_raid_member", marks: marks{-257 * 512: be(0xde11de11)}},
		{kind: "isw_raid_member", marks: marks{-1024: "Intel Raid ISM Cfg Sig. 1.1.00"}},
		{kind: "lsi_mega_raid_member", marks: marks{-512: "$XIDE$"}},
		{kind: "via_raid_member", marks: marks{-512: "\x55\xaa\x01"}},
		{kind: "silicon_medley_raid_member", marks: marks{-512 + 96: le(0x2f000000), -512 + 318: "\x00\xd1"}},
		{kind: "nvidia_raid_member", marks: marks{-1024: "NVIDIA  "}},
		{kind: "hpt45x_raid_member", marks: marks{-11 * 512: le(0x5a7816f3)}},
		{kind: "hpt37x_raid_member", marks: marks{4640: le(0x5a7816f0)}},
		{kind: "adaptec_raid_member", marks: marks{-512: be(0x37fc4d1e), -256: "DPTM"}},
		{kind: "jmicron_raid_member", marks: marks{-512: "JM\x00\x01"}},
	}
	for _, back := range []int64{16, 63, 255, 256, 399, 591, 675, 735, 911, 951, 974, 991, 3087} {
		all = append(all, sample{kind: "promise_fasttrack_raid_member", marks: marks{-back * 512: "Promise Technology, Inc."}})
	}
	return all
}

func volumes() []sample {
	lvm := padded(le(32)+"LVM2 001"+strings.Repeat("a", 32), 492)
	stratis := padded("!Stra0tis\x86\xff\x02^\x41rh", 508)
	stratis = le(crc32.Checksum([]byte(stratis), crc32.MakeTable(crc32.Castagnoli))) + stratis
	all := []sample{
		{kind: "bcache", marks: marks{4104: le(8), 4120: "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81"}},
		{kind: "ceph_bluestore", marks: marks{0: "bluestore block device"}},
		{kind: "drbd", marks: marks{-4096 + 60: be(0x8374026b)}},
		{kind: "drbd", marks: marks{-4096 + 60: be(0x8374026d)}},
		{kind: "drbdmanage_control_volume", marks: marks{0: "$DRBDmgr=q\n" + strings.Repeat("a", 32) + "\n"}},
		{kind: "drbdproxy_datalog", marks: marks{0: "DRBDdlh*"}},
		{kind: "LVM2_member", marks: marks{512: "LABELONE" + le(1, 0, rawCRC(0xf597a6cf, lvm)) + lvm}},
		{kind: "LVM1_member", marks: marks{0: "HM\x01\x00"}},
		{kind: "DM_snapshot_cow", marks: marks{0: "SnAp"}},
		{kind: "DM_verity_hash", marks: marks{0: "verity\x00\x00" + le(1)}},
		{kind: "DM_integrity", marks: marks{0: "integrt\x00\x01"}},
		{kind: "crypto_LUKS", marks: marks{0: "LUKS\xba\xbe\x00\x02"}},
		{kind: "VMFS_volume_member", marks: marks{mib: le(0xc001d00d)}},
		{kind: "ubi", marks: marks{0: "UBI#"}},
		{kind: "vdo", marks: marks{0: "dmvdo001"}},
		{kind: "stratis", marks: marks{512: stratis}},
		{kind: "stratis", marks: marks{4608: stratis}},
		{kind: "BitLocker", marks: marks{0: "\xeb\x52\x90-FVE-FS-"}},
		{kind: "swap", marks: marks{1024: le(1, 100), 4086: "SWAPSPACE2"}},
		{kind: "swsuspend", marks: marks{1024: le(1, 100), 4086: "LINHIB0001"}, as: "swap"},
		{kind: "swsuspend", marks: marks{0: "\xed\xc3\x02\xe9\x98\x56\xe5\x0c", 1024: le(1, 100)}, as: "swap"},
		{kind: "oracleasm", marks: marks{32: "ORCLDISK"}},
		{kind: "mpool", marks: marks{0: "mpoolDev"}},
	}
	for at := 16 * kib; at <= 4*mib; at *= 2 {
		all = append(all, sample{kind: "crypto_LUKS", marks: marks{at: "SKUL\xba\xbe\x00\x02", at + 256: be(0, uint32(at))}})
	}
	for _, label := range []int64{0, 256 * kib, -512 * kib, -256 * kib} {
		ring := marks{}
		for slot := range int64(4) {
			ring[label+160*kib+slot*kib] = le(0x00bab10c, 0)
		}
		all = append(all, sample{kind: "zfs_member", marks: ring})
	}
	return all
}

func fileSystems() []sample {
	ext := func(compat, incompat, flags uint32) marks {
		return marks{1080: "\x53\xef", 1116: le(compat, incompat), 1024 + 0x160: le(flags)}
	}
	xfs := func(magic string) marks {
		return marks{0: magic + be(4096, 0, 4096), 80: be(1, 4096, 1), 102: "\x02\x00\x02\x00\x00\x08", 120: "\x0c\x09\x09\x03"}
	}
	nilfs := le(2) + "\x00\x0044" + le(20, 0)
	nilfs += le(rawCRC(0, nilfs+le(0)))
	const fatParameters = "\x00\x02\x04\x01\x00\x02\x00\x02\x00\x40\xf8\x10\x00"
	return []sample{
		{kind: "vfat", marks: marks{11: fatParameters, 54: "FAT16   "}},
		{kind: "vfat", marks: marks{0: "\xeb", 11: fatParameters, 510: "\x55\xaa"}},
		{kind: "xfs", marks: xfs("XFSB")},
		{kind: "exfs", marks: xfs("EXFS")},
		{kind: "xfs_external_log", marks: marks{511 * 512: be(0xfeedbabe, 1, 2, 512), 511*512 + 300: be(1)}},
		{kind: "ext2", marks: ext(0, 0, 0)},
		{kind: "ext3", marks: ext(4, 0, 0)},
		{kind: "ext4", marks: ext(4, 0x40, 0)},
		{kind: "ext4dev", marks: ext(4, 0x40, 4), as: "ext4"},
		{kind: "jbd", marks: ext(0, 8, 0)},
		{kind: "reiserfs", marks: marks{64*kib + 12: le(18), 64*kib + 44: "\x00\x10", 64*kib + 52: "ReIsEr2Fs"}},
		{kind: "reiserfs", marks: marks{8*kib + 12: le(18), 8*kib + 44: "\x00\x10", 8*kib + 52: "ReIsErFs"}},
		{kind: "reiser4", marks: marks{64 * kib: "ReIsEr4"}},
		{kind: "jfs", marks: marks{32 * kib: "JFS1", 32*kib + 16: le(4096, 12|3<<16, 512, 9)}},
		{kind: "udf", marks: marks{32*kib + 1: "BEA01", 34*kib + 1: "NSR02", 128 * kib: le(2, 0, 0, 256)}},
		{kind: "iso9660", marks: marks{32 * kib: "\x01CD001"}},
		{kind: "iso9660", marks: marks{32*kib + 9: "CDROM"}},
		{kind: "hfs", marks: marks{kib: "BD", kib + 20: be(512)}},
		{kind: "hfsplus", marks: marks{kib: "H+\x00\x04", kib + 40: be(4096)}},
		{kind: "hfsplus", marks: marks{kib: "HX\x00\x05", kib + 40: be(4096)}},
		{kind: "ufs", marks: marks{64*kib + 1372: le(0x19540119)}},
		{kind: "ufs", marks: marks{256*kib + 1372: be(0x00011954)}},
		{kind: "hpfs", marks: marks{8 * kib: le(0xf995e849), 8*kib + 512: le(0xf9911849)}},
		{kind: "sysv", marks: marks{1016: le(0xfd187e20)}},
		{kind: "sysv", marks: marks{18*kib + 1016: be(0xfd187e20)}},
		{kind: "xenix", marks: marks{2 * kib: "\x2b\x55\x44"}},
		{kind: "ntfs", marks: marks{3: "NTFS    \x00\x02\x08", 40: le(999, 0, 1, 0, 2, 0, 0xf6), 4 * kib: "FILE", 7 * kib: "FILE"}},
		{kind: "ReFS", marks: marks{3: "ReFS"}},
		{kind: "cramfs", marks: marks{0: le(0x28cd3d45)}},
		{kind: "cramfs", marks: marks{0: be(0x28cd3d45)}},
		{kind: "romfs", marks: marks{0: "-rom1fs-"}},
		{kind: "minix", marks: marks{kib: "\x40\x00\x00\x04\x01\x00\x01\x00\x08\x00", kib + 16: "\x8f\x13\x01"}},
		{kind: "minix", marks: marks{kib: "\x00\x40\x04\x00\x00\x01\x00\x01\x00\x08", kib + 16: "\x13\x7f\x00\x01"}},
		{kind: "minix", marks: marks{kib: le(64) + "\x00\x00\x01\x00\x01\x00\x08\x00", kib + 20: le(1024, 0x4d5a, 1024)}},
		{kind: "gfs", marks: marks{64 * kib: be(0x01161970), 64*kib + 24: be(1309, 1401)}, as: "gfs2"},
		{kind: "gfs2", marks: marks{64 * kib: be(0x01161970), 64*kib + 24: be(1801, 1900)}},
		{kind: "ocfs", marks: marks{8 * kib: "OracleCFS"}},
		{kind: "ocfs2", marks: marks{kib: "OCFSV2"}},
		{kind: "vxfs", marks: marks{kib: le(0xa501fcf5)}},
		{kind: "squashfs", marks: marks{0: "hsqs", 28: "\x04"}},
		{kind: "squashfs3", marks: marks{0: "sqsh", 28: "\x00\x03"}},
		{kind: "nss", marks: marks{4 * kib: "SPB5"}},
		{kind: "btrfs", marks: marks{64*kib + 64: "_BHRfS_M"}},
		{kind: "ubifs", marks: marks{0: le(0x06101831)}},
		{kind: "bfs", marks: marks{0: le(0x1badface)}},
		{kind: "VMFS", marks: marks{2 * mib: le(0x2fabf15e)}},
		{kind: "befs", marks: marks{
			32: "1SFBEGIB" + le(1024, 10), 68: le(0xdd121031), 112: le(0x15b6830e, 0, 4|1<<16), 4 * kib: le(0x3bbe0ad9),
		}},
		{kind: "nilfs2", marks: marks{kib: nilfs}},
		{kind: "nilfs2", marks: marks{-4 * kib: nilfs}},
		{kind: "exfat", marks: marks{3: "EXFAT   ", 96: le(2), 108: "\x09\x03"}},
		{kind: "f2fs", marks: marks{kib: le(0xf2f52010, 1)}},
		{kind: "apfs", marks: marks{24: le(1), 32: "NXSB" + le(4096)}},
		{kind: "zonefs", marks: marks{0: "SFOZ"}},
		{kind: "erofs", marks: marks{kib: le(0xe0f5e1e2)}},
	}
}

// tables has the partition tables that wipefs names on a whole disk, but for GPT and MBR.
func tables() []sample {
	return []sample{
		{kind: "aix", marks: marks{0: "\xc9\xc2\xd4\xc1"}},
		{kind: "sgi", marks: marks{0: be(0x0be5a941), 504: be(1<<32 - 0x0be5a941)}},
		{kind: "sun", marks: marks{508: "\xda\xbe\xda\xbe"}},
		{kind: "mac", marks: marks{0: "ER\x02\x00", 512: "PM"}},
		{kind: "ultrix", marks: marks{16312: le(0x032957, 1)}},
		{kind: "unixware", marks: marks{29174: le(0xcae5600d), 29*512 + 156: le(0x600ddeee)}},
		{kind: "solaris", marks: marks{524: le(0x600ddeee, 1)}},
		{kind: "atari", marks: marks{450: be(4096) + "\x01LNX" + be(2, 100)}},
	}
}
