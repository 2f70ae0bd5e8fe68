package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

type bootstrapFlags struct {
	*change
	format        *ui.Format
	offline, keep bool
}

func bootstrapCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Create the cluster that the file describes, or grow it",
		Long: `Create the cluster that the file describes, or grow it.

Cloud servers are created all or nothing: after a failure or Ctrl-C, what the run created is removed
again. A run that was killed is finished by the next. No server is ever deleted to match the file.

Dedicated servers are scanned over SSH, from the rescue system where need be. Once their disk plans are
approved, the cluster is written as Cluster API manifests, which --apply hands to a management cluster.
A second run takes up only what the first left undone, and never starts a re-image.`,
		Example: "  controlctl bootstrap --dry-run\n  controlctl bootstrap -f cluster.yaml",
	}
	flags := bootstrapFlags{change: changeFlags(cmd), format: ui.FormatFlag(cmd)}
	cmd.Flags().BoolVar(&flags.offline, "offline", false, "with --dry-run, ask no API")
	cmd.Flags().BoolVar(&flags.keep, "keep", false, "after a failure, keep the cloud resources that were created")
	metal := newMetalFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.offline && !flags.dryRun {
			return fault.Inputf("--offline can only show what would be done").Hintf("add --dry-run")
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if c.ClusterAPI != nil {
			return a.bootstrapMetal(cmd.Context(), c, flags, metal)
		}
		if err := metal.forbid(); err != nil {
			return err
		}
		return a.bootstrapCloud(cmd.Context(), c, flags, metal.fleet)
	}
	return cmd
}

func (a *app) bootstrapCloud(ctx context.Context, c *config.Cluster, flags bootstrapFlags, access *fleetFlags) error {
	cloud, err := a.cloud(c, access, flags.offline)
	if err != nil {
		return err
	}
	var outcome lifecycle.Outcome
	switch {
	case flags.offline:
		outcome, err = cloud.Outline()
	case flags.dryRun:
		outcome, err = cloud.Preview(ctx)
	default:
		outcome, err = cloud.Create(ctx, lifecycle.CreateOptions{Yes: flags.yes, Keep: flags.keep})
	}
	if err != nil {
		return err
	}
	return ui.Emit(a.console, *flags.format, outcome, func() {
		if flags.dryRun {
			a.printPlan(outcome.Resources)
			return
		}
		a.console.Printf("Cluster %s: %s.\n", c.Name, changes(outcome.Resources))
		a.printNodes(outcome.Nodes)
		a.console.Printf("\nNext steps, as far as they are not done yet:\n")
		for i, step := range outcome.NextSteps {
			a.console.Printf("\n%d. %s:\n", i+1, a.console.Paint(ui.Strong, step.What))
			for _, command := range step.Commands {
				a.console.Printf("   %s\n", command)
			}
		}
	})
}

// flowConsole is the console as the packages below ui know it.
func (a *app) flowConsole() machine.Console {
	c := a.console
	return machine.Console{Dialogue: c, Progress: func() machine.Display { return c.Progress() }, In: c.In, Out: c.Out, Err: c.Err}
}
