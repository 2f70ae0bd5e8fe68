package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
)

// bay is disks that take a given time over a self-test. One that takes none cannot test itself.
type bay struct {
	mu      sync.Mutex
	t       *testing.T
	takes   map[string]time.Duration
	until   map[string]time.Time
	started []string
}

func (b *bay) runs(d disks.Disk) (bool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.takes[d.Name] == 0 {
		return false, smart.ErrNoSelfTest
	}
	return time.Now().Before(b.until[d.Name]), nil
}

func (b *bay) send(d disks.Disk, c smart.SelfTestCommand) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c == smart.AbortSelfTest {
		delete(b.until, d.Name)
		return nil
	}
	for other, end := range b.until {
		if time.Now().Before(end) {
			b.t.Errorf("%s was started while %s is testing", d.Name, other)
		}
	}
	b.until[d.Name], b.started = time.Now().Add(b.takes[d.Name]), append(b.started, d.Name)
	return nil
}

func TestSelfTestsRunOneDiskAtATime(t *testing.T) {
	all := []disks.Disk{{Name: "a"}, {Name: "virtual"}, {Name: "b"}, {Name: "c"}}
	for name, c := range map[string]struct {
		change          func(*bay, *selfTests)
		stopAfter       time.Duration
		started, reason string
		code            fault.Code
	}{
		"all sound": {started: "a b c"},
		"a test from before": {
			change: func(b *bay, _ *selfTests) { b.until["c"] = time.Now().Add(time.Hour) },
			reason: "disk c is running a self-test already", code: fault.Refused,
		},
		"a mirror breaks meanwhile": {
			change: func(b *bay, s *selfTests) {
				s.checkMirrorsIdle = func() error { return map[bool]error{true: errors.New("the pool is DEGRADED")}[len(b.started) > 0] }
			},
			started: "a", reason: "DEGRADED", code: fault.Refused,
		},
		"a test that never ends": {
			change:  func(b *bay, _ *selfTests) { b.takes["b"] = 1000 * time.Hour },
			started: "a b", reason: "timed out after 72h", code: fault.Failed,
		},
		"stopped": {stopAfter: time.Hour, started: "a", reason: "deadline", code: fault.Failed},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := &bay{t: t, takes: map[string]time.Duration{"a": 9 * time.Hour, "b": time.Second, "c": 30 * time.Hour}, until: map[string]time.Time{}}
			s := selfTests{
				all: all, runs: b.runs, send: b.send, checkMirrorsIdle: func() error { return nil }, notef: t.Logf,
				kind: smart.LongSelfTest, poll: time.Minute, limit: 72 * time.Hour,
			}
			if c.change != nil {
				c.change(b, &s)
			}
			ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(c.stopAfter, 500*time.Hour))
			defer cancel()
			_, err := s.each(ctx, all)
			if got := strings.Join(b.started, " "); got != c.started || fault.CodeOf(err) != c.code || !strings.Contains(fmt.Sprint(err), c.reason) {
				t.Errorf("%s: started %q, and ended with %v", name, got, err)
			}
			for _, started := range b.started {
				if time.Now().Before(b.until[started]) {
					t.Errorf("%s: %s was left testing", name, started)
				}
			}
		})
	}
}
