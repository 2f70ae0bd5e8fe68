package main

import "github.com/spf13/cobra"

func hostCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "host", Short: "Look after one dedicated server"}
	for _, command := range []func(*app) *cobra.Command{
		hostUnblockCommand,
		hostRecheckCommand,
		hostRetryCommand,
		hostResetCommand,
		hostRescanCommand,
		hostRouteCommand,
		hostReplaceDiskCommand,
		hostAddDiskCommand,
		hostGrowPoolCommand,
		hostRetireDiskCommand,
	} {
		cmd.AddCommand(command(a))
	}
	return cmd
}
