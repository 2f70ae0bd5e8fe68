package dedicated

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// listed returns the installed member behind a node that the file still has, since an install goes by the file.
func (s *Site) listed(node machine.Node) (member, error) {
	if !slices.Contains(s.Cluster.Servers(), node.Server) {
		return member{}, fault.Refusef("server %d is not in the cluster file", node.Server).Hintf("put it back, or remove the node")
	}
	m, err := s.member(node.Server)
	if err == nil && !m.installed() {
		err = fault.Refusef("server %d is not installed", node.Server).Hintf("bootstrap installs it, once you have approved its plan")
	}
	return m, err
}

// checkUnseen is for a server that is to be reset although we cannot log in to it.
func (s *Site) checkUnseen(m member, loginErr error) error {
	if !s.named(m.Server) {
		return fault.Refusef("server %d is no longer called %s in Robot, and its owner cannot be checked over SSH: %w",
			m.Server, s.name(m.Server), loginErr).
			Hintf("if it is still this cluster's, give it that name back")
	}
	if len(s.Fleet.Agents) == 0 {
		return errNoAgent()
	}
	return nil
}

// CheckReimage says which data a re-image keeps, and refuses where any would be lost. It changes nothing on the
// server's disks. For a server that is down it goes by the last approval; [Site.Reimage] checks again in any case.
func (s *Site) CheckReimage(ctx context.Context, node machine.Node) (keeps string, err error) {
	m, err := s.listed(node)
	if err != nil {
		return "", err
	}
	host, f, err := s.visit(ctx, m.Server)
	if mayBeBooting(err) {
		if err := s.checkUnseen(m, err); err != nil {
			return "", err
		}
		if wanted := systemOf(diskplan.GroupOf(s.Cluster, m.Server)); wanted.OSSize > m.OS.OSSize {
			return "", fault.Refusef("server %d: a larger OS would overwrite the data partitions after it", m.Server).
				Hintf("keep storage.osSize at %s", m.OS.OSSize)
		}
		return describeData(m.current().Plan, true) + ", as far as the rescue system still finds them", nil
	}
	if err != nil {
		return "", err
	}
	defer host.Close()
	if err := errors.Join(s.checkOurs(m, f), s.checkLetsUsIn(f.client)); err != nil {
		return "", err
	}
	judged, err := s.judge(ctx, host, false)
	if err != nil {
		return "", err
	}
	if _, err := s.image(member{Server: m.Server, Next: s.newInstall(m.Server)}, host.machine); err != nil {
		return "", err
	}
	return describeData(judged.Plan, false), nil
}

// checkOurs refuses a server that has become another cluster's node.
func (s *Site) checkOurs(m member, f facts) error {
	if s.snapshot().owns(m, f) || f.marker.ID == "" && !f.kubelet {
		return nil
	}
	return fault.Refusef("server %d now runs a node that is not this cluster's", m.Server).Hintf("take it out of the file")
}

// describeData lists what a plan keeps, and with carved also what it has created by now.
func describeData(plan planner.Plan, carved bool) string {
	var parts []string
	for _, d := range plan.Disks {
		for _, p := range d.Partitions {
			if carved || p.Action != planner.Create {
				parts = append(parts, fmt.Sprintf("%s (%s) on %s", planner.RoleName(p.Role), disks.FormatSize(p.SizeBytes), d.ID))
			}
		}
	}
	if len(parts) == 0 {
		return "nothing"
	}
	return strings.Join(parts, ", ")
}

// Reimage installs the file's OS on a node's server, which keeps its name, its address and its data. A later call
// finishes one that was interrupted. Afterwards the server is ready to join.
func (s *Site) Reimage(ctx context.Context, node machine.Node, status func(string)) error {
	m, err := s.listed(node)
	if err != nil {
		return err
	}
	defer s.expire()
	host, f, err := s.visit(ctx, m.Server)
	if err == nil {
		host.Close()
		err = s.checkOurs(m, f)
	} else {
		err = s.checkUnseen(m, err)
	}
	if err != nil {
		return err
	}
	if next := s.newInstall(m.Server); m.Next.ID == "" || m.Next.system != next.system {
		err := s.editMember(m.Server, func(m *member) {
			if m.Next.ID != "" && m.Next.ID == f.marker.Install { // what it runs must stay known as ours
				m.OS = m.Next
			}
			m.Next = next
		})
		if err := errors.Join(err, s.spread(ctx)); err != nil {
			return err
		}
	}
	if err := s.bringUp(ctx, m.Server, true, status); err != nil {
		return err
	}
	return s.spread(ctx)
}

// Stale reports whether the file asks for another OS than the node has, and whether the local agent differs from
// the node's. The agent counts as current on a server that is down, and where there is no local one.
func (s *Site) Stale(ctx context.Context, node machine.Node) (reimage, agent bool, err error) {
	m, err := s.member(node.Server)
	if err != nil || !m.installed() || !slices.Contains(s.Cluster.Servers(), m.Server) {
		return false, false, err
	}
	reimage = m.Next.ID != "" || m.OS.system != systemOf(diskplan.GroupOf(s.Cluster, m.Server))
	if node.State != machine.Running || len(s.Fleet.Agents) == 0 {
		return reimage, false, nil
	}
	host, f, err := s.enter(ctx, m.Server, agentPath)
	if err != nil {
		return reimage, false, err
	}
	defer host.Close()
	local, err := s.Fleet.Agents.forMachine(host.machine)
	return reimage, err == nil && local.SHA256 != f.sums[agentPath], err
}

// UpdateAgent replaces the node's agent with the local one, and restarts its mover.
func (s *Site) UpdateAgent(ctx context.Context, node machine.Node) error {
	host, _, err := s.enter(ctx, node.Server)
	if err != nil {
		return err
	}
	defer host.Close()
	_, path, err := s.Fleet.upload(ctx, host)
	if err == nil {
		_, err = host.step(ctx, nil, "agent", path)
	}
	return err
}

// RunAgent runs the node's own storagectl. Its exit code is in the output, not the error.
func (s *Site) RunAgent(ctx context.Context, node machine.Node, args ...string) (remote.Output, error) {
	host, _, err := s.enter(ctx, node.Server)
	if err != nil {
		return remote.Output{}, err
	}
	defer host.Close()
	return host.Run(ctx, agentPath+" "+text.ShellJoin(args), nil)
}

// Approve takes a fresh report, and stores its plan as the node's approval, on the server and in the roster.
func (s *Site) Approve(ctx context.Context, node machine.Node) error {
	if _, err := s.listed(node); err != nil {
		return err
	}
	host, _, err := s.enter(ctx, node.Server)
	if err != nil {
		return err
	}
	defer host.Close()
	judged, err := s.judge(ctx, host, true)
	if err != nil {
		return err
	}
	approvals := encode(report.NewApprovals(judged.Approval()))
	if _, err := host.step(ctx, bytes.NewReader(approvals), "put", cloudinit.ApprovalsPath); err != nil {
		return err
	}
	if err := s.editMember(node.Server, func(m *member) { m.OS = m.OS.approving(judged) }); err != nil {
		return err
	}
	return s.spread(ctx)
}
