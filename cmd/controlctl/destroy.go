package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func destroyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Delete the cloud resources that bootstrap created",
		Long: `Delete the cloud resources that carry this cluster's id, and nothing else.

The id comes from the state folder. Where that is lost, it is read from the resources' labels.`,
	}
	flags, format := changeFlags(cmd), ui.FormatFlag(cmd)
	id := cmd.Flags().String("cluster-id", "", "the id to delete, instead of the state folder's")
	access := newFleetFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		outcome, err := cloud.Destroy(cmd.Context(), lifecycle.DestroyOptions{DryRun: flags.dryRun, Yes: flags.yes, ClusterID: *id})
		if err != nil {
			return err
		}
		return ui.Emit(a.console, *format, outcome, func() {
			switch {
			case len(outcome.Deleted()) == 0:
				a.console.Printf("Cluster %s: nothing to remove.\n", cloud.Cluster.Name)
			case flags.dryRun:
				a.printPlan(outcome.Resources)
			default:
				a.console.Printf("Cluster %s: %s.\n", cloud.Cluster.Name, changes(outcome.Resources))
				for _, r := range outcome.Kept() {
					a.console.Printf("Kept %s.\n", r)
				}
			}
		})
	}
	return cmd
}
