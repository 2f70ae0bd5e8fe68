package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

func kubeconfigCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print an administrator's kubeconfig",
		Long: `Print an administrator's kubeconfig, read over SSH from the first master that answers.
It holds a private key. bootstrap keeps a copy in the state folder.`,
		Example: "  (umask 077; controlctl kubeconfig >acme.kubeconfig)\n  controlctl kubeconfig --merge",
	}
	merge := cmd.Flags().Bool("merge", false, "add it to $KUBECONFIG or ~/.kube/config and switch to it, instead of printing it")
	access := newFleetFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cloud, err := a.loadCloud(access)
		if err != nil {
			return err
		}
		kubeconfig, err := cloud.Kubeconfig(cmd.Context())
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
