package exporter

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/exporter-toolkit/web"

	"github.com/storagectl/storagectl/internal/fault"
)

// firstRound is how long the first scrape may wait for the first answers.
const firstRound = 2 * time.Second

// Serve answers scrapes of /metrics at address until ctx ends. webConfig names an exporter-toolkit file
// with TLS and authentication settings, or is empty.
func (e *Exporter) Serve(ctx context.Context, address, webConfig string) error {
	if err := web.Validate(webConfig); err != nil {
		return fault.Inputf("cannot use the web configuration %s: %w", webConfig, err).
			Hintf("it has the format of node_exporter's --web.config.file")
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		return fault.Inputf("cannot listen: %w", err).Hintf("write the address as HOST:PORT or :PORT")
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fault.Failf("cannot serve metrics: %w", err).Hintf("choose another address with --web.listen-address")
	}
	defer listener.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.pollAndWait(ctx, min(firstRound, e.config.Timeout))
	go e.keepPolling(ctx)

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	mux.Handle("GET /metrics", e.handler(ctx))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := web.Serve(listener, server, &web.FlagConfig{WebConfigFile: &webConfig},
		e.config.Log); !errors.Is(err, http.ErrServerClosed) {
		return fault.Failf("cannot serve metrics: %w", err)
	}
	return nil
}

// WriteTextfile asks once, and replaces the file at path for node_exporter's textfile collector.
func (e *Exporter) WriteTextfile(ctx context.Context, path string) error {
	e.pollAndWait(ctx, e.config.Timeout)
	if ctx.Err() != nil {
		return fault.Failf("interrupted; %s is unchanged", path)
	}
	if err := prometheus.WriteToTextfile(path, registry(collector{e}, ages{collector{e}})); err != nil {
		return fault.Failf("cannot write %s: %w", path, err).
			Hintf("name a file in the folder of node_exporter's --collector.textfile.directory")
	}
	return nil
}
