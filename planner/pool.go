package planner

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
)

// judgePool decides about the pool that exists, or should. It is never made again unless the operator
// gives it up.
func (b *builder) judgePool() {
	var (
		devices, damaged int
		labels           []disks.Signature
		blank            []*disk
	)
	for _, d := range b.disks {
		damaged += len(where(d.damaged, func(c disks.Carved) bool { return c.Role == disks.RoleZFS }))
		p, ok := withRole(d.ours, disks.RoleZFS)
		if !ok {
			continue
		}
		devices++
		if label, ok := poolLabel(Contents(d.Disk, p.Extent)); ok {
			labels = append(labels, label)
		} else {
			blank = append(blank, d)
		}
	}
	recorded := b.record != nil && b.record.PoolGUID != ""
	if recorded {
		b.poolGUID = b.record.PoolGUID
		labels = where(labels, func(s disks.Signature) bool { return s.UUID == b.poolGUID })
	} else if len(labels) > 0 {
		b.poolGUID = labels[0].UUID
	}
	if slices.ContainsFunc(labels, func(s disks.Signature) bool { return s.UUID != b.poolGUID && s.UUID != "" && b.poolGUID != "" }) {
		b.refuse(Refusal{Code: Foreign, Message: fmt.Sprintf("the disks hold two different pools named %q", disks.PoolName), Hint: `see "storagectl inventory", and leave the stranger out with --exclude`})
	}
	if recorded && len(labels) == 0 && !b.losePool(damaged > 0) {
		return
	}
	if devices == 0 {
		return
	}
	pool := &Pool{Name: disks.PoolName, Action: Create, Striped: b.record != nil && b.record.Striped}
	if b.plan.Pool = pool; len(labels) > 0 {
		pool.Action, pool.GUID = Import, b.poolGUID
		b.judgeRedundancy(labels, blank)
	} else if !b.poolGivenUp && b.record != nil && devices < b.recordedPoolDevices() {
		pool.Degraded = true
	}
}

func (b *builder) recordedPoolDevices() int {
	return len(where(b.record.Members, func(m disks.Member) bool {
		_, ok := m.Partition(disks.RoleZFS)
		return ok
	}))
}

// losePool handles a recorded pool of which no label is left, and reports whether it was given up.
func (b *builder) losePool(explained bool) bool {
	switch {
	case b.policy.DiscardDamaged:
		b.warnf("the pool %q (GUID %s) is given up", disks.PoolName, b.poolGUID)
		b.poolGUID, b.poolGivenUp = "", true
	case !explained:
		b.refuse(Refusal{
			Code: PoolLost, Message: fmt.Sprintf("no disk holds the recorded pool %q (GUID %s) any more", disks.PoolName, b.poolGUID),
			Hint: "check that its disks are attached and not excluded; --discard-damaged gives the pool up and goes on with the rest",
		})
	}
	return b.poolGivenUp
}

func (b *builder) judgeRedundancy(labels []disks.Signature, blank []*disk) {
	pool := b.plan.Pool
	pool.Degraded = len(absentDevices(labels)) > 0 || b.record != nil && len(labels) < b.recordedPoolDevices()
	if !pool.Degraded {
		return
	}
	b.warnf("the pool %q lacks a device, and comes back degraded", disks.PoolName)
	for _, d := range blank {
		b.warnf("%s no longer holds its part of the pool; run \"storagectl replace --old %s --new %[2]s\"", d, d.handle())
	}
}

// absentDevices returns the GUIDs of the mirror halves that the labels name but that carry none of them.
func absentDevices(labels []disks.Signature) []string {
	var absent []string
	for _, label := range labels {
		for _, guid := range label.Members {
			present := slices.ContainsFunc(labels, func(s disks.Signature) bool { return s.Member == guid })
			if !present && !slices.Contains(absent, guid) {
				absent = append(absent, guid)
			}
		}
	}
	return absent
}
