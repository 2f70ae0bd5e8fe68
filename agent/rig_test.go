package agent

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

func TestMain(m *testing.M) {
	// Tens of thousands of runs on a heap of a few MiB would spend most of their time collecting.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(96 << 20)
	m.Run()
}

// rig is a machine in memory whose power can be cut at any write.
type rig struct {
	firmware     disks.Firmware
	disks        []*rigDisk
	pools, added int

	mu  sync.Mutex
	cut *cut
	off bool
	// watch sees each write before it happens.
	watch func(d *rigDisk, e disks.Extent)
}

type rigDisk struct {
	disks.Disk
	*image.Memory
	rig *rig

	writes    int
	readBytes int64
	synced    *image.Memory // as of the last flush, while writes are pending
}

// cut is a power cut during the nth write to a disk, counting from 0.
type cut struct {
	serial string
	n      int
	tear   tear
}

type tear string

const (
	beforeWrite  tear = "before the write"
	afterWrite   tear = "after the write"
	firstSectors tear = "first half of its sectors"
	lastSectors  tear = "last half of its sectors"
	reordered    tear = "ahead of unflushed writes"
	withinSector tear = "within a sector"
)

func tears() []tear {
	return []tear{beforeWrite, afterWrite, firstSectors, lastSectors, reordered, withinSector}
}

var errPowerCut = errors.New("power cut")

func (r *rig) add(kind disks.Type, size, sectorSize int64) {
	n := r.added
	r.added++
	d := &rigDisk{rig: r, Memory: image.NewMemory(size), Disk: disks.Disk{
		Name: fmt.Sprint("disk", n), WWN: fmt.Sprintf("0x5000c500a000%04x", n+1), Serial: fmt.Sprint("S", n),
		Type: kind, SizeBytes: size, SectorSize: sectorSize, Virtual: true,
	}}
	r.disks = append(r.disks, d)
}

func (r *rig) clone() *rig {
	c := &rig{firmware: r.firmware, pools: r.pools, added: r.added}
	for _, d := range r.disks {
		c.disks = append(c.disks, &rigDisk{Disk: d.Disk, Memory: d.Clone(), rig: c})
	}
	return c
}

func (r *rig) equal(o *rig) bool {
	return slices.EqualFunc(r.disks, o.disks, func(a, b *rigDisk) bool { return a.Equal(b.Memory) })
}

// install puts an OS on the first two disks.
func (r *rig) install(tb testing.TB, layout image.Layout, osGiB int64) {
	tb.Helper()
	r.firmware = layout.Firmware()
	for _, d := range r.disks[:2] {
		d.Root = true
		must(tb, image.InstallOS(d.target(), layout, osGiB))
	}
}

// node switches the machine on.
func (r *rig) node(c *cut) *Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut, r.off = c, false
	m := disks.Machine{Firmware: r.firmware}
	for _, d := range r.disks {
		d.writes, d.readBytes, d.synced = 0, 0, nil
		m.Disks = append(m.Disks, d.Disk)
	}
	return Simulated(m, func(d disks.Disk) medium {
		return r.disks[slices.IndexFunc(r.disks, func(o *rigDisk) bool { return o.Name == d.Name })]
	})
}

func (d *rigDisk) target() image.Target { return d.Target(d.SectorSize) }

func (d *rigDisk) table(tb testing.TB) *table.Table {
	tb.Helper()
	t, err := table.Read(d.Memory, d.SizeBytes, d.SectorSize)
	must(tb, err)
	return t
}

func (d *rigDisk) ReadAt(p []byte, offset int64) (int, error) {
	d.rig.mu.Lock()
	defer d.rig.mu.Unlock()
	d.readBytes += max(int64(len(p)), d.SectorSize)
	return d.Memory.ReadAt(p, offset)
}

func (d *rigDisk) WriteAt(p []byte, offset int64) (int, error) {
	r := d.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.off:
		return 0, errPowerCut
	case offset%d.SectorSize != 0 || int64(len(p))%d.SectorSize != 0:
		return 0, errors.New("direct I/O takes whole sectors only")
	case r.watch != nil:
		r.watch(d, disks.Extent{StartBytes: offset, SizeBytes: int64(len(p))})
	}
	if r.cut != nil && d.synced == nil {
		d.synced = d.Clone()
	}
	if d.writes++; r.cut == nil || r.cut.serial != d.Serial || r.cut.n != d.writes-1 {
		return d.Memory.WriteAt(p, offset)
	}
	r.off = true
	half := int64(len(p)) / d.SectorSize / 2 * d.SectorSize
	switch r.cut.tear {
	case beforeWrite:
		p = nil
	case firstSectors:
		p = p[:half]
	case lastSectors:
		p, offset = p[half:], offset+half
	case withinSector:
		p = p[:60]
	case reordered:
		d.Memory = d.synced
	case afterWrite:
	}
	_, err := d.Memory.WriteAt(p, offset)
	return 0, errors.Join(errPowerCut, err)
}

func (d *rigDisk) Sync() error {
	d.rig.mu.Lock()
	defer d.rig.mu.Unlock()
	d.synced = nil
	return nil
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func sized(osGiB, poolGiB int64) Options {
	policy := planner.DefaultPolicy()
	policy.OSSize, policy.PoolSize, policy.CephMinSize = planner.Size(osGiB*disks.GiB), planner.Size(poolGiB*disks.GiB), planner.Size(disks.GiB)
	return Options{Policy: policy}
}

// labelPool writes the labels that ZFS would on the pool's partitions.
func labelPool(tb testing.TB, on []*rigDisk, extents []disks.Extent) {
	tb.Helper()
	for i, d := range on {
		d.rig.pools++ // a later pool has the later timestamp
		must(tb, d.target().PutZFS(extents[i], image.Pool{Name: disks.PoolName, GUID: 77, Devices: []uint64{1, 2}, Written: uint64(d.rig.pools)}, i))
	}
}

// carveAsLegacy leaves the first two disks as kubeaid-storagectl, ZFS and Rook do.
func (r *rig) carveAsLegacy(tb testing.TB, layout image.Layout, osGiB, poolGiB int64) (zfs, ceph disks.Extent) {
	tb.Helper()
	for i, d := range r.disks[:2] {
		var err error
		zfs, ceph, err = image.Legacy(d.target(), layout, osGiB, poolGiB)
		must(tb, errors.Join(err, d.target().PutBlueStore(ceph, fmt.Sprintf("%036d", i))))
	}
	if poolGiB > 0 {
		labelPool(tb, r.disks[:2], []disks.Extent{zfs, zfs})
	}
	return zfs, ceph
}
