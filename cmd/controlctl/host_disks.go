package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

const diskWorkEnding = `
It shows the steps and asks for confirmation. It updates the server's layout record, its approval
and Rook's list of devices. If it is interrupted, the same command finishes it.`

// diskCommand is a command that changes the disks of one server.
type diskCommand struct {
	*cobra.Command
	// disks is what --disk names, of which there must be from least to most.
	disks       []string
	least, most int
	timeout     time.Duration
}

const anyNumber = 1 << 10

func newDiskCommand(cmd *cobra.Command, least, most int, usage string) *diskCommand {
	d := &diskCommand{Command: cmd, least: least, most: most, timeout: 24 * time.Hour}
	cmd.Long, cmd.Args = cmd.Long+diskWorkEnding, ui.OneArgument("a Robot server number")
	cmd.Flags().StringArrayVar(&d.disks, "disk", nil, usage)
	return d
}

func (d *diskCommand) addPoolSize(size *planner.Size, usage string) {
	d.Flags().TextVar(size, "zfs-pool-size", *size, usage)
}

func (d *diskCommand) runs(a *app, run func(context.Context, *lifecycle.DiskWork) error) *cobra.Command {
	flags, change := newCAPIFlags(d.Command), changeFlags(d.Command)
	d.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := serverNumber(args[0])
		switch {
		case err != nil:
			return err
		case len(d.disks) < d.least:
			return fault.Inputf("%s needs --disk", cmd.Name()).Hintf(`"controlctl status" lists the disks`)
		case len(d.disks) > d.most:
			return fault.Inputf("%s takes one --disk at a time", cmd.Name())
		case d.timeout <= 0:
			return fault.Inputf("--timeout must be above 0")
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		host, err := a.diskHost(cmd.Context(), c, server, flags)
		if err != nil {
			return err
		}
		return run(cmd.Context(), &lifecycle.DiskWork{
			Cluster: c, Server: server, Host: host, Console: a.flowConsole(), Show: a.console.Change,
			DryRun: change.dryRun, Yes: change.yes, Timeout: d.timeout,
		})
	}
	return d.Command
}

func (a *app) diskHost(ctx context.Context, c *config.Cluster, server int64, flags capiFlags) (lifecycle.DiskHost, error) {
	if !diskplan.GroupOf(c, server).BareMetal() {
		return nil, fault.Inputf("the cluster file has no server %d", server).Hintf("check the number and -f")
	}
	if c.ClusterAPI != nil {
		live, _, err := a.openCAPI(ctx, c, flags)
		if err != nil {
			return nil, err
		}
		return live.DiskHost(ctx, server)
	}
	cloud, err := a.cloud(c, flags.fleet, false)
	if err != nil {
		return nil, err
	}
	return cloud.DiskHost(ctx, server)
}

func hostAddDiskCommand(a *app) *cobra.Command {
	d := newDiskCommand(&cobra.Command{
		Use: "add-disk ID --disk DISK", Short: "Give a server's blank disks to Ceph",
		Long:    "Give each named blank disk one Ceph partition.",
		Example: "  controlctl host add-disk 1234567 --disk ZA1B2C3D",
	}, 1, anyNumber, "the `WWN` or serial of a blank disk; repeatable")
	return d.runs(a, func(ctx context.Context, w *lifecycle.DiskWork) error { return w.Add(ctx, d.disks) })
}

func hostGrowPoolCommand(a *app) *cobra.Command {
	d := newDiskCommand(&cobra.Command{
		Use: "grow-pool ID [--disk DISK --disk DISK]", Short: "Enlarge a server's ZFS pool",
		Long:    "With two blank disks, add a mirror to the pool. With none, expand the pool into the free space on its own disks.",
		Example: "  controlctl host grow-pool 1234567 --disk S4EWNX0R1 --disk S4EWNX0R2",
	}, 0, anyNumber, "the `WWN` or serial of a blank disk; repeatable")
	size := planner.All
	d.addPoolSize(&size, "the ZFS partition's `size` on each disk; on a new disk Ceph gets the rest")
	return d.runs(a, func(ctx context.Context, w *lifecycle.DiskWork) error { return w.Grow(ctx, d.disks, size) })
}

func hostRetireDiskCommand(a *app) *cobra.Command {
	d := newDiskCommand(&cobra.Command{
		Use: "retire-disk ID --disk DISK", Short: "Permanently take a Ceph disk out of service",
		Long:    "Wait until Ceph has moved the disk's data, purge its OSD, and remove the disk from the layout.",
		Example: "  controlctl host retire-disk 1234567 --disk ZA1B2C3D",
	}, 1, 1, "the `WWN` or serial of the disk, which may be absent")
	d.Flags().DurationVar(&d.timeout, "timeout", d.timeout, "how long Ceph may take to move the data")
	return d.runs(a, func(ctx context.Context, w *lifecycle.DiskWork) error { return w.Retire(ctx, d.disks[0]) })
}

func hostReplaceDiskCommand(a *app) *cobra.Command {
	d := newDiskCommand(&cobra.Command{
		Use: "replace-disk ID --disk DISK", Short: "Request a disk swap, then rebuild the mirrors and purge the old OSD",
		Long: `Check that the mirrors and Ceph can do without a disk, print the ticket for Hetzner, and wait for the new disk.
Then add the new disk to the mirrors, install the boot loader, and purge the old OSD once Ceph has moved its data.`,
		Example: "  controlctl host replace-disk 1234567 --disk ZA1B2C3D",
	}, 1, 1, "the `WWN` or serial of the old disk, which may be absent")
	var swap lifecycle.Swap
	d.Flags().StringVar(&swap.New, "new", "", "the `WWN` or serial of the new disk, if there are several candidates")
	d.addPoolSize(&swap.PoolSize, "the ZFS partition's `size` on a larger disk, for grow-pool; 0 for the old size")
	d.Flags().DurationVar(&d.timeout, "timeout", d.timeout, "how long to wait for the new disk, and then for Ceph to move the data")
	return d.runs(a, func(ctx context.Context, w *lifecycle.DiskWork) error {
		swap.Old = d.disks[0]
		return w.Replace(ctx, swap)
	})
}

// printDisks draws the table of a fleet's disks, if it has any.
func printDisks(c *ui.Console, rows []diskplan.DiskStatus) {
	if len(rows) == 0 {
		return
	}
	table := c.Table("HEALTH", "SERVER", "DISK", "SERIAL", "USE", "FINDING")
	for _, d := range rows {
		table.Row(string(d.Verdict), fmt.Sprint(d.Server), d.ID, d.Serial, d.Roles, d.Finding)
	}
	c.Printf("\n")
	table.Print()
}
