// Package image lays sparse image files out as installimage and kubeaid-storagectl leave real disks, for
// tests and the demo. It needs neither root nor any program.
package image

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/table"
)

// Sizes of real disks.
const (
	Size512GB = 512110190592
	Size4TB   = 4000787030016
)

// Disk is one entry of machine.yaml.
type Disk struct {
	Name       string     `json:"name"`
	File       string     `json:"file"`
	Type       disks.Type `json:"type"`
	WWN        string     `json:"wwn,omitempty"`
	Serial     string     `json:"serial,omitempty"`
	Model      string     `json:"model,omitempty"`
	SectorSize int64      `json:"sectorSize,omitempty"`
	Root       bool       `json:"root,omitempty"`
	LUN        *int       `json:"lun,omitempty"`
	SMART      string     `json:"smart,omitempty"`
	Bytes      int64      `json:"-"`
}

// NVMe returns the nth 512 GB NVMe disk of a machine, counting from 0.
func NVMe(n int) Disk {
	return Disk{
		Name: fmt.Sprintf("nvme%dn1", n), File: fmt.Sprintf("nvme%d.img", n), Type: disks.NVMe, Bytes: Size512GB,
		WWN: fmt.Sprintf("eui.0025388b110000%02x", n+1), Serial: fmt.Sprint("NV", n+1), Model: "Example NVMe 512GB",
	}
}

// HDD returns the nth 4 TB hard drive of a machine, counting from 0.
func HDD(n int) Disk {
	return Disk{
		Name: fmt.Sprintf("sd%c", 'a'+n), File: fmt.Sprintf("hdd%d.img", n), Type: disks.HDD, Bytes: Size4TB,
		WWN: fmt.Sprintf("0x5000c500a00000%02x", n+1), Serial: fmt.Sprint("HD", n+1), Model: "Example HDD 4TB",
	}
}

// Machine is a folder for --images.
type Machine struct {
	Dir      string         `json:"-"`
	Firmware disks.Firmware `json:"firmware,omitempty"`
	NICMbps  int            `json:"nicMbps,omitempty"`
	Azure    bool           `json:"azure,omitempty"`
	Disks    []Disk         `json:"disks"`
}

// Path returns the image file of the ith disk.
func (m *Machine) Path(i int) string { return filepath.Join(m.Dir, m.Disks[i].File) }

// Save writes machine.yaml, and makes the images that do not exist yet, blank.
func (m *Machine) Save() error {
	data, err := yaml.Marshal(m)
	errs := []error{err, os.MkdirAll(m.Dir, 0o755), os.WriteFile(filepath.Join(m.Dir, "machine.yaml"), data, 0o644)}
	for i, d := range m.Disks {
		if _, err := os.Stat(m.Path(i)); err != nil {
			errs = append(errs, os.WriteFile(m.Path(i), nil, 0o644), os.Truncate(m.Path(i), d.Bytes))
		}
	}
	return errors.Join(errs...)
}

// Install runs [InstallOS] on the disks with these indexes, and marks them as holding the running root.
func (m *Machine) Install(layout Layout, osGiB int64, indexes ...int) error {
	m.Firmware = layout.Firmware()
	for _, i := range indexes {
		m.Disks[i].Root = true
	}
	errs := []error{m.Save()}
	for _, i := range indexes {
		errs = append(errs, m.Edit(i, func(t Target) error { return InstallOS(t, layout, osGiB) }))
	}
	return errors.Join(errs...)
}

// Rescue marks no disk as holding the running root.
func (m *Machine) Rescue() error {
	for i := range m.Disks {
		m.Disks[i].Root = false
	}
	return m.Save()
}

// Edit opens the ith disk for change.
func (m *Machine) Edit(i int, change func(Target) error) error {
	f, err := os.OpenFile(m.Path(i), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(change(Target{Medium: f, Bytes: m.Disks[i].Bytes, SectorSize: max(m.Disks[i].SectorSize, 512)}), f.Close())
}

// Target is a disk to lay out.
type Target struct {
	Medium interface {
		io.ReaderAt
		io.WriterAt
	}
	Bytes, SectorSize int64
}

// Put writes data at offset.
func (t Target) Put(offset int64, data []byte) error {
	_, err := t.Medium.WriteAt(data, offset)
	return err
}

// Add adds entries to the disk's table, or to a new one of that kind.
func (t Target) Add(kind disks.TableKind, entries ...disks.Partition) error {
	current, err := table.Read(t.Medium, t.Bytes, t.SectorSize)
	if err != nil {
		return err
	}
	change, err := current.Add(kind, uuid.NewString(), entries)
	errs := []error{err}
	for _, step := range change {
		for _, w := range step {
			errs = append(errs, t.Put(w.Offset, w.Data))
		}
	}
	return errors.Join(errs...)
}
