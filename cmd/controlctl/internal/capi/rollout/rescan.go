package rollout

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// Rescan is what has to change for one host whose disks have.
type Rescan struct {
	// Host has its new plan.
	*diskplan.Host
	// Changes say what will be patched. There are none where all is up to date.
	Changes []string

	patches []patch
}

type patch struct {
	object      kube.Object
	body        kube.Patch
	subresource []string
}

// approvals reads the Secret that the nodes check their plans against.
func (c *Cluster) approvals(ctx context.Context) (kube.Object, report.Approvals, error) {
	secret, err := c.client.Get(ctx, kube.Secret, c.own.Namespace, manifests.ApprovalsSecret(c.file.Name))
	if err != nil {
		return secret, report.Approvals{}, err
	}
	data, err := base64.StdEncoding.DecodeString(input.String(secret.Node, "data", manifests.ApprovalsKey))
	if err != nil {
		return secret, report.Approvals{}, fmt.Errorf("%s: %w", secret, err)
	}
	all, err := report.ParseApprovals(secret.String(), data)
	return secret, all, err
}

func approvalIndex(all report.Approvals, server int64) int {
	return slices.IndexFunc(all.Hosts, func(a report.Approval) bool { return a.Name == fmt.Sprint(server) })
}

// memberHost returns the host of a server that both the file and the live cluster have.
func (c *Cluster) memberHost(server int64) (*objects.Host, error) {
	host, group := c.live.Host(server), diskplan.GroupOf(c.file, server).Name
	switch {
	case group == "":
		return nil, fault.Inputf("the cluster file has no server %d", server).Hintf("check the number and -f")
	case host == nil || host.Labels[objects.OwnGroupLabel] != group:
		return nil, fault.Refusef("server %d is not yet in the group %s of the live cluster", server, group).
			Hintf(`"controlctl bootstrap --apply" adds a server, and "controlctl upgrade" moves one`)
	}
	return host, nil
}

// Rescan takes a new report of a server and works out its hints and approval. It changes nothing in the cluster.
func (c *Cluster) Rescan(ctx context.Context, server int64, progress machine.Progress) (*Rescan, error) {
	host, err := c.memberHost(server)
	if err != nil {
		return nil, err
	}
	secret, approvals, err := c.approvals(ctx)
	if err != nil {
		return nil, err
	}
	scans, err := c.scanAll(ctx, []*objects.Host{host}, progress)
	if err != nil {
		return nil, err
	}
	if err := scans[server].err; err != nil {
		return nil, fault.Wrap(fmt.Errorf("server %d gave no report: %w", server, err)).
			Hintf("start it, in its OS or in rescue, and run this again")
	}
	judged, err := c.judgeSwap(host, scans[server].Report)
	if err != nil {
		return nil, fault.Wrap(err).Hintf("nothing was changed")
	}
	r := &Rescan{Host: judged}
	if host.State == objects.Provisioned && judged.HasData() && judged.Plan.Has(planner.Create) {
		r.Warnings = append(r.Warnings, uncarvedRemark(server))
	}
	// The approval goes first: new hints let CAPH install, and the first boot then needs it.
	group := host.Labels[objects.OwnGroupLabel]
	if err := r.approve(secret, approvals, group, c.groupMembers(group)); err != nil {
		return nil, err
	}
	r.hint(host)
	return r, nil
}

func (c *Cluster) judgeSwap(host *objects.Host, r report.Report) (*diskplan.Host, error) {
	surviving := slices.DeleteFunc(slices.Clone(host.Hints), func(wwn string) bool { return len(r.Inventory.Find(wwn)) == 0 })
	judged := diskplan.Judge(c.file, host.ServerID, diskplan.Source{Report: r, Name: host.Name, Hints: surviving})
	plan := judged.Plan
	if len(plan.Missing) > 0 || plan.Pool != nil && plan.Pool.Degraded || len(plan.OSDisks) < len(host.Hints) && judged.HasData() {
		return nil, fault.Refusef("server %d is still degraded, and CAPH would reject a degraded mirror; it lacks %s",
			host.ServerID, strings.Join(plan.Missing, " and ")).
			Hintf(`run "storagectl replace" on the server, let the mirrors resync, and rescan then`).
			Hintf(`"controlctl host replace-disk" does all of that, and "host retire-disk" removes a Ceph disk`)
	}
	if err := judged.Err(); err != nil {
		return nil, err
	}
	if len(host.Hints) > 0 && len(plan.OSDisks) != len(host.Hints) {
		return nil, fault.Refusef("server %d would have %d OS disks, and its group's template installs on %d",
			host.ServerID, len(plan.OSDisks), len(host.Hints)).
			Hintf("have the missing disk installed first")
	}
	// The plan's warning that the hints are too few is what this fixes.
	judged.Warnings = slices.DeleteFunc(judged.Warnings, func(w string) bool { return strings.Contains(w, "rootDeviceHints name only") })
	return judged, nil
}

// groupMembers goes by the live cluster, since the file may have moves that are not applied yet.
func (c *Cluster) groupMembers(group string) []int64 {
	var servers []int64
	for _, h := range c.live.Hosts {
		if h.Labels[objects.OwnClusterLabel] == c.file.Name && h.Labels[objects.OwnGroupLabel] == group {
			servers = append(servers, h.ServerID)
		}
	}
	return servers
}

// approve keeps every key that a machine may read up to date, whichever templates the file asks for.
func (r *Rescan) approve(secret kube.Object, approvals report.Approvals, group string, members []int64) error {
	before, err := manifests.EncodeApprovals(approvals)
	if err != nil {
		return err
	}
	if i := approvalIndex(approvals, r.Server); i >= 0 {
		approvals.Hosts[i] = r.Approval()
	} else {
		approvals.Hosts = append(approvals.Hosts, r.Approval())
	}
	after, err := manifests.EncodeApprovals(approvals)
	if err != nil || slices.Equal(before, after) {
		return err
	}
	body := kube.Patch{}.Set(after, "data", manifests.ApprovalsKey).
		Set(secret.ResourceVersion, "metadata", "resourceVersion")
	if key := manifests.GroupApprovalsKey(group); input.Field(secret.Node, "data", key) != nil {
		own, err := manifests.EncodeGroupApprovals(approvals, members)
		if err != nil {
			return err
		}
		body.Set(own, "data", key)
	}
	r.Changes = append(r.Changes, fmt.Sprintf("its approval in %s", secret))
	r.patches = append(r.patches, patch{object: secret, body: body})
	return nil
}

func (r *Rescan) hint(host *objects.Host) {
	var found []objects.Disk
	for _, d := range r.Source.Inventory.Disks {
		disk := objects.Disk{
			Name: d.Name, WWN: d.WWN, Serial: d.Serial, Model: d.Model,
			SizeBytes: d.SizeBytes, SizeGB: d.SizeBytes / 1e9, Rotational: d.Type == disks.HDD,
		}
		if i := slices.IndexFunc(host.Disks, func(known objects.Disk) bool { return known.WWN == d.WWN && d.WWN != "" }); i >= 0 {
			disk = host.Disks[i]
		}
		found = append(found, disk)
	}
	wwns := func(list []objects.Disk) (all []string) {
		for _, d := range list {
			all = append(all, d.WWN)
		}
		return all
	}
	hints, planned := r.Plan.OSDisks, len(r.Changes)
	if !sameSet(host.Hints, hints) {
		r.Changes = append(r.Changes, fmt.Sprintf("its rootDeviceHints, from %s to %s",
			strings.Join(host.Hints, " and "), strings.Join(hints, " and ")))
	}
	if len(host.Disks) > 0 && !sameSet(wwns(host.Disks), wwns(found)) {
		r.Changes = append(r.Changes, "the list of disks that CAPH checks the hints against")
	}
	object, status := host.SwapPatches(hints, found)
	// An ignore-check-disk that controlctl set is part of its judgement of the old disks.
	switch judged := strings.Fields(host.Annotations[objects.IgnoredDisksAnnotation]); {
	case r.IgnoreCheckDisk && !sameSet(judged, hints):
		r.Changes = append(r.Changes, "ignore-check-disk, which is set for these disks")
		ignored := strings.Join(slices.Sorted(slices.Values(hints)), " ")
		annotations := kube.Patch{objects.IgnoreCheckDiskAnnotation: "true", objects.IgnoredDisksAnnotation: ignored}
		object.Set(annotations, "metadata", "annotations")
	case !r.IgnoreCheckDisk && len(judged) > 0:
		r.Changes = append(r.Changes, "ignore-check-disk, which is no longer needed")
		object.Set(kube.Patch{objects.IgnoreCheckDiskAnnotation: nil, objects.IgnoredDisksAnnotation: nil}, "metadata", "annotations")
	}
	if len(r.Changes) == planned {
		return
	}
	if status != nil {
		r.patches = append(r.patches, patch{host.Object, status, []string{"status"}})
	}
	r.patches = append(r.patches, patch{object: host.Object, body: object})
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// ApplyRescan patches the host and its approval, and nothing else.
func (c *Cluster) ApplyRescan(ctx context.Context, r *Rescan) error {
	for _, p := range r.patches {
		if err := c.client.Patch(ctx, p.object, p.body, p.subresource...); err != nil {
			return err
		}
	}
	return nil
}
