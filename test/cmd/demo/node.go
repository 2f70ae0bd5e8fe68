package main

import (
	"path/filepath"

	"github.com/storagectl/storagectl/test/image"
)

// nodeDemo partitions one node, and brings its partitions back after a re-image.
func nodeDemo(s stage) error {
	const sizes = " --images node --os-size 80 --zfs-pool-size 220"
	m := &image.Machine{Dir: filepath.Join(s.dir, "node"), NICMbps: 1000, Disks: []image.Disk{image.NVMe(0), image.NVMe(1), image.HDD(0), image.HDD(1)}}
	install := func(osGiB int64) func() error { return func() error { return m.Install(image.UEFI, osGiB, 0, 1) } }
	for _, scene := range []struct {
		prepare   func() error
		say, line string
		code      int
	}{
		{install(80), "Two NVMe disks hold an 80 GiB OS as installimage leaves it, beside two blank hard drives.", "storagectl inventory --images node", 0},
		{nil, "Partition the free space. On a real node this also creates and mounts the pool.", "storagectl plan execute" + sizes, 0},
		{nil, "Would an upgrade to a 120 GiB OS be safe?", "storagectl plan show --reimage --images node --os-size 120 --exclude HD1 --exclude HD2", 3},
		{install(80), "An upgrade at the same size has erased the OS disks' partition tables.", "storagectl verify --images node", 3},
		{nil, "The next boot restores the partitions, even with the wrong flags.", "storagectl plan execute --images node --os-size 50", 0},
		{nil, "The disks match their layout record again.", "storagectl verify --images node", 0},
	} {
		if scene.prepare != nil {
			if err := scene.prepare(); err != nil {
				return err
			}
		}
		s.sayf("%s", scene.say)
		if err := s.run(scene.code, scene.line); err != nil {
			return err
		}
	}
	return nil
}
