package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

const resumable = "It shows the steps first. If it is interrupted, the same command finishes it."

func addCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add --disk ID",
		Short:   "Give blank disks of a partitioned node to Ceph",
		Long:    "Give each named blank disk one Ceph partition, and put it in the layout record.\n" + resumable,
		Example: "  storagectl add --disk 0x5000c500a0000009",
	}
	ids := cmd.Flags().StringArray("disk", nil, "the `ID` (WWN or serial) of a blank disk; repeatable")
	a.runsChange(cmd, func(ctx context.Context, node *agent.Node, o agent.ChangeOptions) error {
		if len(*ids) == 0 {
			return fault.Inputf("add needs --disk").Hintf(`"storagectl inventory" lists the disks`)
		}
		return node.Add(ctx, *ids, o)
	})
	return cmd
}

func growCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grow [--disk ID --disk ID]",
		Short: "Enlarge the pool",
		Long: `With two blank disks, add a mirror to the pool. With none, expand the pool into the free space on the disks that
it has, as after both halves were replaced by larger ones. Neither can be undone.
` + resumable,
		Example: "  storagectl grow --disk S4EWNX0R1 --disk S4EWNX0R2 --zfs-pool-size 400\n  storagectl grow",
	}
	ids, size := cmd.Flags().StringArray("disk", nil, "the `ID` (WWN or serial) of a blank disk; repeatable"), planner.All
	sizeFlag(cmd.Flags(), &size, "zfs-pool-size", "the ZFS partition on each disk; on a new disk Ceph gets the rest")
	a.runsChange(cmd, func(ctx context.Context, node *agent.Node, o agent.ChangeOptions) error {
		if size != planner.All && int64(size) < disks.GiB {
			return fault.Inputf("--zfs-pool-size must be all, or at least 1 GiB")
		}
		return node.Grow(ctx, *ids, size, o)
	})
	return cmd
}

func retireCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire --disk ID",
		Short: "Take a Ceph disk out of the layout permanently",
		Long: `Take a Ceph disk out of the layout record, so that it is no longer missing. The disk is not written to, and
is left alone from then on. Half of a mirror cannot be retired, nor can a disk whose OSD runs.
` + resumable,
		Example: "  storagectl retire --disk 0x5000c500a0000002",
	}
	ids := cmd.Flags().StringArray("disk", nil, "the `ID` (WWN or serial) of the disk, which may be absent")
	a.runsChange(cmd, func(ctx context.Context, node *agent.Node, o agent.ChangeOptions) error {
		if len(*ids) != 1 {
			return fault.Inputf("retire needs one --disk").Hintf(`"storagectl verify" names a disk that is missing`)
		}
		return node.Retire(ctx, (*ids)[0], o)
	})
	return cmd
}

// runsChange makes cmd a command that previews a change of the layout, asks, and carries it out.
func (a *app) runsChange(cmd *cobra.Command, run func(context.Context, *agent.Node, agent.ChangeOptions) error) {
	var o agent.ChangeOptions
	if cmd.Name() != "retire" {
		addHealthFlags(cmd, &o.Health)
	}
	machine, flags := addMachineFlags(cmd, true), addPreviewFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		o.Confirm = func(c planner.Change) error {
			a.warn(c.Warnings)
			return preview(a, flags, c, func() { a.console.Change(c) }, func() error {
				if len(c.Steps) == 0 {
					return nil
				}
				return a.console.Confirm(cmd.Context(), "Take these steps?")
			})
		}
		return unlessPreviewed(run(cmd.Context(), node, o))
	}
}
