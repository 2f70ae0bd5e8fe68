package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/handover"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// installTimeout is how long Cluster API itself gives a dedicated server to become a node.
const installTimeout = time.Hour

// metalFlags are the flags of bootstrap for dedicated servers, and for a cluster that is handed to Cluster API.
type metalFlags struct {
	handover.Options
	set           *pflag.FlagSet
	fleet         *fleetFlags
	kube          *kube.Config
	rescueTimeout time.Duration
}

func newMetalFlags(cmd *cobra.Command) *metalFlags {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	f := &metalFlags{set: set, fleet: newFleetFlags(set), kube: kubeFlags(cmd)}
	set.BoolVar(&f.Apply, "apply", false, "apply the manifests and the credentials to the management cluster")
	set.BoolVar(&f.Wait, "wait", true, "with --apply, install the add-ons and wait until the nodes are Ready")
	set.BoolVar(&f.ForceConflicts, "force-conflicts", false, "with --apply, take over fields that another tool has set")
	set.StringVar(&f.Out, "out", "", "write the manifests to this `file` too")
	set.StringVar(&f.SecretsOut, "secrets-out", "", "write CAPH's credentials to this `file`, with mode 0600")
	serversFlag(set, &f.ForceRescue, "force-rescue", "reset this server even if an OS is running on it")
	serversFlag(set, &f.Rescan, "rescan", "ignore this server's saved report and scan it again")
	serversFlag(set, &f.WipeHost, "wipe-host",
		"with storage.wipeDisks, wipe this server even if its layout is kubeaid-storagectl's or unreadable")
	set.DurationVar(&f.rescueTimeout, "rescue-timeout", 10*time.Minute,
		"how long a server may take to start its rescue system or its new OS")
	set.DurationVar(&f.RouteTimeout, "route-timeout", 15*time.Minute, "how long CAPH may take to pick the first master")
	set.DurationVar(&f.APITimeout, "api-timeout", installTimeout,
		"with --apply, how long the new cluster's API may take to answer")
	cmd.Flags().AddFlagSet(set)
	return f
}

// forbid rejects the flags that mean nothing to c, which is not Cluster API's.
func (f *metalFlags) forbid(c *config.Cluster) (err error) {
	forServers := []string{"agent", "accept-host-key", "force-rescue", "rescan", "wipe-host", "rescue-timeout"}
	f.set.VisitAll(func(flag *pflag.Flag) {
		switch {
		case !flag.Changed || flag.Name == "ssh-key" || flag.Name == "ssh-address":
		case len(c.Servers()) == 0:
			err = errors.Join(err, fault.Inputf("--%s is for a cluster with Robot servers or a clusterAPI section", flag.Name))
		case !slices.Contains(forServers, flag.Name):
			err = errors.Join(err, fault.Inputf("--%s is for a cluster with kubernetes.managedBy: clusterAPI", flag.Name))
		}
	})
	return err
}

func (a *app) checkMetalFlags(flags bootstrapFlags, own *metalFlags) error {
	if own.rescueTimeout <= 0 || own.RouteTimeout <= 0 || own.APITimeout <= 0 {
		return fault.Inputf("--rescue-timeout, --route-timeout and --api-timeout must be above 0")
	}
	return a.checkCanAsk(flags.change)
}

func (a *app) bootstrapMetal(ctx context.Context, c *config.Cluster, flags bootstrapFlags, own *metalFlags) error {
	if err := a.checkMetalFlags(flags, own); err != nil {
		return err
	}
	servers, err := a.fleet(c, own.fleet)
	if err != nil {
		return err
	}
	servers.RescueTimeout = own.rescueTimeout
	own.Yes, own.SSHKey, own.Kube = flags.yes, own.fleet.key, *own.kube
	box := a.console
	if *flags.format != ui.Text { // standard output is for the JSON or YAML
		box = ui.NewConsole("controlctl", nil, a.console.Err, a.console.Err)
	}
	run := &handover.Handover{
		Cluster: c, Console: a.flowConsole(), Fleet: servers, Debugf: a.debugf, Options: own.Options,
		Show: func(review *diskplan.Review) { drawReview(box, review) },
	}
	if flags.dryRun {
		preview, err := run.Preview(ctx, flags.offline)
		if len(preview.Resources) == 0 {
			return err
		}
		show := func() { a.printPreview(preview.Resources, preview.Addons) }
		return errors.Join(err, ui.Emit(a.console, *flags.format, preview, show))
	}
	done, err := run.Run(ctx)
	if done.Review == nil || err != nil && *flags.format == ui.Text {
		return err
	}
	return errors.Join(err, ui.Emit(a.console, *flags.format, done, func() { a.printHandover(c, done, own.SecretsOut) }))
}

func (a *app) printHandover(c *config.Cluster, done handover.Result, secrets string) {
	out, namespace := a.console, c.ClusterAPI.Namespace
	out.Printf("Cluster %s: the manifests are in %s.\n", c.Name, done.Manifests)
	switch {
	case done.Kubernetes != nil:
		out.Printf("They are applied in the namespace %s. %s.\n", namespace, countReady(done.Kubernetes.Nodes))
		printReadiness(out, done.Kubernetes.Nodes)
		// An exported KUBECONFIG would hide the management cluster from the next command.
		out.Printf("\n  kubectl --kubeconfig %s get nodes\n", text.ShellQuote(done.Kubernetes.Kubeconfig))
		a.printPending(done.Kubernetes.Pending)
		return
	case done.Applied && done.OnlyRegisters:
		out.Printf("The new servers are registered in the namespace %s. Next, run \"controlctl upgrade\".\n", namespace)
		return
	case done.Applied:
		out.Printf("They are applied in the namespace %s; \"controlctl status\" follows the installs.\n", namespace)
		out.Printf("The nodes become Ready once the cluster has a CNI and Hetzner's cloud controller manager.\n")
		out.Printf("A run without --wait=false installs both.\n")
		return
	case secrets == "":
		out.Printf("Next, run this again with --apply, or with --secrets-out FILE to apply both files yourself.\n")
		return
	}
	out.Printf("Next, on the management cluster:\n  kubectl create namespace %s\n", namespace)
	out.Printf("  kubectl apply --server-side -f %s -f %s\n", text.ShellQuote(secrets), text.ShellQuote(done.Manifests))
	if c.Kubernetes.FailoverIP.IsValid() {
		out.Printf("  controlctl host route ID    # once CAPH has picked that server as the first master\n")
	}
}
