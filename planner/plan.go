package planner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
)

// APIVersion is the version of every document that storagectl prints.
const APIVersion = "storagectl/v1"

// Plan is what becomes of a machine's disks.
type Plan struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Digest covers disk IDs, roles and extents, and nothing else.
	Digest  string `json:"digest"`
	Cluster string `json:"cluster,omitempty"`
	// OSDisks are the IDs of the OS disks, sorted.
	OSDisks []string `json:"osDisks"`
	// OSInstalled is false if the OS has not been installed yet, or is about to be replaced.
	OSInstalled bool `json:"osInstalled"`
	// Disks are in order of ID.
	Disks []Disk `json:"disks"`
	Pool  *Pool  `json:"pool,omitempty"`
	// Missing are the IDs of recorded disks that are absent or unusable.
	Missing  []string        `json:"missing,omitempty"`
	Skipped  []disks.Skipped `json:"skipped"`
	Refusals []Refusal       `json:"refusals"`
	Warnings []string        `json:"warnings"`
	// Destroys is all that installing the OS would destroy, on any disk; nothing where OSInstalled is set.
	// A plan without refusals loses only the old OS, and what --discard-damaged gives up.
	Destroys []Loss `json:"destroys,omitempty"`

	// Record is what the disks should carry once the plan is carried out; nil if nothing is partitioned.
	Record *disks.Record `json:"-"`
}

// Disk is one disk's share of a plan.
type Disk struct {
	// ID is [disks.Disk.ID].
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	WWN       string     `json:"wwn"`
	Serial    string     `json:"serial"`
	Model     string     `json:"model,omitempty"`
	Type      disks.Type `json:"type"`
	SizeBytes int64      `json:"sizeBytes"`
	// Table is the kind of table that the disk has or will get.
	Table disks.TableKind `json:"table"`
	// OSBytes is where the OS ends, or will; 0 on other disks.
	OSBytes    int64       `json:"osBytes,omitempty"`
	Partitions []Partition `json:"partitions"`
	// Damaged are partitions of ours that the OS overlaps, or would after a re-image.
	Damaged []disks.Carved `json:"damaged,omitempty"`
	// Destroys is this disk's part of [Plan.Destroys].
	Destroys []string `json:"destroys,omitempty"`
	// Reasons explain each choice.
	Reasons []string `json:"reasons,omitempty"`
}

// Partition is a partition of ours and what is done about it.
type Partition struct {
	disks.Carved
	Action Action `json:"action"`
}

// Extends reports whether p is the pool's partition, and entry is its entry from before it was enlarged.
func (p Partition) Extends(entry disks.Partition) bool {
	_, inPool := poolLabel(entry.Signatures)
	return p.Role == disks.RoleZFS && p.Number == entry.Number && p.StartBytes == entry.StartBytes && p.SizeBytes > entry.SizeBytes &&
		(inPool || len(entry.Signatures) == 0)
}

// Action is what a run does about a partition or the pool.
type Action string

// The actions.
const (
	Create  Action = "create"
	Keep    Action = "keep"
	Restore Action = "restore" // the entry is put back; the contents stay
	Import  Action = "import"  // the pool exists
)

// Pool is the ZFS pool of a plan. Its devices are the partitions with the role zfs.
type Pool struct {
	Name   string `json:"name"`
	GUID   string `json:"guid,omitempty"`
	Action Action `json:"action"`
	// Striped marks a pool without redundancy.
	Striped  bool `json:"striped,omitempty"`
	Degraded bool `json:"degraded,omitempty"`
}

// Refusal is a reason why a plan must not be carried out.
type Refusal struct {
	Code RefusalCode `json:"code"`
	// Disk is the ID of the disk at fault, if one is.
	Disk    string `json:"disk,omitempty"`
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// RefusalCode is the kind of a refusal.
type RefusalCode string

// The kinds of refusal.
const (
	UnknownDisk     RefusalCode = "unknown-disk"     // a flag names no disk, or several
	Unreadable      RefusalCode = "unreadable"       // the disk, its table or its record
	Identity        RefusalCode = "identity"         // shared or absent
	Foreign         RefusalCode = "foreign"          // data that is neither ours nor the OS's
	OtherCluster    RefusalCode = "other-cluster"    // another cluster's or machine's record
	NewerRecord     RefusalCode = "newer-record"     // written by a later release
	InUse           RefusalCode = "in-use"           // held, mounted or read-only
	NoRoom          RefusalCode = "no-room"          // too few disks, or too small
	Unhealthy       RefusalCode = "unhealthy"        // new data on a failing disk
	OSDisksChanged  RefusalCode = "os-disks-changed" // a pin disagrees with the disks
	OSOverlap       RefusalCode = "os-overlap"       // the OS covers, or would cover, our data
	InstallDestroys RefusalCode = "install-destroys" // an install would destroy what no other refusal covers
	RemovesLVM      RefusalCode = "removes-lvm"      // an install would remove a volume group
	PoolLost        RefusalCode = "pool-lost"        // no device of the recorded pool is left
	Unfindable      RefusalCode = "unfindable"       // a re-image would lose track of data
	NotApproved     RefusalCode = "not-approved"     // the digest differs from the approval
	NoRoot          RefusalCode = "no-root"          // nothing is partitioned from rescue
	HostNotReady    RefusalCode = "host-not-ready"   // the OS cannot take the pool as it is
)

// Err returns the plan's refusals as one error, or nil.
func (p Plan) Err() error {
	var errs []error
	for _, r := range p.Refusals {
		err := fault.Refusef("%s", r.Message)
		if r.Code == UnknownDisk {
			err = fault.Inputf("%s", r.Message)
		}
		errs = append(errs, err.Hintf("%s", r.Hint))
	}
	return errors.Join(errs...)
}

// Has reports whether any partition has that action.
func (p Plan) Has(action Action) bool {
	return slices.ContainsFunc(p.Disks, func(d Disk) bool {
		return slices.ContainsFunc(d.Partitions, func(part Partition) bool { return part.Action == action })
	})
}

// Partition returns the disk's partition of a role.
func (d Disk) Partition(role disks.Role) (Partition, bool) { return withRole(d.Partitions, role) }

func withRole(partitions []Partition, role disks.Role) (Partition, bool) {
	return find(partitions, func(p Partition) bool { return p.Role == role })
}

// digest is stored in approvals, so its input must never change.
func (p Plan) digest() string {
	var lines []string
	for _, id := range p.OSDisks {
		lines = append(lines, fmt.Sprintf("%q os\n", disks.FoldID(id)))
	}
	for _, d := range p.Disks {
		for _, part := range d.Partitions {
			lines = append(lines, fmt.Sprintf("%q %s %d %d\n", disks.FoldID(d.ID), part.Role, part.StartBytes, part.SizeBytes))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}
