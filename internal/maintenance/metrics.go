package maintenance

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Describe implements [prometheus.Collector]. It names nothing beforehand, since events come and go.
func (*Service) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s *Service) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		description := prometheus.NewDesc("storagectl_maintenance_"+name, help, nil, labels)
		metric, err := prometheus.NewConstMetric(description, prometheus.GaugeValue, value)
		if err != nil {
			metric = prometheus.NewInvalidMetric(description, err)
		}
		out <- metric
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	gauge("last_read_timestamp_seconds", "When the scheduled events were last read, or 0.", float64(max(s.read.Unix(), 0)), nil)
	gauge("drained", "Whether the node has been drained for a pending event.", map[bool]float64{true: 1}[s.drained], nil)
	for _, e := range s.pending {
		start, _ := time.Parse(time.RFC1123, e.NotBefore) // empty once it has started
		gauge("event_start_timestamp_seconds", "The earliest start of a pending event, or 0 once it has started.",
			float64(max(start.Unix(), 0)), prometheus.Labels{"id": e.ID, "type": e.Type, "status": e.Status})
	}
}
