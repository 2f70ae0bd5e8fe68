package scan

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// lsblkDevice takes every column in each form that util-linux has printed it.
type lsblkDevice struct {
	Name        string        `json:"name"`
	KName       string        `json:"kname"`
	PKName      string        `json:"pkname"`
	Type        string        `json:"type"`
	Size        string        `json:"size"`
	Start       *int64        `json:"start"`
	Rota        *bool         `json:"rota"`
	ReadOnly    bool          `json:"ro"`
	Zoned       string        `json:"zoned"`
	Tran        string        `json:"tran"`
	SectorSize  int64         `json:"log-sec"`
	WWN         string        `json:"wwn"`
	Serial      string        `json:"serial"`
	Model       string        `json:"model"`
	PTType      string        `json:"pttype"`
	PartN       int           `json:"partn"`
	PartType    string        `json:"parttype"`
	PartUUID    string        `json:"partuuid"`
	PartLabel   string        `json:"partlabel"`
	FSType      string        `json:"fstype"`
	Label       string        `json:"label"`
	UUID        string        `json:"uuid"`
	MountPoint  string        `json:"mountpoint"`
	MountPoints []string      `json:"mountpoints"`
	Children    []lsblkDevice `json:"children"`
}

func (l lsblkDevice) name() string { return path.Base(strings.TrimSpace(cmp.Or(l.KName, l.Name))) }

// bytes is false for a size that lsblk has rounded, such as 1.8T.
func (l lsblkDevice) bytes() (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(l.Size), "B"), ".0"), 10, 64)
	return n, err == nil
}

func parseLsblk(name string, node *yaml.Node) (disks.Machine, error) {
	var devices []lsblkDevice
	if err := input.Decode(node, &devices).Err(name); err != nil {
		return disks.Machine{}, err
	}
	m := disks.Machine{RecordsUnknown: true,
		Notes: []string{"lsblk shows neither layout records nor labels in free space; the node checks for them before it writes"}}
	var lacks []string
	for _, device := range nest(devices) {
		if reason := device.skipReason(); reason != "" {
			m.Skipped = append(m.Skipped, disks.Skipped{Name: device.name(), Reason: reason})
			continue
		}
		lacks = append(lacks, device.lacks(node)...)
		d, guessed := device.disk()
		m.Disks = append(m.Disks, d)
		if guessed && len(m.Notes) == 1 {
			m.Notes = append(m.Notes, "lsblk's output has no START column, so partitions are assumed to be contiguous")
		}
	}
	lacks = slices.Compact(slices.Sorted(slices.Values(lacks)))
	if len(lacks) > 0 {
		var errs []error
		for _, lack := range lacks {
			errs = append(errs, fmt.Errorf("%s: lsblk's output lacks %s", name, lack))
		}
		return m, fault.Inputf("%w", errors.Join(errs...)).Hintf(`save the output of "lsblk -J -b -O" instead`)
	}
	return m, nil
}

// nest puts the rows of a flat listing below their parents.
func nest(rows []lsblkDevice) []lsblkDevice {
	below, known := map[string][]lsblkDevice{}, map[string]bool{}
	for _, row := range rows {
		known[row.name()] = true
	}
	var top []lsblkDevice
	for _, row := range rows {
		parent := path.Base(row.PKName)
		if match := partitionName.FindStringSubmatch(row.name()); row.PKName == "" && row.Type == "part" && match != nil {
			parent = match[1] + match[2]
		}
		if known[parent] && row.Type != "disk" {
			below[parent] = append(below[parent], row)
		} else {
			top = append(top, row)
		}
	}
	var attach func(devices []lsblkDevice)
	attach = func(devices []lsblkDevice) {
		for i := range devices {
			children := below[devices[i].name()]
			delete(below, devices[i].name()) // rows that name each other would never end
			attach(children)
			devices[i].Children = append(devices[i].Children, children...)
		}
	}
	attach(top)
	return top
}

var partitionName = regexp.MustCompile(`^(?:(.*\d)p|(.*\D))(\d+)$`)

func (l lsblkDevice) skipReason() string {
	size, exact := l.bytes()
	switch reason := skipReason(l.name()); {
	case reason != "":
		return reason
	case l.Type == "rom":
		return "optical drive"
	case l.Type != "disk" && l.Type != "":
		return "not a disk, but of the type " + l.Type
	case l.Tran == "usb":
		return "USB disk"
	case l.Tran == "iscsi", l.Tran == "fc", l.Tran == "fcoe":
		return "network disk (iSCSI or Fibre Channel)"
	case l.Zoned == hostManaged:
		return zonedDisk
	case exact && size == 0:
		return "it has no medium, or reports a size of 0"
	}
	return ""
}

func (l lsblkDevice) isNVMe() bool { return l.Tran == "nvme" || strings.HasPrefix(l.name(), "nvme") }

func (l lsblkDevice) lacks(all *yaml.Node) []string {
	var lacks []string
	if l.Name == "" && l.KName == "" {
		lacks = append(lacks, "the NAME column")
	}
	if _, exact := l.bytes(); l.Size == "" {
		lacks = append(lacks, "the SIZE column")
	} else if !exact {
		lacks = append(lacks, "sizes in bytes (--bytes); rounded ones cannot place a partition")
	}
	if l.Rota == nil && !l.isNVMe() {
		lacks = append(lacks, "the ROTA column, which tells a hard drive from an SSD")
	}
	if first := all.Content[0]; l.WWN+l.Serial == "" && input.Field(first, "wwn") == nil && input.Field(first, "serial") == nil {
		lacks = append(lacks, "the WWN and SERIAL columns, which identify a disk")
	}
	return lacks
}

func (l lsblkDevice) disk() (d disks.Disk, guessed bool) {
	d = newDisk(l.name())
	d.WWN, d.Serial, d.Model = cleanWWN(l.WWN), strings.TrimSpace(l.Serial), strings.TrimSpace(l.Model)
	d.Type, d.Transport = diskType(l.isNVMe(), l.Rota != nil && *l.Rota), disks.Transport(l.Tran)
	d.SizeBytes, _ = l.bytes()
	d.SectorSize, d.ReadOnly, d.Virtual = cmp.Or(l.SectorSize, 512), l.ReadOnly, isVirtual(d)
	d.Signatures = append(d.Signatures, l.signatures(0)...)

	whole := l
	whole.Children = slices.DeleteFunc(slices.Clone(l.Children), func(c lsblkDevice) bool { return c.Type == "part" })
	d.Use = whole.use()
	d.Root = slices.Contains(l.use().Mounts, "/")
	next := disks.MiB
	for _, child := range l.Children {
		if child.Type != "part" {
			continue
		}
		p := child.partition(next)
		guessed = guessed || child.Start == nil
		next = (p.End() + disks.MiB - 1) / disks.MiB * disks.MiB
		d.Partitions, d.Table = append(d.Partitions, p), disks.GPT
		if cmp.Or(l.PTType, child.PTType) == "dos" {
			d.Table = disks.MBR
		}
	}
	return d, guessed
}

func (l lsblkDevice) partition(likelyStart int64) disks.Partition {
	p := disks.Partition{Number: l.PartN, Type: disks.PartitionType(strings.ToLower(l.PartType)), Label: l.PartLabel, Use: l.use()}
	if match := partitionName.FindStringSubmatch(l.name()); p.Number == 0 && match != nil {
		p.Number, _ = strconv.Atoi(match[3])
	}
	if len(l.PartUUID) == 36 { // on MBR, lsblk makes up a shorter one
		p.GUID = strings.ToLower(l.PartUUID)
	}
	p.SizeBytes, _ = l.bytes()
	p.StartBytes = likelyStart
	if l.Start != nil {
		p.StartBytes = min(*l.Start, disks.MaxSize) * 512
	}
	p.System = slices.ContainsFunc(p.Mounts, isSystemMount)
	p.Signatures = l.signatures(p.StartBytes)
	return p
}

func (l lsblkDevice) signatures(start int64) []disks.Signature {
	if l.FSType == "" {
		return nil
	}
	return []disks.Signature{{Kind: disks.SignatureKind(l.FSType), OffsetBytes: start, StartBytes: start, Name: l.Label, UUID: l.UUID}}
}

func (l lsblkDevice) use() disks.Use {
	points := slices.DeleteFunc(append([]string{l.MountPoint}, l.MountPoints...), func(s string) bool { return s == "" })
	use := disks.Use{Mounts: points}
	for _, child := range l.Children {
		above := child.use()
		use.Holders = append(append(use.Holders, child.name()), above.Holders...)
		use.Mounts = append(use.Mounts, above.Mounts...)
	}
	return use.With(disks.Use{})
}
