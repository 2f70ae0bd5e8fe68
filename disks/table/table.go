// Package table reads partition tables, and works out the writes that add entries to them.
//
// Start with [Read]. Nothing here writes to a disk: [Table.Add] returns a [disks.Change] whose order
// keeps the existing entries readable through a power cut at any sector. Entries are never moved or
// removed, and boot code is kept.
package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// Table is a disk's partition table as it was read.
type Table struct {
	Kind disks.TableKind
	// Partitions are in order of number.
	Partitions []disks.Partition
	// Damage says what is wrong. Where Kind is GPT, [Table.Add] repairs it.
	Damage string

	disk         io.ReaderAt
	size, sector int64
	first        []byte // sector 0
	gpt          gptCopy
	chain        []ebr
}

// Read reads the table of a disk. An error means that the disk did not answer; a table that makes no
// sense comes back as [disks.BrokenTable].
func Read(disk io.ReaderAt, sizeBytes, sectorSize int64) (*Table, error) {
	t := &Table{Kind: disks.NoTable, disk: disk, size: sizeBytes / sectorSize * sectorSize, sector: sectorSize}
	if t.size < disks.MiB {
		return t, nil
	}
	var err error
	if t.first, err = t.readSectors(0, 1); err != nil {
		return nil, err
	}
	// A live MBR wins over a GPT that an earlier install left behind, as it does in the kernel.
	if slots := mbrSlots(t.first); len(slots) > 0 && !isProtective(slots) {
		err = t.readMBR(slots)
	} else {
		err = t.readGPT(len(slots) > 0)
	}
	if err == nil {
		err = t.check(t.Partitions)
	}
	if broken, ok := errors.AsType[brokenError](err); ok {
		t.Kind, t.Damage, t.Partitions, err = disks.BrokenTable, string(broken), nil, nil
	}
	slices.SortFunc(t.Partitions, byNumber)
	return t, err
}

// brokenError is a fault in a table's content, as opposed to a failed read.
type brokenError string

func (e brokenError) Error() string { return string(e) }

func brokenf(format string, args ...any) error { return brokenError(fmt.Sprintf(format, args...)) }

func byNumber(a, b disks.Partition) int { return a.Number - b.Number }

func (t *Table) readSectors(lba, count int64) ([]byte, error) {
	return device.Read(t.disk, lba*t.sector, count*t.sector)
}

// check is the validation that go-diskfs leaves to its caller.
func (t *Table) check(partitions []disks.Partition) error {
	for i, p := range partitions {
		if p.StartBytes < t.sector || p.SizeBytes <= 0 || p.StartBytes > t.size || p.SizeBytes > t.size-p.StartBytes {
			return brokenf("partition %d reaches beyond the disk", p.Number)
		}
		if p.StartBytes%t.sector != 0 || p.SizeBytes%t.sector != 0 {
			return brokenf("partition %d is not aligned to sectors", p.Number)
		}
		for _, o := range partitions[:i] {
			if p.Number == o.Number {
				return brokenf("there are two partitions numbered %d", p.Number)
			}
			nested := p.IsExtended() && o.Number > mbrSlotCount || o.IsExtended() && p.Number > mbrSlotCount
			if p.Overlap(o.Extent) > 0 && !nested {
				return brokenf("partitions %d and %d overlap", o.Number, p.Number)
			}
		}
	}
	return nil
}

// Add returns the change that adds entries to the table and repairs its damage; it is empty if there is
// nothing to do. A disk without a usable table gets one of the given kind, identified by guid.
//
// An entry without a type gets that of plain Linux data. On MBR, entries numbered from 5 are logical
// partitions, and the extended partition and placeholders that they need are added with them. An entry
// with the number and the start of a smaller one extends that.
func (t *Table) Add(kind disks.TableKind, guid string, entries []disks.Partition) (disks.Change, error) {
	if t.Kind == disks.GPT || t.Kind == disks.MBR {
		kind = t.Kind
	}
	if len(entries) == 0 && (t.Kind != disks.GPT || t.Damage == "") {
		return nil, nil
	}
	entries = slices.SortedFunc(slices.Values(entries), byNumber)
	if err := t.check(t.after(entries)); err != nil {
		return nil, err
	}
	var (
		change disks.Change
		err    error
	)
	switch {
	case kind != disks.MBR:
		change, err = t.addGPT(guid, entries)
	case len(t.after(entries)) < len(t.Partitions)+len(entries):
		change, err = t.extendLogical(entries)
	default:
		change, err = t.addMBR(guid, entries)
	}
	if err != nil {
		return nil, err
	}
	return change, t.checkResult(change, entries)
}

// checkResult reads the table as it would be after the change, so that a mistake never reaches a disk.
func (t *Table) checkResult(change disks.Change, added []disks.Partition) error {
	writes := slices.Concat(change...)
	after, err := Read(&overlay{base: t.disk, writes: writes}, t.size, t.sector)
	if err != nil {
		return err
	}
	if after.Damage != "" {
		return fmt.Errorf("the new table would be invalid: %s", after.Damage)
	}
	for _, p := range t.after(added) {
		if p.IsExtended() {
			continue
		}
		same := func(q disks.Partition) bool { return q.Number == p.Number && q.Extent == p.Extent }
		if !slices.ContainsFunc(after.Partitions, same) {
			return fmt.Errorf("the new table would lack partition %d", p.Number)
		}
		for _, w := range writes {
			if p.Overlap(disks.Extent{StartBytes: w.Offset, SizeBytes: int64(len(w.Data))}) > 0 {
				return fmt.Errorf("the table would be written into partition %d", p.Number)
			}
		}
	}
	return nil
}

// MadeFor returns the size of the disk that a GPT was written for, which is less once the disk has grown.
// It is 0 for any other table.
func (t *Table) MadeFor() int64 {
	if t.Kind != disks.GPT {
		return 0
	}
	last := max(le64(t.gpt.header[ownLBAAt:]), le64(t.gpt.header[otherLBAAt:]))
	return (min(last, t.lastLBA()) + 1) * t.sector
}

// EBRs returns the sectors that describe the logical partitions.
func (t *Table) EBRs() []disks.Extent {
	var places []disks.Extent
	for _, e := range t.chain {
		places = append(places, disks.Extent{StartBytes: e.lba * t.sector, SizeBytes: t.sector})
	}
	return places
}

// needed drops the writes whose bytes are there already.
func (t *Table) needed(writes ...disks.Write) []disks.Write {
	return slices.DeleteFunc(writes, func(w disks.Write) bool {
		present, err := device.Read(t.disk, w.Offset, int64(len(w.Data)))
		return err == nil && bytes.Equal(present, w.Data)
	})
}

func le32(b []byte) int64 { return int64(binary.LittleEndian.Uint32(b)) }

// le64 is negative for values that no disk can have.
func le64(b []byte) int64 { return int64(binary.LittleEndian.Uint64(b)) }
