package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/ceph"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

func holdsOSD(d disks.Disk, osd ceph.OSD) bool {
	labels := slices.Concat(d.Signatures, d.Remnants)
	for _, p := range d.Partitions {
		labels = append(labels, p.Signatures...)
	}
	return slices.ContainsFunc(labels, func(s disks.Signature) bool {
		return s.Kind == disks.BlueStore && strings.EqualFold(s.UUID, osd.UUID)
	})
}

// osdsOf returns the OSD of a disk. Where the disk cannot tell, it is the one that is down and lies on no other disk;
// while a second disk is missing too, that proves nothing, and none is returned.
func (w *DiskWork) osdsOf(ctx context.Context, s storage, r report.Report, id string) ([]ceph.OSD, error) {
	all, err := s.ceph.OSDs(ctx, w.Host.Node())
	if err != nil {
		return nil, err
	}
	var own, strays []ceph.OSD
	for _, osd := range all {
		switch i := slices.IndexFunc(r.Inventory.Disks, func(d disks.Disk) bool { return holdsOSD(d, osd) }); {
		case osd.UUID == "", i >= 0 && r.Inventory.Disks[i].Is(id):
			own = append(own, osd)
		case i < 0 && osd.Up == 0:
			strays = append(strays, osd)
		}
	}
	if len(strays) == 0 || slices.ContainsFunc(r.Inventory.Find(id), func(d disks.Disk) bool { return d.Unreadable == "" }) {
		return own, nil
	}
	// An OSD under LVM or encryption has no label that we can read, and may merely be restarting.
	plan := diskplan.Carved(r)
	doubt := slices.ContainsFunc(plan.Record.Members, func(m disks.Member) bool {
		return !m.Is(id) && slices.Contains(plan.Missing, m.ID())
	}) || slices.ContainsFunc(r.Inventory.Disks, func(d disks.Disk) bool { return !d.Is(id) && mayHideOSD(d) })
	if doubt {
		w.Console.Warnf("the OSDs %v are not purged, since any of them may belong to another disk; "+
			"remove them once the other disks are back or replaced", strays)
		return own, nil
	}
	return append(own, strays...), nil
}

func mayHideOSD(d disks.Disk) bool {
	hides := func(signatures []disks.Signature) bool {
		return len(signatures) > 0 && (signatures[0].Kind == disks.LVM || signatures[0].Kind == disks.LUKS)
	}
	return d.Unreadable != "" || hides(d.Signatures) ||
		slices.ContainsFunc(d.Partitions, func(p disks.Partition) bool { return !p.System && hides(p.Signatures) })
}

func osdSteps(osds []ceph.OSD) (steps []string) {
	for _, osd := range osds {
		steps = append(steps, fmt.Sprintf("mark %s out, wait until Ceph has all its data elsewhere, and purge it", osd))
	}
	return steps
}

func (w *DiskWork) empty(ctx context.Context, s storage, osds []ceph.OSD) error {
	for _, osd := range osds {
		w.Console.Notef("Waiting up to %s for Ceph to have the data of %s elsewhere.", w.Timeout, osd)
		if err := s.ceph.Empty(ctx, osd, w.Timeout); err != nil {
			return err
		}
	}
	return nil
}

func (w *DiskWork) purge(ctx context.Context, s storage, osds []ceph.OSD) error {
	for _, osd := range osds {
		if err := s.ceph.Purge(ctx, osd); err != nil {
			return err
		}
		w.Console.Notef("%s is purged.", osd)
	}
	return nil
}

// remindOfLabel matters because Rook starts an OSD for every label that it finds on a node.
func (w *DiskWork) remindOfLabel(r report.Report, id string) {
	if len(r.Inventory.Find(id)) > 0 {
		w.Console.Warnf(`disk %s is still in the server with its old data; have it taken out, or run "storagectl wipe --disk" there`, id)
	}
}

// Retire takes a Ceph disk out of Ceph, and then out of the layout.
func (w *DiskWork) Retire(ctx context.Context, id string) error {
	return w.withStorage(ctx, func(ctx context.Context, s storage) error {
		change, err := ask[planner.Change](ctx, w, "retire", "--disk="+id, "--dry-run")
		if err != nil {
			return err
		}
		r, err := w.report(ctx)
		if err != nil {
			return err
		}
		osds, err := w.osdsOf(ctx, s, r, id)
		if err == nil {
			err = s.ceph.CheckRoomWithout(ctx, w.Host.Node(), osds)
		}
		if err != nil {
			return fault.Wrap(err).Hintf("nothing was changed")
		}
		change.Steps, change.Warnings = append(osdSteps(osds), change.Steps...), nil // which only ask for these steps
		if agreed, err := w.agree(ctx, change); !agreed {
			return err
		}
		if err := w.empty(ctx, s, osds); err != nil {
			return err
		}
		// Rook's list goes first, or Rook would set the OSD up again.
		if err := w.follow(ctx, s, r, id); err != nil {
			return err
		}
		if err := w.purge(ctx, s, osds); err != nil {
			return err
		}
		if _, err := ask[planner.Change](ctx, w, "retire", "--disk="+id, "--yes"); err != nil {
			return fault.Wrap(err).Hintf(againHint)
		}
		w.remindOfLabel(r, id)
		return w.approve(ctx)
	})
}
