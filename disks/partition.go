package disks

import "fmt"

// Extent is a range of bytes on a disk.
type Extent struct {
	StartBytes int64 `json:"startBytes"`
	SizeBytes  int64 `json:"sizeBytes"`
}

// Between returns the extent from start up to end.
func Between(start, end int64) Extent { return Extent{StartBytes: start, SizeBytes: end - start} }

// End returns the offset of the first byte after e.
func (e Extent) End() int64 { return e.StartBytes + e.SizeBytes }

// Overlap returns the number of bytes that e and o share.
func (e Extent) Overlap(o Extent) int64 {
	return max(0, min(e.End(), o.End())-max(e.StartBytes, o.StartBytes))
}

// Contains reports whether the byte at offset is in e.
func (e Extent) Contains(offset int64) bool { return e.StartBytes <= offset && offset < e.End() }

// Describe gives the extent for a message.
func (e Extent) Describe() string {
	return fmt.Sprintf("%s at %s", FormatSize(e.SizeBytes), FormatSize(e.StartBytes))
}

// TableKind is a kind of partition table.
type TableKind string

// The kinds of table.
const (
	NoTable TableKind = "none"
	GPT     TableKind = "gpt"
	MBR     TableKind = "mbr"
	// BrokenTable is a table that is there, but whose entries cannot be trusted.
	BrokenTable TableKind = "broken"
)

// Partition is an entry of a table, with what was found in it.
type Partition struct {
	Number int `json:"number"`
	Extent
	// Type is a lower-case GUID on GPT, and a byte such as 0xfd on MBR.
	Type  PartitionType `json:"type,omitempty"`
	GUID  string        `json:"guid,omitempty"`
	Label string        `json:"label,omitempty"`
	// Bootable is the MBR's active flag.
	Bootable bool `json:"bootable,omitempty"`
	// Unregistered marks an entry that the running kernel does not have.
	Unregistered bool `json:"unregistered,omitempty"`
	// System marks a partition that the running OS has mounted at / or at a system directory.
	System bool `json:"system,omitempty"`
	Use
	Signatures []Signature `json:"signatures,omitempty"`
}

// PartitionType is a partition's type, as lsblk spells it.
type PartitionType string

// Purpose is what a partition type means, on either kind of table.
type Purpose int

// The purposes that matter to a plan.
const (
	OtherPurpose Purpose = iota
	ESP
	BIOSBoot
	RAIDMember
	LVMVolume
	SwapSpace
	// Extended is the MBR container of logical partitions.
	Extended
)

// Purpose returns what t means.
func (t PartitionType) Purpose() Purpose {
	switch t {
	case "c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "0xef":
		return ESP
	case "21686148-6449-6e6f-744e-656564454649":
		return BIOSBoot
	case "a19d880f-05fc-4d3b-a006-743f0f84911e", "0xfd":
		return RAIDMember
	case "e6d6d379-f507-44c2-a23c-238f2a3df928", "0x8e":
		return LVMVolume
	case "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f", "0x82":
		return SwapSpace
	case "0x5", "0xf", "0x85":
		return Extended
	}
	return OtherPurpose
}

// IsExtended reports whether p only contains other partitions.
func (p Partition) IsExtended() bool { return p.Type.Purpose() == Extended }
