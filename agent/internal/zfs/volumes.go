package zfs

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

// quotaProperty holds the quota that we last set, which tells it from one that the operator set.
const quotaProperty = "storagectl:quota"

// volumesQuota leaves containerd, the pods' logs and their ephemeral volumes half of the pool, up to 100 GiB.
func volumesQuota(poolBytes int64) int64 {
	usable := poolBytes - poolBytes/32 // ZFS keeps up to this much for itself
	return (usable - min(usable/2, 100*disks.GiB)) / disks.MiB * disks.MiB
}

// FitVolumes makes the dataset for zfs-localpv, or raises its quota to what a grown pool allows. empty says that
// the pool is new.
func (h Host) FitVolumes(ctx context.Context, empty bool) error {
	stats, err := ReadStats(disks.PoolName)
	if err != nil {
		return err
	}
	var row []string
	if !empty {
		if row, err = h.properties(ctx, disks.VolumesDataset, "quota", quotaProperty); err != nil {
			return err
		}
	}
	want := volumesQuota(int64(stats.SizeBytes))
	quota, mark := fmt.Sprint("quota=", want), fmt.Sprint(quotaProperty, "=", want)
	if row == nil {
		_, err = h.Runner.Run(ctx, "zfs", "create", "-o", "mountpoint=none", "-o", quota, "-o", mark, disks.VolumesDataset)
		return err
	}
	have, err := strconv.ParseInt(row[0], 10, 64)
	if err == nil && row[0] == row[1] && have < want {
		_, err = h.Runner.Run(ctx, "zfs", "set", quota, mark, disks.VolumesDataset)
	}
	return err
}

// properties returns the values for one of the pool's own datasets, or nil if it does not exist.
func (h Host) properties(ctx context.Context, dataset string, names ...string) ([]string, error) {
	columns := "name," + strings.Join(names, ",")
	listing, err := h.Runner.Run(ctx, "zfs", "list", "-Hp", "-o", columns, "-d", "1", disks.PoolName)
	for line := range strings.SplitSeq(listing, "\n") {
		if row := strings.Split(line, "\t"); row[0] == dataset && len(row) == len(names)+1 {
			return row[1:], nil
		}
	}
	return nil, err
}
