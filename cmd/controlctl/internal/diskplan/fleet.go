package diskplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent"
	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/planner"
)

// DiskStatus is one row in the table of a fleet's disks. That of a server which gave no report has no disk.
type DiskStatus struct {
	Server  int64         `json:"server"`
	ID      string        `json:"id,omitempty"`
	Serial  string        `json:"serial,omitempty"`
	Model   string        `json:"model,omitempty"`
	Roles   string        `json:"roles,omitempty"`
	Verdict smart.Verdict `json:"verdict"`
	// Finding is the worst one.
	Finding string `json:"finding,omitempty"`
	// Problem is set where the disk makes the cluster unhealthy.
	Problem string `json:"problem,omitempty"`
}

// Carved returns the plan of what is on a server's disks, without what a new plan would add.
func Carved(r report.Report) planner.Plan {
	_, plan := agent.CompareDisks(r.Inventory, planner.Policy{Exclude: r.Policy.Exclude})
	return plan
}

// Watched returns the health of a server's disks and of the recorded ones that have vanished, but for the excluded.
func Watched(c *config.Cluster, server int64, r report.Report) []smart.Health {
	record := Carved(r).Record
	return slices.DeleteFunc(r.HealthWithMissing(), func(h smart.Health) bool {
		return slices.ContainsFunc(c.Storage.Host(server).Exclude, h.Disk().Is) || record.Excludes(h.Disk())
	})
}

// DiskStatuses returns a server's rows.
func DiskStatuses(c *config.Cluster, server int64, r report.Report) []DiskStatus {
	gate, record := smart.Gate{Waivers: c.Storage.Host(server).Waive}, Carved(r).Record
	var rows []DiskStatus
	for _, h := range Watched(c, server, r) {
		row := DiskStatus{Server: server, ID: h.Disk().ID(), Serial: h.Serial, Model: h.Model, Verdict: h.Verdict}
		member, _ := record.MemberFor(h.Disk())
		row.Roles = recordedRoles(member)
		if marked := gate.Mark(h); len(marked.Findings) > 0 {
			row.Finding = marked.Findings[0].Message
			if marked.Findings[0].Waived {
				row.Finding += " (waived)"
			}
		}
		if reason := gate.Reason(h); reason != "" {
			row.Problem = fmt.Sprintf("%s: %s", h.Disk(), reason)
		}
		rows = append(rows, row)
	}
	return rows
}

func recordedRoles(m disks.Member) string {
	var d planner.Disk
	if m.OS {
		d.OSBytes = 1
	}
	for _, c := range m.Partitions {
		d.Partitions = append(d.Partitions, planner.Partition{Carved: c})
	}
	return Roles(d)
}

// Unreported returns the row of a server that could not be asked.
func Unreported(server int64, cause error) DiskStatus {
	first, _, _ := strings.Cut(cause.Error(), "\n")
	return DiskStatus{Server: server, Verdict: smart.Unknown, Finding: "no report", Problem: "no report: " + first}
}

// WorstFirst sorts the rows.
func WorstFirst(rows []DiskStatus) {
	badness := func(d DiskStatus) int {
		rank := slices.Index(smart.Verdicts(), d.Verdict)
		if d.Problem != "" {
			rank += len(smart.Verdicts())
		}
		return rank
	}
	slices.SortFunc(rows, func(a, b DiskStatus) int {
		return cmp.Or(badness(b)-badness(a), cmp.Compare(a.Server, b.Server), cmp.Compare(a.ID, b.ID))
	})
}
