package diskplan_test

import (
	"fmt"
	"slices"
	"sync"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/test/image"
)

// server is a machine in memory, with a model of the data on it. The model follows installimage's
// documented behaviour, and shares no logic with the planner.
type server struct {
	layout image.Layout
	disks  []*drive
	data   []*volume
	made   int // disks, pools and OSDs so far

	mu     sync.Mutex
	writes []write // the agent's, since they were last taken
}

type drive struct {
	disks.Disk
	*image.Memory
	server *server
	// excluded is set once a run that was told to leave the disk alone has carved the machine.
	excluded bool
}

type write struct {
	disk *drive
	disks.Extent
}

// volume is a user's data. A damaged one was overwritten in part by an install that said so.
type volume struct {
	disk *drive
	disks.Extent
	role         disks.Role
	half         int
	lvm, damaged bool
	// cluster is empty once no record tells it.
	cluster string
}

func (v *volume) String() string {
	return fmt.Sprintf("%s on %s (%s)", v.role, v.disk.Serial, v.Describe())
}

func (d *drive) WriteAt(p []byte, offset int64) (int, error) {
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	d.server.writes = append(d.server.writes, write{d, disks.Extent{StartBytes: offset, SizeBytes: int64(len(p))}})
	return d.Memory.WriteAt(p, offset)
}

func (d *drive) target() image.Target { return d.Target(512) }

func (d *drive) hasEntry(e disks.Extent) bool {
	t, err := table.Read(d.Memory, d.SizeBytes, 512)
	check(err)
	return slices.ContainsFunc(t.Partitions, func(p disks.Partition) bool { return p.Extent == e })
}

// check is for writes to memory, which fail only where the test is wrong.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (s *server) newDrive(kind disks.Type, size int64) *drive {
	s.made++
	return &drive{server: s, Memory: image.NewMemory(size), Disk: disks.Disk{
		Name: fmt.Sprint("disk", s.made), WWN: fmt.Sprintf("0x5000c500a000%04x", s.made), Serial: fmt.Sprint("S", s.made),
		Type: kind, SizeBytes: size, SectorSize: 512, Virtual: true,
	}}
}

func (s *server) drive(id string) *drive {
	return s.disks[slices.IndexFunc(s.disks, func(d *drive) bool { return d.Is(id) })]
}

func (s *server) node() *agent.Node {
	m := disks.Machine{Firmware: s.layout.Firmware()}
	for _, d := range s.disks {
		m.Disks = append(m.Disks, d.Disk)
	}
	return agent.Simulated(m, func(d disks.Disk) device.Medium { return s.drive(d.WWN) })
}

func (s *server) osDisks() (ids []string) {
	for _, d := range s.disks {
		if d.Root {
			ids = append(ids, d.WWN)
		}
	}
	return ids
}

// install does what installimage does, and returns the volumes that were whole before and are not now.
func (s *server) install(osDisks []string, osGiB int64) (lost []*volume) {
	os := disks.Extent{SizeBytes: s.layout.OSEnd(osGiB)}
	for _, v := range s.data {
		removed := v.lvm && v.disk.hasEntry(v.Extent)
		overwritten := slices.Contains(osDisks, v.disk.WWN) && v.Overlap(os) > 0
		if !removed && !overwritten {
			continue
		}
		if !v.damaged {
			lost = append(lost, v)
		}
		check(v.disk.target().Put(v.StartBytes, make([]byte, 512*disks.KiB)))
		v.damaged = true
	}
	// Nothing is left of a volume group, and its partition is free for a new OSD.
	s.data = slices.DeleteFunc(s.data, func(v *volume) bool { return v.lvm && v.damaged })
	for _, d := range s.disks {
		if d.Root = slices.Contains(osDisks, d.WWN); d.Root {
			check(image.InstallOS(d.target(), s.layout, osGiB))
		}
	}
	return lost
}

// fill puts data on a partition that has none, as ZFS or Rook would.
func (s *server) fill(d *drive, c disks.Carved, cluster string) {
	if slices.ContainsFunc(s.data, func(v *volume) bool { return v.disk == d && v.Extent == c.Extent }) {
		return
	}
	v := &volume{disk: d, Extent: c.Extent, role: c.Role, cluster: cluster}
	if s.made++; c.Role == disks.RoleCeph {
		check(d.target().PutBlueStore(c.Extent, fmt.Sprintf("%036d", s.made)))
	} else {
		if slices.ContainsFunc(s.data, func(o *volume) bool { return o.role == disks.RoleZFS && o.half == 0 }) {
			v.half = 1
		}
		check(d.target().PutZFS(c.Extent, image.Pool{Name: disks.PoolName, GUID: 77, Devices: []uint64{1, 2}, Written: uint64(s.made)}, v.half))
	}
	s.data = append(s.data, v)
}
