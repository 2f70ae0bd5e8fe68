//go:build linux

package clusterlab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const cgroupPrefix = "storagectl-lab-"

// makeCgroups makes a node's cgroup in each hierarchy, below the caller's own so that its limits still hold.
func makeCgroups(name string) ([]string, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var groups []string
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		parent := filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
		if _, err := os.Stat(parent); err == nil {
			groups = append(groups, filepath.Join(parent, cgroupPrefix+name))
		}
	}
	if len(groups) < 2 {
		return nil, errors.New("the cluster lab requires cgroup v1; boot with systemd.unified_cgroup_hierarchy=0")
	}
	record, err := os.OpenFile(cache("cgroups"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer record.Close()
	if _, err := fmt.Fprintln(record, strings.Join(groups, "\n")); err != nil {
		return nil, err
	}
	for _, group := range groups {
		if err := makeCgroup(group); err != nil {
			return nil, err
		}
	}
	return groups, nil
}

func makeCgroup(group string) error {
	if err := os.Mkdir(group, 0o755); err != nil {
		return err
	}
	// A large share of the CPU, since etcd and the leases time out when a build beside them starves them.
	settings := map[string]string{"cpu.shares": "4096", "memory.limit_in_bytes": "2G"}
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		if inherited, err := os.ReadFile(filepath.Join(group, "..", file)); err == nil {
			settings[file], settings["cgroup.clone_children"] = string(inherited), "1"
		}
	}
	for file, value := range settings {
		path := filepath.Join(group, file)
		if _, err := os.Stat(path); err != nil {
			continue // another hierarchy's
		}
		if err := os.WriteFile(path, []byte(value), 0); err != nil {
			return err
		}
	}
	return nil
}

// removeCgroups removes the groups and those below them, waiting for killed processes to leave.
func removeCgroups(groups []string) error {
	var tree []string
	for _, group := range groups {
		_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error { // it may be gone
			if err == nil && entry.IsDir() {
				tree = append(tree, path)
			}
			return nil
		})
	}
	deadline := time.Now().Add(time.Minute)
	for _, path := range slices.Backward(tree) {
		err := syscall.Rmdir(path)
		for errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
			err = syscall.Rmdir(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the cgroup %s: %w", path, err)
		}
	}
	return nil
}

// sweepCgroups removes what is on record. Cgroups are all of a lab that outlives a killed run.
func sweepCgroups() error {
	record, err := os.ReadFile(cache("cgroups"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	groups := slices.DeleteFunc(strings.Fields(string(record)), func(group string) bool {
		return !strings.HasPrefix(filepath.Base(group), cgroupPrefix)
	})
	if err := removeCgroups(groups); err != nil {
		return err
	}
	return os.Remove(cache("cgroups"))
}
