package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

func verifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the disks, the pool and its mounts against the layout record",
		Long:  "Check the disks, the pool and its mounts against the layout record, and exit 3 if they differ.",
	}
	var (
		policy        planner.Policy
		allowDegraded bool
	)
	addScopeFlags(cmd.Flags(), &policy)
	cmd.Flags().BoolVar(&allowDegraded, "allow-degraded", false,
		"exit 0 if the node can still run: a disk is missing, but the pool is mounted")
	machine, format := addMachineFlags(cmd, false), ui.FormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		node, err := a.node(machine)
		if err != nil {
			return err
		}
		v, err := node.Verify(cmd.Context(), policy)
		if err != nil {
			return err
		}
		if err := ui.Emit(a.console, *format, v, func() { a.printVerification(v) }); err != nil {
			return err
		}
		if !slices.ContainsFunc(v.Differences, func(d agent.Difference) bool { return !allowDegraded || !d.Usable() }) {
			return nil
		}
		if len(v.Differences) == 1 && v.Differences[0].Code == agent.NotCarved {
			return fault.Refusef("storagectl has not partitioned this machine").
				Hintf(`"storagectl plan show" shows the partitions that it would create; if it held data, run "storagectl recover"`)
		}
		return fault.Refusef("%s from the layout record", text.Count(len(v.Differences), "difference")).
			Hintf(`"storagectl plan execute" restores what it can; for a swapped disk, run "storagectl replace"`)
	}
	return cmd
}

func (a *app) printVerification(v agent.Verification) {
	for _, d := range v.Differences {
		a.console.Printf("%s: %s\n", a.console.Paint(ui.Bad, string(d.Code)), d.Message)
	}
	if len(v.Differences) == 0 {
		a.console.Printf("%s: the node is as recorded (%s)\n", a.console.Paint(ui.Good, "ok"), v.Digest)
	}
	for _, skipped := range v.Skipped {
		a.console.Notef("skipped without a live machine: %s", skipped)
	}
}
