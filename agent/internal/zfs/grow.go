package zfs

import (
	"context"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

// Status is what "zpool status" says of the pool's devices.
type Status struct {
	// Devices has the state, such as ONLINE, of each device that ZFS can name by its node in /dev.
	Devices     map[string]string
	Resilvering bool
}

// Status asks the imported pool.
func (h Host) Status(ctx context.Context) (Status, error) {
	out, err := h.Runner.Run(ctx, "zpool", "status", "-PL", disks.PoolName)
	status := Status{Devices: map[string]string{}, Resilvering: strings.Contains(out, "resilver in progress")}
	for line := range strings.Lines(out) {
		if row := strings.Fields(line); len(row) > 1 && strings.HasPrefix(row[0], "/dev/") {
			status.Devices[row[0]] = row[1]
		}
	}
	return status, err
}

// Add gives the pool further devices, laid out as by [Host.Create]. The caller has checked that they hold nothing.
func (h Host) Add(ctx context.Context, devices []string, striped bool) error {
	_, err := h.Runner.Run(ctx, "zpool", slices.Concat([]string{"add", "-f", disks.PoolName}, vdevs(devices, striped))...)
	return err
}

// Expand has the pool use all of its devices' partitions.
func (h Host) Expand(ctx context.Context, devices []string) error {
	if _, err := h.Runner.Run(ctx, "zpool", slices.Concat([]string{"online", "-e", disks.PoolName}, devices)...); err != nil {
		return err
	}
	_, err := h.Runner.Run(ctx, "zpool", "sync", disks.PoolName) // the new size shows only then
	return err
}

func vdevs(devices []string, striped bool) (args []string) {
	for i, device := range devices {
		if !striped && i%2 == 0 {
			args = append(args, "mirror")
		}
		args = append(args, device)
	}
	return args
}
