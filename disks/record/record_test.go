package record_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/record"
	"github.com/storagectl/storagectl/test/image"
)

const (
	diskSize   = 100*disks.MiB + 4096
	firstCopy  = 97 * disks.MiB
	secondCopy = 98 * disks.MiB

	// version1 is on users' disks, and must open in every later release.
	version1 = `{"layout":"0123456789abcdef","generation":3,"cluster":"acme","stage":"complete","poolGUID":"77","members":[{"wwn":"0x5000c500a0000001",` +
		`"serial":"S1","sizeBytes":104861696,"os":true,"partitions":[{"role":"zfs","number":5,"startBytes":1048576,"sizeBytes":67108864,` +
		`"guid":"6f0e5a3c-0000-5000-8000-000000000001"}],"discarded":[{"startBytes":1,"sizeBytes":2}]}],"retired":["S0"]}`
)

// frame follows the package comment, not the code.
func frame(version uint32, payload string) []byte {
	head := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte("storagectl-disks"), version), uint32(len(payload)))
	head = append(head, make([]byte, 8)...)
	sum := sha256.Sum256(slices.Concat(head, []byte(payload)))
	return slices.Concat(head, sum[:], []byte(payload))
}

func read(tb testing.TB, first, second []byte) *record.Stored {
	tb.Helper()
	disk := image.NewMemory(diskSize).Target(512)
	if disk.Put(firstCopy, first[:min(len(first), 1<<20)]) != nil || disk.Put(secondCopy, second[:min(len(second), 1<<20)]) != nil {
		tb.Fatal("cannot write the copies")
	}
	stored, err := record.Read(disk.Medium, diskSize)
	if err != nil {
		tb.Fatal(err)
	}
	return stored
}

func TestVersion1OpensWhole(t *testing.T) {
	stored := read(t, frame(1, version1), frame(1, version1))
	if stored.State != disks.RecordIntact || stored.Record.PoolGUID != "77" || stored.Record.Members[0].Partitions[0].SizeBytes != 64*disks.MiB {
		t.Fatalf("got %s, %+v", stored.State, stored.Record)
	}
	if change, err := stored.Update(*stored.Record); len(change) > 0 || err != nil {
		t.Errorf("it would be stored differently: %v", err)
	}
}

func TestStates(t *testing.T) {
	good, flipped, absurd := frame(1, version1), frame(1, version1), frame(1, version1)
	flipped[16] = 9 // a damaged version is no newer format
	copy(absurd[20:], "\xff\xff\xff\xff")
	altered := bytes.Replace(good, []byte("acme"), []byte("ACME"), 1)
	for name, c := range map[string]struct {
		first, second []byte
		want          disks.RecordState
	}{
		"none":           {nil, nil, ""},
		"first damaged":  {flipped, good, disks.RecordOneCopy},
		"second damaged": {good, absurd, disks.RecordOneCopy},
		"second altered": {good, altered, disks.RecordOneCopy},
		"both damaged":   {absurd, flipped, disks.RecordDamaged},
		"damaged, alone": {flipped, nil, disks.RecordDamaged},
		"nonsense":       {frame(1, "{}"), frame(1, "{}"), disks.RecordDamaged},
		"one is newer":   {good, frame(2, "anything"), disks.RecordNewer},
	} {
		stored := read(t, c.first, c.second)
		if stored.State != c.want || (stored.Record != nil) != (c.want == disks.RecordOneCopy) {
			t.Errorf("%s: got %q, %+v", name, stored.State, stored.Record)
		}
		if change, err := stored.Update(*read(t, good, good).Record); (c.want == disks.RecordNewer) != (err != nil && change == nil) {
			t.Errorf("%s: an update gave %v", name, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(frame(1, version1), version1)
	f.Fuzz(func(t *testing.T, raw []byte, payload string) {
		if r := read(t, raw, frame(1, payload)).Record; r != nil && r.Validate() != nil {
			t.Fatalf("accepted %+v", r)
		}
	})
}
