package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/signature"
	"github.com/storagectl/storagectl/disks/table"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// Execute creates or restores the partitions, and makes or imports the pool. It returns the plan that it
// followed, or refused; the Plan is zero if reading the disks failed.
func (n *Node) Execute(ctx context.Context, o Options) (planner.Plan, error) {
	s, err := n.begin(ctx)
	if err != nil {
		return planner.Plan{}, err
	}
	defer s.end(ctx)
	r, err := n.Plan(ctx, o)
	if err != nil {
		return planner.Plan{}, err
	}
	plan := r.Plan
	if !plan.OSInstalled {
		plan.Refusals = slices.Insert(plan.Refusals, 0, planner.Refusal{
			Code: planner.NoRoot, Message: "the OS is not running from these disks",
			Hint: `run this in the installed OS, or name its mount with --root; "storagectl plan show" works anywhere`,
		})
	}
	if err := plan.Err(); err != nil {
		return plan, fault.Wrap(err).Hintf(unchangedHint)
	}
	if plan.Record == nil {
		n.notef("there is nothing to partition")
		return plan, nil
	}
	if n.isLive() && plan.Pool != nil {
		if err := n.readyZFS(ctx, &plan); err != nil {
			return plan, fault.Wrap(err).Hintf(unchangedHint)
		}
	}
	run := &execution{session: s, machine: r.Inventory, plan: &plan,
		recorder: newRecorder(r.Inventory, *plan.Record), began: time.Now()}
	stage := run.recorder.lastStage()
	if plan.Has(planner.Create) || plan.Record.Stage == disks.StageRecorded {
		stage = disks.StageRecorded
	}
	if err := run.prepare(ctx, stage); err != nil {
		return plan, err
	}
	if err := run.write(ctx, o); err != nil {
		return plan, fault.Wrap(err).Hintf(againHint)
	}
	return plan, nil
}

// execution is one run of [Node.Execute], or of a change to the layout.
type execution struct {
	*session
	machine  disks.Machine
	plan     *planner.Plan
	recorder *recorder
	began    time.Time
}

// lastStage is the stage once the tables are written.
func (r *recorder) lastStage() disks.Stage {
	for _, m := range r.next.Members {
		if _, inPool := m.Partition(disks.RoleZFS); inPool && r.next.PoolGUID == "" {
			return disks.StagePartitioned
		}
	}
	return disks.StageComplete
}

// prepare claims the disks that need a write, and checks their new tables in memory. It writes nothing.
func (c *execution) prepare(ctx context.Context, stage disks.Stage) error {
	c.recorder.setStage(stage)
	joining := slices.ContainsFunc(c.recorder.next.Members, func(m disks.Member) bool { return m.Joining })
	recordMoves := stage == disks.StageRecorded || (stage == disks.StagePartitioned || joining) && c.isLive()
	err := c.claim(ctx, slices.DeleteFunc(slices.Clone(c.machine.Disks), func(d disks.Disk) bool {
		p, ok := planned(*c.plan, d)
		_, member := c.recorder.next.MemberFor(d)
		unregistered := slices.ContainsFunc(d.Partitions, func(e disks.Partition) bool {
			return e.Unregistered && slices.ContainsFunc(p.Partitions, func(o planner.Partition) bool { return o.Number == e.Number })
		})
		needed := recordMoves && c.recorder.carries(d) || c.recorder.outdated(d) || len(newEntries(p)) > 0 ||
			d.TableDamage != "" || unregistered || len(p.Damaged) > 0
		return !ok || !member || !needed
	}))
	if err != nil {
		return err
	}
	return c.each(ctx, func(_ context.Context, t *target) error {
		p, _ := planned(*c.plan, t.Disk)
		if _, err := t.tableChange(p.Table, newEntries(p)); err != nil {
			return fault.Refusef("%w", err).Hintf(unchangedHint + `; "storagectl inventory" shows its table`)
		}
		return t.stillBlank(createdExtents(p))
	})
}

// writeTables leaves the record and the entries on the disks, and the partitions in the kernel.
func (c *execution) writeTables(ctx context.Context) error {
	if err := c.each(ctx, c.clearDiscarded); err != nil {
		return err
	}
	if err := c.recorder.write(ctx, c.session); err != nil {
		return err
	}
	err := c.each(ctx, func(ctx context.Context, t *target) error {
		p, _ := planned(*c.plan, t.Disk)
		return t.addEntries(ctx, p.Table, newEntries(p))
	})
	if err != nil {
		return err
	}
	c.recorder.setStage(c.recorder.lastStage())
	if err := c.recorder.write(ctx, c.session); err != nil {
		return err
	}
	c.noteTables()
	return c.register(ctx)
}

func (c *execution) write(ctx context.Context, o Options) error {
	if err := c.writeTables(ctx); err != nil {
		return err
	}
	if c.Trace != nil {
		c.Trace(fmt.Sprintf("partitioned %s in %s", text.Count(len(c.targets), "disk"), time.Since(c.began).Round(time.Millisecond)))
	}
	switch {
	case c.plan.Pool == nil:
	case !c.isLive():
		c.notef("skipped on images: %s the pool %q, mount its datasets, schedule its trim, cap the ARC",
			c.plan.Pool.Action, disks.PoolName)
	default:
		if err := c.bringUpPool(ctx, o); err != nil {
			return err
		}
	}
	if !c.isLive() {
		return nil
	}
	return c.scheduleChecks(ctx, c.plan.Pool != nil)
}

// clearDiscarded removes the labels of discarded data, as far as they lie after the OS, and from where new
// partitions will lie. The planner refuses any other label there.
func (c *execution) clearDiscarded(ctx context.Context, t *target) error {
	p, _ := planned(*c.plan, t.Disk)
	var places []disks.Extent
	for _, damaged := range p.Damaged {
		inOS := func(e disks.Extent) bool { return e.StartBytes < p.OSBytes }
		places = append(places, slices.DeleteFunc(signature.Places(damaged.Extent), inOS)...)
	}
	for _, e := range createdExtents(p) {
		if len(planner.Contents(t.Disk, e)) > 0 {
			places = append(places, signature.Places(e)...)
		}
	}
	if len(places) == 0 {
		return nil
	}
	return t.zero(ctx, "discarded labels", places)
}

func (c *execution) noteTables() {
	if len(c.targets) == 0 {
		c.notef("the disks are as planned; nothing was written to them")
	}
	for _, t := range c.targets {
		p, _ := planned(*c.plan, t.Disk)
		var done []string
		if t.TableDamage != "" {
			done = append(done, "repaired the table")
		}
		for _, part := range p.Partitions {
			if slices.ContainsFunc(t.Partitions, part.Extends) {
				done = append(done, fmt.Sprintf("extended ZFS partition %d", part.Number))
			} else if part.Action != planner.Keep {
				done = append(done, fmt.Sprintf("%sd %s partition %d", part.Action, planner.RoleName(part.Role), part.Number))
			}
		}
		if len(done) == 0 {
			done = append(done, "brought up to date")
		}
		c.notef("%s: %s", t.Disk, strings.Join(done, ", "))
	}
}

func createdExtents(d planner.Disk) []disks.Extent {
	var extents []disks.Extent
	for _, p := range d.Partitions {
		if p.Action == planner.Create {
			extents = append(extents, p.Extent)
		}
	}
	return extents
}

func newEntries(d planner.Disk) []disks.Partition {
	var entries []disks.Partition
	for _, p := range d.Partitions {
		if p.Action != planner.Keep {
			entries = append(entries,
				disks.Partition{Number: p.Number, Extent: p.Extent, GUID: p.GUID, Label: planner.PartitionName(p.Role)})
		}
	}
	return entries
}

func (t *target) tableChange(kind disks.TableKind, entries []disks.Partition) (disks.Change, error) {
	current, err := table.Read(t, t.SizeBytes, t.SectorSize)
	if err != nil {
		return nil, err
	}
	return current.Add(kind, disks.PartitionGUID(t.Disk, disks.Extent{}), entries)
}

func (t *target) addEntries(ctx context.Context, kind disks.TableKind, entries []disks.Partition) error {
	change, err := t.tableChange(kind, entries)
	if err != nil {
		return err
	}
	return t.apply(ctx, "the partition table", change)
}
