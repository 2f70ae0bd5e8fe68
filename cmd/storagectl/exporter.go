package main

import (
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/exporter"
	"github.com/storagectl/storagectl/cmd/internal/ui"
)

func exporterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exporter",
		Short: "Serve the health of the disks, arrays, pool and layout to Prometheus",
		Long: `Serve the health of the disks, the md arrays, the ZFS pool and the layout at /metrics.

Disks are queried in the background, so a hung one never delays a scrape, and a sleeping one is not woken.
With --textfile it writes the metrics once, for node_exporter's textfile collector, and exits.`,
		Example: `  storagectl exporter --web.listen-address :9732 --web.config.file web.yaml
  storagectl exporter --textfile /var/lib/prometheus/node-exporter/storagectl.prom`,
	}
	var (
		config                       = exporter.Config{Log: slog.New(slog.NewTextHandler(a.console.Err, nil))}
		address, webConfig, textfile string
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&address, "web.listen-address", "127.0.0.1:9732", "the `ADDRESS` to listen on")
	flags.StringVar(&webConfig, "web.config.file", "", "TLS and authentication settings in `FILE`, as for node_exporter")
	flags.StringVar(&textfile, "textfile", "", "write the metrics to `FILE` once, and exit")
	addWaitFlag(cmd, &config.Interval, "interval", time.Minute, "how often to query the disks")
	addTimeoutFlag(cmd, &config.Timeout)
	addWaiverFlag(cmd, &config.Waivers)
	machine := addPlaceFlags(cmd)
	for _, serving := range []string{"web.listen-address", "web.config.file", "interval"} {
		ui.Exclusive(cmd, "textfile", serving)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := exporter.Watch(cmd.Context(), func() (*agent.Node, error) { return a.node(machine) }, config)
		if err != nil {
			return err
		}
		if textfile != "" {
			return exporter.New(config).WriteTextfile(cmd.Context(), textfile)
		}
		return exporter.New(config).Serve(cmd.Context(), address, webConfig)
	}
	return cmd
}
