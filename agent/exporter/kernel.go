package exporter

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/procfs"
)

type array = procfs.MDStat

// readArrays finds none on a kernel without md.
func readArrays(proc string) ([]array, error) {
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
