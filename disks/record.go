package disks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// Record lists the partitions that storagectl created on a machine. Every disk with room for it carries the whole record,
// outside any partition, so that it outlives the partition tables and any one disk.
type Record struct {
	// Layout is fixed by the machine's first run, and distinguishes its disks from another machine's.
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
	// Retired lists the IDs of disks that were replaced or retired.
	Retired []string `json:"retired,omitempty"`
	// Excluded are the disks that every later run leaves alone. Only their identities are set.
	Excluded []Member `json:"excluded,omitempty"`
}

// Excludes reports whether d is among the excluded. Of two disks that share a WWN, the serial tells which.
func (r *Record) Excludes(d Disk) bool {
	return r != nil && slices.ContainsFunc(r.Excluded, func(m Member) bool {
		if m.LUN != nil && d.LUN != nil {
			return *m.LUN == *d.LUN
		}
		return m.Matches(d) && (m.Serial == "" || d.Serial == "" || SameID(m.Serial, d.Serial))
	})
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
	LUN       *int   `json:"lun,omitempty"`
	SizeBytes int64  `json:"sizeBytes"`
	// OS marks a disk of the OS mirror.
	OS         bool     `json:"os,omitempty"`
	Partitions []Carved `json:"partitions,omitempty"`
	// Joining marks a disk whose ZFS partition has not been added to the pool yet. A release that does not know the
	// mark takes the pool for degraded and still imports it, so it needs no new format.
	Joining bool `json:"joining,omitempty"`
	// Discarded are former extents that the operator gave up, whose labels no longer protect them.
	Discarded []Extent `json:"discarded,omitempty"`
}

func (m Member) identity() Disk { return Disk{WWN: m.WWN, Serial: m.Serial, LUN: m.LUN} }

// ID is [Disk.ID] of the member.
func (m Member) ID() string { return m.identity().ID() }

// Is is [Disk.Is] of the member.
func (m Member) Is(id string) bool { return m.identity().Is(id) }

// Matches reports whether d is this member. Serials decide only where the WWNs cannot be compared:
// another kernel may give a disk none, or one of another kind.
func (m Member) Matches(d Disk) bool {
	switch {
	case m.LUN != nil && d.LUN != nil:
		// A LUN is a place, at which someone may have attached another volume.
		return *m.LUN == *d.LUN && (d.Record != nil || m.WWN == "" || d.WWN == "" || SameID(m.WWN, d.WWN))
	case m.WWN == "" || d.WWN == "":
		return SameID(m.Serial, d.Serial)
	}
	recorded, present := FoldID(m.WWN), FoldID(d.WWN)
	if len(recorded) == len(present) {
		return recorded != "" && recorded == present
	}
	return SameID(m.Serial, d.Serial) && m.SizeBytes == d.SizeBytes
}

// MemberFor returns the member that d is.
func (r *Record) MemberFor(d Disk) (Member, bool) {
	if r != nil {
		if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.Matches(d) }); i >= 0 {
			return r.Members[i], true
		}
	}
	return Member{}, false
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

// PartitionGUID returns the GUID that storagectl gives a partition. It follows from the disk and the
// place, so a run that is repeated writes the same bytes, and our entries are known without a record.
func PartitionGUID(d Disk, e Extent) string {
	name := fmt.Sprintf("storagectl/%s/%d/%d", FoldID(d.ID()), e.StartBytes, e.SizeBytes)
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String()
}

// RecordState is the condition of a disk's two copies of the record. It is empty if there is none.
type RecordState string

// The conditions of a record.
const (
	RecordIntact RecordState = "intact"
	// RecordOneCopy means that the other copy is damaged or out of date.
	RecordOneCopy RecordState = "one-copy"
	// RecordMisplaced means that the disk has grown, and the record is before its former end.
	RecordMisplaced RecordState = "misplaced"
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

// HasRoomForRecord reports whether the record's area is outside every volume on d and all of more.
func (d Disk) HasRoomForRecord(more []Carved) bool {
	area := RecordArea(d.SizeBytes)
	return area.StartBytes >= MiB && !d.UsedWhole() &&
		!slices.ContainsFunc(d.Partitions, func(p Partition) bool { return !p.IsExtended() && p.Overlap(area) > 0 }) &&
		!slices.ContainsFunc(more, func(c Carved) bool { return c.Overlap(area) > 0 })
}

const (
	// PoolName is the name of the ZFS pool.
	PoolName = "primary"
	// VolumesDataset is the parent of the volumes that zfs-localpv makes.
	VolumesDataset = PoolName + "/volumes"
	// MonitorStorePath is where Rook keeps each Ceph monitor's store. Where there is a pool, it is a dataset.
	MonitorStorePath = "/var/lib/rook"
)

// Equal reports whether two records would be stored alike.
func (r Record) Equal(o Record) bool {
	a, errA := json.Marshal(r)
	b, errB := json.Marshal(o)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}
