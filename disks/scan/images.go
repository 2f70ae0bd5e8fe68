package scan

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Images is a machine whose disks are image files, as a folder's machine.yaml describes them.
type Images struct {
	Machine disks.Machine
	// Files has each disk's image by its name, and SMART the "smartctl --json" capture of those that have one.
	Files, SMART map[string]string

	infos map[string]os.FileInfo // of Files
}

type machineFile struct {
	Firmware string       `json:"firmware"`
	NICMbps  int          `json:"nicMbps"`
	Azure    bool         `json:"azure"`
	Disks    []imageEntry `json:"disks"`
}

type imageEntry struct {
	Name       string `json:"name"`
	File       string `json:"file"`
	Type       string `json:"type"`
	WWN        string `json:"wwn"`
	Serial     string `json:"serial"`
	Model      string `json:"model"`
	SectorSize int64  `json:"sectorSize"`
	Root       bool   `json:"root"`
	LUN        *int   `json:"lun"`
	SMART      string `json:"smart"`
}

// OpenImages reads dir/machine.yaml.
func OpenImages(dir string) (*Images, error) {
	path := filepath.Join(dir, "machine.yaml")
	docs, err := input.Load(path, nil)
	if err != nil {
		return nil, fault.Wrap(err).Hintf("--images takes a folder with a machine.yaml that lists the image files")
	}
	var file machineFile
	problems := input.DecodeStrict(docs[0], &file)
	if len(docs) > 1 {
		problems = append(problems, input.Problem{Line: docs[1].Line, Message: "a second document; describe one machine"})
	}
	images := &Images{Files: map[string]string{}, SMART: map[string]string{}, infos: map[string]os.FileInfo{}}
	images.Machine = disks.Machine{
		Firmware: disks.Firmware(strings.ToLower(cmp.Or(file.Firmware, string(disks.UEFI)))), NICMbps: file.NICMbps, Azure: file.Azure,
	}
	if f := images.Machine.Firmware; f != disks.UEFI && f != disks.BIOS {
		problems = append(problems, input.Problem{Line: input.Field(docs[0], "firmware").Line,
			Field: "firmware", Message: fmt.Sprintf("want uefi or bios, found %q", file.Firmware)})
	}
	if len(file.Disks) == 0 {
		problems = append(problems, input.Problem{Line: docs[0].Line, Field: "disks", Message: "list at least one disk"})
	}
	for i, entry := range file.Disks {
		if err := images.add(dir, entry); err != nil {
			problems = append(problems, input.Problem{Line: input.Field(docs[0], "disks").Content[i].Line,
				Field: fmt.Sprintf("disks[%d]", i), Message: err.Error()})
		}
	}
	images.Machine = images.Machine.Merged()
	return images, problems.Err(path)
}

func (images *Images) add(dir string, entry imageEntry) error {
	inDir := func(file string) string {
		if filepath.IsAbs(file) {
			return file
		}
		return filepath.Join(dir, file)
	}
	if entry.Name == "" || entry.File == "" {
		return fmt.Errorf("a disk needs a name and a file")
	}
	if _, twice := images.Files[entry.Name]; twice {
		return fmt.Errorf("the name %q is used twice", entry.Name)
	}
	d := newDisk(entry.Name)
	d.WWN, d.Serial, d.Model, d.LUN = cleanWWN(entry.WWN), strings.TrimSpace(entry.Serial), entry.Model, entry.LUN
	d.Type, d.Transport = disks.Type(strings.ToLower(entry.Type)), disks.TransportSATA
	d.SectorSize, d.Root, d.Virtual = cmp.Or(entry.SectorSize, 512), entry.Root, true
	if d.Type == disks.NVMe {
		d.Transport = disks.TransportNVMe
	}
	if err := images.measure(&d, inDir(entry.File)); err != nil {
		return err
	}
	images.Files[d.Name] = inDir(entry.File)
	if entry.SMART != "" {
		images.SMART[d.Name] = inDir(entry.SMART)
	}
	m := &images.Machine
	switch {
	case m.Azure && d.Root:
		m.Skipped = append(m.Skipped, disks.Skipped{Name: d.Name, Reason: azureOSDisk})
	case m.Azure && d.LUN == nil:
		m.Skipped = append(m.Skipped, disks.Skipped{Name: d.Name, Reason: azureEphemeral})
	default:
		m.Disks = append(m.Disks, d)
	}
	return nil
}

// measure sets the disk's size. An image that is absent or not a file stands for a disk that does not answer.
func (images *Images) measure(d *disks.Disk, path string) error {
	probe := *d
	probe.SizeBytes = disks.GiB
	if err := probe.Validate(); err != nil {
		return err
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		d.Unreadable = err.Error()
	case info.Mode()&os.ModeDevice != 0:
		return fmt.Errorf("%s is a device; --images takes files only", path)
	case !info.Mode().IsRegular() || info.Size() < d.SectorSize:
		d.Unreadable = path + " is not a disk image"
	default:
		d.SizeBytes = info.Size() / d.SectorSize * d.SectorSize
	}
	images.infos[d.Name] = info
	for _, o := range images.Machine.Disks {
		if d.Unreadable == "" && os.SameFile(info, images.infos[o.Name]) && (o.ID() != d.ID() || o.Serial != d.Serial) {
			return fmt.Errorf("%s is also the file of %s, which has another WWN or serial", path, o.Name)
		}
	}
	return nil
}
