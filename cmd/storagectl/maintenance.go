package main

import (
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/maintenance"
)

func maintenanceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "maintenance",
		Short: "Drain this node before Azure restarts or moves it",
		Long: `Watch Azure's scheduled events until it is stopped. Before a reboot, a redeploy or a deletion it drains the node with
kubectl, and then approves the event if that names this VM alone. Afterwards it uncordons the node.

"controlctl bootstrap" runs it on each Azure node as storagectl-maintenance.service.`,
		Example: "  journalctl -u storagectl-maintenance",
	}
	service, flags := &maintenance.Service{Log: slog.New(slog.NewTextHandler(a.console.Err, nil))}, cmd.Flags()
	flags.StringVar(&service.Endpoint, "endpoint", maintenance.DefaultEndpoint, "the `URL` of the instance metadata service")
	flags.StringVar(&service.Node, "node", "", "the `NAME` of this VM and its Node (default: the host name)")
	flags.StringVar(&service.Kubeconfig, "kubeconfig", "/etc/kubernetes/kubelet.conf", "drain with the credentials in `FILE`")
	flags.StringVar(&service.StateDir, "state-dir", "/var/lib/storagectl-maintenance", "remember the cordon in `DIR`")
	flags.DurationVar(&service.Interval, "interval", time.Second, "how often to poll for events")
	address := flags.String("web.listen-address", ":9734", "serve /metrics at `HOST:PORT`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if u, err := url.Parse(service.Endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return fault.Inputf("--endpoint %q is not an http or https address", service.Endpoint)
		}
		if service.Interval <= 0 {
			return fault.Inputf("--interval must be above 0")
		}
		if service.Node == "" {
			if service.Node, err = os.Hostname(); err != nil {
				return fault.Failf("cannot read the host name: %w", err).Hintf("pass --node")
			}
		}
		if err := os.MkdirAll(service.StateDir, 0o700); err != nil {
			return fault.Failf("cannot use --state-dir: %w", err).Hintf("run it as root, or name another folder")
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", *address)
		if err != nil {
			return fault.Failf("cannot serve metrics: %w", err).Hintf("choose another address with --web.listen-address")
		}
		defer listener.Close()
		registry, mux := prometheus.NewRegistry(), http.NewServeMux()
		registry.MustRegister(service)
		mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
		server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
		go server.Serve(listener) //nolint:errcheck // it ends with the listener
		service.Log.Info("watching the scheduled events", "node", service.Node, "metrics", listener.Addr().String())
		service.Run(cmd.Context())
		return nil
	}
	return cmd
}
