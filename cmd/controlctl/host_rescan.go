package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

func hostRescanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rescan ID",
		Short: "Update a host's rootDeviceHints and approved layout after a disk swap",
		Long: `Rescan takes a new report of a server as it runs now, and patches that host's rootDeviceHints and its approval.
It starts no rollout, and refuses while the host's mirrors still lack a disk.`,
		Example: "  controlctl host rescan 1234567",
		Args:    ui.OneArgument("a Robot server number"),
	}
	flags, change := newCAPIFlags(cmd), changeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), a.console
		server, err := serverNumber(args[0])
		if err != nil {
			return err
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if c.ClusterAPI == nil {
			return fault.Inputf("%q is for a cluster under Cluster API, and %s has kubernetes.managedBy: %s",
				cmd.CommandPath(), c.Name, c.Kubernetes.ManagedBy)
		}
		live, _, err := a.openCAPI(ctx, c, flags)
		if err != nil {
			return err
		}
		r, err := withProgress(a, func(p machine.Progress) (*rollout.Rescan, error) { return live.Rescan(ctx, server, p) })
		if err != nil {
			return err
		}
		a.warn(r.Warnings)
		if len(r.Changes) == 0 {
			out.Printf("Nothing to do: the rootDeviceHints and approved layout of server %d match its disks.\n", server)
			return nil
		}
		out.Disks("  ", r.Plan.Disks)
		out.Printf("\nFor server %d, this changes:\n", server)
		for _, c := range r.Changes {
			out.Printf("  %s\n", c)
		}
		if change.dryRun {
			return nil
		}
		if !change.yes {
			if err := out.Confirm(ctx, "Approve this layout?"); err != nil {
				return err
			}
		}
		if err := live.ApplyRescan(ctx, r); err != nil {
			return err
		}
		out.Printf("Done. If you keep the manifests, render them again.\n")
		return nil
	}
	return cmd
}
