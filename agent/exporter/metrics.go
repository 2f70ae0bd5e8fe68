package exporter

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/text"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newMetric(name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("storagectl_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		m.kind = prometheus.CounterValue
	}
	return m
}

func diskMetric(name, help string, labels ...string) metric {
	return newMetric(name, help, append([]string{"disk", "serial"}, labels...)...)
}

// gauge is a metric for one field of a reading, which it multiplies by mul/div.
type gauge struct {
	metric
	field    func(*smart.Reading) *int64
	mul, div float64
}

type metrics struct {
	build, sourceSuccess, sourceTime                       metric
	info, verdict, finding                                 metric
	probeSuccess, probeAge, probeDuration, asleep          metric
	mdActive, mdRequired, mdDegraded, mdSynced, poolStates metric
	poolSize, poolAllocated, poolFragmentation             metric
	poolErrors, poolDataErrors, poolScanning, poolScrubbed metric
	missing, drift                                         metric
	readings                                               []gauge
}

func newMetrics() metrics {
	type reading = *smart.Reading
	return metrics{
		build:         newMetric("build_info", "The exporter's version.", "version"),
		sourceSuccess: newMetric("source_success", "Whether the source could be read.", "source"),
		sourceTime:    newMetric("source_last_success_timestamp_seconds", "When the source was last read.", "source"),

		info: diskMetric("disk_info", "What the disk is, and its present kernel name.",
			"device", "model", "firmware", "type", "virtual"),
		verdict: diskMetric("disk_verdict", "1 for the disk's verdict, 0 for the others.", "verdict"),
		finding: diskMetric("disk_finding",
			"The value of each finding, with the verdict that it gives.", "code", "verdict", "waived"),
		probeSuccess:  diskMetric("disk_probe_success", "Whether the disk answered the last probe in time."),
		probeAge:      diskMetric("disk_probe_age_seconds", "The age of the disk's last complete reading."),
		probeDuration: diskMetric("disk_probe_duration_seconds", "How long the last finished probe took."),
		asleep:        diskMetric("disk_asleep", "Whether the disk was in standby, and so was not asked."),

		mdActive:   newMetric("md_active_disks", "Disks of the array that are in sync.", "array"),
		mdRequired: newMetric("md_required_disks", "Disks that the array should have.", "array"),
		mdDegraded: newMetric("md_degraded", "Whether the array lacks a disk or does not run.", "array"),
		mdSynced:   newMetric("md_synced_ratio", "Progress of a rebuild or check; 1 where none runs.", "array"),
		poolStates: newMetric("pool_state", "1 for the ZFS pool's state, 0 for the others.", "pool", "state"),

		poolSize:          newMetric("pool_size_bytes", "The pool's capacity.", "pool"),
		poolAllocated:     newMetric("pool_allocated_bytes", "How much of the capacity is in use.", "pool"),
		poolFragmentation: newMetric("pool_fragmentation_ratio", "How fragmented the free space is.", "pool"),
		poolErrors: newMetric("pool_device_errors_total",
			"Errors of the pool's disks, since its import or clearing.", "pool", "type"),
		poolDataErrors: newMetric("pool_data_errors", "Blocks of which there is no good copy.", "pool"),
		poolScanning:   newMetric("pool_scanning", "Whether a scrub or a resilver is running.", "pool"),
		poolScrubbed: newMetric("pool_last_scrub_timestamp_seconds",
			"When the last whole scrub ended; 0 where none is known.", "pool"),

		missing: diskMetric("recorded_disk_missing", "Whether a disk of the layout record is absent."),
		drift:   diskMetric("layout_drift", "How many ways the disk differs from the layout record."),

		readings: []gauge{
			{diskMetric("disk_temperature_celsius", "The disk's temperature."), func(r reading) *int64 { return r.Celsius }, 1, 1},
			{diskMetric("disk_power_on_seconds_total", "Time in service."), func(r reading) *int64 { return r.PowerOnHours }, 3600, 1},
			{diskMetric("disk_wear_ratio", "Rated write endurance used; it can pass 1."), func(r reading) *int64 { return r.WearPercent }, 1, 100},
			{diskMetric("disk_spare_ratio", "Spare capacity left."), func(r reading) *int64 { return r.SparePercent }, 1, 100},
			{diskMetric("disk_spare_threshold_ratio", "The spare capacity below which the disk fails."), func(r reading) *int64 { return r.SpareThresholdPercent }, 1, 100},
			{diskMetric("disk_critical_warning", "NVMe's critical warning, a bit mask."), func(r reading) *int64 { return r.CriticalWarning }, 1, 1},
			{diskMetric("disk_reallocated_sectors", "Sectors replaced from the reserve."), func(r reading) *int64 { return r.ReallocatedSectors }, 1, 1},
			{diskMetric("disk_pending_sectors", "Sectors that are unreadable until written again."), func(r reading) *int64 { return r.PendingSectors }, 1, 1},
			{diskMetric("disk_uncorrectable_sectors", "Sectors that the disk's own scan could not read."), func(r reading) *int64 { return r.UncorrectableSectors }, 1, 1},
			{diskMetric("disk_grown_defects", "Entries in a SAS disk's grown defect list."), func(r reading) *int64 { return r.GrownDefects }, 1, 1},
			{diskMetric("disk_media_errors_total", "Commands that failed for unrecoverable data."), func(r reading) *int64 { return r.MediaErrors }, 1, 1},
			{diskMetric("disk_command_timeouts_total", "Commands that the disk gave up on."), func(r reading) *int64 { return r.CommandTimeouts }, 1, 1},
			{diskMetric("disk_link_errors_total", "Checksum errors on the SATA link."), func(r reading) *int64 { return r.LinkErrors }, 1, 1},
		},
	}
}

// label cleans a disk's own text for a label, which must be UTF-8 and ends up on screens.
func label(s string) string { return text.Clean(s) }

func flag(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// collector collects all but the [ages].
type collector struct{ *Exporter }

// Describe says nothing, which spares each scrape the check of every series against its description.
func (collector) Describe(chan<- *prometheus.Desc) {}

type sink chan<- prometheus.Metric

func (s sink) put(m metric, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := sink(ch)
	out.put(c.metrics.build, 1, label(buildinfo.Version()))
	c.collectSource(out, "disks", &c.listing)
	for key, d := range c.disks {
		if !d.gone {
			c.collectDisk(out, key, d)
		}
	}
	c.collectLayout(out)
	if c.config.Proc != "" {
		c.collectArrays(out)
		c.collectPools(out)
	}
	if c.config.poolStats != nil {
		c.collectPoolStats(out)
	}
}

func (c collector) collectSource(out sink, name string, t *task) {
	out.put(c.metrics.sourceSuccess, flag(t.failure(c.config.Timeout) == nil), name)
	if !t.succeeded.IsZero() {
		out.put(c.metrics.sourceTime, float64(t.succeeded.Unix()), name)
	}
}

func (c collector) collectDisk(out sink, key identity, d *disk) {
	m, h := &c.metrics, smart.Gate{Waivers: c.config.Waivers}.Mark(d.health(c.config.Timeout))
	out.put(m.info, 1, key.id, key.serial, label(d.Name), label(d.Model),
		label(h.Reading.Firmware), string(d.Type), strconv.FormatBool(d.Virtual))
	for _, verdict := range smart.Verdicts() {
		out.put(m.verdict, flag(h.Verdict == verdict), key.id, key.serial, string(verdict))
	}
	for _, f := range h.Findings {
		out.put(m.finding, float64(f.Value), key.id, key.serial, string(f.Code), string(f.Severity), strconv.FormatBool(f.Waived))
	}
	for _, g := range m.readings {
		if value := g.field(&d.reading); value != nil {
			out.put(g.metric, float64(*value)*g.mul/g.div, key.id, key.serial)
		}
	}
	out.put(m.probeSuccess, flag(d.failure(c.config.Timeout) == nil), key.id, key.serial)
	out.put(m.probeDuration, d.took.Seconds(), key.id, key.serial)
	out.put(m.asleep, flag(d.asleep), key.id, key.serial)
}

// ages collects the only series that change with nothing but time.
type ages struct{ collector }

func (a ages) Collect(ch chan<- prometheus.Metric) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, d := range a.disks {
		if !d.gone && !d.succeeded.IsZero() {
			sink(ch).put(a.metrics.probeAge, time.Since(d.succeeded).Seconds(), key.id, key.serial)
		}
	}
}

func (c collector) collectLayout(out sink) {
	for key, m := range c.compare().members {
		out.put(c.metrics.missing, flag(m.missing), key.id, key.serial)
		out.put(c.metrics.drift, float64(m.drift), key.id, key.serial)
	}
}

func (c collector) collectArrays(out sink) {
	c.collectSource(out, "md", &c.md)
	for _, a := range c.arrays {
		name, synced := label(a.Name), 1.0
		if a.BlocksToBeSynced > 0 {
			synced = float64(a.BlocksSynced) / float64(a.BlocksToBeSynced)
		}
		out.put(c.metrics.mdActive, float64(a.DisksActive), name)
		out.put(c.metrics.mdRequired, float64(a.DisksTotal), name)
		out.put(c.metrics.mdDegraded,
			flag(a.DisksActive < a.DisksTotal || a.ActivityState == "inactive" || a.ActivityState == "broken"), name)
		out.put(c.metrics.mdSynced, synced, name)
	}
}

func (c collector) collectPools(out sink) {
	c.collectSource(out, "zfs", &c.zfs)
	pools := c.pools
	if c.compare().hasPool && c.zfs.failure(c.config.Timeout) == nil &&
		!slices.ContainsFunc(pools, func(p pool) bool { return p.name == disks.PoolName }) {
		pools = append(slices.Clone(pools), pool{disks.PoolName, notImported})
	}
	for _, p := range pools {
		states := []string{"online", "degraded", "faulted", "suspended", notImported}
		if !slices.Contains(states, p.state) {
			states = append(states, label(p.state))
		}
		for _, state := range states {
			out.put(c.metrics.poolStates, flag(state == label(p.state)), label(p.name), state)
		}
	}
}

func (c collector) collectPoolStats(out sink) {
	c.collectSource(out, "zfs-statistics", &c.usage)
	for pool, s := range c.stats {
		m, name := &c.metrics, label(pool)
		out.put(m.poolSize, float64(s.SizeBytes), name)
		out.put(m.poolAllocated, float64(s.AllocatedBytes), name)
		if s.Fragmentation != nil {
			out.put(m.poolFragmentation, *s.Fragmentation, name)
		}
		out.put(m.poolErrors, float64(s.ReadErrors), name, "read")
		out.put(m.poolErrors, float64(s.WriteErrors), name, "write")
		out.put(m.poolErrors, float64(s.ChecksumErrors), name, "checksum")
		out.put(m.poolDataErrors, float64(s.DataErrors), name)
		out.put(m.poolScanning, flag(s.Scanning), name)
		out.put(m.poolScrubbed, float64(s.ScrubbedUnix), name)
	}
}
