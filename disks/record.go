package disks

import "slices"

// Record is what storagectl carved on a machine. Every disk with room for it carries the whole record,
// outside any partition, so that it outlives the partition tables and any one disk.
type Record struct {
	// Layout identifies the machine's first carving, and so tells a disk from another machine.
	Layout string `json:"layout"`
	// Generation grows with every change; the highest wins.
	Generation int    `json:"generation"`
	Cluster    string `json:"cluster,omitempty"`
	Stage      Stage  `json:"stage"`
	// PoolGUID is set once the pool exists. From then on it is only ever imported.
	PoolGUID string `json:"poolGUID,omitempty"`
	// Striped marks a pool without redundancy.
	Striped bool     `json:"striped,omitempty"`
	Members []Member `json:"members"`
	// Retired lists the IDs of disks that were replaced.
	Retired []string `json:"retired,omitempty"`
}

// Stage is how far the run that wrote a record got.
type Stage string

// The stages, in order.
const (
	StageRecorded    Stage = "recorded"    // tables are about to be written
	StagePartitioned Stage = "partitioned" // every table is written
	StageComplete    Stage = "complete"    // the pool exists, where there is one
)

// Member is one disk of a record.
type Member struct {
	WWN       string `json:"wwn,omitempty"`
	Serial    string `json:"serial,omitempty"`
	SizeBytes int64  `json:"sizeBytes"`
	// OS marks a disk of the OS mirror.
	OS         bool     `json:"os,omitempty"`
	Partitions []Carved `json:"partitions,omitempty"`
	// Discarded are former extents that the operator gave up, whose labels no longer protect them.
	Discarded []Extent `json:"discarded,omitempty"`
}

// ID is the member's WWN, else its serial.
func (m Member) ID() string { return Disk{WWN: m.WWN, Serial: m.Serial}.ID() }

// Is reports whether id is the member's WWN or serial.
func (m Member) Is(id string) bool { return Disk{WWN: m.WWN, Serial: m.Serial}.Is(id) }

// Matches reports whether d is this member. Serials decide only where a WWN is lacking, as it can be
// under another kernel.
func (m Member) Matches(d Disk) bool {
	if m.WWN != "" && d.WWN != "" && SameID(m.WWN, d.WWN) {
		return true
	}
	return (m.WWN == "" || d.WWN == "") && SameID(m.Serial, d.Serial) && m.SizeBytes <= d.SizeBytes
}

// Partition returns the member's partition of a role.
func (m Member) Partition(role Role) (Carved, bool) {
	if i := slices.IndexFunc(m.Partitions, func(c Carved) bool { return c.Role == role }); i >= 0 {
		return m.Partitions[i], true
	}
	return Carved{}, false
}

// Role is what a partition of ours is for.
type Role string

// The roles.
const (
	RoleZFS  Role = "zfs"
	RoleCeph Role = "ceph"
)

// Carved is a partition of ours.
type Carved struct {
	Role   Role `json:"role"`
	Number int  `json:"number"`
	Extent
	// GUID is the partition's GUID on GPT.
	GUID string `json:"guid,omitempty"`
}

// RecordState is the condition of a disk's two copies of the record. It is empty where there is none.
type RecordState string

// The conditions of a record.
const (
	RecordIntact RecordState = "intact"
	// RecordOneCopy means that the other copy is damaged or behind.
	RecordOneCopy RecordState = "one-copy"
	// RecordDamaged means that there was a record, and no copy can be read.
	RecordDamaged RecordState = "damaged"
	// RecordNewer means that a later release wrote it.
	RecordNewer RecordState = "newer-format"
)

// RecordArea returns the part of a disk that holds both copies: the MiB that starts 3 MiB before its
// last MiB boundary, and the next.
func RecordArea(diskBytes int64) Extent {
	return Extent{StartBytes: diskBytes/MiB*MiB - 3*MiB, SizeBytes: 2 * MiB}
}

// PoolName is the name of the ZFS pool.
const PoolName = "primary"
