// Package exporter gives Prometheus the health of a node's disks, arrays, pool and layout.
//
// Start with [Watch] and [New], then [Exporter.Serve] or [Exporter.WriteTextfile]. Disks are asked in the background,
// one probe at a time for each, and a scrape only reads memory: a hung disk delays and hides nothing.
package exporter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
)

// Config is what an exporter watches, and how often.
type Config struct {
	// List returns the disks that are present, and must not wake any.
	List func() ([]disks.Disk, error)
	// Probe returns [smart.ErrAsleep] for a disk that it would have to wake.
	Probe smart.Probe
	// Contents fills in what a disk holds. It is called only for disks that are awake.
	Contents func(disks.Disk) disks.Disk
	// Rest is the time between reads of a hard drive's contents, each of which restarts its idle timer.
	Rest time.Duration
	// Proc is where procfs is mounted. Without it, arrays and pools are not watched.
	Proc string
	// poolStats asks the kernel about one pool.
	poolStats func(pool string) (zfs.Stats, error)

	Waivers           []smart.Waiver
	Interval, Timeout time.Duration
	Log               *slog.Logger
}

// Exporter holds the latest answers.
type Exporter struct {
	config  Config
	metrics metrics
	changed chan struct{} // holds a signal once any series but an age may have changed

	mu      sync.Mutex // guards what follows, and is never held during I/O
	disks   map[identity]*disk
	listing task
	md, zfs task
	arrays  []procfs.MDStat
	pools   []pool
	// usage is a task of its own, since it can hang on a suspended pool, whose state must still show.
	usage  task
	stats  map[string]zfs.Stats
	layout *layout // nil when it has to be worked out again
}

// New returns an exporter that has asked nothing yet.
func New(config Config) *Exporter {
	return &Exporter{config: config, metrics: newMetrics(), changed: make(chan struct{}, 1), disks: map[identity]*disk{}}
}

func (e *Exporter) noteChange() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// identity is a disk's labels. It takes the serial too, as some disks share a WWN.
type identity struct{ id, serial string }

func identify(wwn, serial string) identity {
	return identity{label(cmp.Or(wwn, serial)), label(serial)}
}

type disk struct {
	disks.Disk
	task
	gone    bool
	asleep  bool
	reading smart.Reading // the latest that had a status
	verdict smart.Verdict // as last logged
	// awakeErr is what was wrong with the last answer that it gave while awake.
	awakeErr error

	contents *disks.Disk
	readAt   time.Time
}

// task is a recurring probe, of which at most one runs at a time.
type task struct {
	started   time.Time // zero unless it is in flight
	succeeded time.Time
	took      time.Duration
	err       error
}

// failure returns why the last answer cannot be trusted.
func (t *task) failure(timeout time.Duration) error {
	switch {
	case !t.started.IsZero() && time.Since(t.started) >= timeout:
		return smart.Silent(timeout)
	case t.err == nil && t.succeeded.IsZero():
		return errors.New("the first probe has not finished yet")
	}
	return t.err
}

// start runs ask unless the task is in flight. ask returns the step that stores its answer, which runs
// under the lock, as start itself must.
func (e *Exporter) start(round *sync.WaitGroup, t *task, ask func() (store func() error)) {
	if !t.started.IsZero() {
		return
	}
	t.started = time.Now()
	overdue := time.AfterFunc(e.config.Timeout, e.noteChange)
	round.Go(func() {
		defer e.noteChange()
		store := ask()
		overdue.Stop()
		e.mu.Lock()
		defer e.mu.Unlock()
		t.took, t.started = time.Since(t.started), time.Time{}
		e.layout = nil
		t.err = store()
		if t.err == nil {
			t.succeeded = time.Now()
		}
	})
}

// poll starts a round of probes.
func (e *Exporter) poll() *sync.WaitGroup {
	round := new(sync.WaitGroup)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.start(round, &e.listing, func() func() error {
		listed, err := e.config.List()
		return func() error {
			if err == nil {
				e.track(listed)
			}
			members := e.compare().members
			for key, d := range e.disks {
				e.probe(round, d, members[key].drift > 0)
			}
			return e.logged("cannot list the disks", e.listing.err, err)
		}
	})
	if e.config.Proc == "" {
		return round
	}
	e.start(round, &e.md, func() func() error {
		arrays, err := readArrays(e.config.Proc)
		return func() error { e.arrays = arrays; return e.logged("cannot read the md arrays", e.md.err, err) }
	})
	e.start(round, &e.zfs, func() func() error {
		pools, err := readPools(e.config.Proc)
		return func() error { e.pools = pools; return e.logged("cannot read the ZFS pools", e.zfs.err, err) }
	})
	if e.config.poolStats == nil {
		return round
	}
	e.start(round, &e.usage, func() func() error {
		stats, err := readStats(e.config.Proc, e.config.poolStats)
		return func() error {
			e.stats = rememberScrubs(stats, e.stats)
			return e.logged("cannot read the statistics of the ZFS pools", e.usage.err, err)
		}
	})
	return round
}

// logged returns err, and logs it unless the round before failed too.
func (e *Exporter) logged(message string, before, err error) error {
	if err != nil && before == nil {
		e.config.Log.Error(message, "err", err)
	}
	return err
}

// pollAndWait returns when every answer is in, or after the timeout.
func (e *Exporter) pollAndWait(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	round := e.poll()
	go func() { round.Wait(); cancel() }()
	<-ctx.Done()
}

func (e *Exporter) keepPolling(ctx context.Context) {
	ticker := time.NewTicker(e.config.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			e.poll()
		}
	}
}

// track follows disks as they come, go and change their names.
func (e *Exporter) track(listed []disks.Disk) {
	count := map[identity]int{}
	for _, d := range listed {
		count[identify(d.WWN, d.Serial)]++
	}
	for _, d := range e.disks {
		d.gone = true
	}
	for _, d := range listed {
		key := identify(d.WWN, d.Serial)
		if key.id == "" || count[key] > 1 { // only the name tells it apart
			key.id += "@" + label(d.Name)
		}
		if e.disks[key] == nil {
			e.disks[key] = &disk{}
		}
		known := e.disks[key]
		if !slices.EqualFunc(known.Partitions, d.Partitions, func(a, b disks.Partition) bool { return a.Extent == b.Extent }) {
			known.readAt = time.Time{}
		}
		known.Disk, known.gone = d, false
	}
	for key, d := range e.disks {
		// One that is still being asked is remembered, so that it cannot come back and be asked twice.
		if d.gone && d.started.IsZero() {
			e.config.Log.Warn("a disk has gone", "disk", key.id, "device", d.Name)
			delete(e.disks, key)
		}
	}
}

// probe asks for a disk's health, then its contents. One that has drifted gets no rest, as what was read
// of it may merely be out of date.
func (e *Exporter) probe(round *sync.WaitGroup, d *disk, drifted bool) {
	listed := d.Disk
	resting := d.Type == disks.HDD && !drifted && d.contents != nil &&
		d.contents.Unreadable == "" && time.Since(d.readAt) < e.config.Rest
	e.start(round, &d.task, func() func() error {
		reading, err := e.config.Probe(listed)
		asleep := errors.Is(err, smart.ErrAsleep)
		if err == nil && reading.Passed == nil {
			err = smart.ErrNoStatus
		}
		// Stored at once, since a disk that reports its own failure may well hang on the read below.
		e.mu.Lock()
		d.take(reading, err)
		d.asleep = asleep
		if !asleep {
			d.awakeErr = err
		}
		health := smart.Judge(listed, d.reading, err)
		e.mu.Unlock()

		var contents *disks.Disk
		if !asleep && !resting {
			contents = new(e.config.Contents(listed))
		}
		return func() error {
			if contents != nil {
				d.contents, d.readAt = contents, time.Now()
			}
			if !asleep && health.Verdict != d.verdict {
				d.verdict = health.Verdict
				e.config.Log.Info("disk health", "disk", listed.ID(), "device",
					listed.Name, "verdict", health.Verdict, "findings", messages(health))
			}
			return err
		}
	})
}

// take stores a reading. One that err has cut short may lack the very page that showed a failure, and so
// cannot clear it.
func (d *disk) take(reading smart.Reading, err error) {
	fails := func(r smart.Reading) bool { return smart.Judge(d.Disk, r, err).Verdict == smart.Fail }
	if reading.Passed != nil && (err == nil || fails(reading) || !fails(d.reading)) {
		d.reading = reading
	}
}

func messages(h smart.Health) []string {
	var all []string
	for _, f := range h.Findings {
		all = append(all, f.Message)
	}
	return all
}

// health judges the latest reading. A disk that has since gone to sleep keeps its verdict, good or bad.
func (d *disk) health(timeout time.Duration) smart.Health {
	err := d.failure(timeout)
	if errors.Is(err, smart.ErrAsleep) && (d.reading.Passed != nil || d.awakeErr != nil) {
		err = d.awakeErr
	}
	return smart.Judge(d.Disk, d.reading, err)
}
