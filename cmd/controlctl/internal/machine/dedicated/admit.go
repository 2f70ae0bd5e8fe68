package dedicated

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// newServers returns the file's servers that need an approval, and those whose install an earlier run has begun.
func (s *Site) newServers() (unapproved, begun []int64) {
	r := s.proposed
	for _, number := range s.Cluster.Servers() {
		m, seen := *r.find(number), s.sight(number)
		underWay := m.Next.ID != "" && !slices.Contains(s.ForceRescue, number)
		switch {
		case underWay && r.owns(m, seen.facts) && seen.marker.Install == m.Next.ID:
			begun = append(begun, number)
		case m.installed():
		case underWay && (seen.install == m.Next.ID || seen.err != nil && s.rebooting(m)):
			begun = append(begun, number)
		default:
			unapproved = append(unapproved, number)
		}
	}
	return unapproved, begun
}

// Admit follows [Site.Plan]. It scans the servers that are not installed, from the rescue system where need be, and has
// their plans approved. It changes no disk unless the file asks for a wipe. The state folder must have its key.
func (s *Site) Admit(ctx context.Context) (err error) {
	if s.Fleet.Identity, err = remote.LoadIdentity(ctx, s.SSHKey, s.Fleet.State, false); err != nil {
		return err
	}
	unapproved, begun := s.newServers()
	r, tasks := s.proposed.clone(), map[int64]error{}
	for _, number := range begun {
		tasks[number] = nil
	}
	if len(unapproved) > 0 {
		review, failures, err := s.approve(ctx, unapproved, len(unapproved) == len(s.Cluster.Servers()))
		if err != nil {
			return err
		}
		for _, number := range unapproved {
			tasks[number], r.find(number).Next = failures[number], install{}
		}
		for _, h := range review.Hosts() {
			r.find(h.Server).Next = s.newInstall(h.Server).approving(h)
		}
	}
	s.mu.Lock()
	s.tasks, s.released, s.leaving = tasks, map[int64]bool{}, nil
	s.mu.Unlock()
	return s.edit(func(now *roster) {
		r.Generation = now.Generation
		*now = r
	})
}

func (s *Site) newInstall(server int64) install {
	group := diskplan.GroupOf(s.Cluster, server)
	return install{ID: strings.ToLower(rand.Text()[:12]), system: systemOf(group), Record: edits.Stamp(s.Cluster, group.Name)}
}

func (i install) approving(h *diskplan.Host) install {
	i.Approval, i.Plan = h.Approval(), h.Plan
	return i
}

// approve goes on without a server that gives no report, and stops at a plan that cannot be approved.
func (s *Site) approve(ctx context.Context, servers []int64, all bool) (*diskplan.Review, map[int64]error, error) {
	scan := Scan{Cluster: s.Cluster, Console: s.Console, Fleet: s.Fleet, ScanOptions: s.ScanOptions, Only: servers}
	// An install follows, so no saved report will do.
	scan.Rescan = servers
	s.mu.Lock()
	scan.Servers = maps.Clone(s.servers)
	s.mu.Unlock()
	reports, err := scan.Run(ctx)
	if err != nil {
		return nil, nil, err
	}
	review := diskplan.Build(s.Cluster, reports.Sources)
	if len(reports.Sources) == 0 && all {
		return nil, nil, reports.Err
	}
	if len(reports.Sources) == 0 {
		return review, reports.Failures, nil
	}
	s.Show(review)
	s.Console.Warn(review.Warnings())
	if err := review.Err(); err != nil {
		return nil, nil, fault.Wrap(errors.Join(reports.Err, err)).Hintf("no server was installed")
	}
	for _, number := range slices.Sorted(maps.Keys(reports.Failures)) {
		s.Console.Warnf("server %d is left out: %v", number, reports.Failures[number])
	}
	if !s.Yes {
		question := fmt.Sprintf("Approve, and install %s? That restarts them and erases the OS on their OS disks.",
			text.Count(len(reports.Sources), "server"))
		if err := s.Console.Confirm(ctx, question); err != nil {
			return nil, nil, err
		}
	}
	return review, reports.Failures, nil
}
