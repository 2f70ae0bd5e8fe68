package agent

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/scan"
	"github.com/storagectl/storagectl/internal/buildinfo"
	"github.com/storagectl/storagectl/internal/device"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// look is one way of reading a disk. It returns the disk with what it found.
type look func(ctx context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error)

// lookAt reads all disks at once, each in the way that choose gives; nil skips one. A disk that
// fails is marked unreadable.
func (n *Node) lookAt(ctx context.Context, m disks.Machine, choose func(disks.Disk) look) (disks.Machine, error) {
	if n.saved != nil {
		return m, nil
	}
	m.Disks = slices.Clone(m.Disks)
	var group sync.WaitGroup
	for i, d := range m.Disks {
		how := choose(d)
		if how == nil || d.Unreadable != "" {
			continue
		}
		group.Go(func() {
			seen, err := withTimeout(ctx, func(ctx context.Context) (disks.Disk, error) {
				r, err := n.open(d, false)
				if err != nil {
					return d, err
				}
				defer r.Close()
				return how(ctx, d, r)
			})
			if err != nil {
				seen = d
				seen.Unreadable = err.Error()
			}
			m.Disks[i] = seen
		})
	}
	group.Wait()
	return m, context.Cause(ctx)
}

// maxDisks bounds the work on one machine. Each disk carries a record of all of them, so the bytes to read grow with
// the square of their number.
const maxDisks = 1024

// Inventory lists the disks and reads what they hold.
func (n *Node) Inventory(ctx context.Context) (disks.Machine, error) {
	m, err := n.list(ctx)
	if err != nil {
		return m, err
	}
	if len(m.Disks) > maxDisks {
		return m, fault.Refusef("this machine has %d disks, and storagectl supports at most %d", len(m.Disks), maxDisks).
			Hintf("detach some of them, or divide them among several machines")
	}
	if n.isLive() {
		m.MonitorStoreOnOS = n.zfs().MonitorStoreOnOS()
	}
	return n.Read(ctx, m)
}

// Read is the second half of [Node.Inventory], for the disks of a listing that are not marked unreadable.
func (n *Node) Read(ctx context.Context, listed disks.Machine) (disks.Machine, error) {
	m, err := n.lookAt(ctx, listed, func(disks.Disk) look { return n.contents })
	if err != nil {
		return m, err
	}
	records := distinctRecords(m)
	return n.probe(ctx, m, func(d disks.Disk) []disks.Extent {
		return slices.DeleteFunc(recordedExtents(records, d), func(e disks.Extent) bool {
			return slices.ContainsFunc(d.Partitions, func(p disks.Partition) bool { return p.Extent == e })
		})
	})
}

func (n *Node) contents(_ context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error) {
	d, err := scan.CachedContents(d, r, n.isLive(), &n.records)
	if err == nil && n.isLive() && len(d.Partitions)+len(d.Stale) == 0 && !d.InUse() && device.Claimed(devicePath(d.Name)) {
		d.Holders = []string{"another program"}
	}
	return d, err
}

// distinctRecords relies on the cache, which gives equal records one address.
func distinctRecords(m disks.Machine) []*disks.Record {
	var records []*disks.Record
	for _, d := range m.Disks {
		if d.Record != nil && !slices.Contains(records, d.Record) {
			records = append(records, d.Record)
		}
	}
	return records
}

// recordedExtents returns the partitions that any of the records lists for d.
func recordedExtents(records []*disks.Record, d disks.Disk) []disks.Extent {
	var extents []disks.Extent
	for _, r := range records {
		member, _ := r.MemberFor(d)
		for _, c := range member.Partitions {
			if c.End() <= d.SizeBytes && !slices.Contains(extents, c.Extent) {
				extents = append(extents, c.Extent)
			}
		}
	}
	return extents
}

// probe adds to each disk's remnants what partitions at the given extents would show.
func (n *Node) probe(ctx context.Context, m disks.Machine, extentsOf func(disks.Disk) []disks.Extent) (disks.Machine, error) {
	return n.lookAt(ctx, m, func(d disks.Disk) look {
		extents := extentsOf(d)
		if len(extents) == 0 {
			return nil
		}
		return func(_ context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error) {
			found, err := scan.Extents(r, extents...)
			return scan.WithRemnants(d, found), err
		}
	})
}

// labelSearch is one of the searches of package scan.
type labelSearch func(context.Context, disks.Disk, io.ReaderAt) ([]disks.Signature, error)

// searchOldLabels looks for partitions that have lost their entries: at the start of a disk, and then with more.
func searchOldLabels(more ...labelSearch) look {
	return func(ctx context.Context, d disks.Disk, r io.ReaderAt) (disks.Disk, error) {
		found, err := scan.FirstMiBs(r, d.SizeBytes)
		for i := 0; i < len(more) && err == nil; i++ {
			var labels []disks.Signature
			labels, err = more[i](ctx, d, r)
			found = append(found, labels...)
		}
		// What begins with an entry is that partition's own.
		return scan.WithRemnants(d, slices.DeleteFunc(found, func(s disks.Signature) bool {
			return slices.ContainsFunc(d.Partitions, func(p disks.Partition) bool { return p.StartBytes == s.StartBytes })
		})), err
	}
}

func planned(plan planner.Plan, d disks.Disk) (planner.Disk, bool) {
	if i := slices.IndexFunc(plan.Disks, func(p planner.Disk) bool { return p.Name == d.Name }); i >= 0 {
		return plan.Disks[i], true
	}
	return planner.Disk{}, false
}

func (n *Node) decide(ctx context.Context, m disks.Machine, policy planner.Policy) (disks.Machine, planner.Plan, error) {
	return n.decideBy(ctx, m, func(m disks.Machine) planner.Plan { return planner.Build(m, policy) })
}

// searchStage is how far a disk without a record has been searched for labels.
type searchStage int

const (
	searchedStart searchStage = iota + 1
	searchedLegacyPlaces
	searchedAll
)

// nextSearch returns the search that the plan still needs on d, or nil. Labels at storagectl's own offsets are never
// adopted and can only cause a refusal, so they are not read where the plan just restores an undamaged legacy layout.
func nextSearch(plan planner.Plan, d disks.Disk, done searchStage) (searchStage, look) {
	p, inPlan := planned(plan, d)
	creates := len(createdExtents(p))
	hasLayout := len(p.Partitions) > creates
	switch {
	case done == searchedLegacyPlaces && (!hasLayout || creates > 0 || len(p.Damaged) > 0 || !plan.OSInstalled):
		return searchedAll, searchOldLabels(scan.OwnLabels)
	case !inPlan || d.Record != nil || hasLayout || done >= searchedLegacyPlaces:
	case len(d.Partitions) > 0 || slices.Contains(plan.OSDisks, d.ID()):
		return searchedLegacyPlaces, searchOldLabels(scan.LegacyLabels)
	case done < searchedStart:
		return searchedStart, searchOldLabels()
	}
	return done, nil
}

// decideBy plans m, and searches the disks wherever the plan would put something new, until the plan stops changing.
func (n *Node) decideBy(
	ctx context.Context, m disks.Machine, build func(disks.Machine) planner.Plan,
) (disks.Machine, planner.Plan, error) {
	type place struct {
		disk string
		disks.Extent
	}
	searched, probed := map[string]searchStage{}, map[place]bool{}
	for {
		plan, more := build(m), false
		var err error
		m, err = n.lookAt(ctx, m, func(d disks.Disk) look {
			next, how := nextSearch(plan, d, searched[d.Name])
			if how != nil {
				searched[d.Name], more = next, true
			}
			return how
		})
		if err == nil && !more {
			m, err = n.probe(ctx, m, func(d disks.Disk) (extents []disks.Extent) {
				p, _ := planned(plan, d)
				for _, part := range p.Partitions {
					if at := (place{d.Name, part.Extent}); part.Action == planner.Create && !probed[at] {
						probed[at], more, extents = true, true, append(extents, part.Extent)
					}
				}
				return extents
			})
		}
		if err != nil || !more {
			return m, plan, err
		}
	}
}

// Options holds the options of [Node.Plan] and [Node.Execute].
type Options struct {
	Policy planner.Policy
	// Approvals, if given, must have this machine's entry for anything new to be created. The entry's
	// policy then takes the place of Policy, but for its Exclude, Include and Cluster.
	Approvals *report.Approvals
	Health    HealthOptions
	// NoInstall refuses if the ZFS tools are missing.
	NoInstall bool
	// ARCMaxBytes limits ZFS's cache; 0 chooses by the size of the memory.
	ARCMaxBytes int64
}

// approvedPolicy returns the approval's policy in place of the flags. The flags' exclusions still apply,
// and the approvals' cluster holds also for a machine that has no entry in them.
func approvedPolicy(o Options, approval report.Approval, m disks.Machine) (planner.Policy, error) {
	given, policy := o.Policy, o.Policy
	if approval.Policy != nil {
		policy = *approval.Policy
		policy.Reimage, policy.PreserveVGs, policy.DiscardDamaged = given.Reimage, given.PreserveVGs, given.DiscardDamaged
		policy.Exclude, policy.Include = slices.Concat(policy.Exclude, given.Exclude), slices.Concat(policy.Include, given.Include)
	}
	if given.Cluster != "" && policy.Cluster != "" && !strings.EqualFold(given.Cluster, policy.Cluster) {
		return policy, fault.Refusef("the approval is for the cluster %q, and --cluster says %q", policy.Cluster, given.Cluster).
			Hintf(unchangedHint + "; check --cluster and the file that --approved names")
	}
	policy.Cluster = cmp.Or(policy.Cluster, given.Cluster)
	if policy.Cluster == "" && approval.Digest == "" {
		policy.Cluster = approvedCluster(*o.Approvals, m)
	}
	return policy, nil
}

// approvedCluster returns the cluster that the approvals are for; of several, one that m belongs to.
func approvedCluster(all report.Approvals, m disks.Machine) (cluster string) {
	for _, a := range all.Hosts {
		if a.Policy == nil || a.Policy.Cluster == "" {
			continue
		}
		recorded := slices.ContainsFunc(m.Disks, func(d disks.Disk) bool {
			return d.Record != nil && strings.EqualFold(d.Record.Cluster, a.Policy.Cluster)
		})
		if cluster == "" || recorded {
			cluster = a.Policy.Cluster
		}
	}
	return cluster
}

// Plan reads the disks and returns the report of what [Node.Execute] would do. It writes nothing.
func (n *Node) Plan(ctx context.Context, o Options) (report.Report, error) {
	r := report.Report{APIVersion: planner.APIVersion, Kind: report.KindReport, AgentVersion: buildinfo.Version(), Policy: o.Policy}
	m, err := n.Inventory(ctx)
	if err != nil {
		return r, err
	}
	var approval report.Approval
	if o.Approvals != nil {
		approval, _ = o.Approvals.For(m)
		if r.Policy, err = approvedPolicy(o, approval, m); err != nil {
			return r, err
		}
	}
	o.Health.Gate.Waivers = slices.Concat(o.Health.Gate.Waivers, approval.Waivers)
	m, r.Health = n.markFailing(ctx, m, o.Health)
	if r.Inventory, r.Plan, err = n.decide(ctx, m, r.Policy); err != nil {
		return r, err
	}
	if o.Approvals != nil {
		r.Plan = planner.Approved(r.Inventory, r.Policy, approval.Digest)
	}
	r.Plan.Warnings = append(r.Plan.Warnings, o.Health.warnings(r.Health, r.Plan)...)
	if n.isLive() && r.Plan.OSInstalled && r.Plan.Pool != nil {
		err = n.checkPool(ctx, r.Inventory, &r.Plan, o)
	}
	return r, err
}
