package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

type bootstrapFlags struct {
	*change
	format                   *ui.Format
	offline, keep            bool
	sshTimeout, readyTimeout time.Duration
}

func bootstrapCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Create the cluster that the file describes, or grow it",
		Long: `Create the cluster that the file describes, or grow it.

With kubernetes.managedBy: controlctl it ends with a running cluster: it creates the cloud servers, installs the
dedicated ones, runs kubeadm, installs the add-ons, waits until the nodes are Ready and writes a kubeconfig. It only adds,
and a run that was killed is finished by the next. A new cluster of cloud servers is created all or nothing.

Dedicated servers are first scanned over SSH, from the rescue system if necessary, and you approve their disk plans.
Under Cluster API the cluster is then written as Cluster API manifests, which --apply hands to a management cluster.
--apply then waits for the new cluster's API, installs the add-ons, and ends with Ready nodes and a kubeconfig.
A second run does only what the first left unfinished, and never starts a re-image.`,
		Example: "  controlctl bootstrap --dry-run\n  controlctl bootstrap -f cluster.yaml",
	}
	flags := bootstrapFlags{change: changeFlags(cmd), format: ui.FormatFlag(cmd)}
	cmd.Flags().BoolVar(&flags.offline, "offline", false, "with --dry-run, make no API calls")
	cmd.Flags().BoolVar(&flags.keep, "keep", false, "after a failure, keep the cloud resources that were created")
	cmd.Flags().DurationVar(&flags.sshTimeout, "ssh-timeout", 5*time.Minute, "how long a new server may take to accept a login")
	cmd.Flags().DurationVar(&flags.readyTimeout, "ready-timeout", 10*time.Minute,
		"how long the nodes and CoreDNS may take to become Ready (under Cluster API: per node, default 1h)")
	metal := newMetalFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.offline && !flags.dryRun {
			return fault.Inputf("--offline can only show what would be done").Hintf("add --dry-run")
		}
		if flags.sshTimeout <= 0 || flags.readyTimeout <= 0 {
			return fault.Inputf("--ssh-timeout and --ready-timeout must be above 0")
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if c.ClusterAPI != nil {
			metal.ReadyTimeout = installTimeout
			if cmd.Flags().Changed("ready-timeout") {
				metal.ReadyTimeout = flags.readyTimeout
			}
			return a.bootstrapMetal(cmd.Context(), c, flags, metal)
		}
		if err := metal.forbid(c); err != nil {
			return err
		}
		return a.bootstrapCloud(cmd.Context(), c, flags, metal)
	}
	return cmd
}

func (a *app) bootstrapCloud(ctx context.Context, c *config.Cluster, flags bootstrapFlags, metal *metalFlags) error {
	cloud, err := a.cloud(c, metal.fleet, flags.offline)
	if err != nil {
		return err
	}
	if site := cloud.Site; site != nil {
		if err := a.checkMetalFlags(flags, metal); err != nil {
			return err
		}
		site.ScanOptions, site.Fleet.RescueTimeout, site.BootTimeout = metal.ScanOptions, metal.rescueTimeout, metal.rescueTimeout
	}
	var outcome lifecycle.Outcome
	switch {
	case flags.offline:
		outcome, err = cloud.Outline()
	case flags.dryRun:
		outcome, err = cloud.Preview(ctx)
	default:
		outcome, err = cloud.Create(ctx, lifecycle.CreateOptions{
			Yes: flags.yes, Keep: flags.keep, SSHTimeout: flags.sshTimeout, ReadyTimeout: flags.readyTimeout,
		})
	}
	if err != nil {
		return err
	}
	return ui.Emit(a.console, *flags.format, outcome, func() {
		switch {
		case flags.dryRun:
			a.printPreview(outcome.Resources, outcome.Addons)
		case outcome.Kubernetes != nil:
			a.printRunning(c.Name, outcome)
		default:
			a.printNextSteps(c.Name, outcome)
		}
		a.printPending(outcome.Pending)
	})
}

func (a *app) printPreview(resources []machine.Resource, list []addons.Summary) {
	a.printPlan(resources)
	for _, addon := range list {
		a.console.Printf("%s\n", strings.TrimSpace("Add-on "+addon.Name+" "+addon.Version))
	}
}

func countReady(nodes []kubeadm.NodeStatus) string {
	ready := slices.DeleteFunc(slices.Clone(nodes), func(n kubeadm.NodeStatus) bool { return !n.Ready })
	return fmt.Sprintf("%d of %s Ready", len(ready), text.Count(len(nodes), "node"))
}

func (a *app) printNextSteps(name string, outcome lifecycle.Outcome) {
	a.console.Printf("Cluster %s: %s.\n", name, changes(outcome.Resources))
	a.printNodes(outcome.Nodes)
	a.console.Printf("\nNext steps (skip any that are already done):\n")
	for i, step := range outcome.NextSteps {
		a.console.Printf("\n%d. %s:\n", i+1, a.console.Paint(ui.Strong, step.What))
		for _, command := range step.Commands {
			a.console.Printf("   %s\n", command)
		}
	}
}

func (a *app) printRunning(name string, outcome lifecycle.Outcome) {
	running, done := outcome.Kubernetes, changes(outcome.Resources)
	if joined := len(running.Joined); joined > 0 {
		done = strings.TrimPrefix(done+", "+text.Count(joined, "node")+" joined", noChange+", ")
	}
	a.console.Printf("Cluster %s: %s. %s.\n", name, done, countReady(running.Nodes))
	a.printNodes(outcome.Nodes)
	a.console.Printf("\n  export KUBECONFIG=%s\n  kubectl get nodes\n", text.ShellQuote(running.Kubeconfig))
}

func (a *app) printPending(pending []string) {
	if len(pending) > 0 {
		a.console.Printf("\n%s\n", a.console.Paint(ui.Notice, "Pending, since bootstrap only adds:"))
	}
	for _, change := range pending {
		a.console.Printf("  %s\n", change)
	}
}

// flowConsole adapts the console for the packages that cannot import ui.
func (a *app) flowConsole() machine.Console {
	c := a.console
	return machine.Console{Dialogue: c, Progress: func() machine.Display { return c.Progress() }, In: c.In, Out: c.Out, Err: c.Err}
}
