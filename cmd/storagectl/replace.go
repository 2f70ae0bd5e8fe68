package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

func replaceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replace --old ID --new ID",
		Short: "Replace a failed or removed disk with a new one",
		Long: `Replace a failed or removed disk with a new, blank one: in the md arrays, as a boot disk, in the ZFS mirror
and in the layout record, with a fresh Ceph partition. It shows the steps first, and ends by printing the
host's new rootDeviceHints. If it is interrupted, the same command finishes it.

With --dry-run and no --new, it checks that the md arrays and the pool can do without the old disk now.`,
		Example: "  storagectl replace --old eui.0025388b11000002 --new eui.0025388b11000009",
	}
	var o agent.ReplaceOptions
	cmd.Flags().StringVar(&o.Old, "old", "", "the `ID` of the disk that failed or was pulled")
	cmd.Flags().StringVar(&o.New, "new", "", "the `ID` of the disk that takes its place")
	sizeFlag(cmd.Flags(), &o.PoolSize, "zfs-pool-size",
		`the ZFS partition on a larger disk, for "storagectl grow"; 0 for the old size`)
	addHealthFlags(cmd, &o.Health)
	machine, flags := addMachineFlags(cmd, true), addPreviewFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.Old == "" || o.New == "" && !flags.dryRun {
			return fault.Inputf("replace needs both --old and --new").
				Hintf(`"storagectl verify" names the missing disk, and "storagectl inventory" shows the new one`)
		}
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		if o.New == "" {
			departure, err := node.Depart(cmd.Context(), o.Old)
			if err != nil {
				return err
			}
			return ui.Emit(a.console, *flags.format, departure, func() {
				a.console.Printf("The OS and the pool lose nothing if the disk %s is taken out. Ceph was not checked.\n",
					departure.Member.ID())
			})
		}
		o.Confirm = func(r planner.Replacement) error {
			a.warn(r.Warnings)
			return preview(a, flags, r, func() { a.printReplacement(r) },
				func() error { return a.console.Confirm(cmd.Context(), "Take these steps?") })
		}
		r, err := node.Replace(cmd.Context(), o)
		if err == nil && *flags.format == ui.Text {
			a.printHints(r.OSDisks)
		}
		return unlessPreviewed(err)
	}
	return cmd
}

func (a *app) printReplacement(r planner.Replacement) {
	c := a.console
	c.Disks("", []planner.Disk{r.New})
	c.Printf("To take the place of %s:\n", r.Old)
	for _, step := range r.Steps() {
		c.Printf("  - %s\n", step)
	}
}

// printHints quotes the WWNs, since YAML reads 0x5000… as a number.
func (a *app) printHints(wwns []string) {
	c := a.console
	if len(wwns) == 0 {
		return
	}
	c.Printf("\n# For this host's HetznerBareMetalHost; \"controlctl host rescan\" patches it.\nrootDeviceHints:\n")
	if len(wwns) == 1 {
		c.Printf("  wwn: %s\n", strconv.Quote(wwns[0]))
		return
	}
	c.Printf("  raid:\n    wwn:\n")
	for _, wwn := range wwns {
		c.Printf("      - %s\n", strconv.Quote(wwn))
	}
}
