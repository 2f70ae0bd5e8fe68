// Package zfs makes, imports and mounts the node's pool, and sets the host up for it.
package zfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/internal/program"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/mounts"
)

// Host is the running OS.
type Host struct {
	// Root is where the OS is mounted. Datasets and settings go below it.
	Root   string
	Runner program.Runner
}

// Dataset is a dataset of the pool and where it belongs.
type Dataset struct{ Name, MountPoint string }

func datasets() []Dataset {
	return []Dataset{
		{disks.PoolName + "/containerd", "/var/lib/containerd"},
		{disks.PoolName + "/pod-logs", "/var/log/pods"},
		{disks.PoolName + "/pod-ephemeral-volumes", "/var/lib/kubelet/pods"},
	}
}

// State returns the health of an imported pool, such as ONLINE, or "". It runs no program.
func State(pool string) string {
	if pool == "" || strings.ContainsRune(pool, '/') {
		return ""
	}
	state, _ := os.ReadFile(filepath.Join("/proc/spl/kstat/zfs", pool, "state"))
	return strings.TrimSpace(string(state))
}

// GUID returns the imported pool's GUID.
func (h Host) GUID(ctx context.Context, pool string) (string, error) {
	out, err := h.Runner.Run(ctx, "zpool", "get", "-Hp", "-o", "value", "guid", pool)
	return strings.TrimSpace(out), err
}

// Unmounted returns the datasets that pods need and that are not mounted where they belong, with that place
// below the root.
func (h Host) Unmounted() ([]Dataset, error) { return h.unmounted(datasets()...) }

func (h Host) unmounted(wanted ...Dataset) ([]Dataset, error) {
	table, err := mounts.Read(mounts.Own)
	if err != nil {
		return nil, err
	}
	var missing []Dataset
	for _, d := range wanted {
		d.MountPoint = filepath.Join(h.Root, d.MountPoint)
		point := d.MountPoint
		if resolved, err := filepath.EvalSymlinks(point); err == nil {
			point = resolved
		}
		inPlace := func(m mounts.Mount) bool { return m.Type == "zfs" && m.Source == d.Name && m.Point == point }
		if !slices.ContainsFunc(table, inPlace) {
			missing = append(missing, d)
		}
	}
	return missing, nil
}

// CheckMountPoints refuses if mounting would hide files.
func (h Host) CheckMountPoints() error {
	missing, err := h.Unmounted()
	errs := []error{err}
	for _, d := range missing {
		// The slash makes the walk follow a mount point that is a link.
		errs = append(errs, filepath.WalkDir(d.MountPoint+"/", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil:
				return fault.Refusef("%s cannot be a mount point: %w", d.MountPoint, err).Hintf("make it an empty directory")
			case !entry.IsDir():
				return fault.Refusef("%s has files in it, such as %s, which mounting %s would hide", d.MountPoint, path, d.Name).
					Hintf("stop containerd and the kubelet, and move those files away")
			}
			return nil
		}))
	}
	return errors.Join(errs...)
}

// placement keeps the mounts below the root, and the cache file where that OS imports from at boot.
func (h Host) placement() ([]string, error) {
	if h.Root == "/" {
		return nil, nil
	}
	dir := filepath.Join(h.Root, "etc/zfs")
	return []string{"-R", h.Root, "-o", "cachefile=" + filepath.Join(dir, "zpool.cache")}, os.MkdirAll(dir, 0o755)
}

// Create makes the pool, of mirrors two by two unless it is striped. The caller has checked that the
// devices hold nothing; -f is there only for mirrors whose halves differ in size.
func (h Host) Create(ctx context.Context, devices []string, striped bool) error {
	placement, err := h.placement()
	if err != nil {
		return err
	}
	args := slices.Concat([]string{"create", "-f", "-o", "ashift=12", "-m", "none"}, placement,
		[]string{"-O", "compression=lz4", "-O", "xattr=sa", "-O", "acltype=posixacl", "-O", "atime=off", disks.PoolName},
		vdevs(devices, striped))
	_, err = h.Runner.Run(ctx, "zpool", args...)
	return err
}

// Import imports the pool from these devices alone. -f is needed since a re-imaged host has a new id.
func (h Host) Import(ctx context.Context, guid string, devices []string) error {
	placement, err := h.placement()
	if err != nil {
		return err
	}
	args := append([]string{"import", "-f"}, placement...)
	for _, device := range devices {
		args = append(args, "-d", device)
	}
	if _, err := h.Runner.Run(ctx, "zpool", append(args, guid)...); err != nil && State(disks.PoolName) == "" {
		return err
	}
	return nil // a dataset that failed to mount shows in Mount
}

// Mount makes the datasets that the pool lacks, and mounts them all. empty says that the pool is new.
func (h Host) Mount(ctx context.Context, empty bool) error {
	missing, err := h.Unmounted()
	if err != nil || len(missing) == 0 {
		return err
	}
	var listing string
	if !empty {
		if listing, err = h.Runner.Run(ctx, "zfs", "list", "-H", "-o", "name", "-d", "1", disks.PoolName); err != nil {
			return err
		}
	}
	for _, d := range missing {
		args := []string{"mount", d.Name}
		if !slices.Contains(strings.Split(listing, "\n"), d.Name) {
			args = []string{"create", "-o", "mountpoint=" + filepath.Join("/", strings.TrimPrefix(d.MountPoint, h.Root)), d.Name}
		}
		if _, err := h.Runner.Run(ctx, "zfs", args...); err != nil {
			return err
		}
	}
	missing, err = h.Unmounted()
	if len(missing) > 0 {
		return fault.Failf("%s is not mounted at %s", missing[0].Name, missing[0].MountPoint).
			Hintf(`see "zfs get mountpoint,canmount %s"`, missing[0].Name)
	}
	return err
}

// Replace has the pool rebuild the device with that GUID on another.
func (h Host) Replace(ctx context.Context, guid, device string) error {
	_, err := h.Runner.Run(ctx, "zpool", "replace", disks.PoolName, guid, device)
	return err
}

// Export releases a pool's devices.
func (h Host) Export(ctx context.Context, pool string) error {
	if _, err := h.Runner.Run(ctx, "zpool", "export", "--", pool); err != nil {
		return fmt.Errorf("the pool %q is in use: %w", pool, err)
	}
	return nil
}
