package manifests

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

// Approved returns the manifests of a cluster whose every server can be approved, and else the review's error.
func Approved(c *config.Cluster, r *diskplan.Review, layout *placement.Layout, agent cloudinit.Agent) ([]byte, error) {
	if err := r.Complete(); err != nil {
		return nil, err
	}
	in := Input{Cluster: c, Layout: layout, Agent: agent, Hosts: map[int64]Host{}}
	var approvals []report.Approval
	for _, h := range r.Hosts() {
		in.Hosts[h.Server] = Host{Name: h.Source.Name, OSDisks: h.Plan.OSDisks, PoolOnNVMe: h.PoolOnNVMe(), IgnoreCheckDisk: h.IgnoreCheckDisk}
		approvals = append(approvals, h.Approval())
	}
	var err error
	if in.Approvals, err = EncodeApprovals(report.NewApprovals(approvals...)); err != nil {
		return nil, err
	}
	return Render(in)
}

// EncodeApprovals returns the value of [ApprovalsKey]. Each host has one line, so that a diff shows which changed.
func EncodeApprovals(approvals report.Approvals) ([]byte, error) {
	var lines []string
	for _, a := range approvals.Hosts {
		line, err := json.Marshal(a)
		if err != nil {
			return nil, err
		}
		lines = append(lines, JinjaSafe(string(line)))
	}
	return fmt.Appendf(nil, "{\"apiVersion\":%q,\"kind\":%q,\"hosts\":[\n%s\n]}\n", approvals.APIVersion, approvals.Kind, strings.Join(lines, ",\n")), nil
}
