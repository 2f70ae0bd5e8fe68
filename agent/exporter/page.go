package exporter

import (
	"bytes"
	"context"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"
)

func registry(all ...prometheus.Collector) *prometheus.Registry {
	r := prometheus.NewRegistry()
	r.MustRegister(all...)
	return r
}

// render returns what could be gathered, in the text format.
func (e *Exporter) render(from prometheus.Gatherer) []byte {
	families, err := from.Gather()
	if err != nil {
		e.config.Log.Error("some metrics are left out", "err", err)
	}
	var page bytes.Buffer
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&page, family) // a buffer takes every write, and Gather has checked the family
	}
	return page.Bytes()
}

// handler answers scrapes. Rendering a thousand series takes milliseconds, so that is done in the
// background when one changes, until ctx ends, and a scrape renders only the few that never stand still.
func (e *Exporter) handler(ctx context.Context) http.Handler {
	steady := registry(collector{e})
	moving := registry(ages{collector{e}}, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var page atomic.Pointer[[]byte]
	page.Store(new(e.render(steady)))
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-e.changed:
				page.Store(new(e.render(steady)))
			}
		}
	}()
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		if _, err := w.Write(*page.Load()); err == nil {
			_, _ = w.Write(e.render(moving)) // a scraper that has gone needs no answer
		}
	})
}
