package signature

import (
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// superblock is a magic string at a fixed place. The other offsets are 0 if there is no such field.
type superblock struct {
	kind disks.SignatureKind
	// at counts back from the volume's end where it is negative.
	at    int64
	magic string
	// plausible checks the sector around a magic that is short enough to turn up in ordinary data.
	plausible                  func(sector []byte) bool
	uuidAt, labelAt, labelSize int64
}

const (
	bcacheMagic   = "\xc6\x85\x73\xf6\x4e\x1a\x45\xca\x82\x65\xf5\x7f\x48\xba\x6d\x81"
	bcachefsMagic = "\xc6\x85\x73\xf6\x66\xce\x90\xa9\xd9\x6a\x60\xcf\x80\x3d\xf7\xef"
	ddfMagic      = "\xde\x11\xde\x11"
	intelMagic    = "Intel Raid ISM Cfg Sig. "
	luks2Magic    = "SKUL\xba\xbe" // of the header's second copy
)

// commonSuperblocks are looked for in every volume. They cost no read beyond its head and tail.
func commonSuperblocks() []superblock {
	known := []superblock{
		{kind: "isw_raid_member", at: -2 * sector, magic: intelMagic},
		{kind: "isw_raid_member", at: -2 * 4096, magic: intelMagic},
		{kind: "ddf_raid_member", at: -sector, magic: ddfMagic},
		{kind: disks.LUKS, magic: "LUKS\xba\xbe"},
		{kind: disks.LUKS, at: 16384, magic: luks2Magic},
		{kind: "ext2", at: 1080, magic: "\x53\xef", plausible: isExt, uuidAt: 1128, labelAt: 1144, labelSize: 16},
		{kind: "xfs", magic: "XFSB", uuidAt: 32, labelAt: 108, labelSize: 12},
		{kind: "btrfs", at: 65600, magic: "_BHRfS_M", uuidAt: 65568, labelAt: 65835, labelSize: 256},
		{kind: "vfat", at: 82, magic: "FAT32   "},
		{kind: "vfat", at: 54, magic: "FAT1"},
		{kind: "exfat", at: 3, magic: "EXFAT   "},
		{kind: "ntfs", at: 3, magic: "NTFS    "},
		{kind: "BitLocker", at: 3, magic: "-FVE-FS-"},
		{kind: "f2fs", at: 1024, magic: "\x10\x20\xf5\xf2", uuidAt: 1132},
		{kind: "erofs", at: 1024, magic: "\xe2\xe1\xf5\xe0"},
		{kind: "hfsplus", at: 1024, magic: "H+\x00\x04"},
		{kind: "apfs", at: 32, magic: "NXSB"},
		{kind: "squashfs", magic: "hsqs"},
		{kind: "bcache", at: 4120, magic: bcacheMagic},
		{kind: "bcachefs", at: 4120, magic: bcachefsMagic},
		{kind: "ocfs2", at: 8192, magic: "OCFSV2"},
		{kind: "jfs", at: 32768, magic: "JFS1"},
		{kind: "iso9660", at: 32769, magic: "CD001"},
		{kind: "udf", at: 32769, magic: "BEA01"},
		{kind: "gfs2", at: 65536, magic: "\x01\x16\x19\x70"},
		{kind: "reiserfs", at: 65588, magic: "ReIsEr"},
	}
	for i := range int64(4) {
		known = append(known, superblock{kind: disks.LVM, at: i * sector, magic: "LABELONE"})
	}
	for page := int64(4096); page <= 65536; page *= 2 {
		for _, magic := range []string{"SWAPSPACE2", "SWAP-SPACE", "S1SUSPEND", "S2SUSPEND", "ULSUSPEND", "LINHIB0001"} {
			known = append(known, superblock{
				kind: disks.Swap, at: page - 10, magic: magic, uuidAt: 1036, labelAt: 1052, labelSize: 16,
			})
		}
	}
	return known
}

// superblocks returns the first match of each kind.
func (v *volume) superblocks(head []byte, known []superblock) []disks.Signature {
	var found []disks.Signature
	for _, sb := range known {
		if sb.at < 0 {
			sb.at += v.SizeBytes &^ (sector - 1)
		}
		within := sb.at & (sector - 1)
		data := v.read(sb.at-within, sector)
		if data == nil || !has(data, within, sb.magic) || sb.plausible != nil && !sb.plausible(data) {
			continue
		}
		s := v.found(sb.kind, sb.at)
		if sb.kind == "ext2" {
			s.Kind = extKind(data)
		}
		if sb.uuidAt > 0 {
			s.UUID = uuidAt(head, sb.uuidAt)
		}
		s.Name = cString(head[sb.labelAt : sb.labelAt+sb.labelSize])
		if !slices.ContainsFunc(found, func(o disks.Signature) bool { return o.Kind == s.Kind }) {
			found = append(found, s)
		}
	}
	return found
}

// extKind tells the three generations, and an external journal, apart by their features.
func extKind(sb []byte) disks.SignatureKind {
	const hasJournal, isJournal, ext3Incompat, ext3ReadOnly = 0x4, 0x8, 0x16, 0x7
	switch {
	case le32(sb[96:])&isJournal != 0:
		return "jbd"
	case le32(sb[96:])&^ext3Incompat != 0 || le32(sb[100:])&^ext3ReadOnly != 0:
		return "ext4"
	case le32(sb[92:])&hasJournal != 0:
		return "ext3"
	}
	return "ext2"
}
