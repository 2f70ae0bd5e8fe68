package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/approval"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/fleet"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/mgmt"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/robot"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// The resets of one hour, and room for those that SSH reaches. More at once would only share the uplink.
const maxParallelHosts = 2 * robot.ResetsPerHour

// approach is how a run comes by a server's report. Its values are the actions of a dry run.
type approach string

const (
	useSaved approach = "keep"
	askHost  approach = "scan"   // SSH lets us in
	awaitIt  approach = "await"  // an earlier run has reset it
	resetIt  approach = "rescue" // arm the rescue system and reset
	giveUp   approach = "refuse"
)

// metalHost is one server's way through a run.
type metalHost struct {
	robot.Server
	registered *mgmt.Host // or nil
	approach   approach
	// why is the reason for a reset.
	why       string
	resetType robot.ResetType
	source    *approval.Source // nil until there is a report
	conn      *fleet.Host      // nil unless we are logged in
	err       error
}

func (h *metalHost) label() string { return fmt.Sprint("server ", h.Number) }

func (h *metalHost) claimed() bool { return h.registered != nil && h.registered.Consumer != "" }

func (h *metalHost) know(source approval.Source) {
	source = source.Registered(h.registered)
	source.StaysInstalled = source.Claimed
	h.source = &source
}

func (h *metalHost) hangUp() {
	if h.conn != nil {
		h.conn.Close()
		h.conn = nil
	}
}

type metalHosts []*metalHost

func (hosts metalHosts) with(approaches ...approach) metalHosts {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *metalHost) bool { return !slices.Contains(approaches, h.approach) })
}

// each runs work for all the hosts at once.
func (hosts metalHosts) each(work func(*metalHost)) {
	var group sync.WaitGroup
	slots := make(chan struct{}, maxParallelHosts)
	for _, h := range hosts {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			work(h)
		})
	}
	group.Wait()
}

func (hosts metalHosts) close() {
	for _, h := range hosts {
		h.hangUp()
	}
}

func (hosts metalHosts) err() error {
	var errs []error
	for _, h := range hosts {
		if h.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", h.label(), h.err))
		}
	}
	return errors.Join(errs...)
}

func (hosts metalHosts) sources() map[int64]approval.Source {
	sources := map[int64]approval.Source{}
	for _, h := range hosts {
		if h.source != nil && h.err == nil {
			sources[h.Number] = *h.source
		}
	}
	return sources
}

// recall starts from the saved reports. A server whose report can be approved as it is, is left in peace.
func (m *Metal) recall() metalHosts {
	var hosts metalHosts
	for _, number := range m.Cluster.Servers() {
		h := &metalHost{Server: m.servers[number], approach: askHost}
		if h.Number = number; m.live != nil {
			h.registered = m.live.Host(number)
		}
		hosts = append(hosts, h)
		saved, found, err := approval.Folders{Saved: m.Fleet.State.Path(fleet.ReportsFolder)}.Find(number)
		if err != nil {
			m.Console.Warnf("%s: its saved report is set aside: %v", h.label(), err)
		}
		if found && !slices.Contains(m.Rescan, number) {
			h.know(saved)
		}
	}
	for _, judged := range approval.Build(m.Cluster, hosts.sources()).Hosts() {
		// The agent looks for old data only where the plan of the day puts a partition.
		samePlan := judged.Plan.Digest == judged.Source.Plan.Digest
		if samePlan && judged.Err() == nil && !m.wantsWipe(judged) {
			hosts[slices.IndexFunc(hosts, func(h *metalHost) bool { return h.Number == judged.Server })].approach = useSaved
		}
	}
	return hosts
}

// survey tries SSH on each server that needs a report, and decides how to get one. It changes nothing.
func (m *Metal) survey(ctx context.Context, hosts metalHosts) error {
	progress := m.Console.Progress()
	defer progress.Close()
	var mu sync.Mutex
	var faults []error
	hosts.with(askHost).each(func(h *metalHost) {
		progress.Update(h.label(), "trying SSH")
		var err error
		h.conn, err = m.Fleet.Connect(ctx, h.Server)
		status := m.decide(h, err)
		if h.approach == resetIt {
			if h.resetType, err = m.Fleet.Robot.ResetType(ctx, h.Number); err != nil {
				mu.Lock()
				defer mu.Unlock()
				faults = append(faults, fmt.Errorf("%s: %w", h.label(), err))
			}
		}
		if h.approach == giveUp {
			progress.Fail(h.label(), h.err.Error())
		} else {
			progress.Done(h.label(), status)
		}
	})
	for _, h := range hosts.with(resetIt)[min(len(hosts.with(resetIt)), robot.ResetsPerHour):] {
		h.approach = giveUp
		h.err = fault.Failf("not reset, since Robot allows %d resets an hour", robot.ResetsPerHour).Hintf("run the command again in an hour; what is done is kept")
	}
	if len(m.Fleet.Agents) == 0 && len(hosts.with(askHost, awaitIt, resetIt)) > 0 {
		faults = append(faults, fault.Inputf("no storagectl for Linux lies beside controlctl").
			Hintf("put a release's storagectl_Linux_x86_64 there, or pass --agent FILE"))
	}
	if ctx.Err() != nil {
		return fault.Failf("interrupted; no server was changed")
	}
	slices.SortFunc(faults, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(faults...)
}

// decide sets the approach by how the login went, and returns a line about it.
func (m *Metal) decide(h *metalHost, loginErr error) string {
	forced := slices.Contains(m.ForceRescue, h.Number)
	silent, shutOut := errors.Is(loginErr, fleet.ErrSilent), errors.Is(loginErr, fleet.ErrShutOut)
	switch {
	case loginErr == nil && h.conn.InRescue:
		return "in the rescue system"
	case loginErr == nil && (!forced || h.claimed() || !approval.GroupOf(m.Cluster, h.Number).Storage.WipeDisks):
		return "runs an OS that lets us in"
	case loginErr == nil:
		h.hangUp()
		h.approach, h.why = resetIt, "runs an OS, and can be wiped only from the rescue system (--force-rescue)"
	case (silent || shutOut) && m.Fleet.Booting(h.Number):
		h.approach, h.why = awaitIt, "was reset by an earlier run"
	case h.source != nil && !forced:
		h.approach = useSaved
		return fmt.Sprintf("%v, so its saved report is used; --rescan %d takes a new one", loginErr, h.Number)
	case !silent && !shutOut:
		h.approach, h.err = giveUp, loginErr
	case h.claimed():
		h.approach, h.err = giveUp, fault.Refusef("%w, and is not reset, because the Machine %s claims it", loginErr, h.registered.Consumer).
			Hintf(`pass the cluster's key with --ssh-key; "controlctl render --from-cluster" needs no SSH`)
	case shutOut && !forced:
		h.approach, h.err = giveUp, fault.Refusef("%w, so it may be someone's live node", loginErr).
			Hintf("check the server number, or pass its key with --ssh-key").Hintf("if nothing on it is running for anyone, pass --force-rescue %d", h.Number)
	case shutOut:
		h.approach, h.why = resetIt, loginErr.Error()+" (--force-rescue)"
	default:
		h.approach, h.why = resetIt, loginErr.Error()
	}
	return h.why
}

// scan gets a report from each server that it can. The fault of a single one stays with that host.
func (m *Metal) scan(ctx context.Context, hosts metalHosts) error {
	if len(hosts) == 0 {
		return nil
	}
	if saved := len(hosts.with(useSaved)); saved > 0 {
		m.Console.Notef("Using %s; --rescan ID takes a new one.", text.Count(saved, "saved report"))
	}
	if err := m.survey(ctx, hosts); err != nil {
		return err
	}
	if err := m.confirmResets(ctx, hosts.with(resetIt)); err != nil {
		return err
	}
	key, err := m.Fleet.Robot.EnsureKey(ctx, m.Cluster.Name, m.Fleet.Identity.Public)
	if err != nil {
		return fmt.Errorf("registering the SSH key: %w", err)
	}
	m.work(hosts.with(askHost, awaitIt, resetIt), func(h *metalHost, progress Progress) (err error) {
		if h.approach == resetIt {
			progress.Update(h.label(), "arming the rescue system and resetting")
			if err := m.Fleet.Rescue(ctx, h.Number, key, h.resetType); err != nil {
				return err
			}
		}
		if h.conn == nil {
			progress.Update(h.label(), "waiting for the rescue system")
			if h.conn, err = m.Fleet.Await(ctx, h.Server); err != nil {
				return err
			}
		}
		return m.report(ctx, h, progress)
	})
	if ctx.Err() != nil {
		return fault.Failf("interrupted").Hintf("run the command again; what is done is kept")
	}
	return nil
}

// work runs step on the hosts at once, with a live line for each.
func (m *Metal) work(hosts metalHosts, step func(*metalHost, Progress) error) {
	progress := m.Console.Progress()
	defer progress.Close()
	hosts.each(func(h *metalHost) {
		if h.err = step(h, progress); h.err != nil {
			progress.Fail(h.label(), "failed")
		} else {
			progress.Done(h.label(), "reported "+text.Count(len(h.source.Inventory.Disks), "disk"))
		}
	})
}

func (m *Metal) report(ctx context.Context, h *metalHost, progress Progress) error {
	progress.Update(h.label(), "running storagectl report")
	policy := approval.Policy(m.Cluster, h.Number)
	if h.registered != nil && len(policy.OSDisks) == 0 {
		policy.OSDisks = h.registered.Hints
	}
	r, err := m.Fleet.Report(ctx, h.conn, policy)
	if err == nil {
		h.know(approval.Source{Report: r})
	}
	return err
}

func (m *Metal) confirmResets(ctx context.Context, hosts metalHosts) error {
	if len(hosts) == 0 {
		return nil
	}
	m.Console.Notef("\nTo be reset into the rescue system, which stops whatever runs there and changes no disk:")
	for _, h := range hosts {
		m.Console.Notef("  %d  %s  %s  %s  %s", h.Number, h.IP, h.Product, cmp.Or(h.Name, "(no name)"), h.why)
	}
	if m.Yes {
		return nil
	}
	return m.Console.Confirm(ctx, fmt.Sprintf("Reset %s?", text.Count(len(hosts), "server")))
}
