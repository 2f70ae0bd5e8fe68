package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/disks"
)

func recoverCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Find ZFS and Ceph data that has lost its partition entries, and restore them",
		Long: `Search disks that have no layout record for ZFS and BlueStore labels, show what was found, and put the
partition entries back once that is confirmed. The data itself is not changed.

The usual places take seconds. After them it tries every MiB that nothing was found in, which on a blank
hard drive takes hours; --quick leaves that out.`,
		Example: "  storagectl recover --disk 0x5000c500a0000002",
	}
	var o agent.RecoverOptions
	cmd.Flags().StringArrayVar(&o.IDs, "disk", nil, "search the disk with this `ID`; repeatable (default all without a record)")
	cmd.Flags().BoolVar(&o.Quick, "quick", false, "search only where storagectl and kubeaid-storagectl begin partitions")
	machine, flags := addMachineFlags(cmd, true), addPreviewFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		progress := a.console.Progress()
		defer progress.Close()
		o.Progress = func(disk, status string, done bool) {
			if done {
				progress.Done(disk, status)
			} else {
				progress.Update(disk, status)
			}
		}
		o.Confirm = func(r agent.Recovery) error {
			progress.Close()
			return preview(a, flags, r, func() { a.printRecovery(r) },
				func() error { return a.console.Confirm(cmd.Context(), "Restore these partition entries?") })
		}
		r, err := node.Recover(cmd.Context(), o)
		if err != nil || len(r.Found) > 0 {
			return unlessPreviewed(err)
		}
		progress.Close()
		return ui.Emit(a.console, *flags.format, r,
			func() { a.console.Printf("No ZFS or Ceph data was found outside the partitions.\n") })
	}
	return cmd
}

func (a *app) printRecovery(r agent.Recovery) {
	table := a.console.Table("DISK", "NAME", "PARTITION", "START", "SIZE", "HOLDS")
	for _, f := range r.Found {
		table.Row(f.Disk, f.Name, fmt.Sprint(f.Number), disks.FormatSize(f.StartBytes),
			disks.FormatSize(f.SizeBytes), f.Label.String())
	}
	table.Print()
	for _, change := range r.Tables {
		a.console.Printf("%s\n", a.console.Paint(ui.Bad, change))
	}
}
