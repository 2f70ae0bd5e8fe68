package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// Swap names the disks of [DiskWork.Replace]. New is empty for the one that is there or turns up.
type Swap struct {
	Old, New string
	// PoolSize is the ZFS partition on the new disk, or 0 for the size of the old one.
	PoolSize planner.Size
}

// Replace is a whole swap: the ticket, the wait for the new disk, the mirrors, the approval and Ceph.
func (w *DiskWork) Replace(ctx context.Context, swap Swap) error {
	r, err := w.report(ctx)
	if err != nil {
		return err
	}
	record := diskplan.Carved(r).Record
	if record != nil && slices.ContainsFunc(record.Retired, func(id string) bool { return disks.SameID(id, swap.Old) }) {
		if swap.New == "" {
			swap.New, err = w.successor(ctx, record)
		}
	} else {
		swap.New, err = w.obtainDisk(ctx, r, swap)
		if err == nil && swap.New == "" { // a dry run, which has shown the ticket
			return nil
		}
	}
	if err != nil {
		return err
	}
	return w.withStorage(ctx, func(ctx context.Context, s storage) error { return w.takeOver(ctx, s, swap) })
}

// successor returns the disk that an earlier run has put in the record and not yet in the approval, or "".
func (w *DiskWork) successor(ctx context.Context, record *disks.Record) (string, error) {
	approved, err := w.Host.Approved(ctx)
	var fresh []string
	for _, m := range record.Members {
		if !slices.ContainsFunc(approved, m.Is) {
			fresh = append(fresh, m.ID())
		}
	}
	if err == nil && len(fresh) > 1 {
		err = w.ambiguous(fresh)
	}
	return strings.Join(fresh, ""), err
}

func (w *DiskWork) ambiguous(ids []string) error {
	return fault.Inputf("server %d: any of %s could be the new disk", w.Server, strings.Join(ids, ", ")).Hintf("name it with --new")
}

// obtainDisk checks that the old disk can go, and returns the new one, after a ticket and a wait where there is none.
func (w *DiskWork) obtainDisk(ctx context.Context, r report.Report, swap Swap) (string, error) {
	departure, err := ask[planner.Departure](ctx, w, "replace", "--old="+swap.Old, "--dry-run")
	if err != nil {
		return "", fault.Wrap(err).Hintf("nothing was changed")
	}
	found, err := w.newDisk(r, r, swap.New)
	if err != nil {
		return "", err
	}
	err = w.withStorage(ctx, func(ctx context.Context, s storage) error {
		osds, err := w.osdsOf(ctx, s, r, swap.Old)
		for _, osd := range osds {
			err = errors.Join(err, s.ceph.CheckStop(ctx, osd))
		}
		if err == nil && found == "" {
			if objection := s.ceph.CheckRemoval(ctx, w.Host.Node()); objection != nil {
				w.Console.Warnf("ask for a swap without a shutdown, if the server allows one: %v", objection)
			}
		}
		return err
	})
	if err != nil {
		return "", fault.Wrap(err).Hintf("nothing was changed")
	}
	if found != "" {
		return found, nil
	}
	w.Console.Notef("Send this to Hetzner's support, for server %d:", w.Server)
	for _, line := range ticket(r, departure.Member) {
		if _, err := fmt.Fprintln(w.Console.Out, text.Clean(line)); err != nil {
			return "", err
		}
	}
	if w.DryRun {
		return "", nil
	}
	return w.awaitDisk(ctx, r, swap.New)
}

// ticket asks for the one disk, whatever the others report.
func ticket(r report.Report, old disks.Member) []string {
	health := r.HealthWithMissing()
	for i, h := range health {
		switch {
		case !old.Matches(h.Disk()):
			health[i].Findings = nil
		case smart.Ticket([]smart.Health{h}) == nil:
			health[i].Findings = []smart.Finding{{Severity: smart.Warn, Message: "none that SMART shows; we ask for the swap as a precaution"}}
		}
	}
	return smart.Ticket(health)
}

// newDisk returns the named disk if it is there; else the one disk that is blank or has come since before; else "".
func (w *DiskWork) newDisk(before, now report.Report, named string) (string, error) {
	if named != "" {
		if len(now.Inventory.Find(named)) == 0 {
			return "", nil
		}
		return named, w.checkNotExcluded(now, named)
	}
	plan := diskplan.Carved(now)
	var candidates []string
	for _, d := range now.Inventory.Disks {
		_, member := plan.Record.MemberFor(d)
		blank := d.Unreadable == "" && len(d.Partitions)+len(d.Signatures) == 0 && d.Record == nil
		arrived := len(before.Inventory.Find(d.ID())) == 0
		if !member && d.ID() != "" && (blank || arrived) && !plan.Record.Excludes(d) && w.checkNotExcluded(now, d.ID()) == nil {
			candidates = append(candidates, d.ID())
		}
	}
	if len(candidates) > 1 {
		return "", w.ambiguous(candidates)
	}
	return strings.Join(candidates, ""), nil
}

// awaitDisk tolerates a server that does not answer, since most swaps switch it off.
func (w *DiskWork) awaitDisk(ctx context.Context, before report.Report, named string) (string, error) {
	w.Console.Notef("Waiting up to %s for the new disk. If you stop this, the same command resumes the wait.", w.Timeout)
	poll := machine.Poll{First: 500 * time.Millisecond, Longest: time.Minute, Deadline: time.Now().Add(w.Timeout)}
	found, timedOut, last := machine.Await(ctx, poll, func(ctx context.Context) (string, error) {
		now, err := w.report(ctx)
		if err != nil {
			return "", err
		}
		found, err := w.newDisk(before, now, named)
		if found == "" && err == nil {
			return "", errors.New("the server shows none")
		}
		return found, backoff.Permanent(err)
	})
	if !timedOut {
		return found, last
	}
	return "", fault.Failf("timed out after %s waiting for the new disk: %w", w.Timeout, last).
		Hintf("nothing was changed; run the same command again once the disk is in")
}

// takeOver purges the old OSD last, since with few hosts only the new one can take its data.
func (w *DiskWork) takeOver(ctx context.Context, s storage, swap Swap) error {
	r, err := w.report(ctx)
	if err != nil {
		return err
	}
	command := []string{"replace", "--old=" + swap.Old, "--new=" + swap.New, "--zfs-pool-size=" + swap.PoolSize.String()}
	command = append(command, w.waivers()...)
	var change planner.Change
	if swap.New != "" {
		replacement, err := ask[planner.Replacement](ctx, w, append(command, "--dry-run")...)
		if err != nil {
			return err
		}
		change.Disks, change.Steps = []planner.Disk{replacement.New}, replacement.Steps()
		change.Warnings = slices.DeleteFunc(replacement.Warnings, func(w string) bool { return strings.Contains(w, "purge") })
	}
	osds, err := w.osdsOf(ctx, s, r, swap.Old)
	if err != nil {
		return err
	}
	change.Steps = append(change.Steps, osdSteps(osds)...)
	if agreed, err := w.agree(ctx, change); !agreed {
		return err
	}
	if swap.New != "" {
		if _, err := ask[planner.Replacement](ctx, w, append(command, "--yes")...); err != nil {
			return err
		}
		w.Console.Notef("Disk %s has taken the place of %s; its mirrors, if it is in any, are copying.", swap.New, swap.Old)
	}
	if r, err = w.report(ctx); err != nil {
		return fault.Wrap(err).Hintf(againHint)
	}
	unapproved := w.approve(ctx)
	err = w.follow(ctx, s, r, "")
	if err == nil {
		err = w.empty(ctx, s, osds)
	}
	if err == nil {
		err = w.purge(ctx, s, osds)
	}
	w.remindOfLabel(r, swap.Old)
	return errors.Join(unapproved, err)
}
