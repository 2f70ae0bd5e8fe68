package agent

import (
	"context"
	"fmt"
	"slices"

	"github.com/storagectl/storagectl/agent/internal/zfs"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/planner"
)

// Verification is how a node differs from its layout record.
type Verification struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Digest is that of the layout that is there, and is empty if nothing is partitioned.
	Digest      string       `json:"digest,omitempty"`
	Differences []Difference `json:"differences"`
	// Skipped are the checks that this kind of machine does not allow.
	Skipped []string `json:"skipped,omitempty"`
}

// Difference is one thing that is not as recorded.
type Difference struct {
	Code DifferenceCode `json:"code"`
	// Disk is the ID of the disk that differs, if one does.
	Disk    string `json:"disk,omitempty"`
	Message string `json:"message"`
}

// DifferenceCode is the kind of a difference.
type DifferenceCode string

// The kinds of difference.
const (
	NotCarved        DifferenceCode = "not-carved"
	Unfinished       DifferenceCode = "unfinished"
	DiskMissing      DifferenceCode = "disk-missing"
	DiskDiffers      DifferenceCode = "disk-differs"
	PartitionMissing DifferenceCode = "partition-missing"
	NeedsMending     DifferenceCode = "needs-mending"
	PoolMissing      DifferenceCode = "pool-missing"
	PoolDegraded     DifferenceCode = "pool-degraded"
	NotMounted       DifferenceCode = "not-mounted"
	MonitorStoreOnOS DifferenceCode = "monitor-store-on-os"
)

// Usable reports whether the node can run despite the difference, with its redundancy reduced.
func (d Difference) Usable() bool {
	return d.Code == DiskMissing || d.Code == PoolDegraded || d.Code == NeedsMending || d.Code == MonitorStoreOnOS
}

// Verify compares the disks, the pool and the mounts with the record. Of the policy, only Exclude and
// Cluster count.
func (n *Node) Verify(ctx context.Context, policy planner.Policy) (Verification, error) {
	m, err := n.Inventory(ctx)
	if err != nil {
		return Verification{}, err
	}
	v, plan := CompareDisks(m, policy)
	switch {
	case plan.Pool == nil:
	case !n.isLive():
		v.Skipped = []string{"the pool and its mounts"}
		if plan.Pool.Degraded {
			v.addf(PoolDegraded, "", "the labels of the pool %q show that it lacks a device", plan.Pool.Name)
		}
	default:
		err = n.comparePool(ctx, &v, plan)
		if m.MonitorStoreOnOS {
			v.addf(MonitorStoreOnOS, "", "%s is not on the pool, so a re-image would erase the Ceph monitor's store",
				disks.MonitorStorePath)
		}
	}
	return v, err
}

func (v *Verification) addf(code DifferenceCode, disk, format string, args ...any) {
	v.Differences = append(v.Differences, Difference{Code: code, Disk: disk, Message: fmt.Sprintf(format, args...)})
}

// CompareDisks is the part of [Node.Verify] that needs only an inventory. The plan is that of the layout found.
func CompareDisks(m disks.Machine, given planner.Policy) (Verification, planner.Plan) {
	policy := planner.DefaultPolicy()
	policy.OSSize, policy.NoMirror, policy.RestoreOnly = planner.Size(disks.MiB), true, true // so that no size causes a refusal
	policy.Exclude, policy.Cluster = given.Exclude, given.Cluster
	plan := planner.Build(m, policy)
	v := Verification{APIVersion: planner.APIVersion, Kind: "Verification", Differences: []Difference{}}
	for _, r := range plan.Refusals {
		ours := slices.ContainsFunc(plan.Disks, func(d planner.Disk) bool { return d.ID == r.Disk && len(d.Partitions) > 0 })
		switch {
		case r.Code == planner.RemovesLVM, r.Code == planner.InstallDestroys: // verify installs nothing
		case r.Code == planner.PoolLost:
			v.addf(PoolMissing, "", "%s", r.Message)
		case ours, slices.Contains([]planner.RefusalCode{planner.OSOverlap, planner.OtherCluster, planner.NewerRecord}, r.Code),
			plan.Record == nil && r.Code == planner.Unreadable:
			v.addf(DiskDiffers, r.Disk, "%s", r.Message)
		}
	}
	if plan.Record == nil {
		v.addf(NotCarved, "", "no layout record and no storagectl partitions were found")
		return v, plan
	}
	v.Digest = plan.Digest
	if plan.Record.Stage == disks.StageRecorded {
		v.addf(Unfinished, "", "the run that partitioned the disks did not finish")
	}
	for _, id := range plan.Missing {
		v.addf(DiskMissing, id, "the recorded disk %s is missing or unusable", id)
	}
	for _, d := range m.Disks {
		member, isMember := plan.Record.MemberFor(d)
		if p, ok := planned(plan, d); ok && isMember {
			v.compareDisk(d, p)
			if member.Joining {
				v.addf(NeedsMending, d.ID(), "%s has not been added to the pool yet", d)
			}
			if d.RecordState == disks.RecordMisplaced {
				v.addf(NeedsMending, d.ID(), "%s has grown, and its layout record is not at its end", d)
			} else if plan.Record.Stage != "" && d.HasRoomForRecord(member.Partitions) && d.RecordState != disks.RecordIntact {
				v.addf(NeedsMending, d.ID(), "%s: a copy of its layout record is damaged or missing", d)
			}
		}
	}
	return v, plan
}

func (v *Verification) compareDisk(d disks.Disk, p planner.Disk) {
	if d.TableDamage != "" {
		v.addf(NeedsMending, d.ID(), "%s: %s", d, d.TableDamage)
	}
	for _, part := range p.Partitions {
		name := fmt.Sprintf("%s: %s partition %d", d, planner.RoleName(part.Role), part.Number)
		i := slices.IndexFunc(d.Partitions, func(e disks.Partition) bool { return e.Extent == part.Extent })
		switch {
		case slices.ContainsFunc(slices.Concat(d.Partitions, d.Stale), part.Extends):
			v.addf(NeedsMending, d.ID(), `%s has not been extended yet; "storagectl grow" finishes that`, name)
		case i < 0:
			v.addf(PartitionMissing, d.ID(), "%s (%s) has no entry in the table", name, part.Describe())
		case d.Partitions[i].Unregistered:
			v.addf(PartitionMissing, d.ID(), "%s is in the table, but the kernel does not have it", name)
		case d.Partitions[i].GUID != "" && part.GUID != "" && d.Partitions[i].GUID != part.GUID:
			v.addf(DiskDiffers, d.ID(), "%s has the GUID %s, and %s is recorded", name, d.Partitions[i].GUID, part.GUID)
		}
	}
}

func (n *Node) comparePool(ctx context.Context, v *Verification, plan planner.Plan) error {
	name := plan.Pool.Name
	state := zfs.State(name)
	if state == "" {
		v.addf(PoolMissing, "", "the pool %q is not imported", name)
		return nil
	}
	guid, err := n.zfs().GUID(ctx, name)
	switch {
	case err != nil:
		return err
	case guid != plan.Pool.GUID:
		v.addf(PoolMissing, "", "the imported pool %q (GUID %s) is not the one on these disks", name, guid)
	case state == "DEGRADED":
		v.addf(PoolDegraded, "", "the pool %q is %s", name, state)
	case state != "ONLINE":
		v.addf(PoolMissing, "", "the pool %q is %s", name, state)
	}
	unmounted, err := n.zfs().Unmounted()
	for _, d := range unmounted {
		v.addf(NotMounted, "", "%s is not mounted at %s", d.Name, d.MountPoint)
	}
	return err
}
