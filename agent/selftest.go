package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
)

// SelfTestOptions holds the options of [Node.SelfTest].
type SelfTestOptions struct {
	// Selection takes the disks of the layout record unless it names others, and every disk where there is no record.
	Selection report.Selection
	Long      bool
}

// SelfTest has the disks test themselves, and returns the health of those that did. It tests one disk at a time and
// waits for its end, so no mirror has both halves busy, whether md, ZFS or Ceph keeps it.
func (n *Node) SelfTest(ctx context.Context, o SelfTestOptions) ([]smart.Health, error) {
	if !n.isLive() {
		return nil, fault.Inputf("only real disks can test themselves").Hintf("run this on the machine itself")
	}
	if os.Geteuid() != 0 {
		return nil, fault.Refusef("a self-test requires root").Hintf("run it with sudo")
	}
	// Not the lock of the commands that write, which a long test would hold for days.
	lock, err := os.OpenFile("/run/storagectl-self-test.lock", os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := n.await(ctx, "another self-test", func(ctx context.Context) error { return device.Lock(ctx, lock) }); err != nil {
		return nil, err
	}
	m, err := n.list(ctx)
	if err != nil {
		return nil, err
	}
	chosen, err := report.Select(o.Selection, m.Disks, func(d disks.Disk) disks.Disk { return d })
	if err != nil {
		return nil, err
	}
	if len(o.Selection.Only) == 0 {
		chosen = recordedAmong(chosen, n.lookWithin(ctx, m, smart.DefaultTimeout, n.readRecord))
	}
	run := selfTests{
		all: m.Disks, runs: smart.SelfTestRuns, send: smart.SendSelfTest, checkMirrorsIdle: checkMirrorsIdle, notef: n.notef,
		kind: smart.ShortSelfTest, poll: 10 * time.Second, limit: time.Hour,
	}
	if o.Long {
		run.kind, run.poll, run.limit = smart.LongSelfTest, time.Minute, 72*time.Hour
	}
	tested, err := run.each(ctx, chosen)
	return smart.Check(ctx, tested, n.Probe(true), smart.DefaultTimeout), err
}

func recordedAmong(chosen []disks.Disk, m disks.Machine) []disks.Disk {
	carriers := slices.DeleteFunc(m.Disks, func(d disks.Disk) bool { return d.Record == nil })
	return slices.DeleteFunc(chosen, func(d disks.Disk) bool {
		return len(carriers) > 0 && !slices.ContainsFunc(carriers, func(carrier disks.Disk) bool {
			_, member := carrier.Record.MemberFor(d)
			return member
		})
	})
}

// checkMirrorsIdle returns an error if a mirror is degraded or busy.
func checkMirrorsIdle() error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	arrays, err := proc.MDStat()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, a := range arrays {
		if a.DisksActive < a.DisksTotal || a.ActivityState != "active" && a.ActivityState != "inactive" {
			return fmt.Errorf("the array %s lacks a disk, or is being rebuilt or checked", a.Name)
		}
	}
	state := zfs.State(disks.PoolName)
	if state == "" {
		return nil
	}
	if state != "ONLINE" {
		return fmt.Errorf("the pool %q is %s", disks.PoolName, state)
	}
	stats, err := zfs.ReadStats(disks.PoolName)
	if err == nil && stats.Scanning {
		err = fmt.Errorf("the pool %q is being scrubbed or resilvered", disks.PoolName)
	}
	return err
}

// selfTests is one run over a machine's disks.
type selfTests struct {
	all              []disks.Disk
	runs             func(disks.Disk) (bool, error)
	send             func(disks.Disk, smart.SelfTestCommand) error
	checkMirrorsIdle func() error
	notef            func(format string, args ...any)

	kind        smart.SelfTestCommand
	poll, limit time.Duration
}

// each stops at the first disk whose test is not known to be over.
func (s selfTests) each(ctx context.Context, chosen []disks.Disk) (tested []disks.Disk, err error) {
	for _, d := range chosen {
		if _, err := s.testing(ctx, d); err != nil {
			if ctx.Err() != nil {
				return tested, context.Cause(ctx)
			}
			s.notef("%s is skipped: %v", d, err)
			continue
		}
		if err := s.checkIdle(ctx); err != nil {
			return tested, fault.Refusef("the self-test of %s is postponed: %w", d, err).Hintf("run this again when that is over")
		}
		s.notef("%s is testing itself", d)
		if err := s.one(ctx, d); err != nil {
			return tested, fault.Failf("the self-test of %s: %w", d, err).Hintf(`see "storagectl preflight" and dmesg`)
		}
		tested = append(tested, d)
	}
	return tested, nil
}

func (s selfTests) testing(ctx context.Context, d disks.Disk) (bool, error) {
	return withTimeout(ctx, func(context.Context) (bool, error) { return s.runs(d) })
}

// checkIdle also finds a test that smartd has started, or a run that was killed.
func (s selfTests) checkIdle(ctx context.Context) error {
	for _, d := range s.all {
		if runs, _ := s.testing(ctx, d); runs {
			return fmt.Errorf("%s is running a self-test already", d)
		}
	}
	return runWithTimeout(ctx, func(context.Context) error { return s.checkMirrorsIdle() })
}

func (s selfTests) one(ctx context.Context, d disks.Disk) error {
	err := runWithTimeout(ctx, func(context.Context) error { return s.send(d, s.kind) })
	if err == nil {
		err = s.wait(ctx, d)
	}
	if err != nil { // a test that never ends would put off all later ones
		abort := func(context.Context) error { return s.send(d, smart.AbortSelfTest) }
		return errors.Join(err, runWithTimeout(context.WithoutCancel(ctx), abort))
	}
	return nil
}

func (s selfTests) wait(ctx context.Context, d disks.Disk) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.limit, fmt.Errorf("timed out after %s", s.limit))
	defer cancel()
	for {
		if err := cancelable.Sleep(ctx, s.poll); err != nil {
			return err
		}
		if runs, err := s.testing(ctx, d); !runs || err != nil {
			return err
		}
	}
}
