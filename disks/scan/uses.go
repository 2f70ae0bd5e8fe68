package scan

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/mounts"
)

// uses knows what is mounted from each block device.
type uses struct {
	live   Live
	root   string
	mounts map[string][]string // by kernel name
}

func (l Live) uses() (uses, error) {
	u := uses{live: l, root: filepath.Clean(cmp.Or(l.Root, "/")), mounts: map[string][]string{}}
	proc, err := procfs.NewFS(l.path("proc"))
	if err != nil {
		return u, fmt.Errorf("find out what is mounted: %w", err)
	}
	table, err := mounts.Read(l.path("proc/self/mountinfo"))
	if err != nil {
		return u, fmt.Errorf("find out what is mounted: %w", err)
	}
	for _, m := range table {
		name := target(l.path("sys/dev/block", m.Device))
		if name == "" && strings.HasPrefix(m.Source, "/dev/") { // Btrfs has no device number of its own
			name = target(l.path(m.Source))
		}
		if m.Subtree == "/" || m.Point == u.root || len(u.mounts[name]) == 0 { // not every bind mount of a pod
			u.mounts[name] = append(u.mounts[name], m.Point)
		}
	}
	swaps, _ := proc.Swaps() // a kernel without swap has no such file
	for _, swap := range swaps {
		if strings.HasPrefix(swap.Filename, "/dev/") {
			name := target(l.path(swap.Filename))
			u.mounts[name] = append(u.mounts[name], disks.SwapMount)
		}
	}
	return u, nil
}

// target returns the last element of what path links to, or "".
func target(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return ""
	}
	return filepath.Base(resolved)
}

func (u uses) fill(d *disks.Disk) {
	dir := u.live.path("sys/block", d.Name)
	d.Use = u.of(dir, 0)
	d.Root = slices.Contains(d.Mounts, u.root)
	for _, part := range partitionDirs(dir) {
		p := disks.Partition{
			Number: int(number(part, "partition")), Use: u.of(part, 0),
			Extent: disks.Extent{StartBytes: number(part, "start") * 512, SizeBytes: number(part, "size") * 512},
		}
		p.System = slices.ContainsFunc(p.Mounts, func(point string) bool {
			inside, err := filepath.Rel(u.root, point)
			return point == disks.SwapMount || err == nil &&
				!strings.HasPrefix(inside, "..") && isSystemMount(filepath.Join("/", inside))
		})
		d.Root = d.Root || slices.Contains(p.Mounts, u.root)
		d.Partitions = append(d.Partitions, p)
	}
}

// partitionDirs relies on the kernel naming each partition after its disk, which spares a look into every other entry.
func partitionDirs(dir string) []string {
	dirs, _ := filepath.Glob(filepath.Join(dir, filepath.Base(dir)+"*"))
	return slices.DeleteFunc(dirs, func(part string) bool { return number(part, "partition") == 0 })
}

// of follows the holders of the device at dir all the way up.
func (u uses) of(dir string, depth int) disks.Use {
	use := disks.Use{Mounts: u.mounts[filepath.Base(dir)]}
	holders, _ := os.ReadDir(filepath.Join(dir, "holders"))
	for _, holder := range holders {
		above := u.live.path("sys/block", holder.Name())
		use = use.With(disks.Use{Holders: []string{holder.Name()}})
		for _, next := range append(partitionDirs(above), above) {
			if depth < 16 {
				use = use.With(u.of(next, depth+1))
			}
		}
	}
	return use
}
