package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/planner"
)

// Span is an estimate in minutes.
type Span struct {
	Least int `json:"least"`
	Most  int `json:"most"`
}

// Window is the time for which one master is away.
type Window struct {
	Server  int64 `json:"server"`
	Members int   `json:"members"`
	From    Span  `json:"fromMinute"`
	Until   Span  `json:"untilMinute"`
}

func (s Span) plus(t Span) Span { return Span{s.Least + t.Least, s.Most + t.Most} }

func installTime(bareMetal bool) Span {
	if bareMetal {
		return Span{20, 40}
	}
	return Span{5, 10}
}

func (p *Plan) schedule(review *diskplan.Review) {
	data := map[int64]string{}
	for _, h := range review.Hosts() {
		data[h.Server] = describeData(h.Plan)
	}
	for _, s := range p.Steps {
		for i := range s.Machines {
			r, from := &s.Machines[i], p.Minutes
			g, takes := r.machine.Group, installTime(r.machine.BareMetal())
			if r.machine.BareMetal() {
				r.Data = cmp.Or(data[r.Server], "stays on its disks")
			}
			succeeded := r.Action != machine.Retire || s.replacesMaster
			if !succeeded {
				takes = Span{1, 5}
			}
			p.Minutes = from.plus(takes)
			r.Minutes = p.Minutes
			// etcd bears a loss from three members up. A master that is deleted first leaves one fewer.
			members := g.Replicas - 1 + g.MaxSurge
			if succeeded && g.IsControlPlane() && g.BareMetal() && members < 3 {
				window := Window{Server: r.Server, Members: members, From: from, Until: p.Minutes}
				p.EtcdWindows = append(p.EtcdWindows, window)
			}
		}
		p.Minutes = p.Minutes.plus(s.adding)
	}
}

func describeData(plan planner.Plan) string {
	var kept, created []string
	for _, d := range plan.Disks {
		for _, part := range d.Partitions {
			if part.Action == planner.Create {
				created = append(created, planner.RoleName(part.Role))
			} else {
				kept = append(kept, planner.RoleName(part.Role))
			}
		}
	}
	slices.Sort(kept)
	slices.Sort(created)
	var parts []string
	if len(kept) > 0 {
		parts = append(parts, "keeps "+strings.Join(slices.Compact(kept), " and "))
	}
	if len(created) > 0 {
		parts = append(parts, "creates "+strings.Join(slices.Compact(created), " and "))
	}
	return cmp.Or(strings.Join(parts, ", "), "has none")
}
