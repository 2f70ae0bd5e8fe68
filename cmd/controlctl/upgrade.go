package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/backup"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/rollout"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/internal/fault"
)

type upgradeFlags struct {
	capiFlags
	*nodeFlags
	own        lifecycle.UpgradeOptions
	recipients *[]string
	reports    string
	run        rollout.RunOptions
}

func upgradeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Update a running cluster to match its file, and keep the data",
		Long: `Upgrade makes the edits that bootstrap lists as pending. It shows the affected nodes and asks for confirmation.

With kubernetes.managedBy: controlctl it takes a backup, and upgrades Kubernetes in place with kubeadm, node by node.
It also changes arguments, labels, taints and add-ons, renews certificates, and removes or replaces machines.
It stops at the first failure, and a second run continues from there.

Under Cluster API it checks on each host that the data will survive, and rolls out the control plane and each group
of workers, one after another. A new agent version needs no rollout.`,
		Example: "  controlctl upgrade --dry-run\n  controlctl upgrade --parallel 3",
	}
	flags := &upgradeFlags{capiFlags: newCAPIFlags(cmd), nodeFlags: newNodeFlags(cmd), recipients: recipientFlag(cmd)}
	set := cmd.Flags()
	set.IntVar(&flags.own.Parallel, "parallel", 1, "how many workers may be down at once; never two of one availability group")
	set.BoolVar(&flags.own.Renew, "renew-certificates", false, "renew the masters' certificates even if none expires within 30 days")
	set.StringVar(&flags.own.Backup.Path, "backup", "", "write the backup to this `file` (default: in the state folder)")
	set.BoolVar(&flags.run.Watch, "watch", false,
		"under Cluster API, follow the rollout, start each step in turn and keep the failover IP on a healthy master "+
			"(default with a failover IP)")
	set.StringVar(&flags.reports, "reports", "",
		"under Cluster API, take each host's report from `DIR`/ID.json, where there is one, and not over SSH")
	set.DurationVar(&flags.run.Interval, "interval", 10*time.Second, "under Cluster API, how often to check the rollout")
	set.DurationVar(&flags.run.Timeout, "timeout", 90*time.Minute, "under Cluster API, stop watching after this long without progress")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.run.Interval <= 0 || flags.run.Timeout <= 0 || flags.own.Parallel <= 0 {
			return fault.Inputf("--interval, --timeout and --parallel must be above 0")
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		if c.ClusterAPI == nil {
			if err := forbidFlags(cmd, "a cluster under Cluster API", "watch", "reports", "interval", "timeout"); err != nil {
				return err
			}
			return a.upgradeOwn(cmd.Context(), c, flags)
		}
		err = forbidFlags(cmd, "a cluster with kubernetes.managedBy: controlctl", "parallel", "renew-certificates",
			"backup", "recipient", "ssh-timeout", "ready-timeout", "drain-timeout", "ceph-timeout", "delete-unmanaged-pods")
		if err = errors.Join(err, rollout.CheckFile(c)); err != nil {
			return err
		}
		if !set.Changed("watch") {
			flags.run.Watch = rollout.HasFailoverIP(c)
		}
		flags.run.Config, flags.run.Warn = *flags.kube, a.console.Warnf
		return a.upgradeCAPI(cmd.Context(), c, flags)
	}
	return cmd
}

// forbidFlags keeps a flag from being ignored where it means nothing.
func forbidFlags(cmd *cobra.Command, where string, names ...string) (err error) {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			err = errors.Join(err, fault.Inputf("--%s is for %s", name, where))
		}
	}
	return err
}

func (a *app) upgradeOwn(ctx context.Context, c *config.Cluster, flags *upgradeFlags) error {
	if err := lifecycle.CheckManaged(c, "upgrade"); err != nil {
		return err
	}
	options, err := a.changeOptions(flags.nodeFlags)
	if err != nil {
		return err
	}
	if flags.own.Backup, err = backup.NewTarget(flags.own.Backup.Path, *flags.recipients, false); err != nil {
		return err
	}
	cloud, err := a.cloud(c, flags.fleet, false)
	if err != nil {
		return err
	}
	var plan *lifecycle.Plan
	show := options.Show
	options.Show = func(p *lifecycle.Plan) error {
		plan = p
		return show(p)
	}
	err = cloud.Upgrade(ctx, options, flags.own)
	if err == nil && !flags.dryRun && !plan.Empty() {
		a.console.Notef("Cluster %s is upgraded.", c.Name)
	}
	return err
}
