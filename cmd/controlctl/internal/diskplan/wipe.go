package diskplan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// Wipe is what wipeDisks would do to a host.
type Wipe struct {
	// Ours marks a host with a record of this cluster, which is never wiped.
	Ours bool
	// Disks hold something, and are not excluded.
	Disks []disks.Disk
	// Guard says why the host must also be named with --wipe-host, or is empty.
	Guard string
}

// Wipe returns what wipeDisks would do, going by the disks alone.
func (h *Host) Wipe() Wipe {
	var w Wipe
	if h.HasData() || slices.ContainsFunc(h.Plan.Disks, func(d planner.Disk) bool { return len(d.Damaged) > 0 }) {
		w.Guard = "it holds kubeaid-storagectl's layout, which is normally kept"
	}
	for _, d := range h.Source.Inventory.Disks {
		switch {
		case d.Record != nil && strings.EqualFold(d.Record.Cluster, h.policy.Cluster):
			return Wipe{Ours: true}
		case d.Record != nil && d.Record.Cluster == "":
			w.Guard = "it holds a layout record that names no cluster"
		case d.Record == nil && d.RecordState != "":
			w.Guard = "it holds a layout record that cannot be read"
		case d.Unreadable != "" && w.Guard == "" && !h.excluded(d):
			w.Guard = fmt.Sprintf("%s cannot be read, and may hold this cluster's record", d)
		}
		if d.Unreadable == "" && !h.excluded(d) && Contents(d) != "" {
			w.Disks = append(w.Disks, d)
		}
	}
	return w
}

// Contents says in a line what a disk holds, and is empty for a blank one.
func Contents(d disks.Disk) string {
	var found []string
	if d.Record != nil {
		found = append(found, fmt.Sprintf("the layout of cluster %q", d.Record.Cluster))
	} else if d.RecordState != "" || d.Table == disks.BrokenTable {
		found = append(found, "a layout that cannot be read")
	}
	signatures := slices.Concat(d.Signatures, d.Remnants)
	if len(d.Partitions) > 0 {
		found = append(found, text.Count(len(d.Partitions), "partition"))
	}
	for _, p := range d.Partitions {
		signatures = append(signatures, p.Signatures...)
	}
	for _, s := range signatures {
		if !slices.Contains(found, s.String()) {
			found = append(found, s.String())
		}
	}
	return strings.Join(found, ", ")
}
