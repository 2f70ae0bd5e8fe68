package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func destroyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Delete the cloud resources that bootstrap created, and release its dedicated servers",
		Long: `Delete the cloud resources that carry this cluster's id, and nothing else.

The id comes from the state folder. Where that is lost, it is read from the resources' labels.
Load balancers and volumes that Kubernetes made are listed, and deleted only with --delete-kubernetes-resources.
A dedicated server is stopped and taken out of the cluster. It is never cancelled, and keeps its data without --erase-disks.`,
	}
	flags, format := changeFlags(cmd), ui.FormatFlag(cmd)
	id := cmd.Flags().String("cluster-id", "", "the id to delete, instead of the state folder's")
	kubernetes := cmd.Flags().Bool("delete-kubernetes-resources", false,
		"also delete the load balancers and the volumes, with their data, that Kubernetes made")
	erase := cmd.Flags().Bool("erase-disks", false, "also wipe the disks of the dedicated servers; --yes does not cover this")
	access := newFleetFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		outcome, err := cloud.Destroy(cmd.Context(), lifecycle.DestroyOptions{
			DryRun: flags.dryRun, Yes: flags.yes, ClusterID: *id, Kubernetes: *kubernetes, EraseDisks: *erase,
		})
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
			}
			a.printKept(outcome, flags.dryRun)
			if cloud.Site != nil && len(outcome.Deleted()) > 0 {
				a.console.Printf("The dedicated servers stay in your Robot account, and are billed until you cancel them there.\n")
			}
		})
	}
	return cmd
}

func (a *app) printKept(outcome lifecycle.Destroyed, dryRun bool) {
	for _, r := range outcome.Kept() {
		if !dryRun && !slices.Contains(outcome.StillBilled, r) {
			a.console.Printf("Kept %s.\n", r)
		}
	}
	if len(outcome.StillBilled) == 0 {
		return
	}
	a.console.Printf("\n%s\n", a.console.Paint(ui.Notice, "Kubernetes made these. They stay, and are still billed:"))
	for _, r := range outcome.StillBilled {
		a.console.Printf("  %s\n", r)
	}
	a.console.Printf("To delete them, with their data, run destroy with --delete-kubernetes-resources.\n")
}
