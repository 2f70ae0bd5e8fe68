package dedicated

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
)

// Removal implements [machine.Provider]. A node's step takes that server out of the cluster. It never cancels the
// server, and leaves its data unless [Site.EraseDisks] is set.
func (s *Site) Removal(ctx context.Context, id string) (plan machine.Plan, err error) {
	r, err := s.load(ctx, id)
	if err == nil && r.live() && r.UsesCloud && s.Cloud == nil {
		err = errCloudDropped(r.Cluster)
	}
	plan = machine.Plan{nil}
	if err == nil && s.Cloud != nil {
		plan, err = s.Cloud.Removal(ctx, id)
	}
	if err != nil || r.Generation == 0 {
		return plan, err
	}
	v, err := s.findVSwitch(ctx)
	if err == nil {
		err = checkSameVSwitch(r, v)
	}
	if err != nil {
		return nil, err
	}
	for _, m := range r.Members {
		step := s.nodeStep(m.Server, machine.Delete)
		step.Node, step.IsMachine, step.Refusal = step.Name, true, s.checkRelease(m)
		step.Do = func(ctx context.Context, status func(string)) error { return s.release(ctx, id, m, status) }
		plan[0] = append(plan[0], step)
	}
	if v.ID == 0 {
		return plan, nil
	}
	step := s.vSwitchStep(machine.Keep)
	if v.Name == robot.VSwitchName(r.Cluster) {
		step.Action, step.Do = machine.Delete, s.cancelVSwitch
	}
	return append(plan, machine.Stage{step}), nil
}

func (s *Site) findVSwitch(ctx context.Context) (robot.VSwitch, error) {
	c := s.Cluster
	return s.Fleet.Robot.FindVSwitch(ctx, c.Name, c.Network.VSwitch.VLAN, append(c.Servers(), s.snapshot().servers()...))
}

func (s *Site) cancelVSwitch(ctx context.Context, _ func(string)) error {
	v, err := s.findVSwitch(ctx)
	switch {
	case err != nil:
		return err
	case v.ID == 0:
		return machine.ErrAbsent
	case len(v.Servers) > 0:
		return fault.Failf("server %d is attached to it, and does not belong to this cluster", v.Servers[0].Number).
			Hintf("take it off in Robot")
	}
	return s.Fleet.Robot.LeaveVSwitch(ctx, s.Cluster.Name, v, nil)
}

// checkRelease refuses where a node would go on running with the cluster's credentials, unknown to the cluster.
func (s *Site) checkRelease(m member) error {
	seen := s.sight(m.Server)
	if !s.named(m.Server) || !errors.Is(seen.err, remote.ErrLoginFailed) && !errors.Is(seen.err, errHostKey) {
		return nil
	}
	return fault.Refusef("node %s: cannot be stopped: %w", s.name(m.Server), seen.err).
		Hintf("pass one of its keys with --ssh-key; if it is no longer this cluster's, rename it in Robot")
}

// release leaves the marker and the roster for last, since a later run finds the cluster by them.
func (s *Site) release(ctx context.Context, id string, m member, status func(string)) error {
	defer s.expire()
	if m.master() && s.Cloud != nil {
		if err := s.Cloud.RemoveMaster(ctx, id, m.Address); err != nil {
			return err
		}
	}
	if m.current().ID != "" {
		if err := s.releaseServer(ctx, m, status); err != nil {
			return err
		}
	}
	err := s.edit(func(r *roster) {
		r.Members = slices.DeleteFunc(r.Members, func(other member) bool { return other.Server == m.Server })
	})
	if err != nil {
		return err
	}
	// The others may be leaving too. Those that stay and miss this get it from the next bootstrap.
	if err := s.alignAll(ctx, false); err != nil {
		status(err.Error())
	}
	return s.Fleet.State.Remove(rebootFile(m.Server))
}

func (s *Site) releaseServer(ctx context.Context, m member, status func(string)) error {
	host, f, loginErr := s.visit(ctx, m.Server)
	if loginErr == nil {
		defer host.Close()
	}
	ours := s.snapshot().owns(m, f)
	if s.EraseDisks && (ours || m.installed()) {
		if err := s.erase(ctx, m, host, f, loginErr, status); err != nil {
			return err
		}
	}
	if !m.OwnVLAN {
		status("leaving the vSwitch")
		if err := s.leaveVSwitch(ctx, m.Server); err != nil {
			return err
		}
	}
	// Align must neither write to the server from here on, nor name it again.
	s.spreading.Lock()
	s.mu.Lock()
	s.released[m.Server] = true
	s.mu.Unlock()
	s.spreading.Unlock()
	if s.named(m.Server) {
		if err := s.rename(ctx, m.Server, ""); err != nil {
			return err
		}
	}
	switch {
	case s.EraseDisks:
	case ours:
		status("stopping Kubernetes")
		_, err := host.step(ctx, nil, "release")
		return err
	case m.installed() && (loginErr != nil || f.rescue):
		s.Console.Warnf("server %d is not running its OS, so its disks still hold the cluster's credentials", m.Server)
	}
	return nil
}

// leaveVSwitch takes along the servers that have come to wait meanwhile, since Robot takes one change at a time.
func (s *Site) leaveVSwitch(ctx context.Context, server int64) error {
	s.mu.Lock()
	s.leaving = append(s.leaving, server)
	s.mu.Unlock()
	s.switching.Lock()
	defer s.switching.Unlock()
	v, err := s.findVSwitch(ctx)
	if err != nil || v.ID == 0 {
		return err
	}
	s.mu.Lock()
	servers := slices.Clone(s.leaving)
	s.mu.Unlock()
	// Without the cluster's name the vSwitch stays, as the Cloud network may be joined to it.
	return s.Fleet.Robot.LeaveVSwitch(ctx, "", v, servers)
}

// erase wipes the disks of the approved plan from the rescue system, and so none that was excluded.
func (s *Site) erase(ctx context.Context, m member, host *Host, f facts, loginErr error, status func(string)) error {
	if err := s.checkOurs(m, f); err != nil {
		return err
	}
	if loginErr != nil {
		if err := s.checkUnseen(m, loginErr); err != nil {
			return err
		}
	}
	rescue, err := s.toRescue(ctx, m.Server, host, loginErr, status)
	if err != nil {
		return err
	}
	defer rescue.Close()
	approved := m.current()
	r, err := s.Fleet.Report(ctx, rescue, *approved.Approval.Policy)
	if err != nil {
		return err
	}
	for _, d := range r.Inventory.Disks {
		if !slices.ContainsFunc(approved.Approval.DiskIDs, d.Is) {
			continue
		}
		if d.Record != nil && d.Record.Cluster != s.Cluster.Name {
			return fault.Refusef("%s: not erased: it now holds the layout of the cluster %q", d, d.Record.Cluster).
				Hintf("run destroy without --erase-disks")
		}
		status(fmt.Sprint("erasing ", d))
		if err := s.Fleet.wipe(ctx, rescue, d, *approved.Approval.Policy); err != nil {
			return err
		}
	}
	return s.Fleet.Forget(m.Server)
}
