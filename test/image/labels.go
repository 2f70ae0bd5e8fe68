package image

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// Pool is what the labels of a ZFS mirror say. The VM tests show that real labels are read alike.
type Pool struct {
	Name    string
	GUID    uint64
	Devices []uint64
	Written uint64
}

// PutZFS writes the four labels of the pool's nth device into e.
func (t Target) PutZFS(e disks.Extent, pool Pool, n int) error {
	const labelSize = 256 * disks.KiB
	size := e.SizeBytes / labelSize * labelSize
	var children []byte
	for _, guid := range pool.Devices {
		children = append(children, nvList(nvNumber("guid", guid))...)
	}
	tree := nvList(nvString("type", "mirror"), nvNumber("metaslab_shift", 31), nvNumber("asize", uint64(size-4*disks.MiB-2*labelSize)),
		nvPair("children", 20, len(pool.Devices), children))
	config := make([]byte, 112*disks.KiB)
	copy(config, slices.Concat([]byte{1, 1, 0, 0}, nvList(nvString("name", pool.Name), nvNumber("pool_guid", pool.GUID),
		nvNumber("guid", pool.Devices[n]), nvPair("vdev_tree", 19, 1, tree))))
	var uberblock []byte
	for _, field := range []uint64{0x00bab10c, 5000, 4, 0, pool.Written} {
		uberblock = binary.LittleEndian.AppendUint64(uberblock, field)
	}
	var errs []error
	for _, offset := range []int64{0, labelSize, size - 2*labelSize, size - labelSize} {
		seal := config[len(config)-sha256.Size:]
		clear(seal)
		binary.LittleEndian.PutUint64(seal, uint64(offset+16*disks.KiB))
		sum := sha256.Sum256(config)
		for word := range slices.Chunk(sum[:], 8) {
			slices.Reverse(word)
		}
		copy(seal, sum[:])
		errs = append(errs, t.Put(e.StartBytes+offset+16*disks.KiB, config), t.Put(e.StartBytes+offset+128*disks.KiB, uberblock))
	}
	return errors.Join(errs...)
}

func xdr(numbers ...uint32) (data []byte) {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	return data
}

func xdrString(s string) []byte {
	return slices.Concat(xdr(uint32(len(s))), []byte(s), make([]byte, -len(s)&3))
}

func nvPair(name string, kind uint32, count int, value []byte) []byte {
	body := slices.Concat(xdrString(name), xdr(kind, uint32(count)), value)
	return append(xdr(uint32(len(body)+8), 32), body...)
}

func nvNumber(name string, n uint64) []byte { return nvPair(name, 8, 1, xdr(uint32(n>>32), uint32(n))) }

func nvString(name, s string) []byte { return nvPair(name, 9, 1, xdrString(s)) }

func nvList(pairs ...[]byte) []byte {
	return slices.Concat(xdr(0, 1), slices.Concat(pairs...), xdr(0, 0))
}

// CephCluster is the fsid in the labels that [Target.PutBlueStore] writes.
const CephCluster = "c0ffee00-0000-4000-8000-000000000001"

// PutBlueStore writes every copy of the label of the OSD with that UUID into e.
func (t Target) PutBlueStore(e disks.Extent, osd string) error { return t.PutBlueStoreMade(e, osd, 0) }

// PutBlueStoreMade is [Target.PutBlueStore] for an OSD that was made at a Unix time.
func (t Target) PutBlueStoreMade(e disks.Extent, osd string, made uint32) error {
	label := slices.Concat([]byte("bluestore block device\n"+osd+"\n"), make([]byte, 22))
	label = binary.LittleEndian.AppendUint64(label, uint64(e.SizeBytes&^4095))
	label = binary.LittleEndian.AppendUint32(label, made)
	label = append(label, "\x09\x00\x00\x00ceph_fsid\x24\x00\x00\x00"+CephCluster...)
	var errs []error
	for _, offset := range disks.BlueStoreOffsets() {
		if offset+4096 <= e.SizeBytes {
			errs = append(errs, t.Put(e.StartBytes+offset, label))
		}
	}
	return errors.Join(errs...)
}

// PutLVM writes the label of a physical volume that starts at offset, over the first BlueStore label.
func (t Target) PutLVM(offset int64) error {
	label := make([]byte, 4096)
	copy(label[512:], "LABELONE\x01")
	copy(label[512+24:], "LVM2 001")
	return t.Put(offset, label)
}

// PutExt4 writes what identifies an ext4 file system that starts at offset.
func (t Target) PutExt4(offset int64) error {
	return errors.Join(t.Put(offset+1080, []byte{0x53, 0xef}), t.Put(offset+1120, []byte{0x40}))
}
