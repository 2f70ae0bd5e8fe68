package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/planner"
)

// HealthOptions says how disk health affects a plan.
type HealthOptions struct {
	Gate smart.Gate
	// Ignore lets every disk take new data.
	Ignore bool
}

// markFailing returns m with Failing set on the disks that the gate stops, and each disk's health.
func (n *Node) markFailing(ctx context.Context, m disks.Machine, o HealthOptions) (disks.Machine, []smart.Health) {
	var health []smart.Health
	if n.saved != nil {
		health = slices.Clone(n.saved.Health)
	} else {
		health = smart.Check(ctx, n.AsProbed(m.Disks), n.Probe(true), smart.DefaultTimeout)
	}
	reasons := map[string]string{}
	for i, h := range health {
		health[i], reasons[h.Name] = o.Gate.Mark(h), o.Gate.Reason(h)
	}
	m.Disks = slices.Clone(m.Disks)
	for i, d := range m.Disks {
		if reason, judged := reasons[d.Name]; o.Ignore {
			m.Disks[i].Failing = ""
		} else if judged {
			m.Disks[i].Failing = reason
		}
	}
	return m, health
}

// warnings reports what the gate lets through, or what it would stop on a disk that only keeps its data.
func (o HealthOptions) warnings(health []smart.Health, plan planner.Plan) []string {
	warnings := o.Gate.Remarks(health)
	strictest := smart.Gate{Role: smart.ControlPlane, Waivers: o.Gate.Waivers}
	for _, h := range health {
		_, inPlan := planned(plan, h.Disk())
		refused := slices.ContainsFunc(plan.Refusals,
			func(r planner.Refusal) bool { return r.Code == planner.Unhealthy && h.Disk().Is(r.Disk) })
		if reason := strictest.Reason(h); reason != "" && inPlan && !refused {
			warnings = append(warnings, fmt.Sprintf("%s has the verdict %s: %s", h.Disk(), h.Verdict, reason))
		}
	}
	return warnings
}

// PreflightOptions holds the options of [Node.Preflight].
type PreflightOptions struct {
	Selection report.Selection
	ReadTest  bool
	// Timeout is how long each disk has to answer; [smart.DefaultTimeout] if zero.
	Timeout time.Duration
}

// Preflight judges the disks, all at once. A disk of the layout record that is absent fails.
func (n *Node) Preflight(ctx context.Context, o PreflightOptions) ([]smart.Health, error) {
	m, err := n.list(ctx)
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(o.Timeout, smart.DefaultTimeout)
	present := slices.DeleteFunc(n.AsProbed(m.Disks), func(d disks.Disk) bool { return !o.Selection.Takes(d) })
	var (
		health []smart.Health
		asking sync.WaitGroup
	)
	asking.Go(func() { health = smart.Check(ctx, present, n.Probe(true), timeout) })
	missing := n.missing(ctx, m, timeout)
	asking.Wait()

	known := slices.Clone(m.Disks)
	for _, h := range missing {
		known = append(known, h.Disk())
	}
	if err := o.Selection.Check(known); err != nil {
		return nil, err
	}
	if o.ReadTest {
		var group sync.WaitGroup
		for i, h := range health {
			path := devicePath(h.Name)
			if n.images != nil {
				path = n.images.Files[h.Name]
			}
			group.Go(func() { health[i] = smart.ReadTest(ctx, h, path, timeout) })
		}
		group.Wait()
	}
	missing = slices.DeleteFunc(missing, func(h smart.Health) bool { return !o.Selection.Takes(h.Disk()) })
	return append(health, missing...), context.Cause(ctx)
}

// missing returns a failure for each recorded disk that m lacks. Any one disk that answers in time has the record.
func (n *Node) missing(ctx context.Context, m disks.Machine, timeout time.Duration) []smart.Health {
	absent := func(member disks.Member) bool { return !slices.ContainsFunc(m.Disks, member.Matches) }
	m = n.lookWithin(ctx, m, timeout, n.readRecord)
	listsAbsent := func(r *disks.Record) bool { return slices.ContainsFunc(r.Members, absent) }
	if !slices.ContainsFunc(distinctRecords(m), listsAbsent) {
		return nil
	}
	// That record may be out of date, or another machine's. The planner knows which one counts.
	m = n.lookWithin(ctx, m, timeout, n.contents)
	_, plan := CompareDisks(m, planner.Policy{})
	return report.Report{Inventory: m, Plan: plan}.HealthWithMissing()
}

func (n *Node) readRecord(_ context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error) {
	stored, err := n.records.Read(r, d.SizeBytes)
	if err == nil {
		d.Record = stored.Record
	}
	return d, err
}

// lookWithin marks the disks that have not answered after timeout as unreadable.
func (n *Node) lookWithin(ctx context.Context, m disks.Machine, timeout time.Duration, how look) disks.Machine {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, smart.Silent(timeout))
	defer cancel()
	m, _ = n.lookAt(ctx, m, func(disks.Disk) look { return how }) // its error is the deadline's
	return m
}

// Probe returns the way to ask this node's disks for their health. See [smart.Device] for wake.
func (n *Node) Probe(wake bool) smart.Probe {
	if n.images == nil {
		return smart.Device(wake)
	}
	return func(d disks.Disk) (smart.Reading, error) {
		if path := n.images.SMART[d.Name]; path != "" {
			return smart.ReadCapture(path)
		}
		return smart.Reading{}, errors.New(`an image has no health data unless machine.yaml names a capture as "smart"`)
	}
}

// AsProbed returns the disks as the health gate sees them: an image with a capture stands for a physical
// disk, so that a broken capture cannot pass.
func (n *Node) AsProbed(all []disks.Disk) []disks.Disk {
	all = slices.Clone(all)
	for i, d := range all {
		all[i].Virtual = d.Virtual && (n.images == nil || n.images.SMART[d.Name] == "")
	}
	return all
}

// Peek reads one listed disk for a watcher. Unlike [Node.Inventory] it never claims the disk, even for a
// moment, and it waits for as long as the disk takes.
func (n *Node) Peek(d disks.Disk) disks.Disk {
	if d.Unreadable != "" {
		return d
	}
	r, err := n.open(d, false)
	if err == nil {
		defer r.Close()
		d, err = scan.Contents(d, r, n.isLive())
	}
	if err != nil {
		d.Unreadable = err.Error()
	}
	return d
}

// HasKernel reports whether the node is the running machine, with arrays and pools of its own.
func (n *Node) HasKernel() bool { return n.isLive() }
