package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
)

// release stops everything that uses d, from the top down.
func (n *Node) release(ctx context.Context, m disks.Machine, d disks.Disk) error {
	names := []string{d.Name}
	for _, p := range slices.Concat(d.Partitions, d.Stale) {
		names = append(names, partitionName(d.Name, p.Number))
	}
	if err := n.exportPools(ctx, m, d, names); err != nil {
		return err
	}
	use := uses(d)
	for _, point := range slices.Backward(use.Mounts) { // sorted, so the deepest comes first
		if point == disks.SwapMount {
			continue
		}
		if _, err := n.runner().Run(ctx, "umount", "--", point); err != nil {
			return err
		}
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	swaps, _ := proc.Swaps() // a kernel without swap has no such file
	for _, swap := range swaps {
		path := swap.Filename
		if slices.ContainsFunc(slices.Concat(names, use.Holders), func(name string) bool { return path == devicePath(name) }) {
			if _, err := n.runner().Run(ctx, "swapoff", path); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if err := n.stopHolders(ctx, name); err != nil {
			return err
		}
	}
	if name, ok := claimed(names); ok {
		return fmt.Errorf("another program, such as a Ceph OSD, has %s open", devicePath(name))
	}
	return nil
}

func claimed(names []string) (string, bool) {
	// A disk counts as claimed where any partition is, so the partitions come first.
	for _, name := range slices.Backward(names) {
		if device.Claimed(devicePath(name)) {
			return name, true
		}
	}
	return "", false
}

// exportPools never exports the pool that a running node's pods use.
func (n *Node) exportPools(ctx context.Context, m disks.Machine, d disks.Disk, names []string) error {
	for _, s := range allSignatures(d) {
		if _, busy := claimed(names); s.Kind != disks.ZFS || !busy || zfs.State(s.Name) == "" {
			continue
		}
		guid, err := n.zfs().GUID(ctx, s.Name)
		switch {
		case err != nil:
			return err
		case guid != s.UUID:
		case s.Name == disks.PoolName && slices.ContainsFunc(m.Disks, func(o disks.Disk) bool { return o.Root }):
			return fmt.Errorf(`it is part of this node's pool; take it out with "zpool offline %s %s" first`, s.Name, s.Member)
		default:
			if err := n.zfs().Export(ctx, s.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// stopHolders stops the md and device-mapper devices on top of a device, and those on top of them first.
func (n *Node) stopHolders(ctx context.Context, name string) error {
	dir := filepath.Join("/sys/class/block", name)
	above, _ := filepath.Glob(filepath.Join(dir, name+"p*"))
	for _, partition := range above {
		if err := n.stopHolders(ctx, filepath.Base(partition)); err != nil {
			return err
		}
	}
	holders, _ := os.ReadDir(filepath.Join(dir, "holders"))
	for _, entry := range holders {
		holder := entry.Name()
		if err := n.stopHolders(ctx, holder); err != nil {
			return err
		}
		if err := n.stop(ctx, holder, filepath.Join(dir, "holders", holder)); err != nil {
			return err
		}
	}
	return nil
}

// stop tries a few times, because udev looks at a device whenever one on top of it goes away.
func (n *Node) stop(ctx context.Context, holder, link string) error {
	_, err := backoff.Retry(ctx, func() (string, error) {
		switch _, statErr := os.Stat(link); {
		case statErr != nil:
			return "", nil //nolint:nilerr // the holder is gone, which is the aim
		case strings.HasPrefix(holder, "md"):
			return n.runner().Run(ctx, "mdadm", "--stop", devicePath(holder))
		case strings.HasPrefix(holder, "dm-"):
			return n.runner().Run(ctx, "dmsetup", "remove", "--retry", devicePath(holder))
		}
		return "", backoff.Permanent(fmt.Errorf("it is held by %s, which is neither md nor device-mapper", holder))
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxTries(5))
	return err
}
