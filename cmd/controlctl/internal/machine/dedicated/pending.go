package dedicated

import (
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// pendingDisks checks storage.hosts against the plans of the servers that are installed.
func (s *Site) pendingDisks(r roster) (pending []edits.Pending) {
	for _, m := range r.Members {
		if !m.installed() || !slices.Contains(s.Cluster.Servers(), m.Server) {
			continue
		}
		add := func(reason, id string) {
			pending = append(pending, edits.Pending{
				Key: "storage.hosts", Reason: fmt.Sprintf("server %d: "+reason, m.Server, id),
			})
		}
		file, plan := s.Cluster.Storage.Host(m.Server), m.OS.Plan
		for _, id := range file.OSDisks {
			if planned(plan, id).OSBytes == 0 {
				add(`its OS is not on disk %s; "controlctl node replace" installs it again`, id)
			}
		}
		for _, id := range file.Exclude {
			if d := planned(plan, id); d.OSBytes > 0 || len(d.Partitions) > 0 {
				add(`disk %s is excluded, but in use; "controlctl host retire-disk" retires it`, id)
			}
		}
		for _, id := range m.OS.excluded() {
			listed := slices.ContainsFunc(file.Exclude, func(other string) bool { return disks.SameID(id, other) })
			if !listed && planned(plan, id).ID == "" {
				add(`disk %s is no longer excluded; "controlctl host add-disk" gives it to Ceph`, id)
			}
		}
	}
	return pending
}

func (i install) excluded() []string {
	if i.Approval.Policy == nil {
		return nil
	}
	return i.Approval.Policy.Exclude
}

// planned returns the zero value for a disk that the plan does not have.
func planned(plan planner.Plan, id string) planner.Disk {
	for _, d := range plan.Disks {
		if disks.SameID(id, d.ID) || disks.SameID(id, d.WWN) || disks.SameID(id, d.Serial) {
			return d
		}
	}
	return planner.Disk{}
}
