package main

import (
	"encoding/json"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/internal/failover"
	"github.com/storagectl/storagectl/internal/fault"
)

func failoverCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "failover",
		Short: "Keep a failover IP routed to a master whose API server is ready",
		Long: `Keep a Robot failover IP routed to a master whose API server is ready, until it is stopped.

"controlctl bootstrap" runs it on each master as storagectl-failover.service, and writes its settings.
The masters probe each other, and the address moves only when a majority finds the master that has it down.`,
		Example: "  journalctl -u storagectl-failover",
	}
	options := failover.Options{Timing: failover.RobotTiming(), Log: slog.New(slog.NewTextHandler(a.console.Err, nil))}
	path := cmd.Flags().String("config", failover.ConfigPath, "the settings and Robot's credentials, in `FILE`")
	cmd.Flags().StringVar(&options.StateDir, "state-dir", failover.StateDir, "count the calls to Robot in `DIR`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var config failover.Config
		data, err := os.ReadFile(*path)
		if err == nil {
			err = json.Unmarshal(data, &config)
		}
		if err == nil {
			err = config.Check()
		}
		if err != nil {
			return fault.Inputf("cannot use the settings in %s: %w", *path, err).
				Hintf(`"controlctl bootstrap" writes them, and only root can read them`)
		}
		return failover.Run(cmd.Context(), config, options)
	}
	return cmd
}
