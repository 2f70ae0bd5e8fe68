package diskplan

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

func (h *Host) healthOf(d disks.Disk) (smart.Health, bool) {
	i := slices.IndexFunc(h.Source.Health, func(health smart.Health) bool { return health.Name == d.Name })
	if i < 0 {
		return smart.Health{}, false
	}
	return h.Source.Health[i], true
}

// gatedMachine marks the disks that the node will find failing: by the file's waivers, not the agent's flags.
func (h *Host) gatedMachine() disks.Machine {
	m := h.Source.Inventory
	m.Disks = slices.Clone(m.Disks)
	onNode := smart.Gate{Waivers: h.gate.Waivers}
	for i, d := range m.Disks {
		if health, known := h.healthOf(d); known {
			m.Disks[i].Failing = onNode.Reason(health)
		}
	}
	return m
}

func (h *Host) checkHealth() {
	unread := false
	for _, d := range h.Source.Inventory.Disks {
		if h.excluded(d) {
			continue
		}
		health, known := h.healthOf(d)
		unread = unread || !known
		if known {
			h.Health = append(h.Health, h.gate.Mark(health))
		}
		switch blocking := h.gate.Blocking(health); {
		case !h.isOS(d) && !h.createsOn(d): // health never keeps data from coming back
		case len(blocking) > 0:
			h.stopInstall(fault.Refusef("%s is not healthy enough for a %s: %s", d, h.gate.Role, h.gate.Reason(health)).
				Hintf(`have it swapped ("storagectl preflight --ticket" writes the request), or exclude it, `+
					`or accept it with %q in storage.hosts[].waive`,
					health.WaiverFor(blocking[0]).String()))
		case !known && d.Failing != "":
			h.stopInstall(fault.Refusef("%s is not healthy: %s", d, d.Failing).Hintf("have it swapped, or exclude it"))
		case health.Virtual && health.Verdict == smart.Unknown: // there is no finding to pass
		case h.byCAPH() && h.isOS(d) && health.CAPHRejects:
			h.IgnoreCheckDisk = true
			h.Warnings = append(h.Warnings, fmt.Sprintf("CAPH's disk check would reject %s for findings that are harmless "+
				"or waived, so the host gets ignore-check-disk", d))
		}
	}
	// The annotation covers every OS disk, so it must not let a failing one through with the other.
	h.IgnoreCheckDisk = h.IgnoreCheckDisk && !slices.ContainsFunc(h.Health, func(health smart.Health) bool {
		return h.isOS(health.Disk()) && len(h.gate.Blocking(health)) > 0
	})
	if unread {
		h.Warnings = append(h.Warnings, "the health of the disks is not known here; the node checks it at first boot")
		return
	}
	h.Warnings = append(h.Warnings, h.gate.Remarks(h.Source.Health)...)
}

func (h *Host) createsOn(d disks.Disk) bool {
	return slices.ContainsFunc(h.Plan.Disks, func(planned planner.Disk) bool {
		return planned.Name == d.Name && slices.ContainsFunc(planned.Partitions, func(p planner.Partition) bool {
			return p.Action == planner.Create
		})
	})
}
