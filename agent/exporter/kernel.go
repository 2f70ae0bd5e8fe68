package exporter

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/agent/internal/zfs"
)

// readArrays finds none on a kernel without md.
func readArrays(proc string) ([]procfs.MDStat, error) {
	mount, err := procfs.NewFS(proc)
	if err != nil {
		return nil, err
	}
	arrays, err := mount.MDStat()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return arrays, err
}

type pool struct{ name, state string }

// notImported is the state of a pool that the layout record names and the kernel lacks.
const notImported = "not-imported"

// readPools asks the kernel's statistics, which answer even while "zpool status" hangs.
func readPools(proc string) ([]pool, error) {
	paths, err := fs.Glob(os.DirFS(proc), "spl/kstat/zfs/*/state")
	if err != nil {
		return nil, err
	}
	var pools []pool
	for _, path := range paths {
		state, err := os.ReadFile(filepath.Join(proc, path))
		if err != nil {
			return nil, err
		}
		pools = append(pools, pool{filepath.Base(filepath.Dir(path)), strings.ToLower(strings.TrimSpace(string(state)))})
	}
	return pools, nil
}

// readStats returns the statistics of the pools that it could read.
func readStats(proc string, read func(pool string) (zfs.Stats, error)) (map[string]zfs.Stats, error) {
	pools, err := readPools(proc)
	all, errs := map[string]zfs.Stats{}, []error{err}
	for _, p := range pools {
		stats, err := read(p.name)
		if err == nil {
			all[p.name] = stats
		}
		errs = append(errs, err)
	}
	return all, errors.Join(errs...)
}

// rememberScrubs keeps the time of each pool's last scrub, which ZFS forgets when the next scan begins.
func rememberScrubs(now, before map[string]zfs.Stats) map[string]zfs.Stats {
	for name, stats := range now {
		stats.ScrubbedUnix = max(stats.ScrubbedUnix, before[name].ScrubbedUnix)
		now[name] = stats
	}
	return now
}
