package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func nodeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "node", Short: "Remove, replace or reboot one node"}
	cmd.AddCommand(
		nodeVerb(a, (*lifecycle.Cloud).RemoveNode, "removed", &cobra.Command{
			Use:   "remove NAME",
			Short: "Take one node out of the cluster",
			Long: `Remove drains a node, takes it out of etcd and Kubernetes, and deletes its cloud server. A dedicated server keeps
its disks as they are. It works for a dead node too, and refuses to lose etcd's quorum or the last copy of a volume.`,
			Example: "  controlctl node remove node-1 --dry-run",
		}),
		nodeVerb(a, (*lifecycle.Cloud).ReplaceNode, "replaced", &cobra.Command{
			Use:   "replace NAME",
			Short: "Put a new machine in a node's place",
			Long: `Replace joins a new cloud server and then removes the old one; a dead one is removed first.
A dedicated server is installed again, and keeps its name, its address and the data on its pool and Ceph partitions.`,
			Example: "  controlctl node replace master-0",
		}),
		nodeVerb(a, (*lifecycle.Cloud).RebootNode, "rebooted", &cobra.Command{
			Use:   "reboot NAME",
			Short: "Drain a node, restart it and wait until it is back",
			Long: `Reboot waits until etcd and Ceph can spare the node, drains it, restarts it and waits until it is Ready.
A node that does not answer is reset through its provider.`,
			Example: "  controlctl node reboot node-0",
		}),
	)
	return cmd
}

func nodeVerb(
	a *app, verb func(*lifecycle.Cloud, context.Context, string, lifecycle.ChangeOptions) error, done string, cmd *cobra.Command,
) *cobra.Command {
	flags, access := newNodeFlags(cmd), newFleetFlags(cmd.Flags())
	cmd.Args = ui.OneArgument("a node's name")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := a.changeOptions(flags)
		if err != nil {
			return err
		}
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		err = verb(cloud, cmd.Context(), args[0], options)
		if err == nil && !flags.dryRun {
			a.console.Notef("Node %s was %s.", args[0], done)
		}
		return err
	}
	return cmd
}
