package main

import "github.com/spf13/cobra"

func hostCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "host",
		Short: "Manage one dedicated server",
		Long:  "Manage one dedicated server. CAPH stands for Cluster API Provider Hetzner, and OSD for Ceph's storage daemon.",
	}
	cmd.AddCommand(
		hostUnblockCommand(a), hostRecheckCommand(a), hostRetryCommand(a), hostResetCommand(a), hostRescanCommand(a),
		hostRouteCommand(a), hostReplaceDiskCommand(a), hostAddDiskCommand(a), hostGrowPoolCommand(a), hostRetireDiskCommand(a),
	)
	return cmd
}
