// Package disks is the model of a machine's disks: what they are and what was found on them.
//
// Start with [Machine]. The packages below this one fill it in, and the planner reads nothing else.
package disks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/internal/fault"
)

// Machine is everything that a plan depends on, apart from the policy.
type Machine struct {
	Firmware Firmware `json:"firmware,omitempty"`
	// Azure marks an Azure VM, whose OS disk is among the skipped and whose data disks go by LUN.
	Azure bool `json:"azure,omitempty"`
	// NICMbps is the speed of the fastest single link, or 0 if it is unknown.
	NICMbps int       `json:"nicMbps"`
	Disks   []Disk    `json:"disks"`
	Skipped []Skipped `json:"skipped"`
	// RecordsUnknown marks a source that cannot show layout records, such as lsblk.
	RecordsUnknown bool `json:"recordsUnknown,omitempty"`
	// MonitorStoreOnOS marks a running node that has files in [MonitorStorePath] on its OS disks.
	MonitorStoreOnOS bool `json:"monitorStoreOnOS,omitempty"`
	// Notes say what the source could not tell.
	Notes []string `json:"notes,omitempty"`
}

// Firmware is how a machine boots. It is empty if the source does not say.
type Firmware string

// The firmware modes.
const (
	UEFI Firmware = "uefi"
	BIOS Firmware = "bios"
)

// Skipped is a device that storagectl does not use, with the reason.
type Skipped struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Type is a disk's speed class.
type Type string

// The types, from slowest to fastest.
const (
	HDD  Type = "hdd"
	SSD  Type = "ssd"
	NVMe Type = "nvme"
)

// Transport is how a disk is attached, as lsblk names it.
type Transport string

// The transports that count as local disks.
const (
	TransportSATA   Transport = "sata"
	TransportSAS    Transport = "sas"
	TransportSCSI   Transport = "scsi"
	TransportNVMe   Transport = "nvme"
	TransportVirtio Transport = "virtio"
)

// Disk is one physical disk, however many paths lead to it.
type Disk struct {
	// Name is the kernel's name, which can change at any boot.
	Name string `json:"name"`
	// OtherNames are further paths to the same disk.
	OtherNames []string `json:"otherNames,omitempty"`
	// WWN is spelled as lsblk spells it, and is empty if the disk has none or an all-zero one.
	WWN    string `json:"wwn"`
	Serial string `json:"serial"`
	// LUN is set for an Azure data disk.
	LUN        *int      `json:"lun,omitempty"`
	Model      string    `json:"model"`
	Type       Type      `json:"type"`
	Transport  Transport `json:"transport,omitempty"`
	SizeBytes  int64     `json:"sizeBytes"`
	SectorSize int64     `json:"sectorSize"`
	// Virtual marks a hypervisor's disk or an image file, which need have no health data.
	Virtual  bool `json:"virtual,omitempty"`
	ReadOnly bool `json:"readOnly,omitempty"`
	// Root marks a disk that holds the running root file system.
	Root bool `json:"root,omitempty"`
	Use

	// Unreadable says why the contents are unknown. Such a disk is never blank.
	Unreadable string `json:"unreadable,omitempty"`
	// Failing says why the disk's health forbids new data on it.
	Failing string `json:"failing,omitempty"`

	Table TableKind `json:"table"`
	// TableDamage says what is wrong with a table that could still be read.
	TableDamage string      `json:"tableDamage,omitempty"`
	Partitions  []Partition `json:"partitions"`
	// Stale are partitions that the kernel has and the table has not.
	Stale []Partition `json:"stalePartitions,omitempty"`
	// Signatures are those of the disk as a whole.
	Signatures []Signature `json:"signatures"`
	// Remnants are signatures that belong to no partition entry. Only likely places are searched.
	Remnants []Signature `json:"remnants,omitempty"`
	// UnknownData are the ends of an otherwise blank disk that hold bytes other than zero.
	UnknownData []Extent `json:"unknownData,omitempty"`

	RecordState RecordState `json:"recordState,omitempty"`
	Record      *Record     `json:"record,omitempty"`
}

// Use is what the running kernel does with a disk or a partition.
type Use struct {
	// Holders are the devices stacked on it, such as md1.
	Holders []string `json:"holders,omitempty"`
	// Mounts are its mount points and those of its holders.
	Mounts []string `json:"mounts,omitempty"`
}

// SwapMount stands among the mounts for active swap space.
const SwapMount = "[SWAP]"

// InUse reports whether anything holds or mounts the device.
func (u Use) InUse() bool { return len(u.Holders)+len(u.Mounts) > 0 }

// ID is the disk's WWN, else its serial, and empty where it has neither. On Azure it is "lun" and a number.
func (d Disk) ID() string {
	if d.LUN != nil {
		return fmt.Sprint("lun", *d.LUN)
	}
	return cmp.Or(d.WWN, d.Serial)
}

// Is reports whether id is the disk's ID, WWN or serial, in any letter case, with or without 0x.
// Only a disk that has none of them answers to its kernel name.
func (d Disk) Is(id string) bool {
	return SameID(id, cmp.Or(d.ID(), d.Name)) || SameID(id, d.WWN) || SameID(id, d.Serial)
}

// String names the disk for a message: its ID, then the kernel's name.
func (d Disk) String() string {
	if d.ID() == "" {
		return "disk " + d.Name
	}
	return fmt.Sprintf("disk %s (%s)", d.ID(), d.Name)
}

// SameID reports whether a and b are spellings of one ID.
func SameID(a, b string) bool {
	a = FoldID(a)
	return a != "" && a == FoldID(b)
}

// FoldID returns the spelling that IDs are compared and sorted in.
func FoldID(id string) string {
	id = strings.ToLower(strings.TrimSpace(id))
	for _, prefix := range []string{"0x", "naa.", "eui."} {
		id = strings.TrimPrefix(id, prefix)
	}
	// udev writes underscores where a serial has spaces.
	if strings.Contains(id, " ") {
		id = strings.Join(strings.Fields(id), "_")
	}
	return id
}

// Find returns the disks that id names. More than one means that they share it.
func (m Machine) Find(id string) []Disk {
	return slices.DeleteFunc(slices.Clone(m.Disks), func(d Disk) bool { return !d.Is(id) })
}

// One returns the only disk that id names.
func (m Machine) One(id string) (Disk, error) {
	switch found := m.Find(id); len(found) {
	case 1:
		return found[0], nil
	case 0:
		return Disk{}, fault.Inputf("no disk of this machine has the ID %q", id).
			Hintf(`give a WWN or a serial as "storagectl inventory" shows it; kernel names change between boots`)
	default:
		return Disk{}, fault.Refusef("%s and %s share the ID %q", found[0].Name, found[1].Name, id).
			Hintf("name the disk by its serial")
	}
}
