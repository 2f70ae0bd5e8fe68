package zfs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/mounts"
)

const (
	monitorDataset = disks.PoolName + "/rook"
	// copyProperty is "unfinished" while the OS's files are copied, and then their fingerprint.
	copyProperty   = "storagectl:copy"
	copyUnfinished = "unfinished"
	stagingPath    = disks.MonitorStorePath + ".copying"
)

func (h Host) monitorStore() string { return filepath.Join(h.Root, disks.MonitorStorePath) }

// monitorStoreElsewhere reports whether the store's directory is a mount point or a link: our dataset, or the
// operator's own arrangement.
func (h Host) monitorStoreElsewhere() bool {
	if info, err := os.Lstat(h.monitorStore()); err != nil || !info.IsDir() {
		return err == nil
	}
	point, _ := filepath.EvalSymlinks(h.monitorStore())
	table, _ := mounts.Read(mounts.Own)
	return slices.ContainsFunc(table, func(m mounts.Mount) bool { return m.Point == point })
}

// MonitorStoreOnOS reports whether Rook has left anything in a directory of the OS.
func (h Host) MonitorStoreOnOS() bool {
	entries, _ := os.ReadDir(h.monitorStore())
	return len(entries) > 0 && !h.monitorStoreElsewhere()
}

// KeepMonitorStore puts the directory of Ceph's monitor on the pool, where it outlives the OS. Files that were
// there are copied, and it returns where the originals are now. A refusal leaves them where they were.
//
// The OS's files count until the one command that gives the dataset its mount point, and the pool's from then
// on, also after a reboot. empty says that the pool is new.
func (h Host) KeepMonitorStore(ctx context.Context, empty bool) (former string, err error) {
	if h.monitorStoreElsewhere() {
		return "", nil
	}
	var row []string
	if !empty {
		if row, err = h.properties(ctx, monitorDataset, copyProperty); err != nil {
			return "", err
		}
	}
	if row != nil && row[0] == copyUnfinished {
		if _, err := h.Runner.Run(ctx, "zfs", "destroy", "-r", monitorDataset); err != nil {
			return "", err
		}
		row = nil
	}
	switch {
	case h.MonitorStoreOnOS():
		return h.moveMonitorStore(ctx, row)
	case row == nil:
		return "", h.createMonitorDataset(ctx, "-o", "mountpoint="+disks.MonitorStorePath)
	}
	return "", h.mountMonitorDataset(ctx)
}

// createMonitorDataset reserves some space, since a monitor stops when its file system is nearly full.
func (h Host) createMonitorDataset(ctx context.Context, options ...string) error {
	stats, err := ReadStats(disks.PoolName)
	if err != nil {
		return err
	}
	free := int64(stats.SizeBytes - stats.AllocatedBytes)
	reserve := fmt.Sprint("reservation=", min(free/20, 10*disks.GiB)/disks.MiB*disks.MiB)
	if free < int64(stats.SizeBytes/10) {
		reserve = "reservation=none" // ZFS would refuse it
	}
	_, err = h.Runner.Run(ctx, "zfs", slices.Concat([]string{"create", "-o", reserve}, options, []string{monitorDataset})...)
	return err
}

func (h Host) mountMonitorDataset(ctx context.Context) error {
	if _, err := h.Runner.Run(ctx, "zfs", "mount", monitorDataset); err != nil || h.monitorStoreElsewhere() {
		return err
	}
	return fault.Refusef("%s is not mounted at %s", monitorDataset, h.monitorStore()).
		Hintf(`see "zfs get mountpoint %s"`, monitorDataset)
}

// moveMonitorStore is given the dataset's copyProperty, or nil if there is no dataset yet.
func (h Host) moveMonitorStore(ctx context.Context, copied []string) (former string, err error) {
	dir := h.monitorStore()
	fingerprint, err := idleFingerprint(dir)
	switch {
	case err != nil:
	case copied == nil:
		err = h.copyMonitorStore(ctx, fingerprint)
	case copied[0] != fingerprint:
		err = fault.Refusef("both the OS and the dataset %s hold a %s, and they may differ", monitorDataset, dir).
			Hintf("to use the pool's, move the directory away; to use the OS's, rename the dataset; then run this again")
	}
	if err != nil {
		return "", err
	}
	former = dir + ".moved-" + fingerprint
	if err := os.Rename(dir, former); err != nil {
		return "", err
	}
	return former, h.mountMonitorDataset(ctx)
}

func (h Host) copyMonitorStore(ctx context.Context, fingerprint string) error {
	dir, staging := h.monitorStore(), filepath.Join(h.Root, stagingPath)
	err := h.createMonitorDataset(ctx, "-o", "mountpoint="+stagingPath, "-o", copyProperty+"="+copyUnfinished)
	if err != nil {
		return err
	}
	if missing, err := h.unmounted(Dataset{monitorDataset, stagingPath}); err != nil || len(missing) > 0 {
		return errors.Join(err, fmt.Errorf("%s is not mounted at %s", monitorDataset, staging))
	}
	if _, err := h.Runner.Run(ctx, "cp", "--archive", "--no-target-directory", dir, staging); err != nil {
		_, destroyErr := h.Runner.Run(ctx, "zfs", "destroy", monitorDataset)
		return fault.Refusef("%s stays on the OS, since copying it failed: %w", dir, errors.Join(err, destroyErr)).
			Hintf(`see with "zfs list" whether the pool has room for it, and run this again`)
	}
	if _, err := h.Runner.Run(ctx, "zfs", "unmount", monitorDataset); err != nil { // which writes it all out
		return err
	}
	_ = os.Remove(staging) // ZFS may have removed it already
	if now, err := idleFingerprint(dir); err != nil {
		return err
	} else if now != fingerprint {
		return fault.Refusef("%s stays on the OS, since it changed while it was copied", dir).Hintf(stopHint)
	}
	_, err = h.Runner.Run(ctx, "zfs", "set", "mountpoint="+disks.MonitorStorePath, copyProperty+"="+fingerprint, monitorDataset)
	return err
}

const stopHint = `drain the node, stop the kubelet and Rook's containers, and run "storagectl plan execute" again`

// idleFingerprint sums up the names, sizes and times of a tree, and refuses if anything may write to it.
func idleFingerprint(dir string) (string, error) {
	sum, files := sha256.New(), fileSet{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[identify(info)] = true
			fmt.Fprintf(sum, "%q %d %d\n", path[len(dir):], info.Size(), info.ModTime().UnixNano())
		}
		return err
	})
	user := files.user()
	if err != nil && user == "" {
		return "", fault.Refusef("%s stays on the OS, since it cannot be read: %w", dir, err).Hintf(stopHint)
	}
	if user != "" {
		return "", fault.Refusef("%s stays on the OS, where a re-image erases it, since %s", dir, user).Hintf(stopHint)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil)), nil
}
