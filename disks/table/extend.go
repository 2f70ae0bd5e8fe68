package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// extends reports whether entry is an existing partition with a later end.
func extends(entry, existing disks.Partition) bool {
	return entry.Number == existing.Number && entry.StartBytes == existing.StartBytes && entry.SizeBytes > existing.SizeBytes
}

// after returns the partitions as they will be with the entries.
func (t *Table) after(entries []disks.Partition) []disks.Partition {
	return append(slices.DeleteFunc(slices.Clone(t.Partitions), func(p disks.Partition) bool {
		return slices.ContainsFunc(entries, func(entry disks.Partition) bool { return extends(entry, p) })
	}), entries...)
}

// extendLogical widens the extended partition first, so that the table is valid after each of its two writes.
func (t *Table) extendLogical(entries []disks.Partition) (disks.Change, error) {
	p := entries[0]
	for _, link := range t.chain {
		for _, s := range mbrSlots(link.sector) {
			if len(entries) > 1 || s.isExtended() || (link.lba+s.start)*t.sector != p.StartBytes {
				continue
			}
			first, sector := bytes.Clone(t.first), bytes.Clone(link.sector)
			if _, err := t.fitExtended(first, []logical{{p, link.lba}}); err != nil {
				return nil, err
			}
			const sizeAt = 12
			binary.LittleEndian.PutUint32(sector[mbrSlotsAt+s.index*mbrSlotSize+sizeAt:], uint32(p.SizeBytes/t.sector))
			change := disks.Change{t.needed(disks.Write{Data: first}), {{Offset: link.lba * t.sector, Data: sector}}}
			return slices.DeleteFunc(change, func(step []disks.Write) bool { return len(step) == 0 }), nil
		}
	}
	return nil, errors.New("on MBR only a logical partition can be extended, and only on its own")
}
