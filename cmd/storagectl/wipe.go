package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

func wipeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wipe --disk ID",
		Short: "Destroy the tables, records and labels on one recycled disk",
		Long: `Destroy the partition tables, layout records, md and LVM metadata, ZFS labels and BlueStore labels on one
disk, so that it can be used again. This is not a secure erase, and a disk of the running OS is refused.

It also clears the places where a plan with --os-size and --zfs-pool-size would put partitions.`,
		Example: "  storagectl wipe --disk 0x5000c500a0000002",
	}
	o := agent.WipeOptions{Policy: planner.DefaultPolicy()}
	var ids []string
	cmd.Flags().StringArrayVar(&ids, "disk", nil, "the disk's `ID`: its WWN or serial")
	cmd.Flags().BoolVar(&o.Discard, "discard", false, "also tell the device that all its blocks are unused")
	addSizeFlags(cmd.Flags(), &o.Policy)
	machine, flags := addMachineFlags(cmd, true), addPreviewFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(ids) != 1 {
			return fault.Inputf("wipe takes exactly one --disk").Hintf(`"storagectl inventory" shows the disks' IDs`)
		}
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		o.ID = ids[0]
		o.Confirm = func(w agent.Wipe) error {
			return preview(a, flags, w, func() { a.printWipe(w) }, func() error {
				typed, err := a.console.Ask(cmd.Context(),
					fmt.Sprintf("This cannot be undone. Type the disk's ID (%s) to wipe it:", cmp.Or(w.Disk.ID(), w.Disk.Name)))
				if err == nil && !w.Disk.Is(typed) {
					err = fault.Refusef("not confirmed: %q is not the ID of %s", typed, w.Disk)
				}
				return err
			})
		}
		_, err = node.Wipe(cmd.Context(), o)
		return unlessPreviewed(err)
	}
	return cmd
}

func (a *app) printWipe(w agent.Wipe) {
	c, d := a.console, w.Disk
	c.Printf("%s: %s, %s, serial %s\n", c.Paint(ui.Strong, d.String()),
		cmp.Or(d.Model, string(d.Type)), disks.FormatSize(d.SizeBytes), cmp.Or(d.Serial, "unknown"))
	if len(w.Stops) > 0 {
		c.Printf("  stops    %s\n", strings.Join(w.Stops, ", "))
	}
	for _, what := range w.Destroys {
		c.Printf("  %s %s\n", c.Paint(ui.Bad, "destroys"), what)
	}
	if len(w.Destroys) == 0 {
		c.Printf("  nothing was recognised on it\n")
	}
}
