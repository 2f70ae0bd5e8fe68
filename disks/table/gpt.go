package table

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/partition/gpt"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// Offsets in a GPT header.
const (
	headerSizeAt  = 12
	headerSumAt   = 16
	ownLBAAt      = 24
	otherLBAAt    = 32
	firstUsableAt = 40
	lastUsableAt  = 48
	arrayLBAAt    = 72
	entryCountAt  = 80
	entrySizeAt   = 84
	arraySumAt    = 88
	headerSize    = 92

	gptMagic      = "EFI PART"
	gptEntrySize  = 128
	maxGPTEntries = 1024
)

// gptCopy is one of the two copies of a GPT. Its header is nil unless the whole copy is valid.
type gptCopy struct {
	present       bool
	header, array []byte
}

func (t *Table) lastLBA() int64 { return t.size/t.sector - 1 }

func (t *Table) sectorsFor(bytes int64) int64 { return (bytes + t.sector - 1) / t.sector }

func (t *Table) readCopy(lba int64) (gptCopy, error) {
	h, err := t.readSectors(lba, 1)
	if err != nil || !bytes.HasPrefix(h, []byte(gptMagic)) {
		return gptCopy{}, err
	}
	c := gptCopy{present: true}
	count, arrayLBA := le32(h[entryCountAt:]), le64(h[arrayLBAAt:])
	if le32(h[headerSizeAt:]) != headerSize || le32(h[headerSumAt:]) != int64(headerSum(h)) || le64(h[ownLBAAt:]) != lba ||
		le32(h[entrySizeAt:]) != gptEntrySize || count == 0 || count > maxGPTEntries ||
		arrayLBA < 2 || arrayLBA > t.lastLBA()-t.sectorsFor(count*gptEntrySize) {
		return c, nil
	}
	array, err := device.Read(t.disk, arrayLBA*t.sector, count*gptEntrySize)
	if err == nil && int64(crc32.ChecksumIEEE(array)) == le32(h[arraySumAt:]) {
		c.header, c.array = h, array
	}
	return c, err
}

func headerSum(h []byte) uint32 {
	return crc32.ChecksumIEEE(slices.Concat(h[:headerSumAt], make([]byte, 4), h[headerSumAt+4:headerSize]))
}

// edited returns a header with some of its addresses changed.
func edited(header []byte, lbas map[int]int64) []byte {
	h := bytes.Clone(header)
	for at, lba := range lbas {
		binary.LittleEndian.PutUint64(h[at:], uint64(lba))
	}
	binary.LittleEndian.PutUint32(h[headerSumAt:], headerSum(h))
	return h
}

func (t *Table) readGPT(protected bool) error {
	primary, primaryErr := t.readCopy(1)
	backup, backupErr := t.readCopy(t.lastLBA())
	if err := errors.Join(primaryErr, backupErr); err != nil {
		return err
	}
	switch {
	case primary.header == nil && backup.header == nil && (protected || primary.present):
		return brokenf("both copies of its GPT are damaged, or were made for another sector size")
	case primary.header == nil && backup.header == nil:
		return nil
	case primary.header == nil:
		t.Damage, primary = "the primary GPT is damaged", backup
	case backup.header == nil:
		t.Damage = "the backup GPT is damaged or not at the disk's end"
	case !bytes.Equal(primary.array, backup.array) ||
		!bytes.Equal(primary.header[firstUsableAt:arrayLBAAt], backup.header[firstUsableAt:arrayLBAAt]),
		le64(primary.header[arrayLBAAt:]) == le64(backup.header[arrayLBAAt:]):
		t.Damage = "a change to the GPT was not finished"
	case !protected:
		t.Damage = "the GPT's protective MBR is missing"
	}
	t.Kind, t.gpt = disks.GPT, primary
	decoded, err := t.decodeGPT()
	if err != nil {
		return brokenf("its GPT cannot be read: %v", err)
	}
	for _, p := range decoded.Partitions {
		if p.End < p.Start || p.End > uint64(t.lastLBA()) {
			return brokenf("partition %d reaches beyond the disk", p.Index)
		}
		t.Partitions = append(t.Partitions, disks.Partition{
			Number: p.Index, Extent: disks.Between(int64(p.Start)*t.sector, int64(p.End+1)*t.sector),
			Type: disks.PartitionType(strings.ToLower(string(p.Type))), GUID: strings.ToLower(p.GUID), Label: p.Name,
		})
	}
	return nil
}

// decodeGPT shows go-diskfs the good copy as the primary of an intact disk of today's size.
func (t *Table) decodeGPT() (*gpt.Table, error) {
	lastUsable := t.lastLBA() - 1 - t.sectorsFor(int64(len(t.gpt.array)))
	if max(le64(t.gpt.header[ownLBAAt:]), le64(t.gpt.header[otherLBAAt:])) == t.lastLBA() {
		lastUsable = min(lastUsable, le64(t.gpt.header[lastUsableAt:]))
	}
	header := edited(t.gpt.header, map[int]int64{ownLBAAt: 1, otherLBAAt: t.lastLBA(), arrayLBAAt: 2, lastUsableAt: lastUsable})
	view := &overlay{writes: []disks.Write{{Offset: t.sector, Data: header}, {Offset: 2 * t.sector, Data: t.gpt.array}}}
	return gpt.Read(view, int(t.sector), int(t.sector))
}

// encodeGPT returns the primary header and the array of the table with the entries added.
func (t *Table) encodeGPT(guid string, entries []disks.Partition) (header, array []byte, err error) {
	table := &gpt.Table{LogicalSectorSize: int(t.sector), PhysicalSectorSize: int(t.sector), GUID: guid}
	if t.Kind == disks.GPT {
		if table, err = t.decodeGPT(); err != nil {
			return nil, nil, err
		}
	}
	for _, p := range entries {
		if i := slices.IndexFunc(table.Partitions, func(old *gpt.Partition) bool { return old.Index == p.Number }); i >= 0 {
			table.Partitions[i].End, table.Partitions[i].Size = uint64(p.End()/t.sector-1), uint64(p.SizeBytes)
			continue
		}
		table.Partitions = append(table.Partitions, &gpt.Partition{
			Index: p.Number, Start: uint64(p.StartBytes / t.sector), Size: uint64(p.SizeBytes),
			Type: cmp.Or(gpt.Type(p.Type), gpt.LinuxFilesystem), GUID: p.GUID, Name: p.Label,
		})
	}
	encoded := &overlay{}
	if err := table.Write(encoded, t.size); err != nil {
		return nil, nil, err
	}
	if header, err = device.Read(encoded, t.sector, t.sector); err != nil {
		return nil, nil, err
	}
	for _, p := range entries {
		if p.StartBytes/t.sector < le64(header[firstUsableAt:]) || p.End()/t.sector-1 > le64(header[lastUsableAt:]) {
			return nil, nil, fmt.Errorf("partition %d is outside the part of the disk that its GPT allows", p.Number)
		}
	}
	array, err = device.Read(encoded, 2*t.sector, t.sectorsFor(le32(header[entryCountAt:])*gptEntrySize)*t.sector)
	return header, array, err
}

// addGPT never leaves the primary header pointing at a half-written array, because Linux does not boot
// from the backup. While the primary array is rewritten, its header points at the finished backup array.
func (t *Table) addGPT(guid string, entries []disks.Partition) (disks.Change, error) {
	header, array, err := t.encodeGPT(guid, entries)
	if err != nil {
		return nil, err
	}
	backupLBA := t.lastLBA() - int64(len(array))/t.sector
	at := func(lba int64, data []byte) disks.Write { return disks.Write{Offset: lba * t.sector, Data: data} }

	var change disks.Change
	if old := t.gpt; t.Kind == disks.GPT && le64(old.header[arrayLBAAt:]) == backupLBA {
		// The backup array is the only good one, so it gets a twin before it is touched.
		padded := make([]byte, len(array))
		copy(padded, old.array)
		home := edited(old.header, map[int]int64{ownLBAAt: 1, otherLBAAt: t.lastLBA(), arrayLBAAt: 2})
		change = disks.Change{{at(2, padded)}, {at(1, home)}}
	}
	backupHeader := edited(header, map[int]int64{ownLBAAt: t.lastLBA(), otherLBAAt: 1, arrayLBAAt: backupLBA})
	change = append(change, t.needed(at(backupLBA, array), at(t.lastLBA(), backupHeader)))
	switch {
	case t.Kind != disks.GPT:
		change = append(change, []disks.Write{at(2, array)}, []disks.Write{at(1, header)})
	case len(entries) > 0:
		detour := edited(header, map[int]int64{arrayLBAAt: backupLBA})
		change = append(change, []disks.Write{at(1, detour)}, []disks.Write{at(2, array)}, []disks.Write{at(1, header)})
	default:
		change = append(change, t.needed(at(2, array)), t.needed(at(1, header)))
	}
	if !isProtective(mbrSlots(t.first)) {
		first := bytes.Clone(t.first)
		clear(first[mbrSlotsAt:mbrMagicAt])
		putSlot(first, 0, mbrProtective, 1, min(t.lastLBA(), math.MaxUint32))
		change = append(change, []disks.Write{at(0, first)})
	}
	return slices.DeleteFunc(change, func(step []disks.Write) bool { return len(step) == 0 }), nil
}
