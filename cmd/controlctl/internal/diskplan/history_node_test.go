package diskplan_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// These are the steps of a history that happen on the server, and the checks after each.

// reinstall is CAPH's install from the applied manifests, and the first boot.
func (h *history) reinstall() {
	c := h.owner
	if c == nil || !c.current {
		return
	}
	approval := c.applied.Approval()
	for _, id := range c.applied.Plan.OSDisks {
		if d := h.drive(id); d.excluded || slices.ContainsFunc(approval.Policy.Exclude, d.Is) {
			h.failf("an install was approved on the excluded disk %s", d.Serial)
		}
	}
	h.installAs(c.applied.Plan, int64(approval.Policy.OSSize)/disks.GiB)
	approvals := report.NewApprovals(approval)
	h.execute(c.name, agent.Options{Policy: planner.DefaultPolicy(), Approvals: &approvals})
}

// installAs holds an install to what the plan before it said.
func (h *history) installAs(plan planner.Plan, osGiB int64) {
	h.notef("install %d GiB on %v", osGiB, plan.OSDisks)
	for _, v := range h.install(plan.OSDisks, osGiB) {
		if !slices.ContainsFunc(plan.Destroys, func(l planner.Loss) bool {
			return v.disk.Is(l.Disk) && l.Kind != planner.LostOS && l.Overlap(v.Extent) > 0
		}) {
			h.failf("the install destroyed %s, and the plan named only %+v", v, plan.Destroys)
		}
		if plan.Err() == nil {
			h.failf("the install destroyed %s, and the plan had no refusal", v)
		}
		h.seen["named loss"]++
	}
}

// surprise marks a change that no report or approval can know of. The operator takes new reports after it.
func (h *history) surprise() {
	for _, c := range h.clusters {
		c.reports, c.current = nil, false
	}
}

func (h *history) handFlags() (string, agent.Options) {
	c := h.clusters[0]
	policy := diskplan.Policy(c.file(), number)
	policy.Reimage, policy.Exclude = false, nil
	return c.name, agent.Options{Policy: policy}
}

// installByHand asks "plan show --reimage", and installs whatever it answers; perhaps twice, with the old size.
func (h *history) installByHand() {
	if len(h.osDisks()) == 0 || len(h.data) == 0 {
		return
	}
	h.surprise()
	name, o := h.handFlags()
	before := int64(o.Policy.OSSize) / disks.GiB
	for _, osGiB := range []int64{min(before+h.Int64N(12), 20), before}[:1+h.IntN(2)] {
		asked := o
		asked.Policy.Reimage, asked.Policy.OSSize, asked.Policy.OSDisks = true, planner.Size(osGiB*disks.GiB), h.osDisks()
		asked.Policy.Cluster, asked.Policy.Exclude = "", pick(h, nil, nil, []string{pick(h, h.disks...).Serial})
		r, err := h.node().Plan(h.t.Context(), asked)
		if check(err); !slices.Equal(r.Plan.OSDisks, slices.Sorted(slices.Values(h.osDisks()))) {
			return
		}
		h.installAs(r.Plan, osGiB)
		o.Policy.OSSize = asked.Policy.OSSize
	}
	o.Policy.DiscardDamaged = h.IntN(2) == 0
	h.execute(name, o)
}

func (h *history) executeByHand() {
	name, o := h.handFlags()
	switch id := []string{pick(h, h.disks...).Serial}; h.IntN(4) {
	case 0:
		o.Policy.Exclude = id
	case 1:
		o.Policy.Include = id
	case 2:
		o.Policy.DiscardDamaged = true
	}
	if h.execute(name, o) {
		h.surprise()
	}
}

// execute is "plan execute" for a cluster. It returns whether anything was written.
func (h *history) execute(cluster string, o agent.Options) bool {
	plan, err := h.node().Execute(h.t.Context(), o)
	h.notef("%s execute %v: %v", cluster, o.Policy.Args(), err)
	if code := fault.CodeOf(err); err != nil && code != fault.Refused && code != fault.BadInput || err != nil && len(h.writes) > 0 {
		h.failf("it failed, or refused after a write")
	}
	if err != nil {
		return false
	}
	wrote := len(h.writes) > 0
	for _, d := range h.disks {
		d.excluded = d.excluded && !slices.ContainsFunc(o.Policy.Include, d.Is)
	}
	h.forgetDiscarded(plan, o.Policy.DiscardDamaged)
	h.checkWrites(cluster, nil)
	h.checkEntries(cluster, plan)
	exclude := o.Policy.Exclude
	if o.Approvals != nil && o.Approvals.Hosts[0].Name == fmt.Sprint(number) {
		exclude = o.Approvals.Hosts[0].Policy.Exclude
	}
	for _, d := range h.disks {
		d.excluded = d.excluded || plan.Record != nil && slices.ContainsFunc(exclude, d.Is)
	}
	for _, d := range plan.Disks {
		for _, p := range d.Partitions {
			h.fill(h.drive(d.ID), p.Carved, cluster)
		}
	}
	return wrote
}

// forgetDiscarded drops the volumes that the run was told to give up, and said that it did.
func (h *history) forgetDiscarded(plan planner.Plan, asked bool) {
	h.data = slices.DeleteFunc(h.data, func(v *volume) bool {
		givenUp := asked && v.damaged && slices.ContainsFunc(plan.Disks, func(d planner.Disk) bool {
			return v.disk.Is(d.ID) && slices.ContainsFunc(d.Damaged, func(c disks.Carved) bool { return c.Overlap(v.Extent) > 0 })
		})
		if givenUp {
			h.seen["discarded"]++
		}
		// What only labels told of, and lies wholly within the OS, is gone without anyone's word.
		buried := v.damaged && v.cluster == "" && !slices.ContainsFunc(plan.Disks, func(d planner.Disk) bool { return v.disk.Is(d.ID) && d.OSBytes < v.End() })
		return givenUp || buried
	})
}

func (h *history) checkWrites(cluster string, named *drive) {
	for _, w := range h.writes {
		if w.disk.excluded && w.disk != named {
			h.failf("wrote to the excluded disk %s", w.disk.Serial)
		}
		for _, v := range h.data {
			if v.disk == w.disk && (v.Overlap(w.Extent) > 0 && !v.damaged || cluster != "" && v.cluster != "" && v.cluster != cluster) {
				h.failf("%s wrote %+v to the disk with %s of %q", cluster, w.Extent, v, v.cluster)
			}
		}
	}
	h.writes = nil
}

// checkEntries wants intact data back, and damaged data never.
func (h *history) checkEntries(cluster string, plan planner.Plan) {
	for _, v := range h.data {
		i := slices.IndexFunc(plan.Disks, func(d planner.Disk) bool { return v.disk.Is(d.ID) })
		if i < 0 {
			continue
		}
		p, _ := plan.Disks[i].Partition(v.role)
		switch back := p.Extent == v.Extent && v.disk.hasEntry(v.Extent); {
		case back && v.damaged:
			h.failf("the damaged %s was restored", v)
		case !back && !v.damaged:
			h.failf("the intact %s did not come back", v)
		case p.Action == planner.Restore:
			h.seen["came back"]++
		}
		if v.cluster == "" && !v.damaged {
			v.cluster = cluster
		}
	}
}

// swap has a blank disk take a dead one's slot, and mostly runs "storagectl replace".
func (h *history) swap() {
	i := h.IntN(len(h.disks))
	old := h.disks[i]
	if old.Root && len(h.osDisks()) < 2 {
		return
	}
	h.surprise()
	h.disks[i] = h.newDrive(old.Type, old.SizeBytes)
	fresh := h.disks[i]
	h.notef("swap %s for %s", old.Serial, fresh.Serial)
	cluster := ""
	h.data = slices.DeleteFunc(h.data, func(v *volume) bool {
		cluster = v.cluster
		return v.disk == old
	})
	// An excluded disk is not written to, so the exclusion dies with the last other disk of the layout.
	if !slices.ContainsFunc(h.disks, func(d *drive) bool {
		return !d.excluded && (d.Root || slices.ContainsFunc(h.data, func(v *volume) bool { return v.disk == d }))
	}) {
		for _, d := range h.disks {
			d.excluded = false
		}
	}
	if h.IntN(4) == 0 {
		return
	}
	r, err := h.node().Replace(h.t.Context(), agent.ReplaceOptions{Old: old.WWN, New: fresh.WWN, Confirm: func(planner.Replacement) error { return nil }})
	h.notef("replace: %v", err)
	if h.checkWrites("", fresh); err != nil {
		return
	}
	h.seen["replaced"]++
	for _, p := range r.OSPartitions { // md's copy
		superblock, err := device.Read(h.drive(r.Source).Memory, p.StartBytes, 8*disks.KiB)
		check(errors.Join(err, fresh.target().Put(p.StartBytes, superblock)))
		fresh.Root = true
	}
	for _, p := range r.New.Partitions {
		h.fill(fresh, p.Carved, cluster)
	}
}

// encryptAnOSD makes an OSD again in LVM mode.
func (h *history) encryptAnOSD() {
	osds := slices.DeleteFunc(slices.Clone(h.data), func(v *volume) bool { return v.role != disks.RoleCeph || v.damaged || !v.disk.hasEntry(v.Extent) })
	if len(osds) == 0 {
		return
	}
	v := pick(h, osds...)
	h.notef("LVM in %s", v)
	h.surprise()
	for _, offset := range disks.BlueStoreOffsets() {
		if offset < v.SizeBytes {
			check(v.disk.target().Put(v.StartBytes+offset, make([]byte, 4096)))
		}
	}
	v.lvm = true
	check(v.disk.target().PutLVM(v.StartBytes))
}

// loseRecords zeroes every record, and has the OS installed again by hand, so that only labels are left.
func (h *history) loseRecords() {
	if len(h.osDisks()) == 0 || h.owner == nil || slices.ContainsFunc(h.data, func(v *volume) bool { return v.lvm || v.damaged }) {
		return
	}
	h.notef("lose the records")
	h.surprise()
	for _, d := range h.disks {
		d.excluded = false
		check(d.target().Put(disks.RecordArea(d.SizeBytes).StartBytes, make([]byte, 2*disks.MiB)))
	}
	for _, v := range h.data {
		v.cluster = ""
	}
	if h.IntN(2) == 0 {
		h.notef("install 1 GiB")
		h.install(h.osDisks(), 1)
	}
}
