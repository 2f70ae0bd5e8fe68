package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/workload"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// Status is how a cluster is now.
type Status struct {
	Name    string        `json:"name"`
	Healthy bool          `json:"healthy"`
	Groups  []GroupStatus `json:"groups"`
	// Hosts has the Robot servers in the file's order, then the machines that have none.
	Hosts []HostStatus `json:"hosts"`
	// Disks are those of the installed servers, worst first.
	Disks []diskplan.DiskStatus `json:"disks,omitempty"`
	// Kubernetes is what the cluster's own API says.
	Kubernetes workload.Status `json:"kubernetes"`
}

// GroupStatus is a control plane or a deployment.
type GroupStatus struct {
	Name       string `json:"name"`
	Kubernetes string `json:"kubernetes"`
	Replicas   int    `json:"replicas"`
	// Current counts the machines that are healthy and up to date.
	Current int `json:"current"`
}

// HostStatus is a Robot server, or a machine without one.
type HostStatus struct {
	Server  int64  `json:"server,omitempty"`
	Group   string `json:"group"`
	Machine string `json:"machine,omitempty"`
	Node    string `json:"node,omitempty"`
	Phase   string `json:"phase"`
	// Since is when the phase began.
	Since time.Time `json:"since,omitzero"`
	// Health is that of the worst disk. It and Layout are empty for a cloud machine.
	Health smart.Verdict `json:"diskHealth,omitempty"`
	Layout Layout        `json:"layout,omitempty"`
	// Problems make the cluster unhealthy, and Remarks do not.
	Problems []string `json:"problems"`
	Remarks  []string `json:"remarks"`
}

// Layout is how a host's partitions compare with its approval.
type Layout string

// The outcomes of that comparison.
const (
	AsApproved    Layout = "approved"
	Differs       Layout = "differs"
	NotCarved     Layout = "not-carved"
	NotRestored   Layout = "not-restored" // the data is there, and its entries are not
	NotApproved   Layout = "no-approval"
	UnknownLayout Layout = "unknown"
)

const running = "running"

// Name is what a message calls it.
func (h HostStatus) Name() string {
	if h.Server == 0 {
		return h.Machine
	}
	return fmt.Sprint("server ", h.Server)
}

// Err returns a refusal unless the cluster is healthy.
func (s Status) Err() error {
	if s.Healthy {
		return nil
	}
	return fault.Refusef("the cluster %s is not healthy", s.Name).Hintf(`"controlctl doctor" looks for the cause`)
}

// Status asks each installed host for a report, and sets that beside Cluster API's view and the cluster's own.
func (c *Cluster) Status(ctx context.Context, set *addons.Set, progress machine.Progress) (Status, error) {
	s := Status{Name: c.file.Name, Healthy: true, Groups: []GroupStatus{}, Hosts: []HostStatus{}}
	if len(c.file.Servers()) > 0 {
		_, approvals, err := c.approvals(ctx)
		if err != nil {
			return s, err
		}
		scans, err := c.scanAll(ctx, c.installed(), progress)
		if err != nil {
			return s, err
		}
		for _, server := range c.file.Servers() {
			s.Hosts = append(s.Hosts, c.hostStatus(server, scans, approvals))
			if scanned, asked := scans[server]; scanned.err != nil {
				s.Disks = append(s.Disks, diskplan.Unreported(server, scanned.err))
			} else if asked {
				s.Disks = append(s.Disks, diskplan.DiskStatuses(c.file, server, scanned.Report)...)
			}
		}
		diskplan.WorstFirst(s.Disks)
	}
	for _, g := range c.own.Groups {
		s.Groups = append(s.Groups, GroupStatus{Name: g.Name, Kubernetes: g.Kubernetes, Replicas: g.Replicas, Current: g.Current()})
		s.Healthy = s.Healthy && g.Settled()
		for _, m := range g.Machines {
			if m.Host == nil || diskplan.GroupOf(c.file, m.Host.ServerID).Name == "" {
				s.Hosts = append(s.Hosts, machineRow(m))
			}
		}
	}
	s.Kubernetes = workload.ReadStatus(ctx, c.client, c.file, set)
	unwell := func(h HostStatus) bool { return h.Phase != running || len(h.Problems) > 0 }
	s.Healthy = s.Healthy && s.Kubernetes.Healthy() && !slices.ContainsFunc(s.Hosts, unwell)
	return s, nil
}

// machineRow gives CAPH's phase while that is at work on the host, and else the machine's.
func machineRow(m *objects.Machine) HostStatus {
	row := HostStatus{
		Machine: m.Name, Node: m.Node, Phase: cmp.Or(strings.ToLower(m.Phase), "pending"), Since: m.Since,
		Problems: []string{}, Remarks: []string{},
	}
	if m.Group != nil {
		row.Group = m.Group.Name
	}
	switch h := m.Host; {
	case h != nil && h.State != objects.Provisioned:
		row.Phase, row.Since = cmp.Or(h.State, "claimed"), h.Since
	case h == nil && m.BareMetal() && !m.Joined() && !m.Deleting():
		row.Phase = "waiting-for-host"
	case m.Joined() && !m.Deleting() && !m.Healthy():
		row.Phase = "unhealthy"
	}
	if m.Host != nil {
		row.Server = m.Host.ServerID
	}
	return row
}

func (c *Cluster) hostStatus(server int64, scans map[int64]scan, approvals report.Approvals) HostStatus {
	row := HostStatus{Server: server, Phase: "not-registered", Problems: []string{}, Remarks: []string{}}
	if h := c.live.Host(server); h != nil {
		row.Phase, row.Since = cmp.Or(h.State, "available"), h.Since
		if h.Machine != nil {
			row = machineRow(h.Machine)
		}
		if h.Blocked() {
			row.Phase = "permanent-error"
		}
		if first, _, _ := strings.Cut(h.ErrorMessage, "\n"); first != "" {
			row.Problems = append(row.Problems, "CAPH says: "+first)
		}
	}
	row.Group, row.Health, row.Layout = diskplan.GroupOf(c.file, server).Name, smart.Unknown, UnknownLayout
	switch s, asked := scans[server]; {
	case s.err != nil:
		parts := append([]string{"no report: " + s.err.Error()}, fault.HintsOf(s.err)...)
		row.Problems = append(row.Problems, strings.Join(parts, "; "))
	case asked:
		row.judgeHealth(diskplan.Watched(c.file, server, s.Report), c.file.Storage.Host(server).Waive)
		row.Layout = NotApproved
		if i := approvalIndex(approvals, server); i >= 0 {
			row.judgeLayout(s.Report, approvals.Hosts[i])
		}
		if row.Layout != AsApproved {
			row.Problems = append(row.Problems, fmt.Sprintf(`its layout is not the approved one (%s); "storagectl plan show" on the `+
				`server says how, and after a disk swap "controlctl host rescan %d" approves the new one`, row.Layout, server))
		}
	}
	return row
}

func (h *HostStatus) judgeHealth(watched []smart.Health, waivers []smart.Waiver) {
	gate, order := smart.Gate{Waivers: waivers}, []smart.Verdict{smart.OK, smart.Warn, smart.Unknown, smart.Fail}
	if len(watched) > 0 {
		h.Health = smart.OK
	}
	unread := 0
	for _, health := range watched {
		h.Health = order[max(slices.Index(order, h.Health), slices.Index(order, health.Verdict))]
		switch reason := gate.Reason(health); {
		case reason != "":
			h.Problems = append(h.Problems, fmt.Sprintf("%s: %s", health.Disk(), reason))
		case health.Virtual && health.Verdict == smart.Unknown:
			unread++
		case health.Verdict != smart.OK && len(health.Findings) > 0:
			h.Remarks = append(h.Remarks, fmt.Sprintf("%s: %s", health.Disk(), health.Findings[0].Message))
		}
	}
	if unread > 0 {
		h.Remarks = append(h.Remarks, text.Count(unread, "virtual disk")+" without health data")
	}
}

// judgeLayout compares what is carved, and leaves out what a new plan would add.
func (h *HostStatus) judgeLayout(r report.Report, approved report.Approval) {
	policy := planner.DefaultPolicy()
	if approved.Policy != nil {
		policy = *approved.Policy
	}
	whole := planner.Build(r.Inventory, policy)
	policy.RestoreOnly = true
	switch plan := planner.Build(r.Inventory, policy); {
	case plan.Has(planner.Restore):
		h.Layout = NotRestored
	case plan.Digest == approved.Digest:
		h.Layout = AsApproved
	case !plan.Has(planner.Keep):
		h.Layout = NotCarved
	case whole.Digest == approved.Digest:
		h.Layout, h.Remarks = AsApproved, append(h.Remarks, uncarvedRemark(h.Server))
	default:
		h.Layout = Differs
	}
}

func uncarvedRemark(server int64) string {
	return fmt.Sprintf(`its approval has partitions that only its next install would create; `+
		`"controlctl host add-disk %d" gives a blank disk to Ceph now`, server)
}
