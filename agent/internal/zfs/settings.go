package zfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"
	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/disks"
)

// CapARC limits ZFS's cache now and at every boot, and returns the limit if it set one. Kubernetes counts
// the cache as used memory and would evict pods for it. With 0, a limit that was set before stays.
func (h Host) CapARC(limit int64) (int64, error) {
	path := filepath.Join(h.Root, "etc/modprobe.d/storagectl-zfs.conf")
	if _, err := os.Stat(path); limit == 0 && err == nil {
		return 0, nil
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemTotalBytes == nil {
		return 0, fmt.Errorf("read the size of the memory: %w", cmp.Or(err, fs.ErrNotExist))
	}
	sixteenth := int64(*memory.MemTotalBytes) / 16 / disks.MiB * disks.MiB
	limit = cmp.Or(limit, min(max(sixteenth, 256*disks.MiB), 8*disks.GiB))
	// ZFS ignores a maximum below its minimum, which by default grows with the memory.
	floor := max(limit/4, 32*disks.MiB)
	for _, setting := range []struct {
		name  string
		value int64
	}{{"zfs_arc_min", 32 * disks.MiB}, {"zfs_arc_max", limit}, {"zfs_arc_min", floor}} {
		if err := os.WriteFile("/sys/module/zfs/parameters/"+setting.name, strconv.AppendInt(nil, setting.value, 10), 0); err != nil {
			return 0, err
		}
	}
	return limit, ensureFile(path, fmt.Sprintf("options zfs zfs_arc_min=%d zfs_arc_max=%d\n", floor, limit))
}

// ensureFile replaces the file atomically, unless it has that content.
func ensureFile(path, content string) error {
	if present, err := os.ReadFile(path); string(present) == content || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(content), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
