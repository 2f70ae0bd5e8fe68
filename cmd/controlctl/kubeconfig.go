package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
)

func kubeconfigCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: `Print an administrator's kubeconfig, read over SSH from the first master that answers.
It holds a private key. bootstrap keeps a copy in the state folder.

With --user it has a new, short-lived certificate for that user instead, who may do what RBAC allows them or their groups.`,
		Example: "  (umask 077; controlctl kubeconfig >acme.kubeconfig)\n  controlctl kubeconfig --merge\n" +
			"  controlctl kubeconfig --user ada --group developers --valid 8h",
	}
	merge := cmd.Flags().Bool("merge", false, "add it to $KUBECONFIG or ~/.kube/config and switch to it, instead of printing it")
	access := newFleetFlags(cmd.Flags())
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
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		kubeconfig, err := cloud.Kubeconfig(cmd.Context(), user)
		if err != nil {
			return err
		}
		if !*merge {
			_, err = a.console.Out.Write(kubeconfig)
			return err
		}
		path, err := kube.Merge(kubeconfig)
		if err == nil {
			a.console.Printf("The current context of %s is now %s.\n", path, cloud.Cluster.Name)
		}
		return err
	}
	return cmd
}
