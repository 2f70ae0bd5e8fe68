package disks

import (
	"fmt"
	"slices"
	"strings"
)

// SignatureKind is a kind of content, as blkid names it.
type SignatureKind string

// The kinds that are more to a plan than "something else". The others go by blkid's names too.
const (
	MD        SignatureKind = "linux_raid_member"
	LVM       SignatureKind = "LVM2_member"
	LUKS      SignatureKind = "crypto_LUKS"
	ZFS       SignatureKind = "zfs_member"
	BlueStore SignatureKind = "ceph_bluestore"
	Swap      SignatureKind = "swap"
)

// Signature is a label or superblock that shows what a part of a disk holds.
type Signature struct {
	Kind SignatureKind `json:"kind"`
	// OffsetBytes is where on the disk the label lies.
	OffsetBytes int64 `json:"offsetBytes"`
	// StartBytes is where on the disk the labelled volume begins.
	StartBytes int64 `json:"startBytes"`
	// SizeBytes is the volume's size by its label, or 0.
	SizeBytes int64 `json:"sizeBytes,omitempty"`
	// Name is the name of the pool or array, or a file system's label.
	Name string `json:"name,omitempty"`
	// UUID identifies the pool (in decimal), array, OSD or file system.
	UUID string `json:"uuid,omitempty"`
	// CephCluster is the fsid of the cluster that an OSD belongs to.
	CephCluster string `json:"cephCluster,omitempty"`
	// Member is a ZFS device's own GUID, and Members are those of its mirror.
	Member  string   `json:"member,omitempty"`
	Members []string `json:"members,omitempty"`
	// MinBytes is the smallest device that can take this ZFS device's place.
	MinBytes int64 `json:"minBytes,omitempty"`
	// WrittenUnix is when an OSD was made, or when a pool last committed anything: 0 if it never did.
	WrittenUnix int64 `json:"writtenUnix,omitempty"`
}

// String says in plain words what the signature belongs to.
func (s Signature) String() string {
	detail := func(format, value string) string {
		if value == "" {
			return ""
		}
		return fmt.Sprintf(format, value)
	}
	switch s.Kind {
	case MD:
		return "a member of an md array" + detail(" (%s)", s.Name)
	case LVM:
		return "an LVM physical volume"
	case LUKS:
		return "a LUKS volume"
	case ZFS:
		return "a ZFS pool" + detail(" %q", s.Name) + detail(" (GUID %s)", s.UUID)
	case BlueStore:
		return "Ceph BlueStore data" + detail(" of cluster %s", s.CephCluster)
	case Swap:
		return "swap space"
	case "aix", "atari", "bsd", "dasd", "mac", "sgi", "solaris", "sun", "ultrix", "unixware":
		return fmt.Sprintf("another system's partition table (%s)", s.Kind)
	case "bcache", "BitLocker", "cs_fvault2", "DM_integrity", "DM_snapshot_cow", "DM_verity_hash", "drbd",
		"drbdmanage_control_volume", "drbdproxy_datalog", "jbd", "LVM1_member", "mpool", "oracleasm", "stratis", "ubi",
		"vdo", "VMFS_volume_member", "xfs_external_log":
		return fmt.Sprintf("a volume (%s)", s.Kind)
	}
	if strings.HasSuffix(string(s.Kind), "_raid_member") {
		return fmt.Sprintf("a member of a firmware RAID (%s)", s.Kind)
	}
	return fmt.Sprintf("a file system (%s%s)", s.Kind, detail(", label %q", s.Name))
}

// FirstOf returns the first signature of a kind.
func FirstOf(signatures []Signature, kind SignatureKind) (Signature, bool) {
	if i := slices.IndexFunc(signatures, func(s Signature) bool { return s.Kind == kind }); i >= 0 {
		return signatures[i], true
	}
	return Signature{}, false
}

// UsedWhole reports whether something uses the disk as a whole, not through a partition.
func (d Disk) UsedWhole() bool {
	return d.InUse() || slices.ContainsFunc(d.Signatures, func(s Signature) bool { return s.OffsetBytes < MiB })
}

// BlueStoreOffsets returns where in its volume an OSD keeps the copies of its label.
func BlueStoreOffsets() []int64 { return []int64{0, GiB, 10 * GiB, 100 * GiB, 1000 * GiB} }

// Volume returns the extent that a ZFS or BlueStore label claims. A BlueStore label that would reach
// beyond limit is one of the later copies, and the volume begins that much earlier.
func (s Signature) Volume(limit int64) Extent {
	e := Extent{StartBytes: s.StartBytes, SizeBytes: s.SizeBytes}
	for _, offset := range BlueStoreOffsets() {
		if s.Kind == BlueStore && offset <= e.StartBytes && e.End()-offset <= limit {
			e.StartBytes -= offset
			break
		}
	}
	return e
}
