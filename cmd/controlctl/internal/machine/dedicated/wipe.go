package dedicated

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
	"github.com/storagectl/storagectl/planner"
)

// wantsWipe reports whether the file and the flags ask to wipe a host that has something to wipe.
func (s *Scan) wantsWipe(h *diskplan.Host) bool {
	w := h.Wipe()
	return diskplan.GroupOf(s.Cluster, h.Server).Storage.WipeDisks && len(w.Disks) > 0 && !h.Source.Claimed &&
		(w.Guard == "" || slices.Contains(s.WipeHost, h.Server))
}

// toWipe returns the disks to wipe on h, and says why wipeDisks passes over a host.
func (s *Scan) toWipe(h *target) []disks.Disk {
	if h.source == nil || h.err != nil || !diskplan.GroupOf(s.Cluster, h.Number).Storage.WipeDisks {
		return nil
	}
	judged := diskplan.Judge(s.Cluster, h.Number, *h.source)
	switch w := judged.Wipe(); {
	case w.Ours:
		s.Console.Warnf("%s is not wiped: it holds this cluster's layout record", h.label())
	case len(w.Disks) == 0:
	case h.claimed():
		s.Console.Warnf("%s is not wiped: the Machine %s claims it", h.label(), h.registered.Consumer)
	case !s.wantsWipe(judged):
		s.Console.Warnf("%s is not wiped: %s; --wipe-host %d wipes it anyway", h.label(), w.Guard, h.Number)
	case h.conn == nil || !h.conn.InRescue:
		s.Console.Warnf("%s is not wiped: it is not in the rescue system; --force-rescue %d resets it", h.label(), h.Number)
	default:
		return w.Disks
	}
	return nil
}

// wipe acts on reports that this run has taken, over the connections that brought them.
func (s *Scan) wipe(ctx context.Context, all targets) error {
	var hosts targets
	toWipe, count := map[*target][]disks.Disk{}, 0
	for _, h := range all {
		toWipe[h] = s.toWipe(h)
		if len(toWipe[h]) > 0 {
			hosts, count = append(hosts, h), count+len(toWipe[h])
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	s.Console.Notef("\nstorage.wipeDisks is true. All data on these disks will be destroyed:")
	for _, h := range hosts {
		for _, d := range toWipe[h] {
			s.Console.Notef("  %s  %s, %s: %s", h.label(), d, disks.FormatSize(d.SizeBytes), diskplan.Contents(d))
		}
	}
	if s.Registered == nil && s.ReadRegistered != nil {
		s.Console.Warnf("no management cluster was found to ask whether a Machine claims these servers; name it with --kubeconfig")
	}
	// A wipe requires the typed name, even with --yes.
	answer, err := s.Console.Ask(ctx, fmt.Sprintf("Type the cluster's name, %s, to wipe %s:", s.Cluster.Name, text.Count(count, "disk")))
	if err != nil || answer != s.Cluster.Name {
		return fault.Refusef("the wipe was not confirmed; no disk was changed").
			Hintf("set storage.wipeDisks to false, or type the cluster's name when asked; --yes does not cover a wipe")
	}
	// The user may have taken a long time to answer.
	var registered map[int64]*diskplan.Registration
	if s.ReadRegistered != nil {
		if registered, err = s.ReadRegistered(ctx); err != nil {
			return err
		}
	}
	s.work(hosts, func(h *target, progress machine.Progress) error {
		h.registered = registered[h.Number]
		if h.claimed() {
			return fault.Refusef("not wiped: the Machine %s has just claimed it", h.registered.Consumer)
		}
		return s.wipeHost(ctx, h, toWipe[h], progress)
	})
	s.Console.Notef("Set storage.wipeDisks back to false: upgrade refuses while it is true.")
	return context.Cause(ctx)
}

func (s *Scan) wipeHost(ctx context.Context, h *target, toWipe []disks.Disk, progress machine.Progress) error {
	if err := s.Fleet.Forget(h.Number); err != nil {
		return err
	}
	policy := diskplan.Policy(s.Cluster, h.Number)
	for _, d := range toWipe {
		progress.Update(h.label(), fmt.Sprint("wiping ", d))
		if err := s.Fleet.wipe(ctx, h.conn, d, policy); err != nil {
			return err
		}
	}
	return s.report(ctx, h, progress)
}

func (f *Fleet) wipe(ctx context.Context, host *Host, d disks.Disk, policy planner.Policy) error {
	// The sizes tell the agent where else old labels would be in the way.
	out, err := f.RunAgent(ctx, host, "wipe", "--yes", "--disk="+cmp.Or(d.ID(), d.Name),
		"--os-size="+policy.OSSize.String(), "--zfs-pool-size="+policy.PoolSize.String())
	if err == nil {
		err = out.Err("storagectl wipe")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	return nil
}
