package signature_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/signature"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func volume() (image.Target, disks.Extent) {
	return image.NewMemory(2 * disks.TiB).Target(512), disks.Extent{StartBytes: 5 * disks.MiB, SizeBytes: 1200 * disks.GiB}
}

func TestARealBlueStoreLabelIsFoundAtEachCopy(t *testing.T) {
	label, err := os.ReadFile(tier.Corpus(t, "signatures", "bluestore-label.bin"))
	must(t, err)
	for _, gib := range []int64{0, 1, 10, 100, 1000} {
		disk, e := volume()
		must(t, disk.Put(e.StartBytes+gib*disks.GiB, label))
		found, err := signature.Probe(disk.Medium, e)
		if must(t, err); len(found) != 1 || found[0].SizeBytes != 60*disks.GiB || found[0].CephCluster != "11111111-2222-3333-4444-555555555555" ||
			found[0].WrittenUnix != 0x6b2ddc59 || found[0].UUID != "657438c9-1422-4d6a-8dbc-f33b9d56fa95" {
			t.Errorf("at %d GiB: %+v", gib, found)
		}
	}
}

func TestAnyOneZFSLabelTellsTheDevice(t *testing.T) {
	const size = 256 * disks.KiB
	_, e := volume()
	offsets := []int64{e.StartBytes, e.StartBytes + size, e.End() - 2*size, e.End() - size}
	for _, kept := range offsets {
		disk, _ := volume()
		must(t, disk.PutZFS(e, image.Pool{Name: "tank", GUID: 1 << 63, Devices: []uint64{4, 5}, Written: 9}, 1))
		for _, offset := range offsets {
			if offset != kept {
				must(t, disk.Put(offset, make([]byte, size)))
			}
		}
		probed, err := signature.Probe(disk.Medium, e)
		met, atErr := signature.ZFSAt(disk.Medium, disk.Bytes, kept)
		if must(t, errors.Join(err, atErr)); len(probed) != 1 || len(met) != 1 {
			t.Fatalf("with the label at %d: %+v and %+v", kept, probed, met)
		}
		for _, s := range append(probed, met...) {
			if s.Volume(disk.Bytes) != e || s.Name != "tank" || s.UUID != "9223372036854775808" || s.Member != "5" || strings.Join(s.Members, " ") != "4 5" || s.WrittenUnix != 9 {
				t.Errorf("with the label at %d: %+v", kept, s)
			}
		}
	}
}

func TestEachMDVersionIsFound(t *testing.T) {
	_, e := volume()
	for _, offset := range []int64{0, 4096, e.SizeBytes - 8192, e.SizeBytes - 65536} {
		disk, _ := volume()
		must(t, disk.Put(e.StartBytes+offset, []byte("\xfc\x4e\x2b\xa9")))
		if found, err := signature.Probe(disk.Medium, e); err != nil || len(found) != 1 || found[0].Kind != disks.MD {
			t.Errorf("at %d: %+v, %v", offset, found, err)
		}
	}
}

func TestRandomBytesAreNothingAndAFailedReadIsAnError(t *testing.T) {
	disk, e := volume()
	noise := make([]byte, disks.MiB)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	must(t, disk.Put(e.StartBytes, noise))
	if found, err := signature.Probe(disk.Medium, e); err != nil || len(found) > 0 {
		t.Errorf("in noise: %+v, %v", found, err)
	}
	if _, err := signature.Probe(disk.Medium, disks.Extent{SizeBytes: 3 * disks.TiB}); err == nil {
		t.Error("a volume that cannot be read to its end passed for blank")
	}
}

// FuzzProbe puts the input at a volume's start, and where a ZFS label has its list.
func FuzzProbe(f *testing.F) {
	disk, e := volume()
	must(f, errors.Join(disk.PutZFS(e, image.Pool{Name: "p", GUID: 1, Devices: []uint64{2, 3}}, 0), disk.PutBlueStore(e, strings.Repeat("a", 36))))
	head, list := make([]byte, 200), make([]byte, 600)
	_, _ = disk.Medium.ReadAt(head, e.StartBytes)              // within the disk
	_, _ = disk.Medium.ReadAt(list, e.StartBytes+16*disks.KiB) // likewise
	f.Add(head, list, uint32(1<<30))
	f.Add([]byte("\xfc\x4e\x2b\xa9\x01"), append(list[:12:12], "\xff\xff\xff\xff\xff\xff\xff\xff"...), uint32(512))
	f.Fuzz(func(t *testing.T, head, list []byte, size uint32) {
		disk, e := volume()
		e.SizeBytes = int64(size)
		must(t, errors.Join(disk.Put(e.StartBytes, head), disk.Put(e.StartBytes+16*disks.KiB, list)))
		found, err := signature.Probe(disk.Medium, e)
		more, atErr := signature.ZFSAt(disk.Medium, disk.Bytes, e.StartBytes)
		must(t, errors.Join(err, atErr))
		for _, s := range append(found, more...) {
			if _, err := signature.ArrayPlaces(disk.Medium, e, s); err != nil || s.SizeBytes < 0 || s.StartBytes < 0 || s.OffsetBytes < e.StartBytes {
				t.Fatalf("%+v, %v", s, err)
			}
		}
	})
}

// BenchmarkProbeBlank is the worst case, since nothing ends the search early.
func BenchmarkProbeBlank(b *testing.B) {
	disk, e := volume()
	b.ReportAllocs()
	for b.Loop() {
		if found, err := signature.Probe(disk.Medium, e); err != nil || len(found) > 0 {
			b.Fatal(found, err)
		}
	}
}
