package table_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/test/image"
)

const diskSize = 64 * disks.MiB

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func entry(number int, startMiB, endMiB int64) disks.Partition {
	return disks.Partition{Number: number, Extent: disks.Between(startMiB*disks.MiB, endMiB*disks.MiB)}
}

// sample has partition 1 and, on MBR, EBRs at 9 and 20 MiB.
func sample(tb testing.TB, kind disks.TableKind) image.Target {
	t := image.NewMemory(diskSize).Target(512)
	must(tb, t.Add(kind, entry(1, 1, 8), entry(5, 10, 20), entry(6, 21, 30)))
	return t
}

func link(start, size uint32) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, 5, 0, 0, 0}, start), size)
}

func TestDamageIsNamedAndNeverBlank(t *testing.T) {
	const lastLink = 20*disks.MiB + 462
	type edits = map[int64][]byte
	for name, c := range map[string]struct {
		kind, want disks.TableKind
		edits      edits
		damage     string
	}{
		"chain loops":      {disks.MBR, disks.BrokenTable, edits{lastLink: link(0, 1)}, "does not end"},
		"chain leaves":     {disks.MBR, disks.BrokenTable, edits{lastLink: link(1<<31, 1)}, "leaves the extended partition"},
		"absurd length":    {disks.MBR, disks.BrokenTable, edits{458: {0xff, 0xff, 0xff, 0xff}}, "beyond the disk"},
		"overlap":          {disks.MBR, disks.BrokenTable, edits{458: {0, 0x60, 0, 0}}, "overlap"},
		"primary header":   {disks.GPT, disks.GPT, edits{560: {0xff}}, "primary GPT is damaged"},
		"primary array":    {disks.GPT, disks.GPT, edits{1024 + 33: {0xff}}, "primary GPT is damaged"},
		"backup array":     {disks.GPT, disks.GPT, edits{diskSize - 33*512: {0xff}}, "backup GPT is damaged"},
		"protective entry": {disks.GPT, disks.GPT, edits{510: {0}}, "protective MBR is missing"},
		"both copies":      {disks.GPT, disks.BrokenTable, edits{560: {0xff}, diskSize - 460: {0xff}}, "both copies"},
	} {
		disk := sample(t, c.kind)
		for offset, data := range c.edits {
			must(t, disk.Put(offset, data))
		}
		got, err := table.Read(disk.Medium, diskSize, 512)
		if must(t, err); got.Kind != c.want || !strings.Contains(got.Damage, c.damage) {
			t.Errorf("%s: got %s, %q", name, got.Kind, got.Damage)
		}
		if c.want == disks.GPT {
			must(t, disk.Add(disks.GPT))
			if repaired, _ := table.Read(disk.Medium, diskSize, 512); repaired.Damage != "" || len(repaired.Partitions) != 3 {
				t.Errorf("%s: repaired to %+v, %q", name, repaired.Partitions, repaired.Damage)
			}
		}
	}
}

func TestALiveMBRWinsOverAStaleGPT(t *testing.T) {
	disk, first := sample(t, disks.GPT), make([]byte, 512)
	other := image.NewMemory(diskSize).Target(512)
	must(t, other.Add(disks.MBR, entry(2, 3, 4)))
	_, err := other.Medium.ReadAt(first, 0)
	must(t, err)
	must(t, disk.Put(0, first))
	if got, err := table.Read(disk.Medium, diskSize, 512); err != nil || got.Kind != disks.MBR || len(got.Partitions) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAGPTOfAnotherSectorSizeIsNotBlank(t *testing.T) {
	if got, err := table.Read(sample(t, disks.GPT).Medium, diskSize, 4096); err != nil || got.Kind != disks.BrokenTable {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestImpossibleEntriesGiveNoWrites(t *testing.T) {
	for _, kind := range []disks.TableKind{disks.GPT, disks.MBR} {
		current, err := table.Read(sample(t, kind).Medium, diskSize, 512)
		must(t, err)
		for want, p := range map[string]disks.Partition{"overlap": entry(7, 29, 40), "beyond the disk": entry(7, 40, 65), "two partitions numbered": entry(6, 40, 50)} {
			if change, err := current.Add(kind, "", []disks.Partition{p}); change != nil || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %d steps and %v, want %q", kind, len(change), err, want)
			}
		}
	}
}

// FuzzRead puts the input where the MBR and both EBRs of a sample lie.
func FuzzRead(f *testing.F) {
	sector := func(offset int64) []byte {
		data := make([]byte, 66)
		_, err := sample(f, disks.MBR).Medium.ReadAt(data, offset+446)
		must(f, err)
		return data
	}
	f.Add(sector(0), sector(9*disks.MiB), sector(20*disks.MiB))
	f.Add(sector(0), sector(9*disks.MiB), sector(9*disks.MiB))
	f.Fuzz(func(t *testing.T, mbr, first, second []byte) {
		disk := image.NewMemory(diskSize).Target(512)
		for offset, data := range map[int64][]byte{0: mbr, 9 * disks.MiB: first, 20 * disks.MiB: second} {
			must(t, disk.Put(offset+446, data[:min(len(data), 66)]))
		}
		got, err := table.Read(disk.Medium, diskSize, 512)
		must(t, err)
		for _, p := range got.Partitions {
			if p.StartBytes <= 0 || p.SizeBytes <= 0 || p.End() > diskSize {
				t.Fatalf("%+v lies outside the disk", p)
			}
		}
		if disk.Add(disks.MBR, entry(9, 50, 60)) == nil {
			if after, _ := table.Read(disk.Medium, diskSize, 512); len(after.Partitions) <= len(got.Partitions) {
				t.Fatalf("adding to %+v gave %+v", got.Partitions, after.Partitions)
			}
		}
	})
}
