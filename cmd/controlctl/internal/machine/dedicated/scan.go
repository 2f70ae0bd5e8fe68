package dedicated

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/robot"
	"github.com/storagectl/storagectl/internal/text"
)

// Scan takes a report of each of a cluster's dedicated servers, from the rescue system where need be.
type Scan struct {
	Cluster *config.Cluster
	Console machine.Console
	Fleet   *Fleet
	// Servers are Robot's entries. They are nil offline.
	Servers map[int64]robot.Server
	ScanOptions
	// Only, unless it is nil, narrows the scan to these servers.
	Only []int64
	// Registered is what a management cluster knows of the servers, and nil where none was asked.
	Registered map[int64]*diskplan.Registration
	// ReadRegistered asks the management cluster again. It is nil where the cluster has none.
	ReadRegistered func(context.Context) (map[int64]*diskplan.Registration, error)
}

// ScanOptions are the flags that say what a scan may do.
type ScanOptions struct {
	Yes                           bool
	ForceRescue, Rescan, WipeHost []int64
}

// Reports is what a scan found.
type Reports struct {
	Sources map[int64]diskplan.Source
	// Err names the servers that gave no report.
	Err error
	// Failures has the same by server.
	Failures map[int64]error
}

// Run scans the servers, and wipes those that the file and the operator say.
func (s *Scan) Run(ctx context.Context) (Reports, error) {
	hosts, err := s.recall()
	if err != nil {
		return Reports{}, err
	}
	defer hosts.close()
	err = s.scan(ctx, hosts)
	if err == nil {
		err = s.wipe(ctx, hosts)
	}
	if err != nil {
		return Reports{}, errors.Join(hosts.err(), err)
	}
	failures := map[int64]error{}
	for _, h := range hosts {
		if h.err != nil {
			failures[h.Number] = h.err
		}
	}
	return Reports{Sources: hosts.sources(), Err: hosts.err(), Failures: failures}, nil
}

// recall starts from the saved reports. A server whose report can be approved as it is, is not contacted.
func (s *Scan) recall() (targets, error) {
	approved, err := diskplan.LastApproved(s.Fleet.State, s.Cluster.Name)
	if err != nil {
		return nil, err
	}
	var hosts targets
	for _, number := range s.Cluster.Servers() {
		if s.Only != nil && !slices.Contains(s.Only, number) {
			continue
		}
		h := &target{Server: s.Servers[number], approach: askHost, registered: s.Registered[number]}
		h.Number = number
		hosts = append(hosts, h)
		saved, found, err := diskplan.Folders{Saved: s.Fleet.State.Path(ReportsFolder)}.Find(number)
		if err != nil {
			s.Console.Warnf("%s: its saved report is ignored: %v", h.label(), err)
		}
		// Registering a server has CAPH install it, and anyone may have used it since the report.
		registering := s.Registered != nil && h.registered == nil
		if found && !slices.Contains(s.Rescan, number) && !registering {
			saved.Approved = approved[number]
			h.know(saved)
		}
	}
	for _, judged := range diskplan.Build(s.Cluster, hosts.sources()).Hosts() {
		// The agent looks for old data only where the plan of the day puts a partition.
		samePlan := judged.Plan.Digest == judged.Source.Plan.Digest
		if samePlan && judged.Err() == nil && !s.wantsWipe(judged) {
			hosts[slices.IndexFunc(hosts, func(h *target) bool { return h.Number == judged.Server })].approach = useSaved
		}
	}
	return hosts, nil
}

// survey tries SSH on each server that needs a report, and decides how to get one. It changes nothing.
func (s *Scan) survey(ctx context.Context, hosts targets) error {
	progress := s.Console.Progress()
	defer progress.Close()
	faults := hosts.with(askHost).each(func(h *target) (refusal error) {
		progress.Update(h.label(), "trying SSH")
		var err error
		h.conn, err = s.Fleet.Connect(ctx, h.Server)
		status := s.decide(h, err)
		if h.approach == resetIt {
			if h.resetType, err = s.Fleet.Robot.ResetType(ctx, h.Number); err != nil {
				refusal = fmt.Errorf("%s: %w", h.label(), err)
			}
		}
		if h.approach == giveUp {
			progress.Fail(h.label(), h.err.Error())
		} else {
			progress.Done(h.label(), status)
		}
		return refusal
	})
	for _, h := range hosts.with(resetIt)[min(len(hosts.with(resetIt)), robot.ResetsPerHour):] {
		h.approach = giveUp
		h.err = fault.Failf("not reset, since Robot allows %d resets an hour", robot.ResetsPerHour).
			Hintf("run the command again in an hour; what is done is kept")
	}
	if len(s.Fleet.Agents) == 0 && len(hosts.with(askHost, awaitIt, resetIt)) > 0 {
		faults = append(faults, errNoAgent())
	}
	if ctx.Err() != nil {
		return fault.Failf("interrupted; no server was changed")
	}
	slices.SortFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(faults...)
}

// decide sets the approach by how the login went, and returns a line about it.
func (s *Scan) decide(h *target, loginErr error) string {
	forced := slices.Contains(s.ForceRescue, h.Number)
	// Only a running kernel refuses a connection, as it does while sshd restarts.
	rejected := errors.Is(loginErr, remote.ErrLoginFailed) || errors.Is(loginErr, syscall.ECONNREFUSED)
	silent := errors.Is(loginErr, remote.ErrNoAnswer) && !rejected
	forcedPastKey := forced && errors.Is(loginErr, errHostKey)
	switch {
	case loginErr == nil && h.conn.InRescue:
		return "in the rescue system"
	case loginErr == nil && (!forced || h.claimed() || !diskplan.GroupOf(s.Cluster, h.Number).Storage.WipeDisks):
		return "runs an OS that accepts the SSH key"
	case loginErr == nil:
		h.hangUp()
		h.approach, h.why = resetIt, "runs an OS, and can be wiped only from the rescue system (--force-rescue)"
	case (silent || rejected) && s.Fleet.Booting(h.Number):
		h.approach, h.why = awaitIt, "was reset by an earlier run"
	case h.source != nil && !forced:
		h.approach = useSaved
		return fmt.Sprintf("%v, so its saved report is used; --rescan %d takes a new one", loginErr, h.Number)
	case !silent && !rejected && !forcedPastKey:
		h.approach, h.err = giveUp, loginErr
	case h.claimed():
		h.approach, h.err = giveUp, fault.Refusef("%w, and is not reset, because the Machine %s claims it", loginErr, h.registered.Consumer).
			Hintf(`pass the cluster's key with --ssh-key; "controlctl render --from-cluster" needs no SSH`)
	case forcedPastKey:
		h.approach, h.why = resetIt, "shows an unknown SSH host key (--force-rescue)"
	case rejected && !forced:
		h.approach, h.err = giveUp, fault.Refusef("%w, so it may be someone's live node", loginErr).
			Hintf("check the server number, or pass its key with --ssh-key").
			Hintf("if nobody uses the server, pass --force-rescue %d", h.Number)
	case rejected:
		h.approach, h.why = resetIt, loginErr.Error()+" (--force-rescue)"
	default:
		h.approach, h.why = resetIt, loginErr.Error()
	}
	return h.why
}

// scan gets a report from each server that it can. The fault of a single one stays with that host.
func (s *Scan) scan(ctx context.Context, hosts targets) error {
	if len(hosts) == 0 {
		return nil
	}
	if saved := len(hosts.with(useSaved)); saved > 0 {
		s.Console.Notef("Using %s; --rescan ID takes a new one.", text.Count(saved, "saved report"))
	}
	if err := s.survey(ctx, hosts); err != nil {
		return err
	}
	if err := s.confirmResets(ctx, hosts.with(resetIt)); err != nil {
		return err
	}
	key, err := s.Fleet.Robot.EnsureKey(ctx, s.Cluster.Name, s.Fleet.Identity.Public)
	if err != nil {
		return fmt.Errorf("registering the SSH key: %w", err)
	}
	s.work(hosts.with(askHost, awaitIt, resetIt), func(h *target, progress machine.Progress) (err error) {
		if h.approach == resetIt {
			progress.Update(h.label(), "activating the rescue system and resetting")
			if err := s.Fleet.Rescue(ctx, h.Number, key, h.resetType); err != nil {
				return err
			}
		}
		if h.conn == nil {
			progress.Update(h.label(), "waiting for the rescue system")
			if h.conn, err = s.Fleet.Await(ctx, h.Server); err != nil {
				return err
			}
		}
		return s.report(ctx, h, progress)
	})
	if ctx.Err() != nil {
		return fault.Failf("interrupted").Hintf("run the command again; what is done is kept")
	}
	return nil
}

// work runs step on the hosts at once, with a live line for each.
func (s *Scan) work(hosts targets, step func(*target, machine.Progress) error) {
	progress := s.Console.Progress()
	defer progress.Close()
	hosts.each(func(h *target) error {
		h.err = step(h, progress)
		if h.err != nil {
			progress.Fail(h.label(), "failed")
		} else {
			progress.Done(h.label(), "reported "+text.Count(len(h.source.Inventory.Disks), "disk"))
		}
		return nil
	})
}

func (s *Scan) report(ctx context.Context, h *target, progress machine.Progress) error {
	progress.Update(h.label(), "running storagectl report")
	policy := diskplan.Policy(s.Cluster, h.Number)
	if h.registered != nil && len(policy.OSDisks) == 0 {
		policy.OSDisks = h.registered.Hints
	}
	r, err := s.Fleet.Report(ctx, h.conn, policy)
	if err == nil {
		h.know(diskplan.Source{Report: r})
	}
	return err
}

func (s *Scan) confirmResets(ctx context.Context, hosts targets) error {
	if len(hosts) == 0 {
		return nil
	}
	s.Console.Notef("\nTo be reset into the rescue system, which stops whatever runs there and changes no disk:")
	for _, h := range hosts {
		s.Console.Notef("  %d  %s  %s  %s  %s", h.Number, h.IP, h.Product, cmp.Or(h.Name, "(no name)"), h.why)
	}
	if s.Yes {
		return nil
	}
	return s.Console.Confirm(ctx, fmt.Sprintf("Reset %s?", text.Count(len(hosts), "server")))
}
