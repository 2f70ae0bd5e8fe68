package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
)

func kubeconfigCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: `Print an administrator's kubeconfig, read over SSH from the first master that answers, or from
Cluster API's Secret in the management cluster. It holds a private key. bootstrap keeps a copy in the state folder.

With --user it has a new, short-lived certificate for that user instead, who may do what RBAC allows them or their groups.`,
		Example: "  (umask 077; controlctl kubeconfig >acme.kubeconfig)\n  controlctl kubeconfig --merge\n" +
			"  controlctl kubeconfig --user ada --group developers --valid 8h",
	}
	merge := cmd.Flags().Bool("merge", false, "add it to $KUBECONFIG or ~/.kube/config and switch to it, instead of printing it")
	access := newCAPIFlags(cmd)
	var user kubeadm.User
	cmd.Flags().StringVar(&user.Name, "user", "", "make credentials for this user `name`")
	cmd.Flags().StringArrayVar(&user.Groups, "group", nil, "with --user, a `group` that the user is in; repeatable")
	cmd.Flags().DurationVar(&user.Valid, "valid", 24*time.Hour, "with --user, how long the credentials last")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := user.Check()
		if user.Name == "" {
			err = forbidFlags(cmd, "the credentials of a named --user", "user", "group", "valid")
		}
		if err != nil {
			return err
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		kubeconfig, err := a.kubeconfig(cmd.Context(), c, access, user)
		if err != nil {
			return err
		}
		if !*merge {
			_, err = a.console.Out.Write(kubeconfig)
			return err
		}
		path, err := kube.Merge(kubeconfig)
		if err != nil {
			return err
		}
		a.console.Printf("The current context of %s is now %s.\n", path, c.Name)
		if c.ClusterAPI != nil && *access.kube == (kube.Config{}) {
			a.console.Notef("controlctl still needs the management cluster: from now on, pass its context with --context.")
		}
		return nil
	}
	return cmd
}

func (a *app) kubeconfig(
	ctx context.Context, c *config.Cluster, access capiFlags, user kubeadm.User,
) ([]byte, error) {
	if c.ClusterAPI == nil {
		cloud, err := a.cloud(c, access.fleet, false)
		if err != nil {
			return nil, err
		}
		return cloud.Kubeconfig(ctx, user)
	}
	management, err := kube.Connect(*access.kube)
	if err != nil {
		return nil, err
	}
	return workload.Kubeconfig(ctx, management, c, user)
}
