package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/robot"
)

func hostResetCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset ID",
		Short: "Reset a hung server through Robot",
		Long: `Reset has Robot press a server's reset button, or start one that is off. Nothing is drained or shut down first.
CAPH's remediation reboots over SSH, so it never brings back a host that hangs.
It needs Robot's credentials, and no cluster file or Kubernetes API.`,
		Example: "  controlctl host reset 1234567",
		Args:    ui.OneArgument("a Robot server number"),
	}
	change := changeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		number, err := serverNumber(args[0])
		if err != nil {
			return err
		}
		api, err := robot.FromEnv()
		if err != nil {
			return err
		}
		servers, err := api.Servers(ctx, number)
		if err != nil {
			return err
		}
		kind, err := api.ResetType(ctx, number)
		if err != nil {
			return fmt.Errorf("server %d: %w", number, err)
		}
		what := fmt.Sprintf("server %d (%q, %s)", number, servers[number].Name, servers[number].IP)
		if change.dryRun {
			a.console.Printf("Would reset %s.\n", what)
			return nil
		}
		if !change.yes {
			if err := a.console.Confirm(ctx, fmt.Sprintf("Reset %s, without shutting it down?", what)); err != nil {
				return err
			}
		}
		if err := api.Reset(ctx, number, kind); err != nil {
			return err
		}
		a.console.Printf("Done: Robot is resetting %s.\n", what)
		return nil
	}
	return cmd
}
