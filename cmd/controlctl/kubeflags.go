package main

import (
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// kubeFlags gives cmd the flags that choose the management cluster.
func kubeFlags(cmd *cobra.Command) *kube.Config {
	var config kube.Config
	cmd.Flags().StringVar(&config.Kubeconfig, "kubeconfig", "",
		"kubeconfig of the management cluster (default $KUBECONFIG, else ~/.kube/config)")
	cmd.Flags().StringVar(&config.Context, "context", "", "kubeconfig context (default the current one)")
	return &config
}
