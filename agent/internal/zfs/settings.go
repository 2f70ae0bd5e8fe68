package zfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/storagectl/storagectl/agent/internal/program"
	"github.com/storagectl/storagectl/disks"
)

const (
	trimTimer = "storagectl-trim.timer"
	// Our own units, because Debian 12 lacks the ones that Ubuntu ships.
	trimTimerUnit = `[Unit]
Description=Weekly trim of the ZFS pool

[Timer]
OnCalendar=weekly
RandomizedDelaySec=6h
Persistent=true

[Install]
WantedBy=timers.target
`
	trimServiceUnit = `[Unit]
Description=Trim the ZFS pool
After=zfs.target
ConditionPathExists=/proc/spl/kstat/zfs/%[1]s

[Service]
Type=oneshot
ExecStart=%[2]s trim %[1]s
`
)

// ScheduleTrim has systemd trim the pool every week.
func (h Host) ScheduleTrim(ctx context.Context, hardDrives bool) error {
	dir, zpool := filepath.Join(h.Root, "etc/systemd/system"), program.Find("zpool")
	if hardDrives {
		zpool = "-" + zpool // most cannot trim, and that is no failure
	}
	err := errors.Join(
		ensureFile(filepath.Join(dir, "storagectl-trim.service"), fmt.Sprintf(trimServiceUnit, disks.PoolName, zpool)),
		ensureFile(filepath.Join(dir, trimTimer), trimTimerUnit))
	link := filepath.Join(dir, "timers.target.wants", trimTimer)
	if _, statErr := os.Lstat(link); err != nil || statErr == nil {
		return err
	}
	if _, err := os.Stat("/run/systemd/system"); err == nil && h.Root == "/" {
		// Without --no-block this could wait for the boot that cloud-init is holding up.
		if _, err := h.Runner.Run(ctx, "systemctl", "start", "--no-block", trimTimer); err != nil {
			return err
		}
	}
	return errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink("../"+trimTimer, link))
}

// CapARC limits ZFS's cache now and at every boot, and returns the limit if it set one. Kubernetes counts
// the cache as used memory and would evict pods for it. With 0, a limit that was set before stays.
func (h Host) CapARC(limit int64) (int64, error) {
	path := filepath.Join(h.Root, "etc/modprobe.d/storagectl-zfs.conf")
	if _, err := os.Stat(path); limit == 0 && err == nil {
		return 0, nil
	}
	var totalKiB int64
	meminfo, err := os.ReadFile("/proc/meminfo")
	if _, scanErr := fmt.Sscanf(string(meminfo), "MemTotal: %d", &totalKiB); scanErr != nil {
		return 0, fmt.Errorf("read the size of the memory: %w", cmp.Or(err, scanErr))
	}
	limit = cmp.Or(limit, min(max(totalKiB*disks.KiB/16/disks.MiB*disks.MiB, 256*disks.MiB), 8*disks.GiB))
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
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
