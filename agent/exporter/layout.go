package exporter

import (
	"slices"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// layout is how the disks compare with their record.
type layout struct {
	members map[identity]member
	hasPool bool
}

type member struct {
	missing bool
	drift   int
}

// compare does what "verify" does, on the contents that were last read.
func (e *Exporter) compare() *layout {
	if e.layout != nil {
		return e.layout
	}
	var m disks.Machine
	var unread []disks.Disk // present, but asleep or still being read: they do not count as missing
	for _, d := range e.disks {
		switch {
		case d.gone:
		case d.contents == nil:
			unread = append(unread, d.Disk)
		default:
			seen := *d.contents
			seen.Name = d.Name
			m.Disks = append(m.Disks, seen)
		}
	}
	v, plan := agent.CompareDisks(m, planner.Policy{})
	e.layout = &layout{members: map[identity]member{}}
	if plan.Record == nil {
		return e.layout
	}
	e.layout.hasPool = plan.Record.PoolGUID != ""
	for _, recorded := range plan.Record.Members {
		var state member
		for _, difference := range v.Differences {
			switch {
			case !recorded.Is(difference.Disk) || slices.ContainsFunc(unread, recorded.Matches):
			case difference.Code == agent.DiskMissing:
				state.missing = true
			default:
				state.drift++
			}
		}
		e.layout.members[identify(recorded.ID(), recorded.Serial)] = state
	}
	return e.layout
}
