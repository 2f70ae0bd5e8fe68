package table

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/storagectl/storagectl/disks"
)

const (
	mbrDiskIDAt  = 440
	mbrSlotsAt   = 446
	mbrMagicAt   = 510
	mbrMagic     = "\x55\xaa"
	mbrSlotSize  = 16
	mbrSlotCount = 4

	mbrActive     = 0x80
	mbrLinux      = 0x83
	mbrExtended   = 0x05
	mbrProtective = 0xee

	maxLogicals = 250
)

// slot is a used entry of an MBR or EBR, in sectors.
type slot struct {
	index       int
	kind        byte
	active      bool
	start, size int64
}

func (s slot) partitionType() disks.PartitionType {
	return disks.PartitionType(fmt.Sprintf("%#x", s.kind))
}

func (s slot) isExtended() bool { return s.partitionType().Purpose() == disks.Extended }

// ebr is one link in the chain of logical partitions.
type ebr struct {
	lba    int64
	sector []byte
	used   bool // it has a partition
}

// mbrSlots returns nothing for a sector that is not a table, such as a FAT boot sector.
func mbrSlots(sector []byte) []slot {
	if len(sector) == 0 || string(sector[mbrMagicAt:mbrMagicAt+2]) != mbrMagic {
		return nil
	}
	var slots []slot
	for i := range mbrSlotCount {
		raw := sector[mbrSlotsAt+i*mbrSlotSize:]
		s := slot{index: i, kind: raw[4], active: raw[0] == mbrActive, start: le32(raw[8:]), size: le32(raw[12:])}
		if raw[0]&0x7f != 0 {
			return nil
		}
		if s.size > 0 {
			slots = append(slots, s)
		}
	}
	return slots
}

func isProtective(slots []slot) bool {
	return slices.ContainsFunc(slots, func(s slot) bool { return s.kind == mbrProtective })
}

func putSlot(sector []byte, index int, kind byte, start, size int64) {
	raw := sector[mbrSlotsAt+index*mbrSlotSize:]
	copy(raw, []byte{0, 0xfe, 0xff, 0xff, kind, 0xfe, 0xff, 0xff}) // cylinders cannot reach this far
	if kind == mbrProtective {
		copy(raw, []byte{0, 0, 2, 0, kind, 0xff, 0xff, 0xff})
	}
	binary.LittleEndian.PutUint32(raw[8:], uint32(start))
	binary.LittleEndian.PutUint32(raw[12:], uint32(size))
	copy(sector[mbrMagicAt:], mbrMagic)
}

func (t *Table) appendSlot(number int, s slot, base int64) {
	t.Partitions = append(t.Partitions, disks.Partition{
		Number: number, Type: s.partitionType(), Bootable: s.active,
		Extent: disks.Extent{StartBytes: (base + s.start) * t.sector, SizeBytes: s.size * t.sector},
	})
}

func (t *Table) readMBR(slots []slot) error {
	t.Kind = disks.MBR
	for _, s := range slots {
		t.appendSlot(s.index+1, s, 0)
		if !s.isExtended() {
			continue
		}
		if len(t.chain) > 0 {
			return brokenf("its MBR has two extended partitions")
		}
		if err := t.readChain(s); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) readChain(extended slot) error {
	number := mbrSlotCount
	for lba := extended.start; ; {
		switch {
		case lba > t.lastLBA() || lba >= extended.start+extended.size:
			return brokenf("its chain of logical partitions leaves the extended partition")
		case len(t.chain) >= maxLogicals || slices.ContainsFunc(t.chain, func(e ebr) bool { return e.lba == lba }):
			return brokenf("its chain of logical partitions does not end")
		}
		sector, err := t.readSectors(lba, 1)
		if err != nil {
			return err
		}
		link, next := ebr{lba: lba, sector: sector}, int64(-1)
		for _, s := range mbrSlots(sector) {
			if s.isExtended() {
				next = extended.start + s.start
				continue
			}
			number++
			link.used = true
			t.appendSlot(number, s, lba)
		}
		t.chain = append(t.chain, link)
		if next < 0 {
			return nil
		}
		lba = next
	}
}

// addMBR writes the new EBRs where nothing points to them yet, and then links them in with one sector.
func (t *Table) addMBR(guid string, entries []disks.Partition) (disks.Change, error) {
	first := bytes.Clone(t.first)
	if t.Kind != disks.MBR {
		id := sha256.Sum256([]byte(guid))
		clear(first[mbrDiskIDAt:mbrMagicAt])
		copy(first[mbrDiskIDAt:], id[:4])
	}
	taken := slices.Clone(t.Partitions)
	var logicals []disks.Partition
	for _, p := range entries {
		if p.End()/t.sector > math.MaxUint32 {
			return nil, fmt.Errorf("partition %d is beyond what an MBR can address", p.Number)
		}
		if p.Number > mbrSlotCount {
			logicals = append(logicals, p)
			continue
		}
		putSlot(first, p.Number-1, mbrType(p), p.StartBytes/t.sector, p.SizeBytes/t.sector)
		if p.Bootable {
			first[mbrSlotsAt+(p.Number-1)*mbrSlotSize] = mbrActive
		}
		taken = append(taken, p)
	}
	if len(logicals) == 0 {
		return disks.Change{{{Data: first}}}, nil
	}
	links, err := t.placeLogicals(taken, logicals)
	if err != nil {
		return nil, err
	}
	extendedLBA, err := t.fitExtended(first, links)
	if err != nil {
		return nil, err
	}
	return t.linkLogicals(first, extendedLBA, links), nil
}

func mbrType(p disks.Partition) byte {
	if kind, err := strconv.ParseUint(string(p.Type), 0, 8); err == nil {
		return byte(kind)
	}
	return mbrLinux
}

// fitExtended makes or grows the extended partition so that it holds the links, and returns its start.
func (t *Table) fitExtended(first []byte, links []logical) (int64, error) {
	start, end := t.lastLBA(), int64(0)
	for _, l := range links {
		start, end = min(start, l.lba), max(end, l.End()/t.sector)
	}
	slots := mbrSlots(first)
	if i := slices.IndexFunc(slots, slot.isExtended); i >= 0 {
		s := slots[i]
		if start < s.start {
			return 0, errors.New("a logical partition would start before the extended partition")
		}
		if end > s.start+s.size {
			putSlot(first, s.index, s.kind, s.start, end-s.start)
		}
		return s.start, nil
	}
	for index := mbrSlotCount - 1; index >= 0; index-- {
		if !slices.ContainsFunc(slots, func(s slot) bool { return s.index == index }) {
			putSlot(first, index, mbrExtended, start, end-start)
			return start, nil
		}
	}
	return 0, errors.New("its MBR has four primary partitions, and so no room for more")
}

func (t *Table) linkLogicals(first []byte, extendedLBA int64, links []logical) disks.Change {
	pointAt := func(sector []byte, l logical) {
		putSlot(sector, 1, mbrExtended, l.lba-extendedLBA, l.End()/t.sector-l.lba)
	}
	var unlinked, commit []disks.Write
	for i, l := range links {
		sector := make([]byte, t.sector)
		putSlot(sector, 0, mbrType(l.Partition), l.StartBytes/t.sector-l.lba, l.SizeBytes/t.sector)
		if i+1 < len(links) {
			pointAt(sector, links[i+1])
		}
		unlinked = append(unlinked, disks.Write{Offset: l.lba * t.sector, Data: sector})
	}
	if len(t.chain) > 0 {
		if tail := t.chain[len(t.chain)-1]; tail.used {
			sector := bytes.Clone(tail.sector)
			pointAt(sector, links[0])
			commit = []disks.Write{{Offset: tail.lba * t.sector, Data: sector}}
		} else {
			commit, unlinked = unlinked[:1], unlinked[1:]
		}
	}
	change := disks.Change{unlinked, t.needed(disks.Write{Data: first}), commit}
	return slices.DeleteFunc(change, func(step []disks.Write) bool { return len(step) == 0 })
}
