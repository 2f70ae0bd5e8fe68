package disks

import (
	"errors"
	"fmt"
)

func (e Extent) possible() bool {
	return e.StartBytes >= 0 && e.SizeBytes >= 0 && e.StartBytes <= MaxSize && e.SizeBytes <= MaxSize
}

// Validate reports what makes r impossible, so that no plan is built on it.
func (r Record) Validate() error {
	if r.Layout == "" || len(r.Members) == 0 {
		return errors.New("the layout record is empty")
	}
	for _, m := range r.Members {
		if m.ID() == "" {
			return errors.New("a disk in the layout record has no ID")
		}
		for i, c := range m.Partitions {
			sound := (c.Role == RoleZFS || c.Role == RoleCeph) && c.Number > 0 && c.possible() &&
				c.StartBytes >= MiB && c.SizeBytes > 0 && c.End() <= m.SizeBytes
			for _, o := range m.Partitions[:i] {
				sound = sound && o.Overlap(c.Extent) == 0 && o.Number != c.Number
			}
			if !sound {
				return fmt.Errorf("partition %d of disk %s in the layout record is impossible", c.Number, m.ID())
			}
		}
	}
	return nil
}

// Validate reports what makes d impossible. It is for disks that come from a file.
func (d Disk) Validate() error {
	switch {
	case d.SizeBytes <= 0 || d.SizeBytes > MaxSize:
		return fmt.Errorf("%s has an impossible size of %d bytes", d, d.SizeBytes)
	case d.SectorSize != 512 && d.SectorSize != 4096:
		return fmt.Errorf("%s has a sector size of %d; want 512 or 4096", d, d.SectorSize)
	case d.Type != HDD && d.Type != SSD && d.Type != NVMe:
		return fmt.Errorf("%s has the type %q; want hdd, ssd or nvme", d, d.Type)
	}
	for _, p := range d.Partitions {
		if !p.possible() {
			return fmt.Errorf("partition %d of %s has an impossible extent", p.Number, d)
		}
	}
	if d.Record != nil {
		return d.Record.Validate()
	}
	return nil
}
