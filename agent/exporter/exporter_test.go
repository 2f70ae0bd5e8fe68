package exporter

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
)

// machine is a node whose disks a test can hang, swap and put to sleep. They go by their serials.
type machine struct {
	mu            sync.Mutex
	disks         []disks.Disk
	listErr       error
	hung          map[string]chan struct{}
	asleep        map[string]bool
	probes, reads map[string]int
}

func newMachine(serials ...string) *machine {
	m := &machine{hung: map[string]chan struct{}{}, asleep: map[string]bool{}, probes: map[string]int{}, reads: map[string]int{}}
	for i, serial := range serials {
		m.disks = append(m.disks, disks.Disk{Name: fmt.Sprintf("sd%c", 'a'+i), Serial: serial, Type: disks.HDD})
	}
	return m
}

func (m *machine) do(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *machine) config() Config {
	return Config{
		Rest: time.Hour, Interval: time.Minute, Timeout: 30 * time.Second, Log: slog.New(slog.DiscardHandler),
		List: func() (all []disks.Disk, err error) {
			m.do(func() { all, err = slices.Clone(m.disks), m.listErr })
			return all, err
		},
		Probe: func(d disks.Disk) (smart.Reading, error) {
			var hung chan struct{}
			var asleep bool
			m.do(func() { m.probes[d.Serial]++; hung, asleep = m.hung[d.Serial], m.asleep[d.Serial] })
			if hung != nil {
				<-hung
			}
			if asleep {
				return smart.Reading{}, smart.ErrAsleep
			}
			return smart.Reading{Passed: new(true), Celsius: new(int64(35))}, nil
		},
		Contents: func(d disks.Disk) disks.Disk {
			m.do(func() { m.reads[d.Serial]++ })
			return d
		},
	}
}

func run(t *testing.T, config Config) http.Handler {
	e := New(config)
	e.pollAndWait(t.Context(), firstRound)
	go e.keepPolling(t.Context())
	return e.handler(t.Context())
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expect checks a scrape for lines, without the prefix that all share. One that starts with ! must be absent.
func expect(t *testing.T, exporter http.Handler, lines ...string) {
	t.Helper()
	response := httptest.NewRecorder()
	exporter.ServeHTTP(response, nil)
	scrape := response.Body
	for _, line := range lines {
		absent, negated := strings.CutPrefix(line, "!")
		if negated && strings.Contains(scrape.String(), absent) || !negated && !strings.Contains(scrape.String(), "\nstoragectl_"+line+"\n") {
			t.Fatalf("want %s in:\n%s", line, scrape)
		}
	}
}

func TestAHungDiskIsAskedOnceAndHidesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("A", "B")
		e := run(t, m.config())
		release := make(chan struct{})
		m.do(func() { m.hung["A"] = release })
		pass(91 * time.Second) // the deadline has passed, and nothing else has happened since
		expect(t, e, `disk_probe_success{disk="A",serial="A"} 0`)
		pass(509 * time.Second)
		expect(t, e,
			`disk_verdict{disk="A",serial="A",verdict="unknown"} 1`, `disk_probe_success{disk="A",serial="A"} 0`, `disk_probe_age_seconds{disk="A",serial="A"} 600`,
			`disk_verdict{disk="B",serial="B",verdict="ok"} 1`, `disk_probe_age_seconds{disk="B",serial="B"} 0`)

		// The kernel drops it and finds it again, while the old question still hangs.
		all := m.disks
		m.do(func() { m.disks = all[1:] })
		pass(time.Minute)
		expect(t, e, `!serial="A"`)
		m.do(func() { m.disks = all })
		pass(time.Minute)
		if m.probes["A"] != 2 || m.probes["B"] != 13 {
			t.Errorf("probes: %v", m.probes)
		}
		close(release)
		pass(time.Minute)
		expect(t, e, `disk_verdict{disk="A",serial="A",verdict="ok"} 1`)
	})
}

func TestSeriesFollowTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("A", "B")
		e := run(t, m.config())
		m.do(func() { m.disks = newMachine("B", "C").disks })
		pass(time.Minute)
		expect(t, e, `!serial="A"`, `disk_verdict{disk="C",serial="C",verdict="ok"} 1`,
			`disk_info{device="sda",disk="B",firmware="",model="",serial="B",type="hdd",virtual="false"} 1`)

		m.do(func() { m.disks, m.listErr = nil, errors.New("no sysfs") })
		pass(time.Minute)
		expect(t, e, `source_success{source="disks"} 0`, `disk_probe_age_seconds{disk="C",serial="C"} 0`)
	})
}

func TestOddIdentitiesKeepTheirOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("", "", "TWIN", "TWIN", "X", "Y", "a\"} 1\n\x1b[2J\xff")
		m.disks[4].WWN, m.disks[5].WWN = "0x5", "0x5"
		expect(t, run(t, m.config()), "!\x1b",
			`disk_asleep{disk="@sda",serial=""} 0`, `disk_asleep{disk="@sdb",serial=""} 0`,
			`disk_asleep{disk="TWIN@sdc",serial="TWIN"} 0`, `disk_asleep{disk="TWIN@sdd",serial="TWIN"} 0`,
			`disk_asleep{disk="0x5",serial="X"} 0`, `disk_asleep{disk="0x5",serial="Y"} 0`,
			`disk_asleep{disk="a\"} 1\\n\\x1b[2J�",serial="a\"} 1\\n\\x1b[2J�"} 0`)
	})
}

func TestSleepingDisksAreNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("EARLY", "LATE", "AWAKE")
		m.asleep["EARLY"] = true
		e := run(t, m.config())
		m.do(func() { m.asleep["LATE"] = true })
		pass(150 * time.Minute)
		expect(t, e, `disk_verdict{disk="EARLY",serial="EARLY",verdict="unknown"} 1`, `!no-answer`,
			`disk_verdict{disk="LATE",serial="LATE",verdict="ok"} 1`, `disk_asleep{disk="LATE",serial="LATE"} 1`,
			`disk_temperature_celsius{disk="LATE",serial="LATE"} 35`, `disk_probe_age_seconds{disk="LATE",serial="LATE"} 9000`)
		if got := fmt.Sprint(m.reads); got != "map[AWAKE:3 LATE:1]" {
			t.Errorf("contents were read: %s", got)
		}
	})
}

func TestSleepDoesNotMendABadAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("A")
		config := m.config()
		sound := config.Probe
		config.Probe = func(d disks.Disk) (smart.Reading, error) {
			reading, err := sound(d)
			if err == nil {
				err = errors.New("the SMART attribute page is corrupt")
			}
			return reading, err
		}
		e := run(t, config)
		m.do(func() { m.asleep["A"] = true })
		pass(time.Minute)
		expect(t, e, `disk_asleep{disk="A",serial="A"} 1`, `disk_verdict{disk="A",serial="A",verdict="unknown"} 1`,
			`disk_finding{code="no-answer",disk="A",serial="A",verdict="unknown",waived="false"} 1`)
	})
}

func TestAPartialAnswerDoesNotClearAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine("A")
		config := m.config()
		reading, err := smart.Reading{Passed: new(true), PendingSectors: new(int64(529))}, error(nil)
		config.Probe = func(disks.Disk) (smart.Reading, error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			return reading, err
		}
		e := run(t, config)

		m.do(func() {
			reading, err = smart.Reading{Passed: new(true)}, errors.New("cannot read the SMART attribute page")
		})
		pass(time.Minute)
		expect(t, e, `disk_verdict{disk="A",serial="A",verdict="fail"} 1`, `disk_probe_success{disk="A",serial="A"} 0`,
			`disk_finding{code="pending-sectors",disk="A",serial="A",verdict="fail",waived="false"} 529`)

		m.do(func() { reading.Passed = new(false) })
		pass(time.Minute)
		expect(t, e, `disk_finding{code="status-failed",disk="A",serial="A",verdict="fail",waived="false"} 1`)

		m.do(func() { reading, err = smart.Reading{Passed: new(true)}, nil })
		pass(time.Minute)
		expect(t, e, `disk_verdict{disk="A",serial="A",verdict="ok"} 1`)
	})
}

func TestPoolStatisticsHideNothingAndRememberTheScrub(t *testing.T) {
	proc := t.TempDir()
	state := filepath.Join(proc, "spl/kstat/zfs/primary/state")
	if err := errors.Join(os.MkdirAll(filepath.Dir(state), 0o755), os.WriteFile(state, []byte("ONLINE\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		answers, config := make(chan zfs.Stats, 1), newMachine().config()
		defer close(answers)
		config.Proc, config.poolStats = proc, func(string) (zfs.Stats, error) { return <-answers, nil }
		answers <- zfs.Stats{SizeBytes: 100, ScrubbedUnix: 777}
		e := run(t, config)
		answers <- zfs.Stats{SizeBytes: 100, Scanning: true}
		pass(time.Minute)
		expect(t, e, `pool_scanning{pool="primary"} 1`, `pool_last_scrub_timestamp_seconds{pool="primary"} 777`, `!pool_fragmentation`)

		if err := os.WriteFile(state, []byte("SUSPENDED\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		pass(2 * time.Minute) // with no answer
		expect(t, e, `pool_state{pool="primary",state="suspended"} 1`, `source_success{source="zfs-statistics"} 0`)
	})
}

func TestArraysAndPools(t *testing.T) {
	config := newMachine().config()
	config.Proc = t.TempDir()
	for name, content := range map[string]string{
		"spl/kstat/zfs/primary/state": "DEGRADED\n",
		"mdstat": `Personalities : [raid1]
md0 : active raid1 sda2[0] sdb2[1]
      1046528 blocks super 1.2 [2/2] [UU]

md1 : active raid1 sdb3[2] sda3[0]
      4000 blocks super 1.2 [2/1] [U_]
      [=====>...............]  recovery = 25.0% (1000/4000) finish=1.0min speed=50K/sec

md2 : inactive sdc1[0](S)
      4000 blocks super 1.2

unused devices: <none>
`,
	} {
		path := filepath.Join(config.Proc, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	e := New(config)
	e.pollAndWait(t.Context(), time.Minute)
	expect(t, e.handler(t.Context()), `md_degraded{array="md0"} 0`, `md_degraded{array="md1"} 1`, `md_synced_ratio{array="md1"} 0.25`, `md_degraded{array="md2"} 1`,
		`pool_state{pool="primary",state="degraded"} 1`, `pool_state{pool="primary",state="online"} 0`, `source_success{source="md"} 1`)
}
