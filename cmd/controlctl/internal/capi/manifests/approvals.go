package manifests

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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
	in := Input{Cluster: c, Layout: layout, Agent: agent, Hosts: map[int64]Host{}, Approvals: approvalsOf(r)}
	for _, h := range r.Hosts() {
		in.Hosts[h.Server] = Host{
			Name: h.Source.Name, OSDisks: h.Plan.OSDisks, PoolOnNVMe: h.PoolOnNVMe(), IgnoreCheckDisk: h.IgnoreCheckDisk,
		}
	}
	return Render(in)
}

func approvalsOf(r *diskplan.Review) []report.Approval {
	var approvals []report.Approval
	for _, h := range r.Hosts() {
		approvals = append(approvals, h.Approval())
	}
	return approvals
}

// approvalFiles returns the keys of the Secret that hold approvals.
func approvalFiles(c *config.Cluster, approvals []report.Approval) (map[string]string, error) {
	if len(c.Servers()) == 0 {
		return map[string]string{}, nil
	}
	all := report.NewApprovals(approvals...)
	document, err := EncodeApprovals(all)
	if err != nil {
		return nil, err
	}
	files := map[string]string{ApprovalsKey: string(document)}
	for _, g := range c.Groups() {
		if !g.BareMetal() || c.ClusterAPI.Templates == config.Templates1 {
			continue
		}
		own, err := EncodeGroupApprovals(all, g.Servers)
		if err != nil {
			return nil, err
		}
		files[GroupApprovalsKey(g.Name)] = string(own)
	}
	return files, nil
}

// EncodeGroupApprovals returns the value of [GroupApprovalsKey] for a group of these servers. That of a large group
// is compressed, which [cloudinit.SharedStorageStep] undoes.
func EncodeGroupApprovals(all report.Approvals, servers []int64) ([]byte, error) {
	members := map[string]bool{}
	for _, server := range servers {
		members[fmt.Sprint(server)] = true
	}
	all.Hosts = slices.DeleteFunc(slices.Clone(all.Hosts), func(a report.Approval) bool { return !members[a.Name] })
	document, err := EncodeApprovals(all)
	if err != nil || len(document) <= largestPlainApprovals {
		return document, err
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err = zipper.Write(document)
	err = errors.Join(err, zipper.Close())
	return append(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), '\n'), err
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
	return fmt.Appendf(nil, "{\"apiVersion\":%q,\"kind\":%q,\"hosts\":[\n%s\n]}\n",
		approvals.APIVersion, approvals.Kind, strings.Join(lines, ",\n")), nil
}
