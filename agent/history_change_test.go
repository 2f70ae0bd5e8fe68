package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
	"github.com/storagectl/storagectl/test/image"
)

func agreeing() ChangeOptions {
	return ChangeOptions{Confirm: func(planner.Change) error { return nil }}
}

// change runs a change of the layout, cut short every other time, and reports whether it was done. A run that was
// cut is either repeated or left for the next "plan execute".
func (h *history) change(name string, run func(context.Context, *Node) error) bool {
	var c *cut
	if h.IntN(2) == 0 {
		c = &cut{pick(h, h.rig.disks...).Serial, h.IntN(6), pick(h, tears()...)}
	}
	before := h.rig.clone()
	err := run(h.t.Context(), h.rig.node(c))
	h.notef("%s %v: %v", name, c, err)
	switch {
	case errors.Is(err, errPowerCut) && h.IntN(2) == 0:
		return false
	case errors.Is(err, errPowerCut):
		if err := run(h.t.Context(), h.rig.node(nil)); err != nil {
			h.failf("the next run failed: %v", err)
		}
	case err != nil && fault.CodeOf(err) == fault.Failed:
		h.failf("failed: %v", err)
	case err != nil:
		if !h.rig.equal(before) {
			h.failf("refused, but wrote: %v", err)
		}
		return false
	}
	h.tally[name]++
	return true
}

// layoutNow is the plan of what is on the disks.
func (h *history) layoutNow() planner.Plan {
	m, err := h.rig.node(nil).Inventory(h.t.Context())
	must(h.t, err)
	_, plan := CompareDisks(m, planner.Policy{})
	return plan
}

func (h *history) blankDisk() *rigDisk {
	h.rig.add(pick(h, disks.NVMe, disks.HDD), (20+h.Int64N(60))*disks.GiB, pick[int64](h, 512, 4096))
	return h.rig.disks[len(h.rig.disks)-1]
}

func (h *history) wantEntry(d *rigDisk, role disks.Role) {
	if p, _ := planned(h.layoutNow(), d.Disk); !slices.ContainsFunc(p.Partitions, func(p planner.Partition) bool {
		return p.Role == role && p.Action == planner.Keep
	}) {
		h.failf("%s has no %s partition: %+v", d.Serial, role, p)
	}
}

func (h *history) addDisk() {
	d := h.blankDisk()
	if h.change("add", func(ctx context.Context, n *Node) error { return n.Add(ctx, []string{d.Serial}, agreeing()) }) {
		h.wantEntry(d, disks.RoleCeph)
	}
}

func (h *history) addMirror() {
	a, b, size := h.blankDisk(), h.blankDisk(), pick(h, planner.All, planner.Size(8*disks.GiB))
	if h.change("mirror", func(ctx context.Context, n *Node) error {
		return n.Grow(ctx, []string{a.Serial, b.Serial}, size, agreeing())
	}) {
		h.wantEntry(a, disks.RoleZFS)
		h.wantEntry(b, disks.RoleZFS)
	}
}

// extendPool first enlarges the disks that have only the pool on them, as a cloud does.
func (h *history) extendPool() {
	plan := h.layoutNow()
	for _, d := range h.rig.disks {
		if p, _ := planned(plan, d.Disk); len(p.Partitions) == 1 && p.Partitions[0].Role == disks.RoleZFS && !d.Root {
			d.SizeBytes += 2 * disks.GiB
			d.Memory = d.Grown(d.SizeBytes)
		}
	}
	h.change("extend", func(ctx context.Context, n *Node) error { return n.Grow(ctx, nil, planner.All, agreeing()) })
	h.followExtents()
}

// followExtents has the data fill a partition that the record has extended, as ZFS may from then on.
func (h *history) followExtents() {
	plan := h.layoutNow()
	for i, v := range h.data {
		p, _ := planned(plan, v.disk.Disk)
		if zfs, ok := p.Partition(disks.RoleZFS); ok && zfs.StartBytes == v.extent.StartBytes && zfs.SizeBytes > v.extent.SizeBytes {
			h.data[i].extent = zfs.Extent
			h.tally["extended"]++
		}
	}
}

func (h *history) retireDisk() {
	d := pick(h, h.rig.disks...)
	p, _ := planned(h.layoutNow(), d.Disk)
	_, inPool := p.Partition(disks.RoleZFS)
	holdsPool := inPool && slices.ContainsFunc(h.data, func(v volume) bool { return v.disk == d && v.pool })
	if !d.Root && !inPool && h.IntN(2) == 0 {
		h.remove(d)
	}
	// Its data must stay as it is, but need not come back.
	for i, v := range h.data {
		h.data[i].retired = v.retired || v.disk == d && !d.Root && !holdsPool
	}
	if !h.change("retire", func(ctx context.Context, n *Node) error { return n.Retire(ctx, d.WWN, agreeing()) }) {
		return
	}
	plan := h.layoutNow()
	if _, listed := plan.Record.MemberFor(d.Disk); listed || d.Root || holdsPool || slices.Contains(plan.Missing, d.WWN) {
		h.failf("after retiring %s: %+v", d.Serial, plan)
	}
}

// labelMirrors labels new partitions of the pool two by two, each mirror with devices of its own.
func (h *history) labelMirrors(fresh []volume) {
	for pair := range slices.Chunk(fresh, 2) {
		h.rig.pools++
		h.mirrors = append(h.mirrors, pair)
		first := uint64(10 * h.rig.pools)
		pool := image.Pool{Name: disks.PoolName, GUID: 77, Devices: []uint64{first, first + 1}, Written: uint64(h.rig.pools)}
		for i, v := range pair {
			must(h.t, v.disk.target().PutZFS(v.extent, pool, i))
		}
	}
}
